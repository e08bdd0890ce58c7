"""Super-resolution networks, built by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import nn

from geotobacco.core.errors import Refusal
from geotobacco.nets.edsr import edsr
from geotobacco.nets.light_upscaler import LightUpscaler
from geotobacco.nets.rcan import rcan
from geotobacco.nets.rdn import rdn
from geotobacco.nets.srcnn import Srcnn
from geotobacco.nets.srfbn import Srfbn


@dataclass(frozen=True)
class UpscalerArchitecture:
    #: From (bands, scale) to a network that maps normalized NCHW pixels to normalized pixels at
    #: `scale` times the height and width.
    build: Callable[[int, int], nn.Module]
    #: In pixels of the input, like the margin.
    tile_px: int
    margin_px: int
    learning_rate: float


UPSCALERS = {
    "light": UpscalerArchitecture(LightUpscaler, 256, 16, 2e-3),
    "srcnn": UpscalerArchitecture(Srcnn, 128, 16, 1e-3),
    "srfbn": UpscalerArchitecture(Srfbn, 96, 16, 2e-4),
    "edsr": UpscalerArchitecture(edsr, 128, 16, 1e-4),
    "edsr-baseline": UpscalerArchitecture(
        partial(edsr, blocks=16, width=64, residual_scaling=1), 192, 16, 4e-4
    ),
    "rdn": UpscalerArchitecture(rdn, 128, 16, 2e-4),
    "rcan": UpscalerArchitecture(rcan, 192, 16, 2e-4),
    "rcan-small": UpscalerArchitecture(
        partial(rcan, groups=2, blocks=4, width=32, reduction=8), 192, 16, 1e-3
    ),
}


def upscaler(name: str) -> UpscalerArchitecture:
    if name.lower() not in UPSCALERS:
        raise Refusal(f"There is no upscaler named {name!r}. Use {', '.join(UPSCALERS)}.")
    return UPSCALERS[name.lower()]
