"""Whether a model and some imagery suit each other."""

from pathlib import Path

from geotobacco.core.classes import CLASS_NAMES
from geotobacco.core.errors import Refusal
from geotobacco.core.units import figure, length
from geotobacco.models.card import Card
from geotobacco.models.files import BUNDLED_WEEDS, Model, open_model
from geotobacco.raster.bands import RGB

TASK = "weeds"


def open_weed_model(path: str | Path | None) -> Model:
    model = open_model(BUNDLED_WEEDS if path in (None, "bundled") else Path(path or ""))
    card = model.card
    if card.task != TASK or card.classes != CLASS_NAMES:
        raise Refusal(
            f"{path} is a model for {card.task}, with the classes {', '.join(card.classes)}. "
            "Use one from `geotobacco train weeds`."
        )
    if card.bands != RGB:
        raise Refusal(
            f"{path} is a model for the bands {', '.join(card.bands)}, and weeds are mapped from "
            "red, green and blue. Use a model for those bands."
        )
    return model


def check_pixel_size(size: float, card: Card, path: Path, is_photo: bool = False) -> None:
    finest, coarsest = card.usable_pixel_size_m
    if size > coarsest * 1.001:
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
