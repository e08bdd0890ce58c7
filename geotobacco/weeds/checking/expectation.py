"""What the rows and the sizes say that each plant is, without asking the model."""

from dataclasses import dataclass

import numpy as np
import shapely

from geotobacco.weeds.checking.survey import Survey

#: Offsets from the row, in spacings.
ON_ROW, _OFF_ROW = 0.13, 0.25
#: Of the typical crop plant's area.
_LARGE, _TOO_SMALL = 1 / 8, 1 / 25
#: The share of weeds that is borne among the plants taken for crop.
_IMPURITY = 0.05
#: A larger patch is many plants.
_LARGEST_M2 = 0.15
_FEWEST_SURE = 20


@dataclass(frozen=True)
class Expectation:
    #: For each of the survey's plants. Some are neither.
    crop: np.ndarray
    weed: np.ndarray
    #: For each sampled pixel: whether it is beyond the reach of the rows' leaves.
    between_rows: np.ndarray
    #: Whether the crop is larger than the weeds, so that few of them are taken for it.
    is_sure: bool


def typical_area_m2(areas: np.ndarray) -> float:
    """Half of the cover is in plants larger than this, so a host of specks does not move it."""
    ordered = np.sort(areas)
    return float(ordered[ordered.cumsum() >= ordered.sum() / 2][0]) if len(areas) else 0.0


def expect(survey: Survey) -> Expectation:
    area, offset, pixels = survey.plants["area_m2"], survey.plants["offset"], survey.pixels
    if survey.row_spacing_m is None:
        typical = typical_area_m2(area)
        small = area < min(typical, _LARGEST_M2) / 15
        return Expectation(area > typical / 3, small, np.zeros(len(pixels), bool), False)
    # Plants that have grown together have no meaningful centre, and are larger than one plant.
    largest = (survey.row_spacing_m / 2) ** 2
    near = np.bincount(pixels["plant"], pixels["offset"] < ON_ROW, len(area))
    joined = (area > largest) & (near > ON_ROW * np.bincount(pixels["plant"], minlength=len(area)))
    on_row, off_row = (offset < ON_ROW) | joined, (offset > _OFF_ROW) & ~joined
    typical = min(typical_area_m2(area[on_row]), largest)
    # Weeds are about as dense in the row as between rows, which says how large a plant on the row
    # has to be before it is unlikely to be one.
    sizes = typical * np.geomspace(_LARGE, 1, 10)
    on, off = ((area[where] >= sizes[:, None]).sum(axis=1) for where in (on_row, off_row))
    impurity = np.where(on, off * ON_ROW / (0.5 - _OFF_ROW) / np.maximum(on, 1), 1)
    least = sizes[np.argmin(np.maximum(impurity, _IMPURITY))]
    profile = np.histogram(pixels["offset"], 20, (0, 0.5))[0]
    half_width = np.count_nonzero(profile > (profile.max() + profile.min()) / 2) / 40
    crop = on_row & (area >= least)
    intruders = _intruders(survey.plants, crop & ~joined & (area > typical / 3))
    return Expectation(
        crop & ~intruders,
        off_row | intruders | (area < typical * _TOO_SMALL),
        pixels["offset"] > max(0.35, 2.2 * half_width),
        bool(impurity.min() < 2 * _IMPURITY),
    )


def _intruders(plants: np.ndarray, sure: np.ndarray) -> np.ndarray:
    """Plants that are small for an even crop, and stand where the planter would not put one.

    Size alone would take a stunted crop plant for a weed.
    """
    if sure.sum() < _FEWEST_SURE:
        return np.zeros(len(plants), bool)
    area, offset, points = plants["area_m2"], plants["offset"], shapely.points(plants["place"])
    tree = shapely.STRtree(points[sure])
    distance = tree.query_nearest(points, return_distance=True, exclusive=True, all_matches=False)[
        1
    ]
    closest, usual = np.percentile(distance[sure], [10, 50])
    is_crowded = (distance < 0.75 * usual) & (closest > 0.75 * usual)
    is_astray = offset > max(4 * np.percentile(offset[sure], 75), ON_ROW / 2)
    return (is_crowded | is_astray) & (area < 0.6 * np.percentile(area[sure], 25)) & (offset >= 0)
