"""The stages of training: first one field, and then every set in several mixes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from general import features, sets
from general.scenes import Scenes, cut_outs
from general.sets import POTATO, SETS, TOBACCO
from geotobacco.core.classes import CROP, NO_DATA, WEED
from geotobacco.datasets.degradation import Degradation
from geotobacco.datasets.example import Example
from geotobacco.datasets.sampling import Sampler, Sets, another_flight, recolour
from geotobacco.learn.loop import Batch, Schedule, Task, fingerprint, fit
from geotobacco.models.card import Card
from geotobacco.models.torch_runtime import normalize
from geotobacco.nets.light_unet import LightUnet
from geotobacco.weeds.training import segmenter
from geotobacco.weeds.training.loss import label_loss
from geotobacco.weeds.training.segmenter import BATCH, PATCH_PX, PIXEL_SIZE_M

SCENE_WEIGHTS = (1.0, 2.0, 1.5)
COARSEST_M = 0.05


@dataclass(frozen=True)
class Mix:
    #: Of a batch: the real mosaic's patches that get no pasting, and those with DINOv2's features.
    plain: int = 6
    described: int = 3
    #: Their weights in the loss, and that of green in a box being called weed.
    plain_weight: float = 0.6
    feature_weight: float = 0.5
    boxed_weight: float = 0.0
    coarse: bool = False


@dataclass(frozen=True)
class Data:
    folder: Path
    work: Path
    names: Sequence[str]
    card: Card

    @cached_property
    def examples(self) -> dict[str, list[Example]]:
        return {n: sets.general(self.folder / n, self.work, PIXEL_SIZE_M) for n in self.names}

    @cached_property
    def weighted(self) -> Sets:
        return [(examples, SETS[name].share) for name, examples in self.examples.items()]

    @cached_property
    def scenes(self) -> Scenes:
        outlined = [each for each, _ in sets.outlined_tobacco(self.folder / TOBACCO, self.work)]
        crops = cut_outs(outlined + self.examples["cauliflower"][::2], CROP, 1200)
        # At the photos' own size, so that some are pasted larger than they grew.
        weeds = [
            cut_outs(sets.labelled(self.folder / name, SETS[name].pixel_size_m or 0.004), WEED, 40)
            for name in self.names
            if name not in (TOBACCO, "cauliflower")
        ]
        return Scenes(crops, weeds, PIXEL_SIZE_M)

    def sampler(self, coarse: bool) -> Sampler:
        """Of every set, with pasting."""
        flight = _higher_flight if coarse else another_flight

        def scene(rng: np.random.Generator, rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
            return flight(rng, self.scenes.compose(rng, rgb, mask), mask)

        return Sampler(self.weighted, PATCH_PX, None, scene)


def one_field(net: nn.Module, data: Data, schedule: Schedule, path: Path, device: str) -> nn.Module:
    """Mostly the one real mosaic, whose faint weeds take the longest to learn."""
    weighted = [(data.examples[POTATO], 0.88)]
    for name in ("beet", "maize", "soy"):
        examples = sets.labelled(data.folder / name, PIXEL_SIZE_M)
        unknown = CROP if name == "beet" else np.uint8(NO_DATA)
        masks = [np.where(e.mask == CROP, unknown, e.mask) for e in examples]
        weighted.append(([replace(e, mask=m) for e, m in zip(examples, masks, strict=True)], 0.04))
    return segmenter.train(
        net, data.card, segmenter.sampler_for(data.card, weighted), schedule, path, device
    )


def every_set(
    net: LightUnet, data: Data, schedule: Schedule, path: Path, device: str, mix: Mix
) -> nn.Module:
    card, has_potato = data.card, POTATO in data.names
    flight = _higher_flight if mix.coarse else another_flight
    bank = features.Bank(
        [
            features.described(examples, data.work / f"{name}-features.npz", PATCH_PX, card.fill)
            for name, examples in data.examples.items()
        ]
    )
    plain_count, described = (mix.plain, mix.described) if has_potato else (0, mix.described + 1)
    draws = [(data.sampler(mix.coarse), BATCH - described - plain_count)]
    if has_potato:
        plain = Sampler([(data.examples[POTATO], 1)], PATCH_PX, card.fill, flight)
        draws.insert(0, (plain, plain_count))

    def batch(rng: np.random.Generator) -> Batch:
        *last, targets = bank.batch(rng, described, flight if mix.coarse else None)
        parts = zip(*(sampler.batch(rng, count) for sampler, count in draws), last, strict=True)
        return tuple(map(torch.from_numpy, [*map(np.concatenate, parts), targets]))

    def loss(student: nn.Module, batch: Batch) -> Tensor:
        pixels, labels, targets = batch
        scores, feature_error = student(normalize(pixels, card), targets)
        # The card's preference suits the mosaic's few, faint weeds. In weedy scenes it would
        # swallow the crop, so there the network learns with it already added.
        plain, others = scores.split([plain_count, BATCH - plain_count])
        preferred = others + scores.new_tensor(card.preference)[:, None, None]
        is_boxed = labels[plain_count:] == sets.BOXED
        total = label_loss(
            preferred, labels[plain_count:].masked_fill(is_boxed, CROP), SCENE_WEIGHTS
        )
        as_weed = nn.functional.softplus((preferred[:, WEED] - preferred[:, CROP])[is_boxed])
        total = total + mix.boxed_weight * as_weed.sum() / (len(as_weed) + 1000)
        if has_potato:
            total = total.lerp(label_loss(plain, labels[:plain_count]), mix.plain_weight)
        return total + mix.feature_weight * feature_error

    student = features.Student(net)
    task = Task(batch, loss, fingerprint(student, [bank.masks]))
    return fit(student, task, schedule, path, device).get_submodule("net")


def _higher_flight(rng: np.random.Generator, rgb: np.ndarray, _: np.ndarray) -> np.ndarray:
    """Mostly 1 to 3 cm, and sometimes up to the limit, then interpolated as the reader does."""
    size_m = (
        rng.triangular(0.006, 0.018, 0.032)
        if rng.random() < 0.85
        else rng.uniform(0.03, COARSEST_M)
    )
    coarse = Degradation.random(rng, 0.65).apply(rgb, size_m / PIXEL_SIZE_M, rng)
    return recolour(rng, cv2.resize(coarse, rgb.shape[1::-1]))
