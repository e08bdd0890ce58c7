"""A lopsided pattern to spray with water, which shows a sprayer's offset and delay."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from geotobacco.core.errors import Refusal
from geotobacco.core.geodesy import WGS84
from geotobacco.core.text import write_csv
from geotobacco.core.units import length
from geotobacco.prescription.job import Job
from geotobacco.prescription.lanes import lay_lanes
from geotobacco.prescription.lattice import Lattice
from geotobacco.prescription.plan import Plan
from geotobacco.vector.layers import write_layer
from geotobacco.vector.shapes import Ground, merged, polygons_in, widened

#: An F and a dot, which no turn or mirror maps onto themselves. Rows run across the lanes.
_PATTERN = ("XXXX", "X...", "XX..", "X..X", "X...")
_LEAST_M = 2.0
_INSET_M = 0.01
_AROUND_M = 10.0


def _placed(job: Job) -> tuple[np.ndarray, Lattice]:
    """Polygons in WGS 84, in the widest part of the field, on the machine's own cells."""
    assert job.boundary
    boundary, machine = job.boundary.area, job.machine
    ground = Ground.around(boundary)
    on_lanes = (
        job
        if machine.section_width_m
        else replace(job, machine=machine.model_copy(update={"section_width_m": _LEAST_M}))
    )
    lanes = lay_lanes(on_lanes, boundary)
    # Twice the shortest patch, so that a late valve still shows each block.
    least_m = np.maximum(_LEAST_M, [2 * machine.shortest_patch_m, 0])
    block = np.ceil(least_m / lanes.cell_m - 1e-6)
    free = ground.metres(
        boundary - merged(np.array([each.area for each in job.exclusions], object))
    )
    size = block * [len(_PATTERN), len(_PATTERN[0])]
    too_small = Refusal(
        f"The pattern needs {' by '.join(map(length, size * lanes.cell_m))} of open ground, which "
        f"{job.boundary.name} does not have. Use a larger field."
    )
    if free.is_empty:
        raise too_small
    centre = shapely.get_coordinates(ground.degrees(shapely.maximum_inscribed_circle(free)))[0]
    corner = (lanes.to_cells(centre) - size / 2).round()
    along, across = np.nonzero(np.array([list(row) for row in _PATTERN])[::-1, ::-1] == "X")
    blocks = shapely.union_all(shapely.box(along, across, along + 1, across + 1)).simplify(0)
    placed = polygons_in(shapely.transform(blocks, lambda at: lanes.to_places(corner + at * block)))
    if not shapely.covers(free, ground.metres(placed)).all():
        raise too_small
    return ground.grown(placed, -_INSET_M), lanes


def write_pattern(job: Job, weeds: Path, pegs: Path) -> tuple[Job, np.ndarray]:
    """Write the pattern as a file of weeds, and its corners as a table.

    Return the job on only the ground around it, which a grid can draw finely, and the corners.
    """
    assert job.boundary
    polygons, lanes = _placed(job)
    write_layer(weeds, "weeds", polygons, WGS84)
    write_layer(weeds, "seen", polygons_in(job.boundary.area), WGS84)
    corners = np.vstack([shapely.get_coordinates(polygon)[:-1] for polygon in polygons])
    rows = ([n, f"{north:.8f}", f"{east:.8f}"] for n, (east, north) in enumerate(corners, 1))
    write_csv(pegs, ["corner", "latitude", "longitude"], rows)
    near = widened(merged(polygons), _AROUND_M).envelope
    lane_edge = lanes.to_places(lanes.to_cells(corners[0]).round() + np.array([[0, 0], [100, 0]]))
    on_same_lanes = replace(
        job.within(near),
        is_trial=False,
        machine=job.machine.model_copy(update={"sections": 2}),
        heading_deg=None,
        ab_line=shapely.LineString(lane_edge),
    )
    return on_same_lanes, corners


def as_water(plan: Plan) -> Plan:
    advice = (
        "Spray this with water only. Peg the corners in pattern-corners.csv, then drive over the "
        "pattern in one direction and, once it has dried, in the other. Wet patches that move "
        "with the direction show valve delay, those that lie to one side both times show a "
        "position offset, and a scrambled F shows sections that are numbered the wrong way."
    )
    changes = {"job": None, "weeds": 0, "notes": (advice, *plan.terms.notes)}
    return replace(plan, terms=plan.terms.model_copy(update=changes))
