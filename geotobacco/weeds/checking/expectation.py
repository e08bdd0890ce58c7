"""What the rows and the sizes say that each plant is, without asking the model."""

from dataclasses import dataclass

import numpy as np

from geotobacco.weeds.checking.survey import Survey

#: Offsets from the row, in spacings.
ON_ROW, _OFF_ROW = 0.13, 0.25
#: Of the typical crop plant's area.
_LARGE, _TOO_SMALL = 1 / 8, 1 / 25
#: The share of weeds that is borne among the plants taken for crop.
_IMPURITY = 0.05


@dataclass(frozen=True)
class Expectation:
    #: For each of the survey's plants. Some are neither.
    crop: np.ndarray
    weed: np.ndarray
    #: For each sampled pixel: whether it is beyond the reach of the rows' leaves.
    between_rows: np.ndarray


def typical_area_m2(areas: np.ndarray) -> float:
    """Half of the cover is in plants larger than this, so a host of specks does not move it."""
    ordered = np.sort(areas)
    return float(ordered[ordered.cumsum() >= ordered.sum() / 2][0]) if len(areas) else 0.0


def expect(survey: Survey) -> Expectation:
    area, offset, pixels = survey.plants["area_m2"], survey.plants["offset"], survey.pixels
    if survey.row_spacing_m is None:
        typical = typical_area_m2(area)
        return Expectation(area > typical / 3, area < typical / 15, np.zeros(len(pixels), bool))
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
    is_pure = off * ON_ROW / (0.5 - _OFF_ROW) <= _IMPURITY * on
    least = sizes[is_pure][0] if is_pure.any() else typical
    profile = np.histogram(pixels["offset"], 20, (0, 0.5))[0]
    half_width = np.count_nonzero(profile > (profile.max() + profile.min()) / 2) / 40
    return Expectation(
        on_row & (area >= least),
        off_row | (area < typical * _TOO_SMALL),
        pixels["offset"] > max(0.35, 2.2 * half_width),
    )
