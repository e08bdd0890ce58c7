"""EDSR (Lim et al. 2017), with the bicubic start of `sr_blocks`."""

from torch import nn

from geotobacco.nets.sr_blocks import Residual, SubPixelNetwork, conv


def edsr(
    bands: int, scale: int, blocks: int = 32, width: int = 256, residual_scaling: float = 0.1
) -> nn.Module:
    res_blocks = (
        Residual(conv(width, width), nn.ReLU(), conv(width, width), weight=residual_scaling)
        for _ in range(blocks)
    )
    return SubPixelNetwork(bands, scale, width, Residual(*res_blocks, conv(width, width)))
