"""Which cells polygons reach, by array operations on their edges. Nothing is buffered."""

from collections.abc import Iterator

import numpy as np
import shapely

from geotobacco.prescription.lattice import Lattice

#: As a reach: a cell counts if a polygon is in it, and not if one only runs along its edge.
INSIDE = -1e-6
#: A polygon this small beside its reach and a cell is taken as its bounding box.
_SMALL = 0.15
_EDGES_AT_ONCE = 40_000


def reached(lattice: Lattice, polygons: np.ndarray, reach_m: float) -> np.ndarray:
    marks = Marks(lattice)
    marks.add(polygons, reach_m)
    return marks.counts() > 0


class Marks:
    """Adds up stretches of lanes. Only their ends are written, so a stretch's length is free."""

    def __init__(self, lattice: Lattice) -> None:
        self._lattice = lattice
        self._steps = np.zeros((lattice.shape[0], lattice.shape[1] + 1), np.int32)

    def counts(self) -> np.ndarray:
        """Call it once, at the end."""
        return np.cumsum(self._steps, axis=1, out=self._steps)[:, :-1]

    def add(self, polygons: np.ndarray, reach_m: float) -> None:
        """Mark exactly the cells within a distance of polygons in WGS 84."""
        for start, end, _ in self._edges(polygons):
            self._around_edges(start, end, reach_m)
            self._within(start, end, np.ones(len(start), np.int32))

    def add_weeds(self, polygons: np.ndarray, reach_m: float) -> None:
        """Those cells and a few more, for many small polygons."""
        if not len(polygons):
            return
        points, counts = (
            self._metres(shapely.get_coordinates(polygons)),
            shapely.get_num_coordinates(polygons),
        )
        starts = np.cumsum(counts) - counts
        low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
        small = (high - low).max(axis=1) < _SMALL * (2 * reach_m + self._lattice.cell_m.min())
        self.add(polygons[~small], reach_m)
        low, high = low[small], high[small]
        box, lane, near, far = self._lanes(low[:, 1], high[:, 1], reach_m)
        self._stretch(lane, *_extent(low[box], high[box], near, far, reach_m), reach_m)

    def add_values(self, polygons: np.ndarray, values: np.ndarray) -> None:
        """Add each polygon's value to the cells whose centres it holds."""
        for start, end, polygon in self._edges(polygons):
            self._within(start, end, values[polygon].astype(np.int32))

    def _metres(self, places: np.ndarray) -> np.ndarray:
        return self._lattice.to_cells(places) * self._lattice.cell_m

    def _edges(self, polygons: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Starts, ends and polygons of edges, which have their polygon on their left."""
        rings, polygon = shapely.get_rings(shapely.orient_polygons(polygons), return_index=True)
        places, ring = shapely.get_coordinates(rings, return_index=True)
        points, firsts = self._metres(places), np.flatnonzero(ring[1:] == ring[:-1])
        for at in range(0, len(firsts), _EDGES_AT_ONCE):
            some = firsts[at : at + _EDGES_AT_ONCE]
            yield points[some], points[some + 1], polygon[ring[some]]

    def _spread(self, first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each item's index once for every lane from its first to its last, and those lanes."""
        first, last = first.clip(0).astype(int), last.clip(-1, len(self._steps) - 1).astype(int)
        counts = (last - first + 1).clip(0)
        item = np.repeat(np.arange(len(counts)), counts)
        return item, np.arange(len(item)) + (first - np.cumsum(counts) + counts)[item]

    def _lanes(self, low: np.ndarray, high: np.ndarray, reach_m: float) -> tuple[np.ndarray, ...]:
        """Items, the lanes that they reach, and those lanes' two sides."""
        width, inset = self._lattice.width_m, max(-reach_m, 0)
        item, lane = self._spread(
            np.floor((low - reach_m) / width), np.floor((high + reach_m) / width)
        )
        return item, lane, lane * width + inset, (lane + 1) * width - inset

    def _around_edges(self, start: np.ndarray, end: np.ndarray, reach_m: float) -> None:
        """An edge's reach is a disc at each end, and a side parallel to it on either hand."""
        across = np.sort([start[:, 1], end[:, 1]], axis=0)
        edge, lane, near, far = self._lanes(across[0], across[1], reach_m)
        start, end = start[edge], end[edge]
        extents = [_extent(point, point, near, far, reach_m) for point in (start, end)]
        run = end - start
        with np.errstate(divide="ignore", invalid="ignore"):
            aside = run[:, ::-1] * [-1, 1] * (max(reach_m, 0) / np.hypot(*run.T))[:, None]
            for side in (start + aside, start - aside):
                enters, leaves = np.sort((np.stack([near, far]) - side[:, 1]) / run[:, 1], axis=0)
                ends = side[:, 0] + np.stack([enters, leaves]).clip(0, 1) * run[:, 0]
                ends = np.where((enters <= 1) & (leaves >= 0), ends, np.nan)
                extents.append((ends.min(axis=0), ends.max(axis=0)))
        firsts, lasts = zip(*extents, strict=True)
        self._stretch(lane, np.fmin.reduce(firsts), np.fmax.reduce(lasts), reach_m)

    def _stretch(
        self, lane: np.ndarray, first_m: np.ndarray, last_m: np.ndarray, reach_m: float
    ) -> None:
        inset, cell = max(-reach_m, 0), self._lattice.length_m
        first, last = np.floor((first_m + inset) / cell), np.floor((last_m - inset) / cell)
        real = first <= last
        self._step(lane[real], first[real], np.int32(1))
        self._step(lane[real], last[real] + 1, np.int32(-1))

    def _within(self, start: np.ndarray, end: np.ndarray, values: np.ndarray) -> None:
        """Along a lane's middle, one edge steps up into a polygon and another steps down."""
        cell, width = self._lattice.cell_m
        first, after = np.ceil(np.sort([start[:, 1], end[:, 1]], axis=0) / width - 0.5)
        edge, lane = self._spread(first, after - 1)
        start, run = start[edge], (end - start)[edge]
        along = start[:, 0] + run[:, 0] * ((lane + 0.5) * width - start[:, 1]) / run[:, 1]
        self._step(
            lane, np.ceil(along / cell - 0.5), np.where(run[:, 1] < 0, values[edge], -values[edge])
        )

    def _step(self, lane: np.ndarray, cell: np.ndarray, size: np.ndarray | np.int32) -> None:
        row = self._steps.shape[1]
        np.add.at(self._steps.reshape(-1), lane * row + cell.clip(0, row - 1).astype(int), size)


def _extent(
    low: np.ndarray, high: np.ndarray, near: np.ndarray, far: np.ndarray, reach_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Where along its lane a box's reach begins and ends. Not a number where it falls short."""
    aside = np.maximum(near - high[:, 1], low[:, 1] - far).clip(0)
    with np.errstate(invalid="ignore"):
        half = np.sqrt(max(reach_m, 0) ** 2 - aside**2)
    return low[:, 0] - half, high[:, 0] + half
