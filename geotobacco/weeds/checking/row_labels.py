"""Labels that the rows give for free, to adapt a model to a field."""

from dataclasses import dataclass

import numpy as np

from geotobacco.core.classes import CROP, SOIL, WEED
from geotobacco.weeds.checking.expectation import ON_ROW, expect
from geotobacco.weeds.checking.survey import Survey

_PER_CLASS, _FEWEST = 120, 5
#: Plants that have grown together get a point in each square of this side.
_APART_M = 0.6
#: The faintest green is too often moss or a stain to be taught as a weed.
_LEAST_WEED_M2 = 0.0008


@dataclass(frozen=True)
class RowLabels:
    #: In the imagery's map coordinates, each on the middle of its plant.
    places: np.ndarray
    classes: np.ndarray


def row_labels(survey: Survey, seed: int = 0) -> RowLabels | None:
    """As many of each class. None without rows, or with too few sure plants of either kind."""
    if survey.row_spacing_m is None:
        return None
    expected, pixels, rng = expect(survey), survey.pixels, np.random.default_rng(seed)
    if not expected.is_sure:
        return None
    is_weed = (expected.weed & (survey.plants["area_m2"] >= _LEAST_WEED_M2))[pixels["plant"]]
    is_weed |= expected.between_rows & (pixels["depth"] > 0.9) & (pixels["offset"] > 0.42)
    is_crop = expected.crop[pixels["plant"]] & (pixels["offset"] < ON_ROW)
    side_px = _APART_M / survey.grid.pixel_area_m2**0.5
    found = {
        # By mass, since a weed in the row may touch the plant.
        CROP: _middles(pixels[is_crop], pixels["mass"][is_crop], side_px),
        WEED: _middles(pixels[is_weed], 1, side_px),
        SOIL: survey.bare[survey.bare_called == SOIL],
    }
    count = min(_PER_CLASS, len(found[CROP]), len(found[WEED]))
    if count < _FEWEST:
        return None
    chosen = [rng.permutation(places)[:count] for places in found.values()]
    classes = np.repeat(np.array(list(found), np.uint8), list(map(len, chosen)))
    return RowLabels(survey.grid.to_map(np.vstack(chosen) + 0.5), classes)


def _middles(pixels: np.ndarray, weight: np.ndarray | int, side_px: float) -> np.ndarray:
    """The deepest pixel of each plant in each square, unless the square only clips the plant."""
    depth = pixels["depth"] * weight
    deepest = np.zeros(pixels["plant"].max(initial=0) + 1)
    np.maximum.at(deepest, pixels["plant"], depth)
    order = np.lexsort((pixels["offset"], -depth))
    pixels = pixels[order[(depth >= 0.95 * deepest[pixels["plant"]])[order]]]
    keys = np.column_stack([pixels["plant"], pixels["place"] // side_px])
    return pixels["place"][np.unique(keys, axis=0, return_index=True)[1]]
