"""The residual dense network (Zhang et al. 2018), with the bicubic start of `sr_blocks`."""

import torch
from torch import Tensor, nn

from geotobacco.nets.sr_blocks import Residual, SubPixelNetwork, conv

BLOCKS, LAYERS, GROWTH = 16, 8, 64  # The paper's D, C and G. Its G0 equals G.


class _DenseLayer(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.conv = conv(inputs, GROWTH)

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([features, self.conv(features).relu()], dim=1)


def _residual_dense_block() -> nn.Module:
    layers = (_DenseLayer(GROWTH * (1 + before)) for before in range(LAYERS))
    return Residual(*layers, conv(GROWTH * (1 + LAYERS), GROWTH, 1))


class _DenseFeatureFusion(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(_residual_dense_block() for _ in range(BLOCKS))
        self.fusion = nn.Sequential(conv(BLOCKS * GROWTH, GROWTH, 1), conv(GROWTH, GROWTH))

    def forward(self, features: Tensor) -> Tensor:
        levels = [features := block(features) for block in self.blocks]
        return self.fusion(torch.cat(levels, dim=1))


def rdn(bands: int, scale: int) -> nn.Module:
    body = Residual(conv(GROWTH, GROWTH), _DenseFeatureFusion())
    return SubPixelNetwork(bands, scale, GROWTH, body)
