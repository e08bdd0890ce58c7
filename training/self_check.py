"""Measures the self-check: ``python training/self_check.py DATA MODEL... --split train``.

The results that it judges are the models' own, on strips of the potato mosaic, on simulated fields
and on labelled photos, and seeded corruptions of the good ones. Fix thresholds on ``train`` only.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import rasterio
from affine import Affine

from geotobacco.core.classes import CROP, SOIL, WEED
from geotobacco.core.passes import Workers, local_workers
from geotobacco.datasets.metrics import score
from geotobacco.models.ensemble import Ensemble
from geotobacco.models.files import Model, open_model
from geotobacco.raster.imagery import open_imagery
from geotobacco.raster.source import Source, gdal_settings
from geotobacco.weeds.checking.survey import survey_field
from geotobacco.weeds.checking.verdict import Verdict, self_check
from geotobacco.weeds.drawing import Scene, draw
from geotobacco.weeds.segmentation import Segmenter
from geotobacco.weeds.suitability import Choice

#: The most crop called weed and the fewest weeds found. A result between the two is only fair.
GOOD, BAD = (0.1, 0.9), (0.2, 0.8)
#: The size that was assigned to the mosaic's pixels. The photos have none, and get the same.
PIXEL_M = 0.0028
STRIP_PX = 1920
CORNER = (500_000, 2_700_000)
PHOTO_SETS, PHOTOS_PER_SET = ("beet", "maize", "soy"), 8
FIELD = Scene(11, 9, 0.0056, lone_weeds=40)
SCENES = {
    "straight": FIELD,
    "curved": replace(FIELD, bend_m=1.5, long_gaps=6, weeds_in_row=15),
    "terraces": replace(FIELD, terraces=2, height_m=12),
    "red earth, mulch": replace(FIELD, soil=(165, 98, 72), mulch=(48, 50, 56), headland_rows=2),
    "seedlings": replace(FIELD, crop_radius_m=(0.06, 0.1), row_m=0.8, spacing_m=0.4),
    "touching": replace(FIELD, crop_radius_m=(0.3, 0.4), lone_weeds=120),
    "clean": replace(FIELD, weed_patches=0, lone_weeds=0),
    "broadcast": replace(FIELD, broadcast=True),
    "2 cm": replace(FIELD, weed_patches=6),
}
#: A class, what its plants are turned into, and the share of them.
CORRUPTIONS = {
    "swapped": [(CROP, WEED, 1), (WEED, CROP, 1)],
    "some crop called weed": [(CROP, WEED, 0.3)],
    "some weeds called crop": [(WEED, CROP, 0.45)],
    "some weeds called soil": [(WEED, SOIL, 0.45)],
    "all weeds called soil": [(WEED, SOIL, 1)],
    "a few slips": [(CROP, WEED, 0.02), (WEED, SOIL, 0.03)],
}


@dataclass(frozen=True)
class Field:
    group: str
    name: str
    rgb: np.ndarray
    labels: np.ndarray
    pixel_m: float


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    crop_called_weed: float
    weeds_found: float
    verdict: Verdict

    @property
    def grade(self) -> str:
        def meets(limits: tuple[float, float]) -> bool:
            return self.crop_called_weed <= limits[0] and self.weeds_found >= limits[1]

        return "good" if meets(GOOD) else "fair" if meets(BAD) else "bad"


def fields(data: Path, split: str) -> Iterator[Field]:
    rgb, labels = (read(data / "potato-mosaic" / f"{split}{end}.tif") for end in ("", "-classes"))
    parts = [np.s_[:, x : x + STRIP_PX] for x in range(0, rgb.shape[1] - STRIP_PX + 1, STRIP_PX)]
    parts += [np.s_[y : y + STRIP_PX] for y in range(0, rgb.shape[0] - STRIP_PX + 1, 2 * STRIP_PX)]
    for number, part in enumerate(parts):
        yield Field("mosaic", f"strip {number}", rgb[part], labels[part][..., 0], PIXEL_M)
    for seed, (name, scene) in enumerate(SCENES.items(), 1000 * (split == "test")):
        drawing, factor = draw(scene, seed), 0.28 if name == "2 cm" else 1
        rgb = cv2.resize(drawing.rgb, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        yield Field("simulated", name, rgb, drawing.classes, scene.pixel_m / factor)
    for name in PHOTO_SETS:
        photos = sorted((data / name / split / "images").iterdir())
        for photo in photos[:: len(photos) // PHOTOS_PER_SET][:PHOTOS_PER_SET]:
            labels = read(photo.parent.with_name("masks") / f"{photo.stem}.png")[..., 0]
            yield Field("photos", f"{name} {photo.stem}", read(photo), labels, PIXEL_M)


def read(path: Path) -> np.ndarray:
    with rasterio.open(path) as dataset:
        return dataset.read().transpose(1, 2, 0)


def write(path: Path, bands: np.ndarray, width_m: float) -> Path:
    count, height, width = bands.shape
    transform = Affine(width_m / width, 0, CORNER[0], 0, -width_m / width, CORNER[1])
    place = (width, height, count, "EPSG:32648", transform, "uint8")
    with rasterio.open(path, "w", "GTiff", *place, tiled=True) as dataset:
        dataset.write(bands)
    return path


def corrupted(
    classes: np.ndarray, changes: list[tuple[int, int, float]], rng: np.random.Generator
) -> np.ndarray:
    result = classes.copy()
    for old, new, share in changes:
        count, patches = cv2.connectedComponents((classes == old).view(np.uint8))
        result[(rng.random(count) < share)[patches] & (classes == old)] = new
    return result


def cases(field: Field, models: list[Model], folder: Path, workers: Workers) -> Iterator[Case]:
    width_m, path = field.rgb.shape[1] * field.pixel_m, folder / "classes.tif"
    with Source(write(folder / "field.tif", field.rgb.transpose(2, 0, 1), width_m)) as source:
        imagery = open_imagery(source)

        def judged(name: str, classes: np.ndarray, model: Model | None) -> Case:
            # Both at the coarser size, which is quicker and moves no weed by more than a pixel.
            size = min(classes.shape, field.labels.shape)[::-1]
            found, labels = (
                cv2.resize(each, size, interpolation=cv2.INTER_NEAREST_EXACT)
                for each in (np.where(classes > WEED, SOIL, classes), field.labels)
            )
            share = score([(found, labels)], width_m / size[0])["weeds_found"]
            wrong = (found[labels == CROP] == WEED).sum() / max((labels == CROP).sum(), 1)
            survey = survey_field(imagery, write(path, classes[None], width_m), workers)
            verdict = self_check(survey, model.card.training_ranges if model else {})
            name = f"{field.name}, {name}"
            return Case(field.group, name, wrong, 1 if share is None else share, verdict)

        # Corruptions start from a model's good result where there is one.
        best: tuple[np.ndarray, Model | None] = field.labels, None
        for model in models:
            Segmenter(Choice(Ensemble((model,))), workers, "cpu").write(imagery, path)
            classes = read(path)[..., 0]
            yield (case := judged(model.path.stem, classes, model))
            best = (classes, model) if case.grade == "good" else best
        if field.group != "photos":
            rng = np.random.default_rng(0)
            for name, changes in CORRUPTIONS.items():
                case = judged(name, corrupted(best[0], changes, rng), best[1])
                yield replace(case, group=f"{field.group}, corrupted")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--split", choices=("train", "test"), required=True)
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()

    models, counts = [open_model(path) for path in given.models], Counter[tuple[str, str, bool]]()
    print("Result | grade | crop called weed | weeds found | verdict")
    with tempfile.TemporaryDirectory() as folder, local_workers(given.threads) as workers:
        for field in fields(given.data, given.split):
            for case in cases(field, models, Path(folder), workers):
                figures = f"{case.crop_called_weed:.0%} | {case.weeds_found:.0%}"
                print(f"{case.name} | {case.grade} | {figures} | {case.verdict}")
                counts.update(
                    (each, case.grade, case.verdict.passed) for each in (case.group, "all")
                )
    print("\n| Results | Bad, passed | Good, stopped | Fair, stopped |\n|---|---|---|---|")
    for group in sorted({key[0] for key in counts}, reverse=True):
        cells = (
            f"{counts[group, grade, passed]} of {sum(counts[group, grade, p] for p in (0, 1))}"
            for grade, passed in (("bad", True), ("good", False), ("fair", False))
        )
        print(f"| {group} | {' | '.join(cells)} |")


if __name__ == "__main__":
    with gdal_settings():
        main()
