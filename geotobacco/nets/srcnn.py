"""SRCNN (Dong et al. 2016), in its 9-5-5 form, with the bicubic start of `sr_blocks`."""

from torch import Tensor, nn

from geotobacco.nets.sr_blocks import bicubic, conv, zeroed


class Srcnn(nn.Module):
    def __init__(self, bands: int, scale: int) -> None:
        super().__init__()
        self.scale = scale
        self.patch_extraction = conv(bands, 64, 9)
        self.mapping = conv(64, 32, 5)
        self.reconstruction = zeroed(conv(32, bands, 5))

    def forward(self, pixels: Tensor) -> Tensor:
        enlarged = bicubic(pixels, self.scale)
        return enlarged + self.reconstruction(
            self.mapping(self.patch_extraction(enlarged).relu()).relu()
        )
