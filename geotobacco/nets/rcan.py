"""RCAN (Zhang et al. 2018), with the bicubic start of `sr_blocks`."""

from torch import Tensor, nn

from geotobacco.nets.sr_blocks import Residual, SubPixelNetwork, conv


class _ChannelAttention(nn.Module):
    def __init__(self, width: int, reduction: int) -> None:
        super().__init__()
        self.down, self.up = conv(width, width // reduction, 1), conv(width // reduction, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        pooled = features.mean((2, 3), keepdim=True)
        return features * self.up(self.down(pooled).relu()).sigmoid()


def rcan(
    bands: int, scale: int, groups: int = 10, blocks: int = 20, width: int = 64, reduction: int = 16
) -> nn.Module:
    def rcab() -> nn.Module:
        attention = _ChannelAttention(width, reduction)
        return Residual(conv(width, width), nn.ReLU(), conv(width, width), attention)

    def residual_group() -> nn.Module:
        return Residual(*(rcab() for _ in range(blocks)), conv(width, width))

    residual_in_residual = Residual(*(residual_group() for _ in range(groups)), conv(width, width))
    return SubPixelNetwork(bands, scale, width, residual_in_residual)
