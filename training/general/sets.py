"""The public sets that may be shipped, each with the labels that it can be trusted for."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from general import tobacco
from geotobacco.core.classes import CROP, NO_DATA, SOIL, WEED
from geotobacco.core.files import files_below
from geotobacco.datasets.example import NOT_CROP, PLANT, Example
from geotobacco.datasets.labelled import LabelledData, Reading
from geotobacco.datasets.splits import BLOCK_PX
from geotobacco.models.card import MEAN

POTATO, TOBACCO = "potato-mosaic", "tobacco-ground"
#: Green in a tobacco plant's box, outside its outline. It is trained on as crop.
BOXED = 5


@dataclass(frozen=True)
class Set:
    credit: str
    #: Its share of the training patches.
    share: float
    #: Assigned from the size of the plants and rows, since the photos have no scale.
    pixel_size_m: float | None


_SCHINE = "Schine73/Plant-and-Weed-detection-using-UNet-CNN (free to use by its README)"
SETS = {
    POTATO: Set(
        "Lu et al. 2025, doi 10.1016/j.atech.2025.100966 (paglab/UAV-weed-detection-paper, MIT)",
        0.2,
        None,
    ),
    TOBACCO: Set(
        "Qaiser007khan/Tobacco-detection-for-Smart-Agriculture-Sprayer (MIT by its README); "
        "masks model-labelled from its boxes",
        0.24,
        0.0021,
    ),
    "cauliflower": Set("Li et al. 2019 (ZhangXG001/Real-Time-Crop-Recognition, MIT)", 0.1, 0.0021),
    "beet": Set(_SCHINE, 0.16, 0.0028),
    "maize": Set(_SCHINE, 0.17, 0.0028),
    "soy": Set("raulsteinmetz/soy-segmentation-ds (MIT)", 0.13, 0.0028),
}


def cached(path: Path, make: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    if not path.exists():
        np.savez(path, **make())
    return dict(np.load(path))


def labelled(folder: Path, pixel_size_m: float) -> list[Example]:
    """The ``train`` part, with its own labels."""
    photo_m = SETS[folder.name].pixel_size_m
    data = LabelledData(folder, Reading(photo_pixel_size_m=photo_m))
    return [e.matched() for e in data.examples(data.splits["train"], pixel_size_m, BLOCK_PX, MEAN)]


def general(folder: Path, work: Path, pixel_size_m: float) -> list[Example]:
    """The ``train`` part, labelled for a model whose crop is a broad-leaved plant."""
    if folder.name == TOBACCO:
        return _tobacco(folder, work, pixel_size_m)
    examples = labelled(folder, pixel_size_m)
    for example in examples:
        mask = example.mask
        if folder.name == "cauliflower":
            mask[:] = np.where(mask == SOIL, _by_colour(example.rgb, mask == SOIL), mask)
        elif folder.name != POTATO:
            # Maize, soy and beet seedlings look like a broad-leaved crop's weeds.
            _, patches, sizes, _ = cv2.connectedComponentsWithStats((mask == CROP).view(np.uint8))
            is_grown = (sizes[patches, -1] * pixel_size_m**2 > 0.01) & (folder.name == "beet")
            mask[(mask == CROP) & ~is_grown] = PLANT
    return examples


def outlined_tobacco(folder: Path, work: Path) -> list[tuple[Example, np.ndarray]]:
    """Each photo with its plants' outlines as crop, and its boxes."""
    photos = files_below(folder / "train" / "images")
    found = cached(work / "tobacco.npz", lambda: tobacco.outlines(photos))
    outlined = []
    for rgb, box, plant in zip(found["pictures"], found["boxes"], found["tobacco"], strict=True):
        mask = _by_colour(rgb, ~box)
        # The outlines bridge the gaps between leaves.
        mask[plant] = np.where(mask == SOIL, NO_DATA, CROP)[plant]
        outlined.append((Example(rgb, mask), box))
    return outlined


def _tobacco(folder: Path, work: Path, pixel_size_m: float) -> list[Example]:
    """The outlines miss leaves, so all that is green in a box counts as crop."""
    side, examples = round(416 * (SETS[TOBACCO].pixel_size_m or 0) / pixel_size_m), []
    for example, box in outlined_tobacco(folder, work):
        mask = example.mask
        near = cv2.dilate(box.view(np.uint8), np.ones((29, 29))) > 0
        is_green, is_unclear = mask == WEED, mask == NOT_CROP
        mask[near & is_green], mask[near & is_unclear] = PLANT, NO_DATA
        mask[box & is_green] = BOXED
        small = cv2.resize(example.rgb, (side, side), interpolation=cv2.INTER_AREA)
        examples.append(Example(small, mask).matched())
    return examples


def _by_colour(rgb: np.ndarray, no_crop: np.ndarray) -> np.ndarray:
    """Model-labelled: what is clearly green is weed, and what is clearly not is soil."""
    green = 128 - cv2.cvtColor(rgb, cv2.COLOR_RGB2LAB)[..., 1].astype(int)
    soil = np.clip(np.percentile(green[no_crop], 15), -6, 3)
    return np.array([SOIL, NOT_CROP, WEED], np.uint8)[np.digitize(green, [soil + 5, soil + 12])]
