"""Only decodes every block of a raster, on all cores."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import rasterio

CORES = os.cpu_count() or 1


def decode(share: int) -> None:
    with rasterio.open(sys.argv[1]) as dataset:
        for _, window in list(dataset.block_windows())[share::CORES]:
            dataset.read(window=window)


with rasterio.Env(GDAL_CACHEMAX=24 << 20), ThreadPoolExecutor(CORES) as pool:
    list(pool.map(decode, range(CORES)))
