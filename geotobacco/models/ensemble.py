"""The line from pixels to classes: an upscaler, then networks that vote.

It is written once, for NumPy's arrays on the CPU and for batches of PyTorch's on any device.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from geotobacco.core.errors import Refusal
from geotobacco.core.units import length
from geotobacco.models.card import STRIDE_PX, Card
from geotobacco.models.files import Model
from geotobacco.models.tiles import Array, Runtime, Shape, best_class, library, padded, tiled

#: A tile that several networks share is at least about this large, so that each runs efficiently.
_SHARED_TILE_PX = 512


@dataclass(frozen=True)
class Ensemble:
    """What to run. With no members, it only upscales."""

    members: tuple[Model, ...]
    #: One for each member, or none for equal ones.
    weights: tuple[float, ...] = ()
    majority: bool = False
    #: Each member also sees the pixels flipped left to right, and top to bottom.
    flips: bool = False
    upscaler: Model | None = None
    #: Output pixels to one of the input, along each side.
    scale: int = 1

    def __post_init__(self) -> None:
        if self.weights and len(self.weights) != len(self.members):
            raise Refusal(
                f"Give one --weight for each model that you name, in their order: that is "
                f"{len(self.members)}, not {len(self.weights)}."
            )
        for other in self.members[1:]:
            first = self.members[0]
            if not math.isclose(other.card.pixel_size_m, first.card.pixel_size_m, rel_tol=0.1):
                raise Refusal(
                    f"{first.path} works at {length(first.card.pixel_size_m)} and {other.path} at "
                    f"{length(other.card.pixel_size_m)}, so they cannot vote together. Train them "
                    "with the same --model-pixel-size."
                )

    def __str__(self) -> str:
        vote = "majority vote" if self.majority else "mean probability"
        parts = [
            " + ".join(member.name for member in self.members),
            f"by {vote}" * (len(self.members) > 1),
            "with flips" * self.flips,
            f"after {self.scale}x upscaling by {self.upscaler.name}" if self.upscaler else "",
        ]
        return ", ".join(filter(None, parts))

    @property
    def models(self) -> tuple[Model, ...]:
        return (self.upscaler, *self.members) if self.upscaler else self.members

    @property
    def tile_px(self) -> int:
        """Like the margin and the frame, in pixels of the input."""
        if self.upscaler:
            return self.upscaler.card.tile_px - 2 * STRIDE_PX * bool(self.members)
        least = min(member.card.tile_px for member in self.members)
        return least if len(self.members) == 1 else least * -(-_SHARED_TILE_PX // least)

    @property
    def context_px(self) -> int:
        """The part of the margin that the members see."""
        return -(-max((member.card.margin_px for member in self.members), default=0) // self.scale)

    @property
    def margin_px(self) -> int:
        return self.context_px + (self.upscaler.card.margin_px if self.upscaler else 0)

    def seen_px(self, side_px: int) -> int:
        """The side that the members see, when ``side_px`` are to be labelled."""
        own = side_px * self.scale
        after = (padded(own, each.card) - each.card.margin_px for each in self.members)
        return self.context_px - (-max(after, default=own) // self.scale)

    def frame_px(self, side_px: int) -> int:
        """The side to read, starting one margin before the pixels that are to be labelled."""
        seen = self.seen_px(side_px)
        return padded(seen, self.upscaler.card) if self.upscaler else seen


@dataclass(frozen=True)
class Line:
    """An ensemble that is ready to run. Each method takes a frame, and its own part's shape."""

    ensemble: Ensemble
    #: One for each of the ensemble's models.
    runtimes: Sequence[Runtime]
    #: Bicubic, from uint8 pixels (CHW) to those of another height and width.
    resize: Callable[[Array, Shape], Array]

    def pixels(self, frame: Array, shape: Shape) -> Array:
        """What the members see (HWC)."""
        ensemble = self.ensemble
        if not ensemble.upscaler:
            return frame
        card, seen = ensemble.upscaler.card, (*map(ensemble.seen_px, shape),)
        finer = tiled(self._upscale, card, frame, card.margin_px, seen, ensemble.scale)  # type: ignore[arg-type]
        return library(finer).moveaxis(finer, -3, -1)

    def _upscale(self, pixels: Array) -> Array:
        height, width = (side * self.ensemble.scale for side in pixels.shape[-3:-1])
        finer = self.runtimes[0](pixels)
        return finer if finer.shape[-1] == width else self.resize(finer, (height, width))

    def classes(self, frame: Array, shape: Shape) -> Array:
        members = self.ensemble.members
        if len(members) > 1 or self.ensemble.flips:
            return best_class(self.votes(frame, shape))
        card = members[0].card
        scores = self._over(self.runtimes[-1], card, self.pixels(frame, shape), shape)
        return best_class(scores, card)

    def votes(self, frame: Array, shape: Shape) -> Array:
        """Each class's share of the members' weight (CHW)."""
        ensemble, pixels, total = self.ensemble, self.pixels(frame, shape), 0
        weights = ensemble.weights or (1,) * len(ensemble.members)
        runtimes = self.runtimes[-len(weights) :]
        for member, runtime, weight in zip(ensemble.members, runtimes, weights, strict=True):
            opinion = partial(_probabilities, runtime, member.card, ensemble.flips)
            p = self._over(opinion, member.card, pixels, shape)
            if ensemble.majority:  # The probabilities only settle ties.
                p = 0.9999 * (p == library(p).amax(p, -3)[..., None, :, :]) + 0.0001 * p
            total = total + p * (weight / sum(weights))
        return total

    def odds(self, frame: Array, shape: Shape) -> Array:
        """The votes in 255ths, as uint8."""
        xp = library(frame)
        return xp.asarray(self.votes(frame, shape) * 255 + 0.5, dtype=xp.uint8)

    def _over(self, runtime: Runtime, card: Card, pixels: Array, shape: Shape) -> Array:
        scale = self.ensemble.scale
        own = (shape[0] * scale, shape[1] * scale)
        return tiled(runtime, card, pixels, self.ensemble.context_px * scale, own)


def _probabilities(runtime: Runtime, card: Card, flips: bool, pixels: Array) -> Array:
    xp = library(pixels)

    def seen_from(pixels: Array) -> Array:
        scores = runtime(pixels)
        preference = xp.asarray(card.preference, dtype=scores.dtype, device=scores.device)
        scores = scores + preference[:, None, None]
        odds = xp.exp(scores - xp.amax(scores, -3)[..., None, :, :])
        return odds / odds.sum(-3)[..., None, :, :]

    total = seen_from(pixels)
    for axis in (-1, -2) * flips:
        total = total + xp.flip(seen_from(xp.flip(pixels, (axis - 1,))), (axis,))
    return total / 3 if flips else total
