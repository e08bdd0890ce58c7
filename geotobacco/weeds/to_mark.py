"""The layer of plants for a person to mark."""

from itertools import count
from pathlib import Path

import numpy as np
import shapely

from geotobacco.core.geodesy import WGS84
from geotobacco.vector.layers import open_layers, write_layer

LAYER, COLUMN = "marks", "class"


def write_to_mark(path: Path, places: np.ndarray, reasons: list[str]) -> None:
    """``places`` are in WGS 84."""
    columns = {COLUMN: np.full(len(reasons), None, object), "why": np.array(reasons, object)}
    write_layer(path, LAYER, shapely.points(places), WGS84, columns, kind="Point")


def unused_name(path: Path) -> Path:
    """This name or a numbered one, so that classes which a person filled in are never replaced."""
    names = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    return next(name for name in names if not (name.is_file() and _is_filled_in(name)))


def is_empty(label: object) -> bool:
    return label is None or label != label or not str(label).strip()


def _is_filled_in(path: Path) -> bool:
    layers = open_layers(path, LAYER)
    return not all(each.class_column and all(map(is_empty, each.values(COLUMN))) for each in layers)
