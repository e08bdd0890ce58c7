"""Parts that the super-resolution networks share.

One departure from their papers holds for all five: the network's output is added to the bicubic
enlargement, and its last layer starts at zero. That adds no parameters, and training starts from
bicubic's quality, where the published forms take many thousands of steps to reach it.
"""

from torch import Tensor, nn
from torch.nn import functional


def bicubic(pixels: Tensor, scale: int) -> Tensor:
    return functional.interpolate(pixels, scale_factor=float(scale), mode="bicubic")


def conv(inputs: int, outputs: int, kernel: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)


def zeroed(layer: nn.Conv2d) -> nn.Conv2d:
    for tensor in layer.parameters():
        nn.init.zeros_(tensor)
    return layer


class Residual(nn.Module):
    def __init__(self, *layers: nn.Module, weight: float = 1.0) -> None:
        super().__init__()
        self.body, self.weight = nn.Sequential(*layers), weight

    def forward(self, features: Tensor) -> Tensor:
        change = self.body(features)
        return features + (change if self.weight == 1 else change * self.weight)


class SubPixelNetwork(nn.Module):
    """The frame of EDSR, RDN and RCAN: features at low resolution, enlarged by pixel shuffles."""

    def __init__(self, bands: int, scale: int, width: int, body: nn.Module) -> None:
        super().__init__()
        self.scale, self.head, self.body = scale, conv(bands, width), body
        self.tail = nn.Sequential()
        # The papers stop at 4x, which they do in two steps. 5x is one step, like 3x.
        for step in (2, 2) if scale == 4 else (scale,):
            self.tail.extend([conv(width, width * step**2), nn.PixelShuffle(step)])
        self.tail.append(zeroed(conv(width, bands)))

    def forward(self, pixels: Tensor) -> Tensor:
        return bicubic(pixels, self.scale) + self.tail(self.body(self.head(pixels)))
