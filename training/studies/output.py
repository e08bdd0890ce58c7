"""A study's tables and figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from geotobacco.core.classes import COLOURS
from geotobacco.core.text import write_csv

Table = Mapping[str, Mapping[str, float | None]]
_PALETTE = np.zeros((256, 3), np.uint8)
_PALETTE[list(COLOURS)] = list(COLOURS.values())


def table(path: Path, rows: Table) -> None:
    """As a CSV file, and printed as Markdown."""
    header = [path.stem, *next(iter(rows.values()))]
    cells = [[name, *row.values()] for name, row in rows.items()]
    write_csv(path.with_suffix(".csv"), header, cells)
    for line in (header, ["---"] * len(header), *cells):
        print("|", " | ".join(map(str, line)), "|")
    print(flush=True)


def curves(path: Path, rows: Table, across: str) -> None:
    """The table, and a line for each of its columns."""
    table(path, rows)
    axes = Figure(figsize=(6, 4), layout="constrained").subplots()
    for name in next(iter(rows.values())):
        axes.plot(list(rows), [row[name] for row in rows.values()], "o-", label=name)
    axes.set(xlabel=across, ylabel="mIoU")
    axes.legend()
    axes.figure.savefig(path.with_suffix(".png"), dpi=150)


def pictures(path: Path, columns: Mapping[str, Sequence[np.ndarray]]) -> None:
    """The first few pictures or class maps of each column, side by side."""
    count = min(3, *map(len, columns.values()))
    figure = Figure(figsize=(2.2 * len(columns), 2.3 * count), layout="constrained")
    grid = figure.subplots(count, len(columns), squeeze=False)
    for column, (name, arrays) in zip(grid.T, columns.items(), strict=True):
        column[0].set_title(name, fontsize=8)
        for axes, array in zip(column, arrays, strict=False):
            axes.imshow(array if array.ndim == 3 else _PALETTE[array], interpolation="nearest")
            axes.axis("off")
    figure.savefig(path.with_suffix(".png"), dpi=150)
