"""An upscaler with about a hundredth of RCAN's arithmetic.

All of its work is 3 x 3 convolutions at the input's resolution, which a CPU runs at its peak. It
has no pooling, so a pixel's value does not depend on the tile that it is in. It learns only what
cubic interpolation misses, and starts out as that interpolation.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH, BLOCKS = 40, 4


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def _interpolation(bands: int, scale: int) -> nn.Conv2d:
    """Cubic interpolation as a convolution, with a channel for each of a cell's pixels."""
    impulses = torch.eye(25).view(25, 1, 5, 5)
    spread = functional.interpolate(impulses, scale_factor=scale, mode="bicubic")
    taps = functional.pixel_unshuffle(spread, scale)[:, :, 2, 2].T.reshape(-1, 1, 5, 5)
    layer = nn.Conv2d(bands, bands * scale**2, 5, padding=2, bias=False)
    layer.weight.data = torch.cat([taps * one[:, None, None] for one in torch.eye(bands)])
    return layer


class LightUpscaler(nn.Module):
    def __init__(self, bands: int, scale: int) -> None:
        super().__init__()
        self.scale = scale
        self.interpolation = _interpolation(bands, scale)
        self.stem = _conv(bands, WIDTH)
        self.blocks = nn.ModuleList(
            nn.Sequential(_conv(WIDTH, WIDTH), nn.ReLU(inplace=True), _conv(WIDTH, WIDTH))
            for _ in range(BLOCKS)
        )
        self.detail = _conv(WIDTH, bands * scale**2)
        for tensor in self.detail.parameters():
            nn.init.zeros_(tensor)

    def forward(self, pixels: Tensor) -> Tensor:
        features = self.stem(pixels)
        for block in self.blocks:
            features = features + block(features)
        cells = self.interpolation(pixels) + 0.2 * self.detail(features)
        return functional.pixel_shuffle(cells, self.scale)
