"""The pass that divides a field into zones that are sprayed and zones that are not."""

import math
from dataclasses import dataclass

import numpy as np
import shapely

from geotobacco.prescription.buffering import buffered
from geotobacco.prescription.field import Field
from geotobacco.vector.layers import Bounds, Layer
from geotobacco.vector.shapes import Ground, clipped, polygonal, polygons_in, without_holes

#: A field with more weeds is zoned in parts, which keeps memory flat and polygons small.
WEEDS_PER_PART = 2500


@dataclass(frozen=True)
class Zoning:
    field: Field
    #: In WGS 84, indexed, and within the boundary.
    weeds: Layer
    buffer_m: float
    holes: bool

    def parts(self) -> list[Bounds]:
        """Rectangles of longitude and latitude that tile the field."""
        boundary, ground = self.field.boundary, self.field.ground
        side_m = math.sqrt(ground.area_m2(boundary) * WEEDS_PER_PART / max(self.weeds.count, 1))
        side_m = max(side_m, 10 * self.buffer_m, 5)
        corners = np.reshape(boundary.bounds, (2, 2)) + np.array([[-1e-7], [1e-7]])
        counts = np.ceil(np.ptp(corners, axis=0) * ground.scale / side_m - 0.25).clip(1)
        if self.weeds.count <= WEEDS_PER_PART:
            counts[:] = 1
        xs, ys = map(np.linspace, corners[0], corners[1], counts.astype(int) + 1)
        boxes = shapely.box(xs[:-1], ys[:-1, None], xs[1:], ys[1:, None]).ravel()
        return [box.bounds for box in boxes[shapely.STRtree(boxes).query(boundary, "intersects")]]


def zones(zoning: Zoning, part: Bounds) -> tuple[np.ndarray, np.ndarray]:
    """The polygons to spray, and the polygons to skip, in one part of the field."""
    field, box = zoning.field, shapely.box(*part)
    ground = Ground.around(box)
    reach = shapely.box(*ground.degrees(ground.metres(box).buffer(zoning.buffer_m + 0.1)).bounds)
    weeds = clipped(zoning.weeds.read(within=reach.bounds)[0], reach)
    wanted = ground.degrees(buffered(ground.metres(weeds), zoning.buffer_m))
    wanted = polygonal(
        wanted if wanted.is_valid else shapely.make_valid(wanted, method="structure")
    )
    if not field.around_unseen.is_empty:
        wanted = wanted | polygonal(field.around_unseen & reach)
    here = polygonal(field.boundary & box)
    # Keep-out ground is subtracted last, so that nothing can add it back.
    if not field.around_keep_out.is_empty:
        wanted = polygonal(wanted - field.around_keep_out)
    return _tidy(wanted & here, zoning), _tidy(here - wanted, zoning)


def _tidy(area: shapely.Geometry, zoning: Zoning) -> np.ndarray:
    polygons = polygons_in(area) if zoning.holes else without_holes(polygons_in(area))
    # Overlays leave specks where two edges agree only to rounding. These are under 0.1 mm².
    return polygons[shapely.area(polygons) * zoning.field.ground.scale.prod() > 1e-7]
