"""The ground that a prescription covers: the field, what is kept out, and what was not seen."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from geotobacco.core.errors import Refusal
from geotobacco.prescription.buffering import buffered
from geotobacco.prescription.job import Job, check_exclusions
from geotobacco.vector.shapes import (
    Ground,
    clipped,
    dissolved,
    merged,
    polygons_in,
    repaired,
    widened,
)

#: Outlines that follow pixel edges are smoothed outward by about this much.
_SMOOTHING_M = 0.02
#: Without the steps of its pixels, a plant's outline is buffered many times as fast.
_PIXEL_STEPS_M = 0.012
#: Edges that should be one are this far apart at most, after rounding.
HAIR_M = 0.0005
#: Keep-out ground counts this far outside the field, where a section or a swath may reach.
_SURROUNDINGS_M = 150.0


@dataclass(frozen=True)
class Field:
    """In WGS 84. The arrays hold small polygons that do not overlap."""

    boundary: shapely.Geometry
    #: The user's no-spray zones.
    exclusions: np.ndarray
    #: Those and, in a non-selective job, the crop and unseen ground with their margin.
    keep_out: np.ndarray
    unseen: np.ndarray

    @cached_property
    def ground(self) -> Ground:
        return Ground.around(self.boundary)

    @property
    def area_m2(self) -> float:
        return self.ground.area_m2(self.boundary)

    def around_unseen(self) -> np.ndarray:
        """The unseen ground with a simple outline around it."""
        return self.ground.grown(_smoothed(self.unseen, self.ground), HAIR_M)


def lay_out(job: Job, seen: shapely.MultiPolygon | None, around_crop: list[np.ndarray]) -> Field:
    """``seen`` and ``around_crop`` have been aligned."""
    if seen is not None and seen.is_empty:
        raise Refusal("The imagery behind these weeds shows no ground. Segment it again.")
    if job.boundary:
        boundary = wanted = job.boundary.area
        if seen is not None and not seen.intersects(boundary):
            raise Refusal(
                f"The boundary {job.boundary.name} misses the imagery that the weeds come from. "
                + job.boundary.swap_hint(seen.intersects)
            )
    elif seen is not None:
        wanted = shapely.union_all(shapely.polygons(shapely.get_exterior_ring(polygons_in(seen))))
        boundary = merged(_smoothed(polygons_in(wanted), Ground.around(seen)))
        check_exclusions(job, boundary)
    else:
        raise Refusal(
            "--whole-image needs the extent of the imagery, which plain polygons do not give. "
            "Pass --boundary, or the class raster with --classes."
        )
    ground = Ground.around(boundary)
    gaps = polygons_in(wanted.difference(wanted if seen is None else seen))
    # A thinner gap is rounding, where a boundary runs along the imagery's edge.
    in_metres = ground.metres(gaps)
    unseen = gaps[shapely.area(in_metres) > HAIR_M * shapely.length(in_metres)]
    near = widened(boundary.envelope, _SURROUNDINGS_M).envelope
    keep_out = exclusions = dissolved(clipped(polygons_in([e.area for e in job.exclusions]), near))
    if job.crop_margin_m is not None:
        # Crop may stand anywhere that was not seen, just past the boundary too.
        unknown = polygons_in(near.difference(near if seen is None else seen))
        may_be_crop = list(with_margin([_smoothed(unknown, ground)], job.crop_margin_m))
        keep_out = dissolved(
            clipped(np.concatenate([exclusions, *around_crop, *may_be_crop]), near)
        )
    return Field(boundary, exclusions, keep_out, unseen)


def with_margin(batches: Iterable[np.ndarray], margin_m: float) -> Iterable[np.ndarray]:
    for polygons in filter(len, batches):
        ground = Ground.around(polygons[0])
        yield repaired(
            polygons_in(ground.degrees(buffered(ground.metres(polygons), margin_m, _PIXEL_STEPS_M)))
        )


def _smoothed(polygons: np.ndarray, ground: Ground) -> np.ndarray:
    """Simpler outlines that hold all of their ground. One that is simple already stays as it is."""
    in_metres = ground.metres(polygons)
    simple = shapely.simplify(in_metres, _SMOOTHING_M)
    moved = shapely.length(in_metres) - shapely.length(simple) > 2 * HAIR_M
    return np.concatenate(
        [polygons[~moved], ground.grown(ground.degrees(simple[moved]), 1.5 * _SMOOTHING_M)]
    )
