"""The map at a machine's resolution: lanes one section wide, along the direction of travel."""

import math

import numpy as np
import shapely

from geotobacco.core.errors import Refusal
from geotobacco.core.passes import Workers
from geotobacco.prescription.buffering import SLACK_M
from geotobacco.prescription.field import Field
from geotobacco.prescription.job import Job
from geotobacco.prescription.lattice import Lattice
from geotobacco.prescription.marking import Marks, reached
from geotobacco.prescription.plan import Plan
from geotobacco.prescription.runs import followable, open_to_spray
from geotobacco.prescription.zones import Cells
from geotobacco.vector.shapes import Ground, polygons_in

#: The shortest patch is cut into up to this many cells, so that a patch ends near its weed.
_CELLS_PER_PATCH = 4
_SHORTEST_CELL_M = 0.1
#: A boundary that was walked or driven wobbles by this much along a straight edge.
_WOBBLE_M = 0.5
#: Weed cover is measured over a section's width and at least this length.
_COVER_M = 1.0


def lay_lanes(job: Job, boundary: shapely.Geometry) -> Lattice:
    machine, ground = job.machine, Ground.around(boundary)
    assert machine.section_width_m
    line = job.ab_line or (job.boundary and job.boundary.ab_line)
    if job.heading_deg is not None:
        heading = job.heading_deg
        corners = shapely.get_coordinates(ground.metres(boundary))
        through = corners[(corners @ _left(heading)).argmin()] - SLACK_M * _left(heading)
    elif line:
        through, end = shapely.get_coordinates(ground.metres(line))
        if ground.metres(boundary).distance(shapely.Point(through)) > 5000:
            raise Refusal("The AB line is far from the field. Check the file, and its CRS.")
        heading = _heading(end - through)
        # The machine's middle follows the line.
        through = through + machine.sections % 2 * machine.section_width_m / 2 * _left(heading)
    else:
        heading, through = _longest_edge(ground.metres(boundary))
    patch_m = machine.shortest_patch_m
    cells = min(_CELLS_PER_PATCH, max(1, int(patch_m / _SHORTEST_CELL_M)))
    place = ground.to_places(through)
    length_m = max(patch_m / cells, _SHORTEST_CELL_M)
    return Lattice.over(boundary, heading % 180, length_m, machine.section_width_m, place)


def _heading(step: np.ndarray) -> float:
    return math.degrees(math.atan2(*step))


def _left(heading_deg: float) -> np.ndarray:
    return np.array([-math.cos(math.radians(heading_deg)), math.sin(math.radians(heading_deg))])


def _longest_edge(area: shapely.Geometry) -> tuple[float, np.ndarray]:
    """Its heading, and a point just outside it, where the first lane begins."""
    rings = shapely.get_exterior_ring(shapely.orient_polygons(polygons_in(area)))
    points, ring = shapely.get_coordinates(shapely.simplify(rings, _WOBBLE_M), return_index=True)
    steps = np.diff(points, axis=0)
    at = (np.hypot(*steps.T) * (ring[1:] == ring[:-1])).argmax()
    heading, corners = _heading(steps[at]), shapely.get_coordinates(rings)
    on_edge = shapely.dwithin(
        shapely.LineString(points[at : at + 2]), shapely.points(corners), _WOBBLE_M
    )
    outermost = corners[on_edge][(corners[on_edge] @ _left(heading)).argmin()]
    return heading, outermost - SLACK_M * _left(heading)


def off_limits(lattice: Lattice, field: Field, overspray_m: float, patch: int) -> np.ndarray:
    """The cells in which the machine would wet keep-out ground, as polygons."""
    if not len(field.keep_out):
        return field.keep_out
    free = open_to_spray(reached(lattice, field.keep_out, overspray_m + SLACK_M), patch)
    return Cells(lattice, free.view(np.uint8), (0, 1)).zones().off


def wanted_cells(plan: Plan, lattice: Lattice, buffer_m: float, workers: Workers) -> np.ndarray:
    marks = Marks(lattice)
    marks.add(plan.field.unseen, SLACK_M)
    for weeds in plan.weed_batches(workers, "Zoning"):
        marks.add_weeds(weeds, buffer_m + SLACK_M)
    return marks.counts() > 0


def sprayed_cells(plan: Plan, workers: Workers) -> Cells:
    terms = plan.terms
    assert terms.lanes
    wanted = wanted_cells(plan, terms.lanes, terms.buffer_m, workers)
    levels = followable(wanted, plan.free_cells(terms.lanes), terms.patch_cells).view(np.uint8)
    if terms.covers:
        levels = levels * _steps(plan, terms.lanes, workers)
    return Cells(terms.lanes, levels, (0, *terms.rates))


def _steps(plan: Plan, lattice: Lattice, workers: Workers) -> np.ndarray:
    """Each cell's level by the weed cover of its block."""
    block = max(plan.terms.patch_cells, math.ceil(_COVER_M / lattice.length_m))
    lanes, count = lattice.shape
    cover = np.zeros((lanes, -(-count // block)), np.float32)
    for weeds in plan.weed_batches(workers, "Weed cover"):
        pieces = shapely.transform(weeds, lambda places: lattice.to_cells(places) / [block, 1])
        while len(pieces):
            bounds = shapely.bounds(pieces)
            low, high = np.floor(bounds[:, :2] + 1e-9), np.ceil(bounds[:, 2:] - 1e-9)
            fits = (high - low <= 1).all(axis=1)
            at = low[fits].astype(int).clip(0, np.array(cover.shape[::-1]) - 1)
            np.add.at(cover, (at[:, 1], at[:, 0]), shapely.area(pieces[fits]))
            pieces = _halved(pieces[~fits], low[~fits], high[~fits])
    steps = 1 + np.searchsorted(plan.terms.covers, 100 * cover + 1e-4, "right").astype(np.uint8)
    return np.repeat(steps, block, axis=1)[:, :count]


def _halved(pieces: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    is_cut = (high - low).argmax(axis=1)[:, None] == np.arange(2)
    middle = (low + high) // 2
    halves = (
        shapely.box(*low.T, *np.where(is_cut, middle, high).T),
        shapely.box(*np.where(is_cut, middle, low).T, *high.T),
    )
    return polygons_in(np.concatenate([shapely.intersection(pieces, half) for half in halves]))
