"""A small copy of the imagery, gathered while a pass reads it anyway."""

from dataclasses import dataclass

import cv2
import numpy as np
from rasterio.windows import Window

from geotobacco.raster.grid import Grid

_SIDE_PX = 2048
BLANK = 235


@dataclass(frozen=True)
class Preview:
    grid: Grid
    #: Pixels of the grid to one of the preview, along each side.
    factor: int
    rgb: np.ndarray

    @classmethod
    def blank(cls, grid: Grid) -> "Preview":
        factor = 1 << (max(grid.width, grid.height) // _SIDE_PX).bit_length()
        shape = (grid.height // factor + 2, grid.width // factor + 2, 3)
        return cls(grid, factor, np.full(shape, BLANK, np.uint8))

    @staticmethod
    def thumbnail(rgb: np.ndarray, seen: np.ndarray, factor: int) -> np.ndarray:
        seen = seen[::factor, ::factor]
        while rgb.shape[0] > seen.shape[0] or rgb.shape[1] > seen.shape[1]:
            half = (-(-rgb.shape[1] // 2), -(-rgb.shape[0] // 2))
            rgb = cv2.resize(rgb, half, interpolation=cv2.INTER_LINEAR)
        return np.where(seen[..., None], rgb, np.uint8(BLANK))

    def paste(self, window: Window, thumbnail: np.ndarray) -> None:
        top, left = window.row_off // self.factor, window.col_off // self.factor
        self.rgb[top : top + thumbnail.shape[0], left : left + thumbnail.shape[1]] = thumbnail
