"""Named shapes in WGS 84, from any file that users draw or export them in."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from geotobacco.vector.layers import open_layers, to_wgs84
from geotobacco.vector.shapes import Ground, simple_parts

_LOOP_GAP_M = 5.0
_AGOPENGPS_FOLDERS = {"Boundaries", "AB_Lines"}


@dataclass(frozen=True)
class Feature:
    #: Single points, lines and polygons.
    parts: np.ndarray
    #: Its value in the column that was asked for.
    value: object = None


def read_features(source: str | os.PathLike[str], columns: Sequence[str] = ()) -> list[Feature]:
    """``columns`` are names for one column, in order of preference."""
    layers, features = open_layers(source), []
    if {layer.name for layer in layers} >= _AGOPENGPS_FOLDERS:
        # Its other folders show where the machine has been.
        layers = [layer for layer in layers if layer.name in _AGOPENGPS_FOLDERS]
    for layer in layers:
        column = layer.column(columns)
        geometries, values = layer.read(column)
        for geometry, value in zip(
            to_wgs84(geometries, layer.crs, str(source)), values, strict=True
        ):
            is_filled = column and value is not None and value == value and str(value).strip()
            features.append(Feature(simple_parts(geometry), value if is_filled else None))
    return features


def with_loops_filled(parts: np.ndarray) -> np.ndarray:
    """A path drawn or walked back to about its start outlines an area too."""
    filled = parts.copy()
    for at in np.flatnonzero(shapely.get_num_points(parts) > 3):
        path = Ground.around(parts[at]).metres(parts[at])
        gap_m = math.dist(path.coords[0], path.coords[-1])
        if gap_m <= min(_LOOP_GAP_M, 0.05 * path.length):
            filled[at] = shapely.Polygon(parts[at].coords)
    return filled
