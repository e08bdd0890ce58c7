"""Which models to run on some imagery, and what their map will do for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from geotobacco.core.caveats import Caveats
from geotobacco.core.classes import CLASS_NAMES, CROP, WEED
from geotobacco.core.errors import Refusal
from geotobacco.core.units import figure, length
from geotobacco.models.card import UPSCALE, VALIDATION, WEEDS, Card
from geotobacco.models.ensemble import Ensemble
from geotobacco.models.files import (
    BUNDLED_COARSE,
    BUNDLED_UPSCALER,
    BUNDLED_WEEDS,
    Model,
    open_model,
)
from geotobacco.raster.bands import RGB
from geotobacco.raster.grid import Grid

#: Imagery is coarse from so many times a model's pixel size.
COARSE_FROM = 1.5
#: Models are trained on plants up to this many times as large or as small as they were.
_LEEWAY = 1.25
_ROUNDING = 1.001
#: In coarser imagery, too many weeds in the rows go unseen for a selective job.
SELECTIVE_UP_TO_M = 0.03


def open_weed_model(path: str | Path | None, names: Sequence[str] = ()) -> Model:
    model = open_model(path or BUNDLED_WEEDS, names)
    card = model.card
    if card.task != WEEDS or card.classes != CLASS_NAMES:
        classes = f", with the classes {', '.join(card.classes)}" * bool(card.classes)
        raise Refusal(
            f"{path} is a model for {card.task}{classes}. Use one from `geotobacco train weeds`."
        )
    if model.channels and WEED not in model.channels.values:
        raise Refusal(f"{path} has no class for weeds. {card.notes} Use another, or --label.")
    return _for_rgb(model)


def open_upscaler(path: str | Path | None) -> Model:
    model = open_model(BUNDLED_UPSCALER if not path or str(path) == "bundled" else path)
    if model.card.task != UPSCALE:
        raise Refusal(
            f"{path} is a model for {model.card.task}, and not an upscaler. Use one from "
            "`geotobacco train upscale`, or the word bicubic."
        )
    return _for_rgb(model)


def _for_rgb(model: Model) -> Model:
    if model.card.bands != RGB:
        raise Refusal(
            f"{model.path} is a model for the bands {', '.join(model.card.bands)}, and weeds are "
            "mapped from red, green and blue. Use a model for those bands."
        )
    return model


def is_teachable(model: Model) -> bool:
    is_ours = model.path is not None and model.channels is None and not model.card.input_px
    return is_ours and str(model.path).lower().endswith(".onnx")


def best_of(models: Sequence[Model], count: int) -> list[int]:
    """The places of the models with the highest validation mIoU, in their own order."""
    names = [{name for name in m.card.scores if name.endswith(VALIDATION)} for m in models]
    if not (shared := set.intersection(*names)):
        raise Refusal(
            "--best needs models that were all validated on the same data, and "
            f"{', '.join(model.name for model in models)} were not. `info` shows their scores."
        )
    scores = [model.card.scores[min(shared)].get("miou") or 0 for model in models]
    return sorted(sorted(range(len(models)), key=lambda place: -scores[place])[:count])


@dataclass(frozen=True)
class Choice:
    """What the user asked for. The rest follows from the imagery's pixel size."""

    #: With no members for the bundled models.
    asked: Ensemble
    #: False after ``--upscaler none``.
    may_upscale: bool = True

    @cached_property
    def _fine(self) -> Ensemble:
        return replace(self.asked, members=self.asked.members or (open_weed_model(None),))

    @cached_property
    def _coarse(self) -> Ensemble:
        return replace(self.asked, members=(open_weed_model(BUNDLED_COARSE),))

    @cached_property
    def _upscaler(self) -> Model:
        return self.asked.upscaler or open_upscaler(None)

    def for_grid(self, grid: Grid, path: Path) -> tuple[Ensemble, float]:
        """The ensemble, and the pixel size that it was chosen for."""
        size_m = max(grid.pixel_size_m)
        return self.ensemble(size_m, path, grid.crs is None), size_m

    def ensemble(self, size_m: float, path: Path, is_photo: bool = False) -> Ensemble:
        chosen, reach_m, asked = replace(self._fine, upscaler=None), 0.0, self.asked
        own_m = chosen.members[0].card.pixel_size_m
        is_coarse = size_m >= COARSE_FROM * own_m
        is_beyond = any(
            size_m > each.card.usable_pixel_size_m[1] * _ROUNDING for each in chosen.members
        )
        if is_coarse and not (asked.members or asked.upscaler):
            chosen = self._coarse
        elif is_coarse if asked.upscaler else is_beyond and self.may_upscale:
            most = self._upscaler.card.scale
            scale, reach_m = min(max(round(size_m / own_m), 2), most), own_m * most * _LEEWAY
            chosen = replace(chosen, upscaler=self._upscaler, scale=scale)
        for member in chosen.members:
            check_pixel_size(size_m, member.card, path, is_photo, reach_m)
        return chosen

    def to_teach(self, grid: Grid, path: Path) -> Model:
        """The one model that marks are to be fitted on."""
        chosen = self.for_grid(grid, path)[0]
        base, *others = chosen.members
        if chosen.upscaler:
            raise Refusal(
                f"Marks cannot teach a model that needs an upscaler for {path}. Leave out the "
                "model and the upscaler, to teach the bundled model for this pixel size."
            )
        if others or not is_teachable(base):
            raise Refusal(
                "Marks teach one of GeoTobacco's own .onnx models that takes tiles of any size, "
                f"and not {self._fine}. Leave it out, to teach the bundled model."
            )
        return base


def reading_size(ensemble: Ensemble, size_m: float) -> float:
    """The pixel size to read imagery at. An upscaler gets the file's own pixels where it can."""
    exact_m = ensemble.members[0].card.pixel_size_m * ensemble.scale
    is_near = 1 / _LEEWAY <= size_m / exact_m <= _LEEWAY
    return size_m if ensemble.upscaler and is_near else exact_m


def caveats_of(ensemble: Ensemble, size_m: float) -> Caveats:
    unfit = {}
    own_m = ensemble.members[0].card.pixel_size_m
    # A model that was made for coarse imagery is taken to be after larger weeds.
    limit_m = max(SELECTIVE_UP_TO_M, 5 * own_m)
    if size_m > limit_m * 1.03:
        unfit["selective"] = (
            f"The imagery is too coarse: its pixels are {length(size_m)}, and weeds among the crop "
            f"need {length(limit_m)} or finer. Export it at full resolution, or fly lower; WebODM "
            "gives 5 cm unless you set --orthophoto-resolution (in cm)."
        )
    for member in ensemble.members:
        if member.channels and CROP not in member.channels.values:
            unfit["non-selective"] = unfit["fallow"] = (
                f"{member.name} has no class for the crop, so it takes the crop for bare ground. "
                "Use a model that has one."
            )
    return Caveats(unfit=unfit)


def check_pixel_size(
    size: float, card: Card, path: Path, is_photo: bool = False, reach_m: float = 0
) -> None:
    """``reach_m`` is the coarsest that an upscaler makes usable."""
    finest, coarsest = card.usable_pixel_size_m[0], max(card.usable_pixel_size_m[1], reach_m)
    if size > coarsest * _ROUNDING:
        fix = (
            "Take the photo from closer, and check that --pixel-size is in metres."
            if is_photo
            else "Export it at full resolution, or fly lower; WebODM gives 5 cm unless you set "
            f"--orthophoto-resolution {figure(card.pixel_size_m * 100)} (in cm)."
        )
        raise Refusal(
            f"{path} is too coarse: its pixels are {length(size)}, and this model needs "
            f"{length(coarsest)} or finer (best at {length(card.pixel_size_m)}). {fix}"
        )
    if size < finest:
        raise Refusal(
            f"{path} has pixels of {length(size)}, finer than the "
            f"{length(finest)} that this model takes. Check its CRS or --pixel-size."
        )
