"""Draws a simulated field of young tobacco on ridges, with weeds, as a drone would see it."""

from dataclasses import dataclass

import cv2
import numpy as np

from geotobacco.core.classes import CROP, WEED

WIDTH_M, HEIGHT_M, PIXEL_M = 16.0, 11.0, 0.004
_ROW_M, _SPACING_M, _HEADLAND_M, _SLANT = 1.1, 0.55, 0.9, 0.06
_LIGHT = np.array([-0.6, -0.8])
_SHIFT = 3


@dataclass(frozen=True)
class _Habit:
    """How a kind of plant grows."""

    value: int
    colour: tuple[int, int, int]
    radius_m: tuple[float, float]
    leaves: tuple[int, int]
    #: A leaf's half width over its length.
    breadth: float


_TOBACCO = _Habit(CROP, (84, 128, 62), (0.13, 0.23), (10, 15), 0.27)
_WEEDS = (
    _Habit(WEED, (92, 122, 56), (0.022, 0.045), (4, 8), 0.22),
    _Habit(WEED, (106, 132, 66), (0.03, 0.06), (6, 11), 0.07),
)


def draw_field(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The picture (HWC, RGB), and the class of each of its pixels."""
    rng = np.random.default_rng(seed)
    rgb = _soil(rng, round(HEIGHT_M / PIXEL_M), round(WIDTH_M / PIXEL_M))
    classes = np.zeros(rgb.shape[:2], np.uint8)
    plants = np.array(
        [
            rng.normal((x - _SLANT * y, y), 0.02)
            for x in np.arange(_ROW_M, WIDTH_M, _ROW_M)
            for y in np.arange(_HEADLAND_M, HEIGHT_M - _HEADLAND_M, _SPACING_M)
            if rng.random() > 0.06
        ]
    )
    size = np.array([WIDTH_M, HEIGHT_M])
    patches = [rng.normal(rng.uniform(0.15, 0.85, 2) * size, (0.5, 0.9), (35, 2)) for _ in range(4)]
    for place in np.vstack([*patches, rng.uniform(0, size, (12, 2))]):
        in_field = ((place > 0.4) & (place < size - 0.4)).all()
        if in_field and np.hypot(*(plants - place).T).min() > _TOBACCO.radius_m[1]:
            _plant(rng, rgb, classes, place, _WEEDS[rng.integers(len(_WEEDS))])
    for place in plants:
        _plant(rng, rgb, classes, place, _TOBACCO)
    grain = cv2.merge([1 + 0.05 * _noise(rng, classes.shape, 2)] * 3)
    return cv2.GaussianBlur(cv2.multiply(rgb, grain, dtype=cv2.CV_8U), (3, 3), 0.6), classes


def _noise(rng: np.random.Generator, shape: tuple[int, ...], size_px: int) -> np.ndarray:
    coarse = rng.standard_normal([side // size_px + 2 for side in shape], np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _soil(rng: np.random.Generator, height: int, width: int) -> np.ndarray:
    y, x = (np.arange(side, dtype=np.float32) * PIXEL_M for side in (height, width))
    shape = (height, width)
    phase = (x + _SLANT * y[:, None] + 0.012 * _noise(rng, shape, 30)) * (2 * np.pi / _ROW_M)
    ridged = np.clip((np.minimum(y, HEIGHT_M - y) - _HEADLAND_M + 0.5) / 0.3, 0, 1)[:, None]
    light = 0.93 + ridged * (0.13 * np.cos(phase) - 0.05 * np.sin(phase))
    for size_px, strength in ((500, 0.03), (60, 0.02), (9, 0.03), (4, 0.04)):
        light += strength * _noise(rng, shape, size_px)
    rgb = cv2.merge([cv2.convertScaleAbs(light, alpha=level) for level in (146, 124, 98)])
    for column, row in rng.integers(0, (width, height), (30_000, 2)).tolist():
        axes, turn = (1 + rng.exponential(1.3, 2)).astype(int).tolist(), rng.uniform(0, 180)
        ground = rgb[row, column].astype(float)
        for step, shade in ((1, 0.68), (0, rng.uniform(1.0, 1.22))):
            centre = (column + step, row + step)
            cv2.ellipse(rgb, centre, axes, turn, 0, 360, (ground * shade).tolist(), -1, cv2.LINE_AA)
    return rgb


def _plant(
    rng: np.random.Generator,
    rgb: np.ndarray,
    classes: np.ndarray,
    place_m: np.ndarray,
    habit: _Habit,
) -> None:
    centre, radius = place_m / PIXEL_M, rng.uniform(*habit.radius_m) / PIXEL_M
    count, first = rng.integers(*habit.leaves), rng.uniform(0, 2 * np.pi)
    colour = habit.colour * rng.uniform(0.93, 1.07, 3)
    along = np.linspace(0, 1, 12)[:, None]

    def fixed(points: np.ndarray) -> list[np.ndarray]:
        return [(points * 2**_SHIFT).round().astype(np.int32)]

    # Older leaves are longer and lie below. Each turns from the last by the golden angle.
    for leaf in range(count):
        angle, length = (
            first + 2.4 * leaf + rng.normal(0, 0.15),
            radius * (1 - 0.6 * (leaf / count) ** 2),
        )
        out, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        rib = centre + length * (along * out + rng.normal(0, 0.1) * along**2 * across)
        half = length * habit.breadth * np.abs(np.sin(np.pi * along**1.2)) ** 0.7 * across
        blade, tone = (
            np.vstack([rib + half, (rib - half)[::-1]]),
            rng.uniform(0.85, 1.1) + 0.015 * leaf,
        )
        shadow = fixed(blade - _LIGHT * radius * 0.04)
        cv2.fillPoly(rgb, shadow, (colour * 0.55).tolist(), cv2.LINE_AA, _SHIFT)
        for side in (1, -1):
            lit = colour * tone * (1 + 0.08 * side * across @ _LIGHT)
            half_blade = fixed(np.vstack([rib + side * half, rib[::-1]]))
            cv2.fillPoly(rgb, half_blade, lit.tolist(), cv2.LINE_AA, _SHIFT)
        cv2.polylines(
            rgb, fixed(rib[:-1]), False, (colour * tone * 1.2).tolist(), 1, cv2.LINE_AA, _SHIFT
        )
        cv2.fillPoly(classes, fixed(blade), habit.value, shift=_SHIFT)
