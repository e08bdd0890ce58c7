"""Runs of cells along lanes, made long enough for a valve to follow."""

import numpy as np


def runs(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run starts and stops, counted through rows that are one cell longer."""
    changes = np.flatnonzero(np.diff(np.pad(mask, ((0, 0), (1, 1))), axis=1))
    return changes[::2], changes[1::2]


def painted(starts: np.ndarray, stops: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The mask of runs, of which fewer than 256 overlap anywhere."""
    steps = np.zeros(shape[0] * (shape[1] + 1), np.uint8)
    np.add.at(steps, starts, np.uint8(1))
    np.subtract.at(steps, stops, np.uint8(1))
    return np.cumsum(steps, dtype=np.uint8).reshape(shape[0], -1)[:, :-1] > 0


def gaps(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The runs between two runs of the mask."""
    starts, stops = runs(mask)
    in_one_lane = starts[1:] // (mask.shape[1] + 1) == stops[:-1] // (mask.shape[1] + 1)
    return stops[:-1][in_one_lane], starts[1:][in_one_lane]


def open_to_spray(blocked: np.ndarray, patch: int) -> np.ndarray:
    """Where the valve may open: it stays shut, and stays open, for ``patch`` cells at least."""
    if not blocked.any():
        return ~blocked
    free = ~_lengthened(blocked, np.ones_like(blocked), patch)
    starts, stops = runs(free)
    # A lane goes on past the lattice, so a run at its end is long enough.
    row = blocked.shape[1] + 1
    kept = (stops - starts >= patch) | (starts % row == 0) | (stops % row == row - 1)
    return painted(starts[kept], stops[kept], blocked.shape)


def followable(wanted: np.ndarray, free: np.ndarray, patch: int) -> np.ndarray:
    """What is wanted and free, with short patches made longer and short gaps sprayed through."""
    on = _lengthened(wanted & free, free, patch)
    starts, stops = gaps(on)
    short = stops - starts < patch
    return on | (painted(starts[short], stops[short], on.shape) & free)


def _lengthened(mask: np.ndarray, room: np.ndarray, patch: int) -> np.ndarray:
    """Short runs grow at both ends, or at one where the room ends."""
    starts, stops = runs(mask)
    lacking = patch - (stops - starts)
    starts, lacking = starts[lacking > 0], lacking[lacking > 0]
    firsts, lasts = runs(room)
    around = np.searchsorted(firsts, starts, "right") - 1
    first, last = firsts[around], lasts[around]
    starts = np.maximum(np.minimum(starts - lacking // 2, last - patch), first)
    return mask | painted(starts, np.minimum(starts + patch, last), mask.shape)
