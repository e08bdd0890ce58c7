"""Checks zones that were read back from a file against the plan."""

from dataclasses import dataclass

import numpy as np
import shapely

from geotobacco.core.errors import Refusal
from geotobacco.core.passes import Workers
from geotobacco.prescription.field import HAIR_M
from geotobacco.prescription.plan import Plan
from geotobacco.prescription.zones import Zones
from geotobacco.vector.shapes import minus, polygons_in

#: ISOXML holds a rate to 0.0001 L/ha, and a GeoTIFF to 7 digits.
RATE_ROOM = 1e-4


class CheckFailed(Refusal):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The prescription failed its check against its plan, so nothing was written: {cause}. "
            "If it was edited, edit the weeds or the exclusions instead, and prescribe again."
        )


@dataclass(frozen=True)
class Left:
    """The weeds that a map leaves wholly or partly unsprayed."""

    #: Longitude and latitude.
    places: np.ndarray
    area_m2: np.ndarray
    #: Otherwise the cause is the crop or unseen ground.
    by_exclusion: np.ndarray


def check(zones: Zones, plan: Plan, workers: Workers, cell_m: float = 0) -> Left:
    """``cell_m`` is the diagonal of a grid's cells, which stay off where they meet a limit."""
    field, ground = plan.field, plan.field.ground
    asked = np.array([0, *plan.terms.rates])
    if (
        not (np.abs(np.unique(zones.rates)[:, None] - asked) <= RATE_ROOM + 1e-6 * asked)
        .any(axis=1)
        .all()
    ):
        raise CheckFailed("it has a rate that was not asked for")
    room_m2 = 1e-3 + ground.metres(field.boundary).length * HAIR_M + 1e-6 * field.area_m2
    extra_m2 = ground.area_m2(zones.polygons) - field.area_m2
    if extra_m2 < -room_m2 or (extra_m2 > room_m2 and not cell_m):
        raise CheckFailed("its zones do not add up to the field")
    limits = np.concatenate([field.keep_out, ground.grown(plan.off_limits, -HAIR_M)])
    if len(_meeting(zones.on, limits)):
        raise CheckFailed("it wets keep-out ground")

    excused = ground.grown(plan.off_limits, cell_m + 3 * HAIR_M)
    off = zones.off[ground.area_m2_each(zones.off) > HAIR_M**2]
    is_near = np.zeros(len(off), bool)
    is_near[_meeting(excused, off)] = True
    near, clean = (
        off[is_near],
        np.concatenate([off[~is_near], polygons_in(minus(off[is_near], excused))]),
    )
    if len(_meeting(clean, ground.grown(field.unseen, -HAIR_M))):
        raise CheckFailed("it skips ground that was not seen")
    left = [np.empty(0, object)]
    shapely.prepare(np.concatenate([clean, near]))
    clean_tree, near_tree, on_tree = map(shapely.STRtree, (clean, near, zones.on))
    for weeds in plan.weed_batches(workers, "Checking"):
        if len(_meeting(_around(weeds, clean_tree), weeds)):
            raise CheckFailed("it skips a weed")
        is_left = np.zeros(len(weeds), bool)
        is_left[_meeting(_around(weeds, near_tree), weeds)] = True
        # Zones that were moved would leave a weed in none of them.
        if len(np.unique(on_tree.query(weeds[~is_left])[0])) < (~is_left).sum():
            raise CheckFailed("it skips a weed")
        left.append(weeds[is_left])
    return _left(np.concatenate(left), plan, cell_m)


def _around(weeds: np.ndarray, zones: shapely.STRtree) -> np.ndarray:
    return zones.geometries[np.unique(zones.query(weeds)[1])]


def _meeting(zones: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The indices of the others that meet any of the zones."""
    if not len(zones) or not len(others):
        return np.empty(0, int)
    return np.unique(shapely.STRtree(others).query(zones, "intersects")[1])


def _left(weeds: np.ndarray, plan: Plan, cell_m: float) -> Left:
    ground, machine = plan.field.ground, plan.terms.machine
    by_exclusion = np.full(len(weeds), plan.terms.crop_margin_m is None)
    if len(weeds) and plan.terms.crop_margin_m is not None:
        cell = (
            np.hypot(machine.section_width_m, machine.shortest_patch_m)
            if machine.section_width_m
            else 0
        )
        reach_m = cell + machine.overspray_m + cell_m + 4 * HAIR_M
        tree = shapely.STRtree(ground.metres(weeds))
        by_exclusion[tree.query(ground.metres(plan.field.exclusions), "dwithin", reach_m)[1]] = True
    places = shapely.get_coordinates(shapely.point_on_surface(weeds))
    return Left(places, ground.area_m2_each(weeds), by_exclusion)
