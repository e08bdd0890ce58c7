"""Writing a class raster, block by block."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.enums import Resampling
from rasterio.windows import Window

from geotobacco.core.classes import COLOURS, NO_DATA
from geotobacco.core.errors import Refusal
from geotobacco.raster.grid import Grid
from geotobacco.raster.source import block_bytes

_OPTIONS = {"TILED": "YES", "COMPRESS": "DEFLATE", "ZLEVEL": "1", "BIGTIFF": "IF_SAFER"}
_LOSSLESS = ("DEFLATE", "LZW", "ZSTD", "LZMA", "PACKBITS", "NONE")
_FREE_OPTIONS = ("BLOCKXSIZE", "BLOCKYSIZE", "PREDICTOR", "ZSTD_LEVEL", "NUM_THREADS", *_OPTIONS)


def creation_options(pairs: Sequence[str]) -> dict[str, str]:
    """Our GeoTIFF options, changed by the user's, as far as the classes stay exact."""
    options = dict(_OPTIONS)
    for pair in pairs:
        name, _, value = (part.strip() for part in pair.upper().partition("="))
        if name not in _FREE_OPTIONS or not value:
            raise Refusal(
                f"--co takes NAME=VALUE, for one of {', '.join(_FREE_OPTIONS)}; not {pair}."
            )
        if name == "COMPRESS" and value not in _LOSSLESS:
            raise Refusal(
                f"--co {pair} could change the classes. Use one of {', '.join(_LOSSLESS)}."
            )
        options[name] = value
    return options


def write_classes(
    path: Path, grid: Grid, blocks: Iterable[tuple[Window, np.ndarray]], options: Mapping[str, str]
) -> None:
    """Blocks that are never handed in hold no data."""
    # A half-size overview would take as long as all the others three times over.
    levels = [2**n for n in range(2, 20) if n == 2 or max(grid.width, grid.height) >> n >= 256]
    try:
        with rasterio.open(
            path.absolute(),
            "w",
            driver="GTiff",
            width=grid.width,
            height=grid.height,
            count=1,
            dtype="uint8",
            nodata=NO_DATA,
            crs=grid.crs and grid.crs.to_wkt(),
            transform=grid.transform,
            **options,
        ) as dataset:
            dataset.write_colormap(1, COLOURS)
            for window, classes in blocks:
                dataset.write(classes[None], window=window)
        # GDAL crashes if it builds overviews on a file that it failed to write.
        _check_whole(path, [None])
        with rasterio.open(path.absolute(), "r+") as dataset:
            dataset.build_overviews(levels, Resampling.nearest)
        _check_whole(path, range(len(levels)))
    except (CPLE_BaseError, rasterio.errors.RasterioError) as error:
        raise OSError(str(error.__cause__ or error)) from error


def _check_whole(path: Path, levels: Iterable[int | None]) -> None:
    """GDAL writes its last blocks as it closes the file, and rasterio drops errors from then."""
    size = path.stat().st_size
    for level in levels:
        with rasterio.open(path.absolute(), overview_level=level) as dataset:
            for (row, column), _ in dataset.block_windows(1):
                offset, count = block_bytes(dataset, row, column)
                if not count or offset + count > size:
                    raise OSError("the class raster was cut short")
