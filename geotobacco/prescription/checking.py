"""Reads a prescription back, and checks it against what it was made from."""

import numpy as np
import shapely

from geotobacco.core.errors import Refusal
from geotobacco.prescription.zones import Zoning
from geotobacco.vector.layers import Bounds, Layer
from geotobacco.vector.shapes import Ground, clipped, polygonal, polygons_in

#: Edges that should coincide are compared with this much room for rounding.
_ROOM_M = 0.001


def check_part(settings: tuple[Zoning, Layer, float], part: Bounds) -> None:
    zoning, written, rate = settings
    field, box = zoning.field, shapely.box(*part)
    ground = Ground.around(box)

    def inside(area: shapely.Geometry) -> shapely.Geometry:
        return ground.degrees(ground.metres(polygonal(area & box)).buffer(-_ROOM_M, quad_segs=2))

    polygons, rates = written.read("RATE", within=inside(box).bounds)
    is_on = rates > 0
    if not np.allclose(rates[is_on], rate, rtol=1e-9, atol=0) or (rates[~is_on] != 0).any():
        raise _failed("it has a rate that was not asked for")
    whole_m2 = ground.area_m2(field.boundary & box)
    if abs(ground.area_m2(polygons) - whole_m2) > 1e-3 + 1e-7 * whole_m2:
        raise _failed("its zones do not add up to the field")
    if _meet(polygons[is_on], polygons_in(inside(field.keep_out))):
        raise _failed("it sprays keep-out ground")
    weeds = zoning.weeds.read(within=part)[0]
    wanted = np.concatenate([weeds, polygons_in(field.unseen)])
    if _meet(polygons[~is_on], clipped(wanted, inside(field.boundary - field.keep_out))):
        raise _failed("it skips a weed or unseen ground")


def _meet(zones: np.ndarray, others: np.ndarray) -> bool:
    return bool(shapely.STRtree(others).query(zones, "intersects").size)


def _failed(cause: str) -> Refusal:
    return Refusal(
        f"The prescription failed its check and was not kept: {cause}. Check that the disk has "
        "space; if it has, this is a fault in GeoTobacco, so please report it with the inputs."
    )
