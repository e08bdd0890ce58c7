"""Joins plants into rows, one neighbour at a time, so that rows may bend and cross any block."""

import numpy as np
import shapely

#: In row spacings: how far to look in each round, and how far a row may step sideways.
_REACHES, _SIDESTEP = (1.2, 3.0, 8.0), 0.25
#: The cosine of the sharpest turn between neighbours.
_TURN = np.cos(np.radians(55))


def points(places: np.ndarray) -> np.ndarray:
    return shapely.points(places.real, places.imag)


def near(places: np.ndarray, others: np.ndarray, distance: float) -> np.ndarray:
    """Index pairs, as two arrays."""
    return shapely.STRtree(points(others)).query(points(places), "dwithin", distance)


def chains(places: np.ndarray, along: np.ndarray, row_px: float) -> list[np.ndarray]:
    """The indices of each row's plants, in order along it. Rows come in order across the field."""
    # Plant i has the ends 2i, ahead, and 2i + 1, behind. Each is joined to at most one other end.
    partner = np.full(2 * len(places), -1)
    for reach in _REACHES:
        loose = np.flatnonzero((partner.reshape(-1, 2) < 0).any(axis=1))
        one, other = loose[near(places[loose], places[loose], reach * row_px)]
        one, other = one[one < other], other[one < other]
        agreement = (along[one] / along[other]).real
        # The chord of an arc runs in the mean of the directions at its ends.
        heading = along[one] + np.where(agreement < 0, -1, 1) * along[other]
        step = (places[other] - places[one]) / heading * np.abs(heading)
        ends = np.column_stack([2 * one + (step.real < 0), 2 * other + (step.real * agreement > 0)])
        fits = (np.abs(step.imag) < _SIDESTEP * row_px) & (np.abs(agreement) > _TURN)
        fits &= (partner[ends] < 0).all(axis=1)
        for first, second in ends[fits][np.argsort(np.abs(step[fits]))].tolist():
            if partner[first] < 0 and partner[second] < 0:
                partner[first], partner[second] = second, first
    rows = _walk(partner.tolist())
    across = 1j * np.sqrt((along**2).sum())
    across *= 1 if across.real + across.imag > 0 else -1
    return sorted(rows, key=lambda row: (places[row].mean() * across.conjugate()).real)


def _walk(partner: list[int]) -> list[np.ndarray]:
    rows, taken = [], set()
    # Free ends come first. What is left then are rows that close in a ring.
    for end in sorted(range(len(partner)), key=lambda end: partner[end] >= 0):
        row = []
        while end >= 0 and end // 2 not in taken:
            taken.add(end // 2)
            row.append(end // 2)
            end = partner[end ^ 1]
        rows += [np.array(row)] if row else []
    return rows
