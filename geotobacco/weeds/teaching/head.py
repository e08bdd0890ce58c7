"""Fitting a head to samples, and scoring it on marks that it did not see."""

from collections.abc import Sequence

import numpy as np

from geotobacco.core.classes import CROP, SOIL, WEED
from geotobacco.weeds.teaching.graph import COLOUR, CONSTANT, MARGIN, Head
from geotobacco.weeds.teaching.samples import Samples

Shapes = Sequence[tuple[int, int]]

#: The penalty on weights, against a loss in which each mark counts once.
_RIDGE = 40.0
#: The base's opinion and the context are few channels among many, so they get more room.
_CONTEXT_SCALE = 5.0
#: Coarser features say more about the surroundings than about the plant, so they get less.
_FINE_PX, _COARSE_SCALE = 8, 0.3
#: Marks are half weeds and a field's plants are mostly crop. The classes lie at -1 and 1.
WEED_ABOVE = 0.3
#: Labels from the rows leave out the weeds that are most like the crop, so they need less.
WEED_ABOVE_BY_ROWS = 0.1
_MENDING_RIDGE, _MENDING_STEPS = 0.02, 12
_SOIL_WEIGHT = 4.0
#: This share of the clicks may miss their plants, and is no reason to move every outline.
_SLIPS = 0.04
_FOLDS = 5


def fit_head(
    samples: Samples, shapes: Shapes, earlier: Head, weed_above: float = WEED_ABOVE
) -> Head:
    """The weights stay near those of an ``earlier`` head, where the marks allow."""
    plants = samples[samples.is_marked & (samples.values != SOIL)]
    return Head(
        _fit_kind(plants, shapes, earlier, weed_above), _fit_plant(samples, shapes, earlier)
    )


def held_out_classes(samples: Samples, shapes: Shapes, earlier: Head) -> dict[int, int]:
    """The class that each mark gets from a head that was fitted on the other folds."""
    marks, first = np.unique(samples.marks, return_index=True)
    in_order = marks[np.argsort(samples.values[first], kind="stable")]
    called: dict[int, int] = {}
    for fold in range(min(_FOLDS, len(marks))):
        is_out = np.isin(samples.marks, in_order[fold::_FOLDS])
        head, out = fit_head(samples[~is_out], shapes, earlier), samples[is_out & samples.is_marked]
        is_plant = out.means(head.plant_margin(out.rows) > 0) >= 0.5
        classes = np.where(
            is_plant, np.where(out.means(out.rows @ head.kind) > 0, WEED, CROP), SOIL
        )
        called.update(zip(out.marks.tolist(), classes.tolist(), strict=True))
    return called


def _fit_kind(plants: Samples, shapes: Shapes, earlier: Head, weed_above: float) -> np.ndarray:
    """Least squares, which a wrong mark pulls less than it would a logistic loss."""
    start = np.zeros(plants.rows.shape[1]) if earlier.kind is None else earlier.kind
    is_weed = plants.values == WEED
    weights = 1 / np.bincount(plants.marks)[plants.marks]
    weights *= weights.sum() / 2 / np.bincount(is_weed, weights)[is_weed.astype(int)]
    basis = _standardizing(plants.rows, shapes)
    basis[:, MARGIN:CONSTANT] = 0
    inputs, wanted = plants.rows @ basis, 2.0 * is_weed - 1 - weed_above - plants.rows @ start
    change = _solve(inputs, weights, inputs.T @ (weights * wanted), _RIDGE)
    return (start + basis @ change).astype(np.float32)


def _fit_plant(samples: Samples, shapes: Shapes, earlier: Head) -> np.ndarray | None:
    """Left as it is unless marks correct it. The pixels around the marks keep their scores."""
    margin, is_marked = earlier.plant_margin(samples.rows), samples.is_marked
    is_plant = np.where(is_marked, samples.values != SOIL, margin > 0)
    is_wrong = is_marked.copy()
    is_wrong[is_marked] = samples[is_marked].means(((margin > 0) != is_plant)[is_marked]) > 0.5
    is_slip = len(set(samples.marks[is_wrong])) <= _SLIPS * len(set(samples.marks))
    if is_slip and is_plant[is_wrong].all():
        return earlier.plant
    kept = is_marked | ~_like_corrections(samples, is_plant, is_wrong)
    rows, margin = samples.rows[kept], margin[kept]
    wanted = np.where(is_wrong[kept], is_plant[kept], _sigmoid(margin))
    # Most of a field is soil, where even a rare mistake adds up to many weeds.
    weights = np.select([is_wrong, is_marked & is_plant, is_plant], [1, 0.25, 1], _SOIL_WEIGHT)
    weights = weights[kept] / 100
    basis = _standardizing(rows, shapes)
    # Colour is all that can outline a plant that the base does not see.
    basis[:, COLOUR] *= 10
    inputs, change = rows @ basis, np.zeros(len(basis), np.float32)

    def loss(change: np.ndarray) -> float:
        scores = margin + inputs @ change
        entropy = weights @ (np.logaddexp(0, scores) - wanted * scores)
        return entropy + _MENDING_RIDGE / 2 * change @ change

    for _ in range(_MENDING_STEPS):
        chance = _sigmoid(margin + inputs @ change)
        slope = inputs.T @ (weights * (wanted - chance)) - _MENDING_RIDGE * change
        step = _solve(inputs, weights * (chance * (1 - chance) + 1e-3), slope, _MENDING_RIDGE)
        # Newton's whole step overshoots where the base is sure and wrong.
        change = min((change + step / 3**cut for cut in range(6)), key=loss)
    start = np.eye(len(basis))[MARGIN] if earlier.plant is None else earlier.plant
    return (start + basis @ change).astype(np.float32)


def _like_corrections(samples: Samples, is_plant: np.ndarray, is_wrong: np.ndarray) -> np.ndarray:
    """Pixels with the colour of a corrected mark, which may well share the mistake."""
    colours, doubtful = samples.rows[:, COLOUR], np.zeros(len(is_plant), bool)
    hues = colours - 0.8 * colours.mean(axis=1, keepdims=True)
    for mark in np.unique(samples.marks[is_wrong]):
        own = is_wrong & (samples.marks == mark)
        if (others := is_plant != is_plant[own][0]).any():
            to_mark, to_usual = (
                np.linalg.norm(hues - hues[each].mean(axis=0), axis=1) for each in (own, others)
            )
            doubtful |= others & (to_mark < 0.6 * to_usual)
    return doubtful


def _standardizing(rows: np.ndarray, shapes: Shapes) -> np.ndarray:
    """The matrix that centres and scales rows, and keeps their constant."""
    spread, start = rows.std(axis=0) + 0.02, shapes[0][0]
    spread[:start] /= _CONTEXT_SCALE
    for channels, stride in shapes[1:]:
        # A channel that hardly varies among the marks may vary widely elsewhere.
        level, start = spread[start : start + channels], start + channels
        level += 0.3 * level.mean()
        level /= 1 if stride <= _FINE_PX else _COARSE_SCALE
    basis = np.diag(1 / spread)
    basis[CONSTANT] = -rows.mean(axis=0) / spread
    basis[CONSTANT, CONSTANT] = 10
    return basis


def _solve(inputs: np.ndarray, weights: np.ndarray, slope: np.ndarray, ridge: float) -> np.ndarray:
    curvature = inputs.T @ (inputs * weights[:, None].astype(np.float32))
    return np.linalg.solve(curvature + ridge * np.eye(len(slope)), slope).astype(np.float32)


def _sigmoid(scores: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(scores / 2)) / 2
