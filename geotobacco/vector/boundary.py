"""Field boundaries and no-spray zones, as users draw them."""

import os
from dataclasses import dataclass

import numpy as np
import shapely
from pyproj import CRS

from geotobacco.core.errors import Refusal
from geotobacco.core.geodesy import parse_crs
from geotobacco.core.units import length
from geotobacco.vector.layers import open_layers, to_wgs84
from geotobacco.vector.shapes import Ground, is_polygon, polygonal, repaired, simple_parts

MAX_FIELD_SPAN_M = 20_000


@dataclass(frozen=True)
class Outline:
    #: Valid, in WGS 84.
    area: shapely.MultiPolygon
    #: The file's name without its folder, for messages and reports.
    name: str
    was_repaired: bool


def read_boundary(source: str | os.PathLike[str]) -> Outline:
    """The polygons in a file. Pins and tracks, which KML files often hold too, are passed over."""
    outline, _ = _read(source)
    if outline.area.is_empty:
        raise Refusal(f"The boundary {source} holds no polygon. Draw the field as a polygon.")
    span = np.ptp(
        np.reshape(Ground.around(outline.area).metres(outline.area).bounds, (2, 2)), axis=0
    )
    if span.max() > MAX_FIELD_SPAN_M:
        raise Refusal(
            f"The boundary {source} is {length(span.max())} across, and the limit is "
            f"{length(MAX_FIELD_SPAN_M)}. Save this field alone, and check the file's CRS."
        )
    return outline


def read_exclusion(source: str | os.PathLike[str]) -> Outline:
    outline, others = _read(source)
    if others:
        raise Refusal(
            f"The exclusion {source} holds {others} line(s) or point(s), which cover no ground. "
            "Buffer them into polygons of the width to keep clear."
        )
    if outline.area.is_empty:
        raise Refusal(f"The exclusion {source} holds no polygon. Save its edits, or leave it out.")
    return outline


def parse_extent(text: str, crs: CRS | None) -> shapely.Polygon:
    """``XMIN,YMIN,XMAX,YMAX[,CRS]`` in WGS 84. ``crs`` is the imagery's."""
    if crs is None:
        raise Refusal("A plain photo has no place on the ground. Leave out --extent.")
    parts = text.split(",", 4)
    try:
        west, south, east, north = np.asarray_chkfinite(parts[:4], float)
    except ValueError:
        west = south = east = north = 0
    if not (west < east and south < north):
        raise Refusal(f"--extent takes XMIN,YMIN,XMAX,YMAX and optionally a CRS, not {text!r}.")
    crs = parse_crs(parts[4], "The CRS of --extent") if parts[4:] else crs
    return to_wgs84(np.array([shapely.box(west, south, east, north)]), crs, "--extent")[0]


def _read(source: str | os.PathLike[str]) -> tuple[Outline, int]:
    layers = open_layers(source)
    shapes = [to_wgs84(layer.read()[0], layer.crs, str(source)) for layer in layers]
    parts = simple_parts(np.concatenate([np.empty(0, object), *shapes]))
    # A path drawn or walked back to its start outlines an area too.
    for at in np.flatnonzero(shapely.is_closed(parts) & (shapely.get_num_points(parts) > 3)):
        parts[at] = shapely.Polygon(parts[at].coords)
    polygons = parts[is_polygon(parts)]
    area = polygonal(shapely.union_all(repaired(polygons)))
    outline = Outline(area, os.path.basename(source), not shapely.is_valid(polygons).all())
    return outline, len(parts) - len(polygons)
