"""Points that are known both in the imagery and on the ground."""

import csv
import os
import re
from pathlib import Path

import numpy as np
import shapely

from geotobacco.core.errors import Refusal
from geotobacco.core.files import existing
from geotobacco.vector.features import read_features

MAX_POINTS = 1000
COLUMNS = ("image_lon", "image_lat", "true_lon", "true_lat")
_SPELLINGS = {
    "imagery": "image",
    "longitude": "lon",
    "long": "lon",
    "lng": "lon",
    "latitude": "lat",
}


def read_control_points(source: str | os.PathLike[str]) -> np.ndarray:
    """Points x (imagery, true) x (longitude, latitude), from a table or from lines."""
    path = Path(source)
    is_table = path.suffix.lower() in (".csv", ".tsv", ".txt")
    pairs = _from_table(existing(path)) if is_table else _from_lines(source)
    if not 0 < len(pairs) <= MAX_POINTS:
        raise Refusal(f"{source} holds {len(pairs)} points. Give from 1 to {MAX_POINTS}.")
    return np.reshape(pairs, (-1, 2, 2))


def _from_lines(source: str | os.PathLike[str]) -> list[np.ndarray]:
    parts = [part for feature in read_features(source) for part in feature.parts]
    if any(shapely.get_dimensions(part) != 1 for part in parts):
        raise Refusal(
            f"{source} must hold only lines, from points in the imagery to where they really are."
        )
    return [shapely.get_coordinates(part)[[0, -1]] for part in parts]


def _from_table(path: Path) -> list[np.ndarray]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = file.read(1 << 20).replace("\0", "?").splitlines()
    for start, line in enumerate(lines[:50]):
        for separator in ",;\t":
            names = [_plain(name) for name in line.split(separator)]
            if all(names.count(column) == 1 for column in COLUMNS):
                rows = enumerate(csv.reader(lines[start + 1 :], delimiter=separator), start + 2)
                filled = [(number, row) for number, row in rows if "".join(row).strip()]
                return [_places(dict(zip(names, row, strict=False)), n, path) for n, row in filled]
    raise Refusal(
        f"{path} needs the columns {', '.join(COLUMNS)}, in degrees. Save it as CSV UTF-8."
    )


def _plain(name: str) -> str:
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return "_".join(_SPELLINGS.get(word, word) for word in words[:2])


def _places(row: dict[str, str], number: int, path: Path) -> np.ndarray:
    cells = [row.get(column, "").strip(" °\xa0'") for column in COLUMNS]
    try:
        places = np.array([cell.replace(",", ".").replace("\u2212", "-") for cell in cells], float)
        if (np.abs(places) <= [180, 90] * 2).all():
            return places
    except ValueError:
        pass
    raise Refusal(
        f"Line {number} of {path} has {', '.join(map(repr, cells))} for {', '.join(COLUMNS)}. "
        "Give decimal degrees, and check that latitude and longitude are not swapped."
    )
