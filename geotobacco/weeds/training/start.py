"""The weights that training starts from, and the credit that they are owed."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from geotobacco import nets
from geotobacco.core.errors import Refusal
from geotobacco.core.files import existing
from geotobacco.models.card import CARD_KEY, UPSCALE, Card
from geotobacco.models.files import BUNDLED, Model, open_model, safetensors_metadata
from geotobacco.models.torch_runtime import build_network, load_network


def starting_point(card: Card, start: str | None, seed: int) -> tuple[nn.Module, Card]:
    """``start`` is a model, an encoder's tensors, "pretrained" or "random"."""
    torch.manual_seed(seed)
    start = start or _usual_start(card)
    if start == "random":
        return build_network(card), card
    if start in ("pretrained", "imagenet") and card.task != UPSCALE:
        chosen = nets.architecture(card.architecture)
        try:
            net = chosen.build(len(card.bands), len(card.classes), True)
        except OSError as error:
            raise Refusal(
                "The pretrained encoder could not be downloaded from huggingface.co. Check the "
                "connection, or pass --start random."
            ) from error
        return net, _owing(card, f"{chosen.pretrained_on}, through the encoder's first weights")
    path = existing(BUNDLED.get(start, Path(start)))
    is_tensors = path.suffix.lower() == ".safetensors"
    if is_tensors and card.task != UPSCALE and CARD_KEY not in safetensors_metadata(path):
        nets.load_encoder(net := build_network(card), load_file(path))
        return net, _owing(card, f"The data of {path.name}, the encoder's first weights")
    model = open_model(path)
    if not _fits(model, card) or not (weights := model.torch_file()):
        raise Refusal(
            f"--start needs the .safetensors file of {_kind(card)}, and {start} is "
            f"{_kind(model.card)} in {path.suffix}. Check the file and --arch."
        )
    kept = {name: getattr(model.card, name) for name in ("training_data", "mean", "std")}
    return load_network(weights, model.card), card.model_copy(update=kept)


def _usual_start(card: Card) -> str:
    """The bundled model of this kind whose pixel size is nearest, if there is one."""
    alike = [name for name in BUNDLED if _fits(open_model(name), card)]
    if alike:
        sizes = {name: open_model(name).card.pixel_size_m / card.pixel_size_m for name in alike}
        return min(alike, key=lambda name: max(sizes[name], 1 / sizes[name]))
    is_pretrained = card.task != UPSCALE and nets.architecture(card.architecture).pretrained_on
    return "pretrained" if is_pretrained else "random"


def _fits(model: Model, card: Card) -> bool:
    return _kind(model.card) == _kind(card) and model.card.classes == card.classes


def _kind(card: Card) -> str:
    return f"a {card.scale}x {card.architecture}" if card.scale > 1 else f"a {card.architecture}"


def _owing(card: Card, credit: str) -> Card:
    return card.model_copy(update={"training_data": (credit,)})
