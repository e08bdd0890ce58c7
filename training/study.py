"""Runs the studies of the weeds paper on any labelled data: ``python training/study.py DATA OUT``.

The defaults are the paper's sizes, which need a GPU. NAME:STEPS:RATE gives one network its own
steps and learning rate. Models are kept in OUT, so the same command resumes.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from studies.experiments import SCALE, Study

import geotobacco
from geotobacco import nets
from geotobacco.core.classes import WEED
from geotobacco.core.passes import local_workers
from geotobacco.datasets.example import Example
from geotobacco.datasets.labelled import LabelledData, Reading
from geotobacco.datasets.splits import training_and_validation
from geotobacco.models.card import MEAN
from geotobacco.models.engine import Engine, start
from geotobacco.models.ensemble import Ensemble
from geotobacco.models.files import BICUBIC, Model, open_model
from geotobacco.progress_display import showing_progress
from geotobacco.weeds.suitability import best_of
from geotobacco.weeds.training.segmenter import PIXEL_SIZE_M
from geotobacco.weeds.upscaling import alone

STUDIES = ("networks", "upscalers", "magnification", "blur", "noise")
BLOCK_PX = 448


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path)
    add("out", type=Path)
    add("--only", nargs="*", choices=STUDIES, default=STUDIES)
    add("--networks", nargs="+", default=list(nets.TABLE_3.values()))
    add("--upscalers", nargs="+", default=["srcnn", "srfbn", "edsr", "rdn", "rcan"])
    add("--steps", type=int, default=20_000)
    add("--best", type=int, default=4, help="members of the ensemble, by validation mIoU")
    add("--weights", type=float, nargs="+", help="of the members; by default equal")
    add("--batch", type=int)
    add("--patch", type=int)
    add("--random", nargs="*", default=["vmamba"], help="encoders with no weights to download")
    add("--blocks", type=int, help="after the networks, use only so many blocks that have weeds")
    add("--no-tta", action="store_true")
    add("--pixel-size", type=float)
    add("--model-pixel-size", type=float, default=PIXEL_SIZE_M)
    add("--threads", type=int)
    return parser.parse_args()


def trained(given: argparse.Namespace, choice: str, scale: int | None = None) -> Model:
    name, steps, rate, *_ = f"{choice}::".split(":")
    path = given.out / (f"{name}-x{scale}.onnx" if scale else f"{name}.onnx")
    if not path.exists():
        shared = {key: vars(given)[key] for key in ("pixel_size", "model_pixel_size", "threads")}
        shared |= {"arch": name, "steps": int(steps or given.steps), "batch": given.batch}
        shared |= {"learning_rate": float(rate) if rate else None}
        if scale:
            result = geotobacco.train_upscale(
                given.data, path, scale=scale, start="random", **shared
            )
        else:
            first = "random" if any(part in name for part in given.random) else "pretrained"
            options = {"start": first, "patch": given.patch, "no_int8": True}
            result = geotobacco.train_weeds(given.data, path, **options, **shared)
        print(path.stem, result, flush=True)
    return open_model(path)


def held_out(given: argparse.Namespace, side_px: int) -> list[Example]:
    """The test split, or else the validation part."""
    data = LabelledData(given.data, Reading(photo_pixel_size_m=given.pixel_size))

    def read(files: list[Path]) -> list[Example]:
        return list(data.examples(files, given.model_pixel_size, side_px, MEAN))

    if "test" in data.splits:
        return read(data.splits["test"])
    print("There is no test split, so these scores are on the data that chose the ensemble.")
    return training_and_validation(data, read)[1]


def run(given: argparse.Namespace, threads: int) -> None:
    def upscaling(model: Model, scale: int = SCALE) -> Engine:
        return start(alone(model, scale), threads)

    members = [trained(given, choice) for choice in given.networks]
    chosen = [members[place].path.stem for place in best_of(members, given.best)]
    study = Study(
        given.out,
        held_out(given, 3200),
        given.model_pixel_size,
        {m.path.stem: start(Ensemble((m,), flips=not given.no_tta), threads) for m in members},
        dict(zip(chosen, given.weights or [1] * len(chosen), strict=True)),
        {},
    )
    if "networks" in given.only:
        study.compare_networks()
    if given.blocks:
        weedy = [each for each in held_out(given, BLOCK_PX) if (each.mask == WEED).any()]
        study = replace(
            study, examples=weedy[:: max(1, len(weedy) // given.blocks)][: given.blocks]
        )
    last = given.upscalers[-1]
    if "upscalers" in given.only:
        models = [BICUBIC, *(trained(given, choice, SCALE) for choice in given.upscalers)]
        engines = {model.card.architecture: upscaling(model) for model in models}
        replace(study, upscalers=engines).compare_upscalers()
    if "magnification" in given.only:
        study.magnification({n: upscaling(trained(given, last, n), n) for n in range(2, 6)})
    if "blur" in given.only:
        study.blur(upscaling(trained(given, last, SCALE)))
    if "noise" in given.only:
        study.noise(upscaling(trained(given, last, SCALE)))


if __name__ == "__main__":
    asked = arguments()
    with showing_progress("bar"), local_workers(asked.threads) as workers:
        run(asked, workers.count)
