"""Rows, in masks whose lines are known."""

import cv2
import numpy as np
import pytest

from geotobacco.weeds.drawing import Scene, draw
from geotobacco.weeds.rows import find_rows

PIXEL_M = 0.0125


def discs(places_m, radius_m):
    mask = np.zeros((800, 800), np.uint8)
    for place in (places_m / PIXEL_M).round().astype(int).tolist():
        cv2.circle(mask, place, round(radius_m / PIXEL_M), 1, -1)
    return mask > 0


def rows_of(mask):
    return find_rows(mask, np.ones_like(mask), PIXEL_M)


@pytest.mark.parametrize(("degrees", "row_m"), [(0, 0.4), (27, 0.75), (90, 1.2), (140, 1.0)])
def test_rows_are_found_at_any_angle_and_spacing(degrees, row_m):
    across = np.exp(1j * np.radians(degrees))
    row, place = np.mgrid[-20:20, -40:40].reshape(2, -1)
    lattice = 5 + 5j + across * row_m * (row + 0.55j * place)
    lattice = lattice[np.random.default_rng(0).random(len(lattice)) > 0.3]
    rows = rows_of(discs(np.column_stack([lattice.real, lattice.imag]), row_m / 7))
    assert rows.spacing_m == pytest.approx(row_m, rel=0.04)
    probes = 5 + 5j + across * row_m * np.array([0, 1.25, -1.5])
    offset, normal = rows.at(np.column_stack([probes.real, probes.imag]) / PIXEL_M)
    assert np.abs(offset) == pytest.approx([0, 0.25, 0.5], abs=0.05)
    assert np.abs((normal / across).imag).max() < 0.06


@pytest.mark.parametrize("layout", [{"bend_m": 2}, {"terraces": 2}, {"headland_rows": 3}])
def test_rows_are_followed_round_bends_terraces_and_headlands(layout):
    field = draw(Scene(12, 14, PIXEL_M, long_gaps=5, **layout), 3)
    offset = rows_of(field.classes > 0).at(field.plants / PIXEL_M)[0]
    assert (np.abs(offset) < 0.13).mean() > 0.96


@pytest.mark.parametrize(("count", "radius_m"), [(0, 0.1), (200, 0.15), (600, 0.03), (3000, 0.4)])
def test_bare_broadcast_fallow_and_closed_fields_have_no_rows(count, radius_m):
    assert rows_of(discs(np.random.default_rng(0).uniform(0, 10, (count, 2)), radius_m)) is None
