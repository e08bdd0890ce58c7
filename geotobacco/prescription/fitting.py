"""Merges and simplifies zones outward, the cheapest change first, until a terminal takes them."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from geotobacco.core.errors import Refusal
from geotobacco.prescription.lattice import Lattice
from geotobacco.prescription.marking import INSIDE, reached
from geotobacco.prescription.plan import Plan
from geotobacco.prescription.runs import followable, gaps, painted
from geotobacco.prescription.zones import Cells, Zones, corners, divided
from geotobacco.vector.shapes import merged

_MOST_CELLS = 8_000_000


@dataclass(frozen=True)
class Limits:
    polygons: float = math.inf
    vertices: float = math.inf
    holes: bool = True

    def excess(self, polygons: int, vertices: int) -> np.ndarray:
        return np.array([polygons / self.polygons, vertices / self.vertices])


def fitted(zones: Zones, plan: Plan, limits: Limits) -> Zones:
    def opened(zones: Zones) -> Zones:
        return zones if limits.holes else zones.cut_open()

    def excess(zones: Zones) -> np.ndarray:
        return limits.excess(len(zones.polygons), zones.vertices)

    if excess(zones).max() <= 1 and excess(as_given := opened(zones)).max() <= 1:
        return as_given
    refusal = Refusal(
        f"The map has {len(zones.polygons):,} polygons and {zones.vertices:,} vertices, and cannot "
        f"be merged to fit this terminal's {_named(limits)}"
        + (
            ", since its boundary and keep-out ground keep their outlines. Use an ISOXML grid "
            "(--target isoxml --isoxml-layout grid-1), or map a part of the field at a time."
            if plan.weeds
            else " without its plan. Simplify it in the program that made it."
        )
    )
    if plan.weeds is None:
        raise refusal
    merger = _Merger(zones, plan)
    while True:
        over = limits.excess(*merger.estimate())
        if over.max() <= 1 and (over := excess(result := opened(merger.zones()))).max() <= 1:
            return result
        if not merger.advance(*over):
            raise refusal


def _named(limits: Limits) -> str:
    pairs = ((limits.polygons, "polygons"), (limits.vertices, "vertices"))
    return " and ".join(f"{most:,.0f} {kind}" for most, kind in pairs if most < math.inf)


class _Merger:
    """Holds a mask for each rate: the cells that get that rate or a higher one."""

    def __init__(self, zones: Zones, plan: Plan) -> None:
        terms = plan.terms
        self._plan, self._patch = plan, terms.patch_cells
        cell_m = max(terms.buffer_m / 8, 0.05)
        self._lattice = lattice = terms.lanes or Lattice.north_up(
            plan.field.boundary, cell_m, _MOST_CELLS
        )
        self._in_field = plan.field_cells(lattice)
        # With no machine, off-limits ground is cut out of the polygons afterwards.
        self._free = plan.free_cells(lattice) if terms.lanes else np.ones(lattice.shape, bool)
        self._masks = [
            reached(lattice, zones.polygons[zones.rates >= rate * (1 - 1e-6)], INSIDE) & self._free
            for rate in terms.rates
        ]
        #: The most cells that one merge may add, and the side of the blocks that outlines follow.
        self._budget, self._block_m = float(self._patch), float(lattice.cell_m.min())

    def estimate(self) -> tuple[int, int]:
        """Polygons and vertices, never much above the true counts."""
        levels = self._levels()
        masks = ((levels == level) & self._in_field for level in range(len(self._masks) + 1))
        count = sum(cv2.connectedComponents(m.view(np.uint8), connectivity=4)[0] - 1 for m in masks)
        in_field = self._in_field
        return count, corners(levels * in_field) - corners(in_field)

    def zones(self) -> Zones:
        plan = self._plan
        cells = Cells(self._lattice, self._levels(), (0, *plan.terms.rates))
        if plan.terms.lanes:
            return cells.zones(plan.field.boundary, whole=True)
        wanted = merged(cells.zones(whole=True).on)
        return divided(wanted, plan.field.boundary, plan.off_limits, plan.terms.rates[0])

    def advance(self, polygons_over: float, vertices_over: float) -> bool:
        """False when nothing is left to try."""
        lattice = self._lattice
        may_join = polygons_over > 1 and self._budget < 2 * self._free.size
        may_coarsen = self._block_m < 2 * max(lattice.cell_m * lattice.shape[::-1])
        if may_join:
            self._masks = [self._joined(mask) for mask in self._masks]
            self._budget *= 2 if polygons_over > 2 else 1.25
        elif may_coarsen:
            self._block_m *= 1.6 if max(vertices_over, polygons_over) > 2 else 1.2
            self._masks = [mask | self._coarsened(mask) for mask in self._masks]
        else:
            return False
        self._masks = [followable(mask, self._free, self._patch) for mask in self._masks]
        return True

    def _levels(self) -> np.ndarray:
        return np.maximum.reduce([m * np.uint8(level) for level, m in enumerate(self._masks, 1)])

    def _joined(self, on: np.ndarray) -> np.ndarray:
        """Small unsprayed islands are filled, and near zones are joined by their shortest gap."""
        off = (~on & self._in_field).view(np.uint8)
        _, islands, sizes, _ = cv2.connectedComponentsWithStats(off, connectivity=4)
        fills = sizes[:, cv2.CC_STAT_AREA] <= self._budget
        fills[islands[~self._free]] = fills[0] = False
        on = on | fills[islands]
        barred = ~(self._free & self._in_field)
        for turn, cost in ((np.asarray, 1), (np.transpose, self._patch)):
            zones = cv2.connectedComponents((on & self._in_field).view(np.uint8), connectivity=4)[1]
            on = on | turn(_bridges(turn(zones), turn(barred), self._budget / cost))
        return on

    def _coarsened(self, on: np.ndarray) -> np.ndarray:
        blocks = on
        sides = np.ceil(self._block_m / self._lattice.cell_m[::-1] - 0.5).clip(1).astype(int)
        for axis, side in enumerate(sides):
            blocks = np.logical_or.reduceat(blocks, np.arange(0, on.shape[axis], side), axis)
        return blocks[
            np.ix_(*(np.arange(n) // side for n, side in zip(on.shape, sides, strict=True)))
        ]


def _bridges(zones: np.ndarray, barred: np.ndarray, longest: float) -> np.ndarray:
    """The shortest gap along a row between each two zones, where it is short and open."""
    starts, stops = gaps((zones > 0) | barred)
    starts, stops = starts[stops - starts <= longest], stops[stops - starts <= longest]
    rows, first = np.divmod(starts, zones.shape[1] + 1)
    ends = np.sort([zones[rows, first - 1], zones[rows, first + stops - starts]], axis=0)
    joining = np.flatnonzero((ends[0] > 0) & (ends[0] != ends[1]))
    joining = joining[np.argsort((stops - starts)[joining], kind="stable")]
    # Each zone joins one earlier zone, so that no ring of bridges closes around a new island.
    chosen = joining[np.unique(ends[1, joining], return_index=True)[1]]
    return painted(starts[chosen], stops[chosen], zones.shape)
