"""Draws a simulated field of young tobacco on ridges, with weeds, as a drone would see it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from geotobacco.core.classes import CROP, WEED

WIDTH_M, HEIGHT_M, PIXEL_M = 16.0, 11.0, 0.004
_HEADLAND_M, _BANK_M, _BEND_LENGTH_M, _SLANT = 0.9, 1.0, 24.0, 0.06
_CLODS_PER_PIXEL = 30_000 / 11e6
_LIGHT = np.array([-0.6, -0.8])
_SHIFT = 3


@dataclass(frozen=True)
class _Habit:
    """How a kind of plant grows."""

    value: int
    colour: tuple[int, int, int]
    radius_m: tuple[float, float]
    leaves: tuple[int, int]
    #: A leaf's half width over its length.
    breadth: float


_TOBACCO = _Habit(CROP, (84, 128, 62), (0.13, 0.23), (10, 15), 0.27)
_WEEDS = (
    _Habit(WEED, (92, 122, 56), (0.022, 0.045), (4, 8), 0.22),
    _Habit(WEED, (106, 132, 66), (0.03, 0.06), (6, 11), 0.07),
)


@dataclass(frozen=True)
class Scene:
    """What to draw. The defaults are the demo's field."""

    width_m: float = WIDTH_M
    height_m: float = HEIGHT_M
    pixel_m: float = PIXEL_M
    row_m: float = 1.1
    spacing_m: float = 0.55
    crop_radius_m: tuple[float, float] = _TOBACCO.radius_m
    #: How far the rows swing to each side.
    bend_m: float = 0.0
    #: Each terrace has rows of its own, at another slant.
    terraces: int = 1
    #: Rows across the top of the others.
    headland_rows: int = 0
    #: The share of places with no plant: 1 for a fallow field.
    missing: float = 0.06
    #: Stretches of row in which several plants are missing.
    long_gaps: int = 0
    broadcast: bool = False
    weed_patches: int = 4
    lone_weeds: int = 12
    #: Each halfway between two places of a row.
    weeds_in_row: int = 0
    soil: tuple[int, int, int] = (146, 124, 98)
    #: The colour of plastic film over the ridges.
    mulch: tuple[int, int, int] | None = None

    @property
    def top_m(self) -> float:
        return _HEADLAND_M + self.headland_rows * self.row_m

    @property
    def terrace_m(self) -> float:
        return (self.height_m - _HEADLAND_M - self.top_m) / self.terraces

    def drift_m(self, y: np.ndarray) -> np.ndarray:
        """How far to the left the rows have moved at ``y``."""
        terrace = np.clip((y - self.top_m) // self.terrace_m, 0, self.terraces - 1)
        slant = _SLANT + 0.3 * (terrace % 2)
        return slant * y + 0.45 * terrace + self.bend_m * np.sin(y * (2 * np.pi / _BEND_LENGTH_M))


@dataclass(frozen=True)
class Drawing:
    #: HWC, RGB.
    rgb: np.ndarray
    classes: np.ndarray
    #: Each crop plant's metres right and down from the corner, and its row.
    plants: np.ndarray
    rows: np.ndarray
    #: The places between two plants of a row that have none.
    gaps: np.ndarray


def draw_field(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The demo's picture (HWC, RGB), and the class of each of its pixels."""
    drawing = draw(Scene(), seed)
    return drawing.rgb, drawing.classes


def draw(scene: Scene, seed: int) -> Drawing:
    rng, size = np.random.default_rng(seed), np.array([scene.width_m, scene.height_m])
    rgb = _soil(rng, scene)
    classes = np.zeros(rgb.shape[:2], np.uint8)
    places, rows = _places(scene)
    grown = np.zeros(len(places), bool)
    for index, place in enumerate(places):
        if rng.random() > scene.missing:
            places[index], grown[index] = rng.normal(place, 0.02), True
    for start in rng.integers(len(places), size=scene.long_gaps):
        grown[start : start + rng.integers(2, 7)] = False
    if scene.broadcast:
        places = rng.uniform(0, size, places.shape)
    plants = places[grown]
    patches = [
        rng.normal(rng.uniform(0.15, 0.85, 2) * size, (0.5, 0.9), (35, 2))
        for _ in range(scene.weed_patches)
    ]
    lone = rng.uniform(0, size, (scene.lone_weeds, 2))
    pairs = rng.choice(np.flatnonzero(np.diff(rows) == 0), scene.weeds_in_row, replace=False)
    for place in np.vstack([*patches, lone, (places[pairs] + places[pairs + 1]) / 2]):
        in_field = ((place > 0.4) & (place < size - 0.4)).all()
        if in_field and (np.hypot(*(plants - place).T) > scene.crop_radius_m[1]).all():
            _plant(rng, rgb, classes, place, _WEEDS[rng.integers(len(_WEEDS))], scene.pixel_m)
    for place in plants:
        habit = replace(_TOBACCO, radius_m=scene.crop_radius_m)
        _plant(rng, rgb, classes, place, habit, scene.pixel_m)
    grain = cv2.merge([1 + 0.05 * _noise(rng, classes.shape, 2)] * 3)
    rgb = cv2.GaussianBlur(cv2.multiply(rgb, grain, dtype=cv2.CV_8U), (3, 3), 0.6)
    is_gap = [
        not grown[i] and row in rows[:i][grown[:i]] and row in rows[i:][grown[i:]]
        for i, row in enumerate(rows)
    ]
    return Drawing(rgb, classes, plants, rows[grown], places[is_gap])


def _places(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Where a plant belongs, row by row, and the number of its row."""
    lines = []
    for terrace in range(scene.terraces):
        top = scene.top_m + terrace * scene.terrace_m + (_BANK_M if terrace else 0)
        bottom = scene.top_m + (terrace + 1) * scene.terrace_m
        y = np.arange(top, bottom, scene.spacing_m)
        if scene.bend_m:  # Plants are set by the distance along the row.
            fine = np.arange(top, bottom, 0.01)
            along = np.hypot(0.01, np.gradient(scene.drift_m(fine))).cumsum()
            y = np.interp(np.arange(0, along[-1], scene.spacing_m), along, fine)
        starts = np.arange(scene.row_m, scene.width_m, scene.row_m)
        lines += [np.column_stack([x - scene.drift_m(y), y]) for x in starts]
    x = np.arange(_HEADLAND_M, scene.width_m - _HEADLAND_M, scene.spacing_m)
    for row in range(scene.headland_rows):
        lines.append(np.column_stack([x, np.full_like(x, _HEADLAND_M + row * scene.row_m)]))
    places, rows = np.vstack(lines), np.repeat(np.arange(len(lines)), list(map(len, lines)))
    inside = (places[:, 0] > 0) & (places[:, 0] < scene.width_m)
    return places[inside], rows[inside]


def _noise(rng: np.random.Generator, shape: Sequence[int], size_px: int) -> np.ndarray:
    coarse = rng.standard_normal([side // size_px + 2 for side in shape], np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _soil(rng: np.random.Generator, scene: Scene) -> np.ndarray:
    shape = height, width = [round(m / scene.pixel_m) for m in (scene.height_m, scene.width_m)]
    y, x = (np.arange(side, dtype=np.float32) * scene.pixel_m for side in shape)
    across = x + scene.drift_m(y)[:, None] + 0.012 * _noise(rng, shape, 30)
    phase = across * (2 * np.pi / scene.row_m)
    inward = np.minimum(y - scene.headland_rows * scene.row_m, scene.height_m - y)
    ridged = np.clip((inward - _HEADLAND_M + 0.5) / 0.3, 0, 1)[:, None] * (not scene.broadcast)
    light = 0.93 + ridged * (0.13 * np.cos(phase) - 0.05 * np.sin(phase))
    for size_px, strength in ((500, 0.03), (60, 0.02), (9, 0.03), (4, 0.04)):
        light += strength * _noise(rng, shape, size_px)
    rgb = cv2.merge([cv2.convertScaleAbs(light, alpha=level) for level in scene.soil])
    clods = round(_CLODS_PER_PIXEL * height * width)
    for column, row in rng.integers(0, (width, height), (clods, 2)).tolist():
        axes, turn = (1 + rng.exponential(1.3, 2)).astype(int).tolist(), rng.uniform(0, 180)
        ground = rgb[row, column].astype(float)
        for step, shade in ((1, 0.68), (0, rng.uniform(1.0, 1.22))):
            centre = (column + step, row + step)
            cv2.ellipse(rgb, centre, axes, turn, 0, 360, (ground * shade).tolist(), -1, cv2.LINE_AA)
    if scene.mulch:
        film = ridged * np.cos(phase) > 0.1
        rgb[film] = (light[film, None] * scene.mulch).clip(0, 255)
    return rgb


def _plant(
    rng: np.random.Generator,
    rgb: np.ndarray,
    classes: np.ndarray,
    place_m: np.ndarray,
    habit: _Habit,
    pixel_m: float,
) -> None:
    centre, radius = place_m / pixel_m, rng.uniform(*habit.radius_m) / pixel_m
    count, first = rng.integers(*habit.leaves), rng.uniform(0, 2 * np.pi)
    colour = habit.colour * rng.uniform(0.93, 1.07, 3)
    along = np.linspace(0, 1, 12)[:, None]

    def fixed(points: np.ndarray) -> list[np.ndarray]:
        return [(points * 2**_SHIFT).round().astype(np.int32)]

    # Older leaves are longer and lie below. Each turns from the last by the golden angle.
    for leaf in range(count):
        angle, length = (
            first + 2.4 * leaf + rng.normal(0, 0.15),
            radius * (1 - 0.6 * (leaf / count) ** 2),
        )
        out, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        rib = centre + length * (along * out + rng.normal(0, 0.1) * along**2 * across)
        half = length * habit.breadth * np.abs(np.sin(np.pi * along**1.2)) ** 0.7 * across
        blade, tone = (
            np.vstack([rib + half, (rib - half)[::-1]]),
            rng.uniform(0.85, 1.1) + 0.015 * leaf,
        )
        shadow = fixed(blade - _LIGHT * radius * 0.04)
        cv2.fillPoly(rgb, shadow, (colour * 0.55).tolist(), cv2.LINE_AA, _SHIFT)
        for side in (1, -1):
            lit = colour * tone * (1 + 0.08 * side * across @ _LIGHT)
            half_blade = fixed(np.vstack([rib + side * half, rib[::-1]]))
            cv2.fillPoly(rgb, half_blade, lit.tolist(), cv2.LINE_AA, _SHIFT)
        cv2.polylines(
            rgb, fixed(rib[:-1]), False, (colour * tone * 1.2).tolist(), 1, cv2.LINE_AA, _SHIFT
        )
        cv2.fillPoly(classes, fixed(blade), habit.value, shift=_SHIFT)
