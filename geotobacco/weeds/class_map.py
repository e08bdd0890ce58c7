"""A class raster, read at about a centimetre, which is fine enough to see plants and rows."""

from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from geotobacco.core.classes import NO_DATA
from geotobacco.raster.classes import as_classes
from geotobacco.raster.grid import Grid
from geotobacco.raster.source import Source

PIXEL_M = 0.0112


@dataclass(frozen=True)
class ClassMap:
    source: Source
    #: The file's own grid.
    own: Grid
    #: The grid that windows are on. The file may cover only a part of it.
    grid: Grid

    @property
    def pixel_m(self) -> float:
        return self.grid.pixel_area_m2**0.5

    @property
    def extent(self) -> Window:
        corners = self.own.to_map(np.array([[0, 0], [self.own.width, self.own.height]]))
        first, last = self.grid.to_pixels(corners).round().astype(int)
        return Window(*first.tolist(), *np.maximum(last - first, 1).tolist())

    def read(self, window: Window, shape: tuple[int, int] | None = None) -> np.ndarray:
        """The window must lie within the extent."""
        (top, bottom), (left, right) = window.toranges()
        corners = self.own.to_pixels(self.grid.to_map(np.array([[left, top], [right, bottom]])))
        first, last = corners.round(4).clip(0, [self.own.width, self.own.height])
        with self.source.dataset() as dataset:
            bands = dataset.read(
                window=Window(*first, *(last - first)),
                out_shape=(dataset.count, *(shape or (window.height, window.width))),
            )
            return as_classes(bands, dataset.nodata, self.source.path)

    def spread(self, side_m: float, share: float, most: int, bands: bool = False) -> list[Window]:
        """Squares spread over the classified ground: about ``share`` of it, and at least two.

        With ``bands`` they lie in few bands, for a file that is decoded a whole line at a time.
        """
        extent, side = self.extent, side_m / self.pixel_m
        down, across = (max(1, round(length / side)) for length in (extent.height, extent.width))
        glance = self.read(extent, (down * 16, across * 16)) != NO_DATA
        shown = glance.reshape(down, 16, across, 16).mean(axis=(1, 3))
        usable = np.argwhere(shown >= shown.max() / 2)
        count = int(min(np.clip(share * len(usable), 2, most), len(usable)))
        lines = min(count, max(2, round(share * down))) if bands else count
        chosen: list[tuple[int, int]] = []
        for index in range(count):
            row = usable[int((index % lines + 0.5) / lines * len(usable)), 0]
            free = [
                column for r, column in usable.tolist() if r == row and (r, column) not in chosen
            ]
            # Steps of the golden ratio never fall into line with each other.
            chosen += [(row, free[int((0.2 + 0.618 * index) % 1 * len(free))])] if free else []
        tops, lefts = (
            np.linspace(start, start + length, parts + 1).astype(int).tolist()
            for start, length, parts in (
                (extent.row_off, extent.height, down),
                (extent.col_off, extent.width, across),
            )
        )
        return [Window.from_slices(tops[r : r + 2], lefts[c : c + 2]) for r, c in sorted(chosen)]
