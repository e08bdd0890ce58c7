"""SRFBN (Li et al. 2019), with the bicubic start of `sr_blocks` for its bilinear skip.

The paper reconstructs an image after every iteration and sums their losses. Here only the last is
made, which is the one that the paper uses as its result.
"""

import torch
from torch import Tensor, nn

from geotobacco.nets.sr_blocks import bicubic, conv, zeroed

ITERATIONS, GROUPS, WIDTH = 4, 6, 64  # The paper's T, G and m.


def _activated(layer: nn.Module) -> nn.Module:
    return nn.Sequential(layer, nn.PReLU(init=0.2))


def _compress(maps: int) -> nn.Module:
    return _activated(conv(maps * WIDTH, WIDTH, 1)) if maps > 1 else nn.Identity()


def _project(kind: type[nn.Conv2d | nn.ConvTranspose2d], scale: int) -> nn.Module:
    # The paper's kernels are 6, 7 and 8 for 2x, 3x and 4x. 5x continues the series.
    return _activated(kind(WIDTH, WIDTH, scale + 4, stride=scale, padding=2))


class _FeedbackBlock(nn.Module):
    def __init__(self, scale: int) -> None:
        super().__init__()
        self.compress_in, self.compress_out = _compress(2), _compress(GROUPS)
        self.ups, self.downs = (
            nn.ModuleList(
                nn.Sequential(_compress(group + 1), _project(kind, scale))
                for group in range(GROUPS)
            )
            for kind in (nn.ConvTranspose2d, nn.Conv2d)
        )

    def forward(self, features: Tensor, hidden: Tensor) -> Tensor:
        low, high = [self.compress_in(torch.cat([features, hidden], dim=1))], []
        for up, down in zip(self.ups, self.downs, strict=True):
            high.append(up(torch.cat(low, dim=1)))
            low.append(down(torch.cat(high, dim=1)))
        return self.compress_out(torch.cat(low[1:], dim=1))


class Srfbn(nn.Module):
    def __init__(self, bands: int, scale: int) -> None:
        super().__init__()
        self.scale = scale
        self.extraction = nn.Sequential(_activated(conv(bands, 4 * WIDTH)), _compress(4))
        self.feedback = _FeedbackBlock(scale)
        self.reconstruction = nn.Sequential(
            _project(nn.ConvTranspose2d, scale), zeroed(conv(WIDTH, bands))
        )

    def forward(self, pixels: Tensor) -> Tensor:
        hidden = features = self.extraction(pixels)
        for _ in range(ITERATIONS):
            hidden = self.feedback(features, hidden)
        return bicubic(pixels, self.scale) + self.reconstruction(hidden)
