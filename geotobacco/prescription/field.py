"""The ground that a prescription covers: the field, what is kept out, and what was not seen."""

from dataclasses import dataclass

import shapely

from geotobacco.core.errors import Refusal
from geotobacco.prescription.job import Job, check_exclusions
from geotobacco.vector.shapes import Ground, polygonal, polygons_in, repaired

#: Outlines that follow pixel edges are smoothed outward by about this much.
_SMOOTHING_M = 0.02
#: Unseen ground thinner than this is rounding, where a boundary runs along the imagery's edge.
_HAIRLINE_M = 0.001


@dataclass(frozen=True)
class Field:
    """Geometries are in WGS 84."""

    boundary: shapely.Geometry
    keep_out: shapely.Geometry
    unseen: shapely.Geometry
    #: These two reach a little past their edges. An overlay of edges that agree only to rounding
    #: would leave hairs of one zone in another.
    around_keep_out: shapely.Geometry
    around_unseen: shapely.Geometry
    ground: Ground


def lay_out(job: Job, seen: shapely.MultiPolygon | None) -> Field:
    if seen is not None and seen.is_empty:
        raise Refusal("The imagery behind these weeds shows no ground. Segment it again.")
    if job.boundary:
        boundary = wanted = job.boundary.area
        ground = Ground.around(boundary)
        if seen is not None and not seen.intersects(boundary):
            raise Refusal(
                f"The boundary {job.boundary.name} misses the imagery that the weeds come from. "
                "Check that both show the same field, and the CRS of each."
            )
    elif seen is not None:
        ground = Ground.around(seen)
        wanted = shapely.union_all(shapely.polygons(shapely.get_exterior_ring(polygons_in(seen))))
        boundary = _smoothed(wanted, ground)
        check_exclusions(job, boundary)
    else:
        raise Refusal(
            "--whole-image needs the extent of the imagery, which plain polygons do not give. "
            "Pass --boundary, or the class raster with --classes."
        )
    gaps = polygons_in(wanted.difference(wanted if seen is None else seen))
    in_metres = ground.metres(gaps)
    unseen = shapely.MultiPolygon(
        list(gaps[2 * shapely.area(in_metres) > _HAIRLINE_M * shapely.length(in_metres)])
    )
    keep_out = shapely.union_all([exclusion.area for exclusion in job.exclusions])
    keep_out = polygonal(keep_out & boundary)
    around = (_grown(area, ground) for area in (keep_out, _smoothed(unseen, ground)))
    return Field(boundary, keep_out, unseen, next(around), next(around), ground)


def _grown(area: shapely.Geometry, ground: Ground) -> shapely.MultiPolygon:
    grown = ground.metres(area).buffer(_HAIRLINE_M / 2, join_style="mitre", mitre_limit=1.5)
    return polygonal(repaired(polygons_in(ground.degrees(grown))))


def _smoothed(area: shapely.Geometry, ground: Ground) -> shapely.MultiPolygon:
    """A simpler outline that holds all of the area. One that is simple already stays as it is."""
    parts = polygons_in(area)
    in_metres = ground.metres(parts)
    simple = shapely.simplify(in_metres, _SMOOTHING_M)
    moved = shapely.length(in_metres) - shapely.length(simple) > _HAIRLINE_M
    grown = shapely.buffer(simple[moved], 1.5 * _SMOOTHING_M, join_style="mitre", mitre_limit=2)
    parts[moved] = ground.degrees(grown)
    return polygonal(shapely.disjoint_subset_union_all(parts))
