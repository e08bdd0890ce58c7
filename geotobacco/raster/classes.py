"""Reading a class raster back, as polygons."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely
from rasterio.windows import Window

from geotobacco.core.caveats import CAVEATS, Caveats
from geotobacco.core.classes import CLASS_NAMES, NO_DATA
from geotobacco.core.errors import Refusal
from geotobacco.core.passes import Workers
from geotobacco.raster.grid import Grid, grid_of
from geotobacco.raster.polygons import join, on_edge, trace
from geotobacco.raster.source import Source

BLOCK_PX = 1024


def read_classes(source: Source, window: Window) -> np.ndarray:
    with source.dataset() as dataset:
        return as_classes(dataset.read(window=window), dataset.nodata, source.path)


def read_caveats(path: Path) -> Caveats:
    with Source(path) as source, source.dataset() as dataset:
        return Caveats.parse(dataset.tags().get(CAVEATS), path)


def as_classes(bands: np.ndarray, no_data: float | None, path: Path) -> np.ndarray:
    classes = bands[0]
    no_data = no_data or NO_DATA  # A GIS often marks 0 so, only to draw the soil transparent.
    if classes.dtype != np.uint8 or no_data != NO_DATA:
        classes = np.where((classes == no_data) | np.isnan(classes), np.int16(NO_DATA), classes)
    narrow = classes.astype(np.uint8, copy=False)
    # Adding one wraps no-data round to zero.
    if len(bands) > 1 or (narrow + 1).max() > len(CLASS_NAMES) or (narrow != classes).any():
        raise Refusal(
            f"{path} is not a class raster: one band of 0 soil, 1 crop, 2 weed and 255 no "
            "data. `geotobacco segment` makes one from imagery."
        )
    return narrow


@dataclass
class Outlines:
    """A pass that outlines the patches of some classes, in the raster's CRS."""

    source: Source
    values: tuple[int, ...]
    grid: Grid = field(init=False)
    #: The ground that has any class. Known once ``patches`` has run to its end.
    seen: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        read_classes(self.source, Window(0, 0, 64, 64))
        with self.source.dataset() as dataset:
            self.grid = grid_of(dataset, self.source.path)

    def patches(
        self, workers: Workers, batch: int, block_px: int = BLOCK_PX
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of polygons and their areas in square metres. The last batch may be empty."""
        blocks = self.grid.blocks(block_px, block_px)
        ready: list[shapely.Polygon] = []
        pieces, seen = [], []
        for whole, cut, shown in workers.run(
            _outline, (self.source, self.values), blocks, "Outlining"
        ):
            ready.extend(whole)
            pieces.append(cut)
            seen.append(shown)
            if len(ready) >= batch:
                yield self._on_map(np.array(ready))
                ready = []
        self.seen = self._on_map(join(seen))[0]
        yield self._on_map(np.concatenate([ready, join(pieces)]))

    def _on_map(self, polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        area_m2 = shapely.area(polygons) * self.grid.pixel_area_m2
        return shapely.transform(polygons, self.grid.to_map), area_m2


def _outline(
    settings: tuple[Source, tuple[int, ...]], window: Window
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    source, values = settings
    classes = read_classes(source, window)
    patches = trace(np.isin(classes, values, kind="sort"), window)
    cut = on_edge(patches, window)
    return patches[~cut], patches[cut], trace(classes != NO_DATA, window)
