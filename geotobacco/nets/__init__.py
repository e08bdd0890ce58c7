"""PyTorch architectures, one to a file, built by name."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import nn

from geotobacco.core.errors import Refusal
from geotobacco.nets.light_unet import LightUnet
from geotobacco.nets.smp_unet import smp_unet

# timm warns that an encoder leaves out the ImageNet classifier.
logging.getLogger("timm").setLevel(logging.ERROR)


@dataclass(frozen=True)
class Architecture:
    #: From (bands, classes, pretrained) to a network that maps normalized NCHW pixels to class
    #: scores of the same height and width.
    build: Callable[[int, int, bool], nn.Module]
    tile_px: int
    margin_px: int
    learning_rate: float


ARCHITECTURES = {
    "unet-light": Architecture(LightUnet, 1024, 32, 6e-3),
    "unet-resnet18": Architecture(partial(smp_unet, "tu-resnet18"), 512, 96, 5e-4),
    "unet-resnet34": Architecture(partial(smp_unet, "tu-resnet34"), 512, 96, 5e-4),
}


def architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise Refusal(f"There is no architecture named {name!r}. Use {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES[name]
