"""ChangeMamba (Chen et al. 2024) for a single image: its land-cover decoder on VMamba.

Its change decoder needs two dates, and the tobacco paper does not say how it fed that one.
"""

from timm.layers import LayerNorm2d
from timm.models.resnet import BasicBlock
from torch import Tensor, nn
from torch.nn import functional

from geotobacco.nets.vmamba import Size, VMamba, VSSBlock


class ChangeMamba(nn.Module):
    def __init__(self, size: Size, bands: int, classes: int, width: int = 128) -> None:
        super().__init__()
        self.encoder = VMamba(size, bands)
        deepest, *finer = self.encoder.out_channels[:1:-1]

        def vss_block(wanted: int) -> nn.Module:
            return VSSBlock(width, size, min(0.1, size.drop_path)) if wanted else nn.Identity()

        self.top = nn.Sequential(LayerNorm2d(deepest), nn.Conv2d(deepest, width, 1), vss_block(1))
        self.transitions = nn.ModuleList(
            nn.Sequential(
                LayerNorm2d(level), nn.Conv2d(level, width, 1), nn.BatchNorm2d(width), nn.ReLU()
            )
            for level in finer
        )
        # A level that the encoder does not scan, as the nano's finest, is not scanned here either.
        self.stages = nn.ModuleList(
            nn.Sequential(BasicBlock(width, width), vss_block(depth))
            for depth in size.depths[2::-1]
        )
        self.head = nn.Sequential(BasicBlock(width, width), nn.Conv2d(width, classes, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        deepest, *finer = self.encoder(pixels)[:1:-1]
        features = self.top(deepest)
        for level, transition, stage in zip(finer, self.transitions, self.stages, strict=True):
            features = stage(_enlarged(features, 2) + transition(level))
        return _enlarged(self.head(features), 4)


def _enlarged(features: Tensor, times: int) -> Tensor:
    return functional.interpolate(features, scale_factor=float(times), mode="bilinear")
