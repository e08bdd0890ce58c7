"""Rebuilds the bundled weed models: ``python training/weeds.py DATA WORK``.

DATA is a folder with the public sets, of which only the ``train`` parts are read. Each stage is
kept in WORK, so the same command resumes. With --without, a model that never saw those sets is
left in WORK, for measuring how a new field would fare.
"""

import argparse
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from general import dino, sets, stages
from torch import nn

import geotobacco
from geotobacco.core.files import MODEL_SUFFIXES
from geotobacco.datasets.example import Example
from geotobacco.datasets.splits import hold_out
from geotobacco.learn import export
from geotobacco.learn.loop import Schedule
from geotobacco.models.card import Card
from geotobacco.models.files import BUNDLED_COARSE, BUNDLED_WEEDS
from geotobacco.models.torch_runtime import load_network, use_device
from geotobacco.progress_display import showing_progress
from geotobacco.weeds.checking.familiarity import training_ranges
from geotobacco.weeds.training import segmenter
from geotobacco.weeds.training.segmenter import LIGHT, PIXEL_SIZE_M
from geotobacco.weeds.training.start import starting_point

NOTES = (
    "Measured on one potato field and on photos, and not on tobacco from a drone. Look at the map "
    "before you spray."
)
#: Chosen on train: the least for the crop at which 95% of the plants in tobacco's boxes are crop.
PREFERENCE = (0.0, 0.8, 2.0)
SCHEDULES = {
    "one-field": Schedule(14_000, 6e-3),
    "general": Schedule(7500, 4e-3),
    "refined": Schedule(6000, 2.5e-3, seed=1),
    "coarse": Schedule(3500, 2e-3, seed=2),
    "rough": Schedule(2500, 1.5e-3, seed=3),
    "without": Schedule(4000, 6e-3),
}
_REFINED = stages.Mix(8, 2, plain_weight=0.7, feature_weight=0.2, boxed_weight=0.25)
MIXES = {
    "refined": _REFINED,
    "coarse": replace(_REFINED, clean_share=0.65),
    "rough": replace(_REFINED, clean_share=0.2),
}


def described(card: Card, data: stages.Data) -> Card:
    credits = [f"{name}: {sets.SETS[name].credit}" for name in data.names]
    scenes = data.sampler().batch(np.random.default_rng(0), 600)
    facts = {
        "training_data": (*credits, dino.CREDIT, *card.training_data),
        "training_ranges": training_ranges(map(Example, *scenes), PIXEL_SIZE_M),
        "preference": PREFERENCE,
        "licence": "GPL-3.0-or-later",
        "notes": NOTES,
    }
    return card.model_copy(update=facts)


def write(net: nn.Module, card: Card, data: stages.Data, path: Path, mix: stages.Mix) -> None:
    """Int8 is calibrated on scenes and on the mosaic, and checked on a part of the mosaic."""
    if mix.clean_share:
        limits = (card.usable_pixel_size_m[0], stages.COARSEST_M * 1.02)
        card = card.model_copy(update={"usable_pixel_size_m": limits})
    seen = hold_out(sets.labelled(data.folder / sets.POTATO, PIXEL_SIZE_M))[1]
    name = "potato-mosaic train" + " (which it was trained on)" * (sets.POTATO in data.names)
    segmenter.save(
        net,
        card,
        data.sampler(mix.flight),
        (name, seen),
        [path.with_suffix(s) for s in MODEL_SUFFIXES],
    )
    print(geotobacco.info(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--without", nargs="+", choices=[sets.POTATO, "beet", "maize", "soy"])
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()

    work, device = given.work, use_device("auto", given.threads)
    work.mkdir(parents=True, exist_ok=True)
    net, card = starting_point(segmenter.new_card(LIGHT, PIXEL_SIZE_M), "pretrained", seed=0)
    data = stages.Data(
        given.data, work, [n for n in sets.SETS if n not in (given.without or ())], card
    )
    card = described(card, data)

    def stage(name: str, net: nn.Module) -> nn.Module:
        kind = name if name in SCHEDULES else "without"
        every_set = partial(stages.every_set, mix=MIXES.get(kind, stages.Mix()))
        train = stages.one_field if kind == "one-field" else every_set
        if not (kept := work / f"{name}.safetensors").exists():
            net = train(net, data, SCHEDULES[kind], kept.with_suffix(".checkpoint"), device)
            export.save_safetensors(net, card, kept)
        return load_network(kept, card)

    with showing_progress("bar"):
        if given.without:
            name = "-".join(["no", *given.without])
            net = stage(name, net)
            write(net, card, data, work / f"{name}-model.onnx", stages.Mix())
            return
        net = stage("general", stage("one-field", net))
        for names, bundled in ((["refined"], BUNDLED_WEEDS), (["coarse", "rough"], BUNDLED_COARSE)):
            for name in names:
                net = stage(name, net)
            write(net, card, data, model := work / f"{name}-model.onnx", MIXES[name])
            for suffix in MODEL_SUFFIXES:
                shutil.copy(model.with_suffix(suffix), bundled.with_suffix(suffix))


if __name__ == "__main__":
    main()
