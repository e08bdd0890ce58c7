"""Whether a field looks like a model's training data: its crop's size, and its colours."""

from collections.abc import Iterable, Mapping

import cv2
import numpy as np

from geotobacco.core.classes import CROP, SOIL
from geotobacco.datasets.example import Example
from geotobacco.weeds.checking.expectation import typical_area_m2

Ranges = Mapping[str, tuple[float, float]]

#: What a grower calls each look, and by what factor it may lie outside the range in training.
_LOOKS = {
    "crop_width_m": ("the size of the crop", 1.5),
    "crop_red_share": ("the colour of the crop", 1.05),
    "crop_green_share": ("the colour of the crop", 1.05),
    "soil_red_share": ("the colour of the soil", 1.04),
    "soil_green_share": ("the colour of the soil", 1.04),
}


def training_ranges(examples: Iterable[Example], pixel_m: float) -> dict[str, tuple[float, float]]:
    """For a model's card: the range of each look over the examples, without the oddest."""
    ranges = _percentiles(map(Example.matched, examples), pixel_m, (2, 98))
    return {name: (round(low, 4), round(high, 4)) for name, (low, high) in ranges.items()}


def unfamiliar(results: Iterable[Example], pixel_m: float, ranges: Ranges) -> list[str]:
    """What lies outside the ranges, in a grower's words."""
    return list(
        dict.fromkeys(
            _LOOKS[name][0]
            for name, (value,) in _percentiles(results if ranges else (), pixel_m, (50,)).items()
            if name in ranges
            and not ranges[name][0] / _LOOKS[name][1] <= value <= ranges[name][1] * _LOOKS[name][1]
        )
    )


def _percentiles(
    examples: Iterable[Example], pixel_m: float, percents: tuple[int, ...]
) -> dict[str, list[float]]:
    looks = [_looks(example, pixel_m) for example in examples]
    values = {name: [each[name] for each in looks if name in each] for name in _LOOKS}
    return {name: np.percentile(each, percents).tolist() for name, each in values.items() if each}


def _looks(example: Example, pixel_m: float) -> dict[str, float]:
    looks = {}
    for name, value in (("crop", CROP), ("soil", SOIL)):
        colours = example.rgb[::4, ::4][example.mask[::4, ::4] == value]
        if len(colours) >= 4:
            mean = colours.mean(axis=0) + 1
            looks[f"{name}_red_share"], looks[f"{name}_green_share"], _ = mean / mean.sum()
    if "crop_red_share" in looks:
        stats = cv2.connectedComponentsWithStats((example.mask == CROP).view(np.uint8))[2]
        looks["crop_width_m"] = typical_area_m2(stats[1:, cv2.CC_STAT_AREA]) ** 0.5 * pixel_m
    return looks
