"""The ground within a distance of many weeds: all of it, and about 2% more.

Most weeds are far smaller than the buffer. For those, neighbours are grouped, and each group
gets the tightest polygon with fixed side directions around its buffer. That takes a few array
operations, where buffering each pixel outline would take most of a run.
"""

import numpy as np
import shapely

#: Added to every buffer, so that no rounding leaves the edge of a weed uncovered.
SLACK_M = 0.001
_SIDES = 24
_ANGLES = np.arange(_SIDES) * 2 * np.pi / _SIDES
_NORMALS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
#: The sizes of a small weed, of a group's cell, and of what simplifying may move, in buffers.
_SMALL, _CELL, _TOLERANCE = 0.6, 0.4, 0.008


def buffered(weeds: np.ndarray, distance_m: float, tolerance_m: float = 0) -> shapely.Geometry:
    """``weeds`` are polygons in metres. A tolerance adds that much, and can save much time."""
    tolerance_m = max(tolerance_m, _TOLERANCE * distance_m)
    bounds = shapely.bounds(weeds)
    small = (bounds[:, 2:] - bounds[:, :2]).max(axis=1) < _SMALL * distance_m
    # GEOS cuts arcs into chords, which at 12 to a quarter fall up to 0.5% short.
    reach_m = distance_m * 1.005 + tolerance_m + SLACK_M
    large = shapely.simplify(weeds[~small], tolerance_m)
    pieces = [
        shapely.buffer(large, reach_m, quad_segs=12, join_style="round" if distance_m else "mitre")
    ]
    if small.any():
        cells = np.floor((bounds[small, :2] + bounds[small, 2:]) / (2 * _CELL * distance_m))
        pieces.append(_around_groups(weeds[small], cells, distance_m + SLACK_M))
    return shapely.union_all(np.concatenate(pieces))


def _around_groups(weeds: np.ndarray, cells: np.ndarray, distance_m: float) -> np.ndarray:
    order = np.lexsort(cells.T)
    first_weeds = np.flatnonzero(np.r_[True, np.diff(cells[order], axis=0).any(axis=1)])
    points, weed_of_point = shapely.get_coordinates(weeds[order], return_index=True)
    starts = np.searchsorted(weed_of_point, first_weeds)
    x, y = points.T.copy()
    reach = [np.maximum.reduceat(x * east + y * north, starts) for east, north in _NORMALS]
    side = np.column_stack(reach) + distance_m
    following, (east, north) = np.roll(side, -1, axis=1), _NORMALS.T
    next_east, next_north = np.roll(_NORMALS, -1, axis=0).T
    corners = (side * next_north - following * north, following * east - side * next_east)
    return shapely.polygons(np.stack(corners, axis=-1) / np.sin(_ANGLES[1]))
