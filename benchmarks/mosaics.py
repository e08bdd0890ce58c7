"""Large mosaics, made by repeating a real one: ``python mosaics.py SOURCE DST MPX [COMPRESS]``."""

import math
import sys
from pathlib import Path

import numpy as np
import rasterio


def repeat(source: Path, path: Path, megapixels: float, compress: str = "jpeg") -> None:
    side = math.ceil(math.sqrt(megapixels * 1e6) / 2048) * 2048
    with rasterio.open(source) as small:
        pixels, profile = small.read(), small.profile
    pixels_wrapped = np.pad(pixels, ((0, 0), (0, 512), (0, 512)), "wrap")
    profile |= {"width": side, "height": side, "bigtiff": "if_safer", "num_threads": "all_cpus"}
    if compress == "jpeg":
        profile |= {"jpeg_quality": 85}
    else:
        profile |= {"compress": compress, "photometric": "rgb", "zlevel": 1}
    with rasterio.Env(GDAL_CACHEMAX=64), rasterio.open(path, "w", **profile) as large:
        for _, window in large.block_windows():
            top, left = window.row_off % pixels.shape[1], window.col_off % pixels.shape[2]
            block = pixels_wrapped[:, top : top + window.height, left : left + window.width]
            large.write(block, window=window)


if __name__ == "__main__":
    repeat(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]), *sys.argv[4:])
