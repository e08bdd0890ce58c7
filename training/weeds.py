"""Rebuilds the bundled weed model: ``python training/weeds.py DATA``.

DATA is a folder with the sets named below. Only their ``train`` parts are trained on. Choose
settings with --hold-out, which never reads ``test``. Run the same command again to resume.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

import geotobacco
from geotobacco import nets
from geotobacco.core.classes import CROP, NO_DATA
from geotobacco.datasets.example import Example
from geotobacco.datasets.labelled import LabelledData, Reading
from geotobacco.learn import export
from geotobacco.learn.loop import Schedule
from geotobacco.models.card import Card
from geotobacco.models.files import BUNDLED_WEEDS, open_model
from geotobacco.models.torch_runtime import use_device
from geotobacco.progress_display import showing_progress
from geotobacco.weeds import training

ARCHITECTURE = "unet-light"
CREDITS = (
    "potato-mosaic: Lu et al. 2025, doi 10.1016/j.atech.2025.100966 "
    "(paglab/UAV-weed-detection-paper, MIT)",
    "beet, maize: Schine73/Plant-and-Weed-detection-using-UNet-CNN (free to use by its README)",
    "soy: raulsteinmetz/soy-segmentation-ds (MIT)",
)
NOTES = (
    "Measured on one potato field only, and not on tobacco. On other crops, soils and cameras it "
    "can be wrong with no sign of it, so look at the map before you spray."
)
#: The photos have no known scale. At this one, their weeds are about the size of the mosaic's.
PHOTO_PIXEL_M = 0.0028
PHOTO_SHARE = 0.12
#: Maize and young soy look like the weeds of a broadleaf crop, so they teach only soil and weed.
TEACHES_CROP = {"beet": True, "maize": False, "soy": False}


def photo_set(folder: Path, card: Card) -> list[Example]:
    data = LabelledData(folder / "train", Reading(photo_pixel_size_m=PHOTO_PIXEL_M))
    found = data.examples(data.splits[None], card.pixel_size_m, training.BLOCK_PX, card.fill)
    examples = [example.matched() for example in found]
    if TEACHES_CROP[folder.name]:
        return examples
    return [replace(e, mask=np.where(e.mask == CROP, np.uint8(NO_DATA), e.mask)) for e in examples]


def with_test_scores(model: Path, data: Path) -> Card:
    scores = geotobacco.evaluate(model, data / "potato-mosaic").scores
    return open_model(model).card.model_copy(update={"scores": {"potato-mosaic test": scores}})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path, default=BUNDLED_WEEDS)
    parser.add_argument("--steps", type=int, default=14_000)
    parser.add_argument("--hold-out", action="store_true", help="score on a fifth of train")
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()

    card = training.new_card(ARCHITECTURE, training.PIXEL_SIZE_M)
    mosaic = LabelledData(given.data / "potato-mosaic" / "train.tif", Reading())
    potato, validation = training.load(mosaic, card)
    potato += [] if given.hold_out else validation
    sets = [(potato, 1 - PHOTO_SHARE)] + [
        (photo_set(given.data / name, card), PHOTO_SHARE / len(TEACHES_CROP))
        for name in TEACHES_CROP
    ]
    net, card = training.starting_point(card, "imagenet", seed=0)
    facts = {"training_data": CREDITS + card.training_data, "notes": NOTES}
    card = card.model_copy(update=facts | {"licence": "GPL-3.0-or-later"})
    schedule = Schedule(given.steps, nets.architecture(ARCHITECTURE).learning_rate)
    checkpoint, device = given.model.with_suffix(".checkpoint"), use_device("auto", given.threads)
    with showing_progress("bar"):
        net = training.train(net, card, sets, schedule, checkpoint, device)
    twin = given.model.with_suffix(".safetensors")
    training.save(net, card, sets, ("a fifth of train", validation), given.model, twin)
    checkpoint.unlink()
    if not given.hold_out:
        export.save_safetensors(net, with_test_scores(twin, given.data), twin)
        card = with_test_scores(given.model, given.data)
        export.save_onnx(onnx.load(given.model), card, given.model)
    print(geotobacco.info(given.model))


if __name__ == "__main__":
    main()
