"""What a job must spray, and what ground the imagery showed, from the files that say so."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely

from geotobacco.core.classes import CROP, SOIL, WEED, class_value
from geotobacco.core.errors import Refusal
from geotobacco.core.passes import Workers
from geotobacco.raster.classes import Outlines
from geotobacco.raster.source import Source
from geotobacco.vector.layers import BATCH, Layer, layer_names, open_layer, open_layers, to_wgs84
from geotobacco.vector.shapes import is_polygon, polygonal, repaired, simple_parts


class Findings:
    """The weeds file, and the class raster where one is given. Everything comes out in WGS 84."""

    def __init__(self, weeds: str | os.PathLike[str], classes: Path | None, job_kind: str) -> None:
        self._layers, self._classes = open_layers(weeds, prefer="weeds"), classes
        self._sprays_crop = job_kind == "fallow"
        #: None when nothing says. With a class raster, known once ``batches`` has run to its end.
        self.seen: shapely.MultiPolygon | None = None
        if not self._layers:
            raise Refusal(f"{weeds} holds no polygons. Give the file that `vectorize` wrote.")
        if "seen" in layer_names(path := self._layers[0].path):
            layer = open_layer(path, "seen")
            self.seen = _merged(to_wgs84(layer.read()[0], layer.crs, str(path)))
            if self._sprays_crop and classes is None:
                raise Refusal(
                    f"A fallow job sprays every plant, and {path} holds only those called weeds. "
                    "Pass the class raster too, with --classes."
                )

    def batches(self, workers: Workers) -> Iterator[np.ndarray]:
        """Valid, single polygons."""
        for layer in self._layers:
            for geometries, names in layer.batches(layer.class_column):
                if layer.class_column:
                    spared = (SOIL,) if self._sprays_crop else (SOIL, CROP)
                    geometries = geometries[[class_value(name) not in spared for name in names]]
                yield _polygons(geometries, layer)
        if self._classes and (self._sprays_crop or self.seen is None):
            yield from self._from_classes(self._classes, workers)

    def _from_classes(self, path: Path, workers: Workers) -> Iterator[np.ndarray]:
        with Source(path) as source:
            outlines = Outlines(source, (CROP if self._sprays_crop else WEED,))
            crs = outlines.grid.crs
            assert crs is not None
            for polygons, _ in outlines.patches(workers, BATCH):
                if self._sprays_crop:
                    yield repaired(to_wgs84(polygons, crs, str(path)))
        shown = _merged(to_wgs84(outlines.seen, crs, str(path)))
        if self.seen is None:
            self.seen = shown
        elif self.seen.difference(shown).area > 0.001 * self.seen.area:
            raise Refusal(
                f"{path} does not show all the ground that the weeds come from. "
                "Pass the class raster that they were made from."
            )


def _polygons(geometries: np.ndarray, layer: Layer) -> np.ndarray:
    if not is_polygon(geometries).all():
        geometries = simple_parts(geometries)
    if not is_polygon(geometries).all():
        raise Refusal(
            f"{layer.path} holds points or lines, and weeds must be polygons. "
            "Buffer them by the size of a weed first."
        )
    return repaired(to_wgs84(geometries, layer.crs, str(layer.path)))


def _merged(polygons: np.ndarray) -> shapely.MultiPolygon:
    return polygonal(shapely.disjoint_subset_union_all(repaired(simple_parts(polygons))))
