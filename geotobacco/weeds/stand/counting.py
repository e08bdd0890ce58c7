"""The stand of a field: a point for each plant, and one for each place to replant."""

from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from geotobacco.core.classes import NO_DATA
from geotobacco.core.errors import Refusal
from geotobacco.core.passes import Workers
from geotobacco.core.units import figure, length
from geotobacco.raster.classes import read_caveats, read_classes
from geotobacco.raster.grid import Grid, grid_of
from geotobacco.raster.source import Source
from geotobacco.weeds.checking.expectation import typical_area_m2
from geotobacco.weeds.class_map import PIXEL_M, ClassMap
from geotobacco.weeds.stand.blocks import find_plants, plant_spacing_m
from geotobacco.weeds.stand.linking import chains, near

BLOCK_PX = 2048
#: Of the typical plant's area: less is a stray leaf or a slip of the model.
_SPECK, _STRAY = 1 / 40, 1 / 6
_SHORTEST_ROW, _LARGEST_M2 = 3, 2.0

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Stand:
    plants: int
    plants_per_ha: float
    seen_area_m2: float
    rows: int
    row_spacing_m: float | None
    plant_spacing_m: float | None
    #: None when there are no rows, or no regular spacing, to judge by.
    gaps: int | None
    missing_plants: int | None
    notes: tuple[str, ...]

    def __str__(self) -> str:
        text = (
            f"Counted {self.plants:,} plants on {figure(self.seen_area_m2 / 10_000)} ha: "
            f"{self.plants_per_ha:,.0f} per hectare."
        )
        if self.row_spacing_m:
            text += f" There are {self.rows:,} rows, {length(self.row_spacing_m)} apart."
        if self.plant_spacing_m:
            text += (
                f" At {length(self.plant_spacing_m)} in the row, {self.missing_plants:,} plants "
                f"are missing, in {self.gaps:,} gaps."
            )
        return "\n".join([text, *self.notes])


@dataclass(frozen=True)
class Count:
    stand: Stand
    grid: Grid
    #: By name: map coordinates, and columns.
    layers: dict[str, tuple[np.ndarray, Columns]]


def count_plants(
    source: Source, workers: Workers, spacing_m: float | None = None, block_px: int = BLOCK_PX
) -> Count:
    read_classes(source, Window(0, 0, 64, 64))
    with source.dataset() as dataset:
        own = grid_of(dataset, source.path)
    grid = own.at_pixel_size(max(PIXEL_M, min(own.pixel_size_m)))
    class_map = ClassMap(source, own, grid)
    spacing_m = spacing_m or plant_spacing_m(class_map, workers)
    windows = grid.blocks(block_px, block_px)
    blocks = list(workers.run(find_plants, (class_map, spacing_m), windows, "Counting"))
    seen_m2 = sum(block.seen_px for block in blocks) * grid.pixel_area_m2
    if not seen_m2:
        raise Refusal(f"{source.path} shows no ground: every pixel is no-data. Segment it again.")
    plants = np.concatenate([block.plants for block in blocks])
    typical_m2 = typical_area_m2(plants["area_px"]) * grid.pixel_area_m2
    spacings = [block.row_spacing_m for block in blocks if block.row_spacing_m]
    row_m = float(np.median(spacings)) if spacings else None
    if row_m and not spacing_m and typical_m2 > row_m**2:
        raise Refusal(
            f"The plants in {source.path} have grown together along their rows, and their spacing "
            "does not show. Pass it as --plant-spacing, in metres."
        )
    plants = _without_specks(plants, grid, row_m)
    rows = _rows(plants, row_m / class_map.pixel_m) if row_m else []
    row_m, spacing_m = (row_m, spacing_m) if rows else (None, None)
    number = np.zeros(len(plants), np.int32)
    for index, row in enumerate(rows, 1):
        number[row] = index
    order = np.concatenate([*rows, np.flatnonzero(number == 0)])
    columns = {"row": number[order], "canopy_m2": plants["area_px"][order] * grid.pixel_area_m2}
    places, gaps = np.empty(0, complex), {"row": number[:0], "gap": number[:0]}
    if row_m and spacing_m:
        places, gaps = _gaps(plants[order], number[order], class_map, spacing_m, row_m)
    stand = Stand(
        plants=len(plants),
        plants_per_ha=len(plants) / seen_m2 * 10_000,
        seen_area_m2=seen_m2,
        rows=len(rows),
        row_spacing_m=row_m and round(row_m, 2),
        plant_spacing_m=spacing_m and round(spacing_m, 3),
        gaps=int(gaps["gap"].max(initial=0)) if spacing_m else None,
        missing_plants=len(places) if spacing_m else None,
        notes=_doubts(source)
        + _notes(bool(rows), bool(spacing_m), plants["area_px"] * grid.pixel_area_m2),
    )
    layers = {"plants": (plants["place"][order], columns), "gaps": (places, gaps)}
    return Count(
        stand,
        grid,
        {
            name: (grid.to_map(np.column_stack([at.real, at.imag])), values)
            for name, (at, values) in layers.items()
        },
    )


def _without_specks(plants: np.ndarray, grid: Grid, row_m: float | None) -> np.ndarray:
    area = plants["area_px"]
    # Where plants have grown together, a patch says nothing of the size of one.
    typical = min(typical_area_m2(area), ((row_m or 1) / 2) ** 2 / grid.pixel_area_m2)
    is_stray = np.isnan(plants["on_row"]) & bool(row_m)
    return plants[area >= typical * np.where(is_stray, _STRAY, _SPECK)]


def _rows(plants: np.ndarray, row_px: float) -> list[np.ndarray]:
    index = np.flatnonzero(~np.isnan(plants["on_row"]))
    found = chains(plants["on_row"][index], plants["along"][index], row_px)
    return [index[row] for row in found if len(row) >= _SHORTEST_ROW]


def _gaps(
    plants: np.ndarray, row: np.ndarray, class_map: ClassMap, spacing_m: float, row_m: float
) -> tuple[np.ndarray, Columns]:
    """Of plants that are in order along their rows."""
    spacing_px, row_px = spacing_m / class_map.pixel_m, row_m / class_map.pixel_m
    step = np.diff(plants["on_row"])
    is_pair = (row[1:] == row[:-1]) & (row[1:] > 0)
    missing = np.where(is_pair, np.abs(step) / spacing_px - 1, 0).round().clip(0).astype(int)
    gap = np.repeat(np.arange(len(missing)), missing)
    nth = np.arange(len(gap)) - (missing.cumsum() - missing)[gap] + 1
    share, step, start = nth / (missing[gap] + 1), step[gap], plants["on_row"][gap]
    # On a bend, the places lie on the arc between the two plants.
    turn = np.angle((plants["along"][gap + 1] / plants["along"][gap]) ** 2) / 2
    places = start + step * (share - 0.5j * turn * share * (1 - share))
    # A place with no plant beside it in the next few rows is on a path, and was never planted.
    which, neighbour = near(places, plants["place"], 3.3 * row_px)
    ahead = ((plants["place"][neighbour] - places[which]) / step[which] * np.abs(step[which])).real
    kept = np.isin(np.arange(len(gap)), which[np.abs(ahead) < 0.6 * spacing_px])
    kept[kept] = _is_seen(places[kept], class_map)
    numbers = np.unique(gap[kept], return_inverse=True)[1].astype(np.int32) + 1
    return places[kept], {"row": row[gap[kept]], "gap": numbers}


def _is_seen(places: np.ndarray, class_map: ClassMap) -> np.ndarray:
    """Reads each tile that holds a place once."""
    grid, side = class_map.grid, 256
    at = np.column_stack([places.real, places.imag])
    inside = np.flatnonzero(((at >= 0) & (at < [grid.width, grid.height])).all(axis=1))
    at, seen = at.astype(int), np.zeros(len(places), bool)
    tiles: dict[tuple[int, int], list[int]] = {}
    for index in inside.tolist():
        column, line = (at[index] // side * side).tolist()
        tiles.setdefault((line, column), []).append(index)
    for (top, left), members in sorted(tiles.items()):
        classes = class_map.read(Window(left, top, side, side).crop(grid.height, grid.width))
        seen[members] = classes[at[members, 1] - top, at[members, 0] - left] != NO_DATA
    return seen


def _doubts(source: Source) -> tuple[str, ...]:
    doubt = read_caveats(source.path).doubts.get("selective")
    return (f"These classes FAILED their self-check, so the count may be wrong. {doubt}",) * bool(
        doubt
    )


def _notes(has_rows: bool, has_spacing: bool, area_m2: np.ndarray) -> tuple[str, ...]:
    count = len(area_m2)
    largest_m2 = min(_LARGEST_M2, 8 * np.median(area_m2)) if count else 0
    is_closed = area_m2[area_m2 > largest_m2].sum() > area_m2.sum() / 10
    patches = "so plants that touch count as one, and no gaps are marked."
    notes = {
        "Nothing in the class raster is crop.": not count,
        f"No rows were found, {patches}": count and not has_rows,
        f"The plants have no regular spacing, {patches} Pass --plant-spacing to set it.": has_rows
        and not has_spacing,
        "Some patches of crop could not be parted into plants, so the count is low.": is_closed,
    }
    return tuple(note for note, applies in notes.items() if applies)
