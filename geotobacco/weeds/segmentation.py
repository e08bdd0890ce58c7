"""The pass that gives every pixel a class."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from rasterio.windows import Window

from geotobacco.core.classes import CROP, NO_DATA, SOIL, WEED
from geotobacco.core.errors import Refusal
from geotobacco.core.passes import Workers
from geotobacco.core.units import figure, length
from geotobacco.models.card import STRIDE_PX, Card
from geotobacco.models.files import Model, Runtime
from geotobacco.models.tiles import best_class, padded
from geotobacco.raster.areas import burn, footprint, in_pixels, window_box
from geotobacco.raster.grid import Grid
from geotobacco.raster.imagery import Imagery, imagery_grid, open_imagery
from geotobacco.raster.preview import Preview
from geotobacco.raster.reader import Reader
from geotobacco.raster.source import Source
from geotobacco.raster.writing import creation_options, write_classes
from geotobacco.vector.boundary import Outline
from geotobacco.weeds.suitability import check_pixel_size


@dataclass(frozen=True)
class Cover:
    """How much of the ground that was seen is crop, and how much is weed."""

    pixel_size_m: float
    seen_area_m2: float
    crop_area_m2: float
    weed_area_m2: float
    crop_cover_percent: float
    weed_cover_percent: float

    @classmethod
    def of(cls, pixel_size_m: float, seen: float, crop: float, weed: float) -> "Cover":
        return cls(pixel_size_m, seen, crop, weed, 100 * crop / seen, 100 * weed / seen)

    def __str__(self) -> str:
        return (
            f"Classified {figure(self.seen_area_m2)} m² at {length(self.pixel_size_m)}: "
            f"crop covers {figure(self.crop_cover_percent)}%, "
            f"weeds {figure(self.weed_cover_percent)}%."
        )


@dataclass(frozen=True)
class Segmenter:
    card: Card
    runtime: Runtime
    tile_px: int
    creation_options: Mapping[str, str]

    @classmethod
    def of(
        cls,
        model: Model,
        workers: Workers,
        device: str,
        options: Sequence[str],
        tile_px: int | None = None,
    ) -> "Segmenter":
        # Tiles start on the network's own grid, so that their size changes nothing inside them.
        # Each worker holds a tile's activations, so many workers get smaller ones.
        usual_px = model.card.tile_px if workers.count <= 8 else model.card.tile_px // 2
        tile_px = max(1, (tile_px or usual_px) // STRIDE_PX) * STRIDE_PX
        runtime = model.runtime(workers.count, device)
        return cls(model.card, runtime, tile_px, creation_options(options))

    def write(
        self,
        imagery: Imagery,
        path: Path,
        workers: Workers,
        boundary: Outline | None = None,
        extent: shapely.Polygon | None = None,
    ) -> tuple[Cover, Preview]:
        """Write the class raster. The preview is a small copy of the imagery that was read."""
        grid = imagery.grid.at_pixel_size(self.card.pixel_size_m)
        part = _window_around(extent, grid, boundary) if extent else None
        reader = Reader(imagery, grid, self.card.fill, part)
        grid, preview = reader.grid, Preview.blank(reader.grid)
        blocks = _within(reader.blocks(self.tile_px, self.card.margin_px), grid, boundary)
        settings = _Settings(reader, self.card, self.runtime, preview.factor)
        counts = np.zeros(3, np.int64)

        def labelled() -> Iterator[tuple[Window, np.ndarray]]:
            for block in filter(None, workers.run(_label, settings, blocks, "Segmenting")):
                counts[:] += block.counts
                preview.paste(block.window, block.thumbnail)
                yield block.window, block.classes
            if not counts.any():
                raise _nothing_seen(imagery, boundary)

        write_classes(path, grid, labelled(), self.creation_options)
        seen, crop, weed = (np.array([counts.sum(), *counts[1:]]) * grid.pixel_area_m2).tolist()
        return Cover.of(grid.pixel_area_m2**0.5, seen, crop, weed), preview


def suitable_imagery(
    source: Source, card: Card, bands: str | None, crs: str | None, pixel_size_m: float | None
) -> Imagery:
    # Pixel size first: no choice of bands can mend it.
    grid = imagery_grid(source, crs, pixel_size_m)
    check_pixel_size(max(grid.pixel_size_m), card, source.path, grid.crs is None)
    return open_imagery(source, bands, crs, pixel_size_m)


def _nothing_seen(imagery: Imagery, boundary: Outline | None) -> Refusal:
    path = imagery.source.path
    if boundary is None:
        return Refusal(f"{path} shows no ground: every pixel is no-data. Export it again.")
    longitude, latitude = boundary.area.centroid.coords[0]
    return Refusal(
        f"The boundary {boundary.name}, at latitude {latitude:.5f} and longitude {longitude:.5f}, "
        f"misses the imagery in {path}. {boundary.swap_hint(footprint(imagery.grid).intersects)}"
    )


def _window_around(extent: shapely.Polygon, grid: Grid, boundary: Outline | None) -> Window:
    shown = in_pixels(extent, grid) & window_box(Window(0, 0, grid.width, grid.height))
    if not shown.area or (boundary and not (boundary.area & extent).area):
        raise Refusal("--extent misses the field or the imagery. Check it, and its CRS.")
    # It starts on the network's own grid, so that a trial finds what the whole run would.
    left, top = (int(side) // STRIDE_PX * STRIDE_PX for side in shown.bounds[:2])
    right, bottom = map(math.ceil, shown.bounds[2:])
    return Window(left, top, right - left, bottom - top)


#: A window, and the part of the field in it when that is not all of it.
_Block = tuple[Window, shapely.Geometry | None]


def _within(windows: list[Window], grid: Grid, boundary: Outline | None) -> list[_Block]:
    if boundary is None:
        return [(window, None) for window in windows]
    if grid.crs is None:
        raise Refusal("A plain photo has no place on the ground. Leave out --boundary.")
    field = in_pixels(boundary.area, grid)
    shapely.prepare(field)
    return [
        (window, None if field.covers(box) else field.intersection(box))
        for window in windows
        if field.intersects(box := window_box(window))
    ]


@dataclass(frozen=True)
class _Settings:
    reader: Reader
    card: Card
    runtime: Runtime
    preview_factor: int


@dataclass(frozen=True)
class _Labelled:
    window: Window
    classes: np.ndarray
    counts: list[np.intp]
    thumbnail: np.ndarray


def _label(settings: _Settings, block: _Block) -> _Labelled | None:
    (window, field), card = block, settings.card
    margin = card.margin_px
    pixels = settings.reader.read(
        Window(
            window.col_off - margin,
            window.row_off - margin,
            padded(window.width, card),
            padded(window.height, card),
        )
    )
    own = np.s_[margin : margin + window.height, margin : margin + window.width]
    hidden = np.False_ if pixels.seen is None else pixels.seen[own] == 0
    if field is not None:
        hidden = hidden | (burn([(field, 1)], window, all_touched=True) == 0)
    if hidden.all():
        return None
    classes = best_class(settings.runtime(pixels.rgb)[:, own[0], own[1]], card)
    if hidden.any():
        classes[hidden] = NO_DATA
    counts = [np.count_nonzero(classes == value) for value in (SOIL, CROP, WEED)]
    thumbnail = Preview.thumbnail(pixels.rgb[own], classes != NO_DATA, settings.preview_factor)
    return _Labelled(window, classes, counts, thumbnail)
