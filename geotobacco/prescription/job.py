"""What the operator asked for."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import shapely

from geotobacco.core.errors import Refusal
from geotobacco.core.units import length
from geotobacco.vector.boundary import Outline, read_boundary, read_exclusion
from geotobacco.vector.shapes import Ground, polygonal

BUFFER_M = 3.0
RTK_BUFFER_M = 0.5
#: An exclusion with nothing this near the field is taken for the wrong file.
FAR_M = 1000.0


@dataclass(frozen=True)
class Job:
    kind: str
    rate: float
    unit: str
    buffer_m: float
    #: None when the field is all that the imagery shows.
    boundary: Outline | None
    exclusions: tuple[Outline, ...]
    #: Only a part of the field is mapped.
    is_trial: bool = False

    def within(self, extent: shapely.Polygon) -> "Job":
        outline = self.boundary
        part = outline and replace(outline, area=polygonal(outline.area & extent))
        return replace(self, boundary=part, is_trial=True)


def read_job(
    kind: str,
    rate: float,
    unit: str,
    boundary: str | os.PathLike[str] | None,
    whole_image: bool,
    exclude: Sequence[str | os.PathLike[str]],
    buffer_m: float | None,
    rtk: bool,
) -> Job:
    if bool(boundary) == whole_image:
        raise Refusal(
            "Give either --boundary with the field's outline, or --whole-image if the imagery "
            "shows nothing but the field. A mosaic often shows hedges and the neighbour's crop."
        )
    if buffer_m is None:
        buffer_m = RTK_BUFFER_M if rtk else BUFFER_M
    outline = read_boundary(boundary) if boundary else None
    job = Job(kind, rate, unit, buffer_m, outline, tuple(map(read_exclusion, exclude)))
    if outline:
        check_exclusions(job, outline.area)
    return job


def check_exclusions(job: Job, field: shapely.Geometry) -> None:
    ground = Ground.around(field)
    for exclusion in job.exclusions:
        distance_m = ground.metres(field).distance(ground.metres(exclusion.area))
        if distance_m > FAR_M:
            raise Refusal(
                f"The exclusion {exclusion.name} is {length(distance_m)} from the field. "
                "Check that it is the right file, and its CRS."
            )
