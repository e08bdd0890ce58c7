"""Measures how a crop that the model never saw fares: ``python training/new_fields.py DATA WORK``.

WORK holds the two models that ``training/weeds.py --without`` left there. Choose settings with
--split train, which scores on the last fifth of each photo set's ``train``.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import rasterio
from general import marks, tobacco
from general.sets import POTATO, SETS, TOBACCO
from PIL import Image

import geotobacco
from geotobacco.core.classes import CROP, NO_DATA, SOIL, WEED
from geotobacco.core.files import files_below
from geotobacco.datasets.example import Example
from geotobacco.datasets.labelled import LabelledData, Reading
from geotobacco.datasets.metrics import score
from geotobacco.datasets.splits import hold_out
from geotobacco.models.files import Model, open_model
from geotobacco.models.tiles import best_class, picture_scores

NO_POTATO, NO_OTHERS = "no-potato-mosaic", "no-beet-maize-soy"
#: Each set's model, and the pixel size that is assigned to its photos.
CASES = {
    "potato-patches": (NO_POTATO, 0.0056),
    **{name: (NO_OTHERS, SETS[name].pixel_size_m) for name in ("beet", "maize", "soy")},
}
PARTS = ("rows", "plants", "marks", "tobacco")


def row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def called(model: Model, pictures: Sequence[np.ndarray]) -> list[np.ndarray]:
    runtime = model.runtime(threads=1)
    return [best_class(picture_scores(runtime, model.card, rgb), model.card) for rgb in pictures]


def with_no_labels(folder: Path, split: str, model: Model, work: Path) -> None:
    path = work / "classes.tif"
    result = geotobacco.segment(folder / f"{split}.tif", path, model=model.path, overwrite=True)
    with rasterio.open(folder / f"{split}-classes.tif") as drawn, rasterio.open(path) as made:
        labels, classes = drawn.read(1), made.read(1, out_shape=drawn.shape)
        scores = score([(classes, labels)], drawn.res[0])
    mistaken = (classes[labels == CROP] == WEED).mean()
    print(result.self_check, scores, f"crop called weed {mistaken:.4f}", sep="\n")


def plant_iou(examples: Sequence[Example], model: Model) -> tuple[float, float]:
    """The model's, and that of excess green with one Otsu threshold for the set."""

    def excess_green(rgb: np.ndarray) -> np.ndarray:
        red, green, blue = cv2.split(rgb.astype(np.float32))
        return cv2.convertScaleAbs(
            (2 * green - red - blue) / (red + green + blue + 1) + 1, alpha=85
        )

    def iou(planes: Sequence[np.ndarray]) -> float:
        both = either = 0
        for plane, example in zip(planes, examples, strict=True):
            size, known = example.mask.shape[::-1], example.mask != NO_DATA
            found = (
                cv2.resize(plane.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0
            )
            found, plant = found[known], example.mask[known] != SOIL
            both, either = both + (found & plant).sum(), either + (found | plant).sum()
        return float(both / either)

    greens = [excess_green(example.rgb) for example in examples]
    above = cv2.threshold(np.concatenate([g.ravel() for g in greens]), 0, 1, cv2.THRESH_OTSU)[0]
    ours = called(model, [example.rgb for example in examples])
    return iou([each != SOIL for each in ours]), iou([green > above for green in greens])


def fully_trained(folder: Path, base: Model, size_m: float, given: argparse.Namespace) -> Model:
    """With no preference for weeds, which would lower its IoU."""
    if not (path := given.work / f"full-{folder.name}.onnx").exists():
        options = {"steps": given.steps, "learning_rate": 3e-3, "no_int8": True, "threads": 1}
        geotobacco.train_weeds(folder, path, start=str(base.path), pixel_size=size_m, **options)
    return Model(path, open_model(path).card.model_copy(update={"preference": (0, 0, 0)}))


def tobacco_called_crop(folder: Path) -> float:
    model, photos = open_model("bundled"), files_below(folder / "images")
    side = round(416 * SETS[TOBACCO].pixel_size_m / model.card.pixel_size_m)
    pictures = [
        np.asarray(Image.open(p).resize((side, side), Image.Resampling.BOX)) for p in photos
    ]
    inside = np.array(called(model, pictures))[np.array([tobacco.boxes(p, side) for p in photos])]
    return float((inside == CROP).sum() / (inside != SOIL).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--split", choices=("train", "test"), default="test")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--steps", type=int, default=700, help="of training on the full labels")
    given = parser.parse_args()

    def model(name: str) -> Model:
        return open_model(given.work / f"{name}-model.onnx")

    if "rows" in given.only:
        with_no_labels(given.data / POTATO, given.split, model(NO_POTATO), given.work)
    if "tobacco" in given.only:
        row("tobacco called crop", tobacco_called_crop(given.data / TOBACCO / given.split))
    if "plants" in given.only:
        data, card = LabelledData(given.data / POTATO, Reading()), model(NO_POTATO).card
        blocks = list(data.examples(data.splits[given.split], card.pixel_size_m, 3200, card.fill))
        row(POTATO, "plant IoU, ours and excess green's", *plant_iou(blocks, model(NO_POTATO)))
    for name, (kind, size_m) in CASES.items() if {"plants", "marks"} & {*given.only} else ():
        folder, base = given.data / name, model(kind)
        marked = marks.photos(folder / "train", size_m, base.card)
        if given.split == "test":
            scored = marks.photos(folder / "test", size_m, base.card)
        else:
            marked, scored = hold_out(marked)
        if "plants" in given.only:
            row(name, "plant IoU, ours and excess green's", *plant_iou(scored, base))
        if "marks" in given.only:
            full = fully_trained(folder, base, size_m, given)
            for way, scores in (
                ("as it is", marks.measure(base, scored)),
                ("40 marks", marks.taught_scores(base, marked, scored, 20, 5)),
                ("full labels", marks.measure(full, scored)),
            ):
                row(name, f"{way}: crop IoU, weed IoU, crop called weed", *scores)


if __name__ == "__main__":
    main()
