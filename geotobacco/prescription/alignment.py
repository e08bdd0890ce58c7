"""Where the imagery's places really are, as the sprayer sees them."""

import re
from dataclasses import dataclass

import numpy as np
import shapely

from geotobacco.core.errors import Refusal
from geotobacco.core.geodesy import metres_per_degree
from geotobacco.core.units import length

MAX_SHIFT_M = 50.0
#: The imagery's error after one measurement, which cannot show whether it is also turned.
_UNCHECKED_M = 1.0
#: Points in one corner say little about the far side, so no fit is believed beyond this.
_BEST_M = 0.1
#: With a larger residual, aligned imagery would be no better than it was.
_WORST_M = 1.5


@dataclass(frozen=True)
class Alignment:
    """In metres east and north of ``centre``, taken as complex numbers: true = turn * z + shift."""

    centre: tuple[float, float]
    shift_m: tuple[float, float]
    turn: tuple[float, float] = (1.0, 0.0)
    points: int = 0
    #: The root mean square of each point's error, when it is left out of the fit.
    residual_m: float | None = None

    @property
    def accuracy_m(self) -> float:
        if self.residual_m is None:
            return _UNCHECKED_M
        # Two points can agree by luck.
        return max(2 * self.residual_m, _BEST_M if self.points > 2 else _UNCHECKED_M / 2)

    def to_true(self, places: np.ndarray) -> np.ndarray:
        return self._moved(places, complex(*self.turn), complex(*self.shift_m))

    def to_imagery(self, places: np.ndarray) -> np.ndarray:
        turn = 1 / complex(*self.turn)
        return self._moved(places, turn, -turn * complex(*self.shift_m))

    def _moved(self, places: np.ndarray, turn: complex, shift: complex) -> np.ndarray:
        moved = turn * _metres(places, self.centre) + shift
        return (
            np.column_stack([moved.real, moved.imag]) / metres_per_degree(self.centre[1])
            + self.centre
        )


def _metres(places: np.ndarray, centre: tuple[float, float]) -> np.ndarray:
    return (places - centre) @ (metres_per_degree(centre[1]) * [1, 1j])


def from_shift(text: str, field: shapely.Geometry) -> Alignment:
    try:
        east, north = np.asarray_chkfinite(
            re.split(r"\s*[,;，]\s*|\s+", text.strip()), float
        ).tolist()
    except ValueError as error:
        raise Refusal(
            f"--shift takes metres east and north, such as 1.2,-0.8; not {text!r}."
        ) from error
    _check_near(np.hypot(east, north), "--shift moves the imagery by", "Give it in metres.")
    return Alignment(field.centroid.coords[0], (east, north))


def from_points(pairs: np.ndarray, name: str, field: shapely.Geometry) -> Alignment:
    """``pairs`` is points x (imagery, true) x (longitude, latitude)."""
    pairs = np.unique(pairs, axis=0)
    centre = tuple(pairs[:, 0].mean(axis=0).tolist())
    seen, true = (_metres(pairs[:, side], centre) for side in (0, 1))
    fix = "Check their order, and that latitude and longitude are not swapped."
    _check_near(np.abs(true - seen).max(), f"A point in {name} moves by", fix)
    corners = _metres(shapely.get_coordinates(field.envelope), centre)
    if np.abs(corners).min() > np.ptp(corners.real) + np.ptp(corners.imag) + 1000:
        raise Refusal(f"The points in {name} are far from the field. {fix}")
    # A turn is fitted only from enough points, spread widely enough, to be believed field-wide.
    may_turn = len(pairs) > 3 and np.abs(seen).max() > np.abs(corners).max() / 3
    residuals = {turns: _residual_m(seen, true, turns) for turns in {False, bool(may_turn)}}
    turns = min(residuals, key=lambda each: (residuals[each] or 0) + 0.01 * each)
    offsets = true - seen
    odd = np.abs(offsets - np.median(offsets.real) - 1j * np.median(offsets.imag))
    if (residuals[turns] or 0) > _WORST_M:
        longitude, latitude = pairs[odd.argmax(), 0]
        raise Refusal(
            f"The points in {name} disagree: the one at {latitude:.6f}, {longitude:.6f} is "
            f"{length(odd.max())} from where the others put it. Correct it, or remove it."
        )
    turn, shift = _fit(seen, true, turns)
    return Alignment(
        centre, (shift.real, shift.imag), (turn.real, turn.imag), len(pairs), residuals[turns]
    )


def _fit(seen: np.ndarray, true: np.ndarray, turns: bool) -> tuple[complex, complex]:
    spread = seen - seen.mean()
    turn = np.vdot(spread, true) / np.vdot(spread, spread) if turns and spread.any() else 1
    return complex(turn), complex(true.mean() - turn * seen.mean())


def _residual_m(seen: np.ndarray, true: np.ndarray, turns: bool) -> float | None:
    if len(seen) < 2:
        return None
    fits = np.array(
        [_fit(np.delete(seen, at), np.delete(true, at), turns) for at in range(len(seen))]
    )
    return float(np.sqrt(np.mean(np.abs(fits[:, 0] * seen + fits[:, 1] - true) ** 2)))


def _check_near(distance_m: float, what: str, fix: str) -> None:
    if not distance_m <= MAX_SHIFT_M:
        raise Refusal(f"{what} {length(distance_m)}, and the limit is {length(MAX_SHIFT_M)}. {fix}")
