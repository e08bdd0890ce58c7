"""From findings and a job to the prescription shapefile, and the plan beside it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from geotobacco.core.errors import Refusal
from geotobacco.core.geodesy import WGS84
from geotobacco.core.passes import Workers
from geotobacco.core.units import RATE_UNITS, figure, length
from geotobacco.prescription.checking import check_part
from geotobacco.prescription.field import Field, lay_out
from geotobacco.prescription.findings import Findings
from geotobacco.prescription.job import FAR_M, Job
from geotobacco.prescription.zones import Zoning, zones
from geotobacco.vector.layers import open_layer, write_layer
from geotobacco.vector.shapes import Ground, clipped, polygons_in


@dataclass(frozen=True)
class Prescription:
    """A prescription's figures. In a fallow job, every plant counts as a weed."""

    job: str
    rate: float
    unit: str
    buffer_m: float
    field_area_m2: float
    sprayed_area_m2: float
    saved_percent: float
    #: Tank mix, in the litres or gallons of ``unit``.
    volume: float
    keep_out_area_m2: float
    #: Inside the boundary, not in the imagery, and not kept out. It is sprayed.
    unseen_area_m2: float
    weeds: int
    #: Wholly or partly in keep-out ground, and so left.
    weeds_in_keep_out: int
    weeds_outside_boundary: int
    zones: int
    notes: tuple[str, ...]

    def area(self, square_metres: float) -> str:
        unit = RATE_UNITS[self.unit]
        return f"{figure(square_metres / unit.area_m2)} {unit.area}"

    @property
    def tank_mix(self) -> str:
        return f"{figure(self.volume)} {RATE_UNITS[self.unit].volume}"

    def __str__(self) -> str:
        headline = (
            f"{self.weeds:,} weed patches. Spray {self.area(self.sprayed_area_m2)} of "
            f"{self.area(self.field_area_m2)}, saving {self.saved_percent:.0f}%: {self.tank_mix} "
            f"at {self.rate:g} {self.unit}, with a buffer of {length(self.buffer_m)}."
        )
        return "\n".join([headline, *self.notes])


def write_prescription(
    findings: Findings, job: Job, shapefile: Path, plan: Path, holes: bool, workers: Workers
) -> Prescription:
    inside, kept_out, outside = _write_weeds(findings, job, plan, workers)
    field = lay_out(job, findings.seen)
    zoning = Zoning(field, open_layer(plan, "weeds"), job.buffer_m, holes)
    parts, sprayed_m2 = zoning.parts(), 0.0
    for spray, skip in workers.run(zones, zoning, parts, "Zoning"):
        rates = np.repeat([job.rate, 0.0], [len(spray), len(skip)])
        write_layer(shapefile, "zones", np.concatenate([spray, skip]), WGS84, {"RATE": rates})
        sprayed_m2 += field.ground.area_m2(spray)
    written = open_layer(shapefile, shapefile.stem)
    list(workers.run(check_part, (zoning, written, job.rate), parts, "Checking"))
    for polygons, rates in written.batches("RATE"):
        write_layer(plan, "zones", polygons, WGS84, {"RATE": rates})
    _write_field(plan, field, job)
    field_m2 = field.ground.area_m2(field.boundary)
    unseen_m2 = field.ground.area_m2(field.unseen - field.keep_out)
    saved = max(0.0, 100 * (1 - sprayed_m2 / field_m2))
    return Prescription(
        job=job.kind,
        rate=job.rate,
        unit=job.unit,
        buffer_m=job.buffer_m,
        field_area_m2=field_m2,
        sprayed_area_m2=sprayed_m2,
        saved_percent=saved,
        volume=job.rate * sprayed_m2 / RATE_UNITS[job.unit].area_m2,
        keep_out_area_m2=field.ground.area_m2(field.keep_out),
        unseen_area_m2=unseen_m2,
        weeds=inside,
        weeds_in_keep_out=kept_out,
        weeds_outside_boundary=outside,
        zones=written.count,
        notes=_notes(job, findings, field, unseen_m2, inside, kept_out, saved),
    )


def _write_weeds(
    findings: Findings, job: Job, plan: Path, workers: Workers
) -> tuple[int, int, int]:
    """Copy the field's weeds to the plan. Count those inside, in keep-out ground, and outside."""
    keep_out = shapely.union_all([exclusion.area for exclusion in job.exclusions])
    shapely.prepare(keep_out)
    inside = kept_out = outside = 0
    nearest_m = np.inf
    write_layer(plan, "weeds", np.empty(0, object), WGS84)
    for weeds in findings.batches(workers):
        in_field = pieces = weeds
        if job.boundary and len(weeds):
            boundary = job.boundary.area
            pieces = clipped(weeds, boundary)
            in_field = weeds[shapely.intersects(boundary, weeds)]
            ground, extent = Ground.around(boundary), shapely.box(*shapely.total_bounds(weeds))
            nearest_m = min(nearest_m, ground.metres(extent).distance(ground.metres(boundary)))
        write_layer(plan, "weeds", pieces, WGS84)
        inside, outside = inside + len(in_field), outside + len(weeds) - len(in_field)
        kept_out += int(shapely.intersects(keep_out, in_field).sum())
    if job.boundary and outside and not inside and findings.seen is None:
        where = (
            f"the nearest is {length(nearest_m)} away" if nearest_m > FAR_M else "all lie outside"
        )
        raise Refusal(
            f"The boundary {job.boundary.name} misses the weeds: {where}. "
            "Check that both files are of the same field, and the CRS of each."
        )
    return inside, kept_out, outside


def _write_field(plan: Path, field: Field, job: Job) -> None:
    write_layer(plan, "keep_out", polygons_in(field.keep_out), WGS84)
    write_layer(plan, "unseen", polygons_in(field.unseen), WGS84)
    boundary = polygons_in(field.boundary)
    settings = {"job": job.kind, "rate": job.rate, "unit": job.unit, "buffer_m": job.buffer_m}
    columns = {name: np.full(len(boundary), value) for name, value in settings.items()}
    write_layer(plan, "boundary", boundary, WGS84, columns)


def _notes(
    job: Job,
    findings: Findings,
    field: Field,
    unseen_m2: float,
    weeds: int,
    kept_out: int,
    saved_percent: float,
) -> tuple[str, ...]:
    notes = []
    if job.is_trial:
        notes.append("This is a trial within an extent. The rest of the field is not in the map.")
    if not weeds:
        notes.append("No weeds were found in the field.")
    if unseen_m2:
        share = 100 * unseen_m2 / field.ground.area_m2(field.boundary)
        notes.append(
            f"{figure(unseen_m2)} m² of the field ({figure(share)}%) is not in the imagery. "
            "It is sprayed, since it may hold weeds."
        )
    if findings.seen is None:
        notes.append(
            "The weeds file does not say what was surveyed, so all the field counts as seen."
        )
    if kept_out:
        notes.append(f"{kept_out:,} weed patches reach into keep-out ground, and are left there.")
    for outline in filter(None, [job.boundary, *job.exclusions]):
        if outline.was_repaired:
            notes.append(f"An outline in {outline.name} crosses itself, and was repaired.")
    for exclusion in job.exclusions:
        if not exclusion.area.intersects(field.boundary):
            notes.append(f"The exclusion {exclusion.name} does not reach into the field.")
    if weeds and saved_percent < 10 and job.buffer_m > 1:
        notes.append(
            f"A buffer of {length(job.buffer_m)} covers nearly all of the field. If both the "
            "imagery and the sprayer have RTK, say so with --rtk."
        )
    return tuple(notes)
