"""Writing the weed patches of a class raster as polygons."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from geotobacco.core.caveats import CAVEATS
from geotobacco.core.classes import WEED
from geotobacco.core.passes import Workers
from geotobacco.core.units import figure
from geotobacco.raster.classes import Outlines, read_caveats
from geotobacco.raster.source import Source
from geotobacco.vector.layers import BATCH, storable, write_layer


@dataclass(frozen=True)
class Patches:
    weeds: int
    weed_area_m2: float

    def __str__(self) -> str:
        return f"Outlined {self.weeds:,} weed patches, {figure(self.weed_area_m2)} m² in all."


def write_patches(classes: Path, path: Path, workers: Workers) -> Patches:
    count, total_m2 = 0, 0.0
    with Source(classes) as source:
        outlines = Outlines(source, (WEED,))
        crs = outlines.grid.crs
        assert crs is not None
        for polygons, area_m2 in outlines.patches(workers, BATCH):
            write_layer(path, "weeds", *storable(polygons, crs, classes), {"area_m2": area_m2})
            count, total_m2 = count + len(polygons), total_m2 + float(area_m2.sum())
    caveats = np.full(len(outlines.seen), read_caveats(classes).model_dump_json(), object)
    write_layer(path, "seen", *storable(outlines.seen, crs, classes), {CAVEATS: caveats})
    return Patches(count, total_m2)
