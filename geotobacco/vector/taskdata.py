"""Fields from a terminal's ISOXML export. Few real ones pass the schema, so this is lenient."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np
import shapely

from geotobacco.core.errors import Refusal
from geotobacco.core.geodesy import WGS84, metres_per_degree
from geotobacco.vector.layers import to_wgs84

MAX_XML_BYTES = 64 << 20
_MAIN = "taskdata.xml"
#: Polygon types: the field; buildings, roads, obstacles and windbreaks; water and buffer zones.
_FIELD, _OBSTACLES, _PROTECTED = ("1",), ("4", "5", "6", "12"), ("3", "11")
#: A path on disk or in a zip.
_File = Any


@dataclass(frozen=True)
class Partfield:
    name: str
    areas: np.ndarray
    obstacles: np.ndarray
    protected: np.ndarray
    ab_lines: np.ndarray


def read_partfields(source: str | os.PathLike[str]) -> list[Partfield] | None:
    """None unless this is an XML file, or a folder or zip with a TASKDATA.XML in it."""
    path = Path(source)
    try:
        with ExitStack() as stack:
            if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
                main = _find(zipfile.Path(stack.enter_context(zipfile.ZipFile(path))), 3)
            else:
                main = _find(path, 1) if path.is_dir() else path
            if main is None or not main.name.lower().endswith(".xml") or not main.is_file():
                return None
            return [_partfield(element, str(source)) for element in _partfields(main)]
    except (
        ParseError,
        ValueError,
        LookupError,
        OSError,
        RuntimeError,
        zipfile.BadZipFile,
    ) as error:
        raise Refusal(
            f"{source} cannot be read as ISOXML ({type(error).__name__}: {error}). Export it from "
            "the terminal again, and keep the whole TASKDATA folder together."
        ) from error


def _find(folder: _File, depth: int) -> _File | None:
    entries = list(folder.iterdir())
    below = (_find(entry, depth - 1) for entry in entries if depth and entry.is_dir())
    return next((e for e in entries if e.name.lower() == _MAIN), None) or next(
        filter(None, below), None
    )


def _partfields(main: _File) -> Iterator[Element]:
    room = MAX_XML_BYTES

    def parsed(file: _File) -> Element:
        nonlocal room
        with file.open("rb") as opened:
            content = opened.read(room + 1)
        if (room := room - len(content)) < 0:
            raise ValueError(f"it holds more than {MAX_XML_BYTES >> 20} MB of XML")
        return fromstring(content)

    root = parsed(main)
    yield from root.findall("PFD")
    beside = {entry.name.lower(): entry for entry in main.parent.iterdir()}
    # An external file is named for the kind of element that it holds.
    for name in dict.fromkeys(part.get("A", "").lower() for part in root.findall("XFR")):
        if name.startswith("pfd"):
            yield from parsed(beside[f"{name}.xml"]).findall("PFD")


def _partfield(element: Element, source: str) -> Partfield:
    def polygons(types: tuple[str, ...]) -> list[shapely.Geometry]:
        found = (each for each in element.findall("PLN") if each.get("A") in types)
        return [polygon for each in found for polygon in _polygons(each)]

    # Some terminals write each hole as a polygon of its own.
    holes = [
        shapely.Polygon(ring)
        for each in element.findall("PLN[@A='1']")
        if each.find("LSG[@A='1']") is None
        for ring in _rings(each, "2")
    ]
    groups = (
        polygons(_FIELD),
        polygons(_OBSTACLES) + holes,
        polygons(_PROTECTED),
        _ab_lines(element),
    )
    shapes = (to_wgs84(np.array(list(group), object), WGS84, source) for group in groups)
    return Partfield(element.get("C") or element.get("A", ""), *shapes)


def _polygons(element: Element) -> Iterator[shapely.Polygon]:
    holes = _rings(element, "2")
    for ring in _rings(element, "1"):
        shell = shapely.Polygon(ring)
        yield shapely.Polygon(
            ring, [hole for hole in holes if shell.intersects(shapely.MultiPoint(hole))]
        )


def _rings(polygon: Element, kind: str) -> list[np.ndarray]:
    return [ring for ring in map(_points, polygon.findall(f"LSG[@A='{kind}']")) if len(ring) > 2]


def _points(line: Element) -> np.ndarray:
    places = [(point.attrib["D"], point.attrib["C"]) for point in line.findall("PNT")]
    return np.asarray_chkfinite(places, float).reshape(-1, 2)


def _ab_lines(field: Element) -> Iterator[shapely.LineString]:
    """Version 4 has guidance patterns, with two points or a point and a heading; 3 has lines."""
    for line in field.findall("GGP/GPN[@C='1']/LSG") + field.findall("LSG[@A='5']"):
        if len(points := _points(line)) == 2:
            yield shapely.LineString(points)
    for pattern in field.findall("GGP/GPN[@C='2'][@G]"):
        turn = np.radians(float(pattern.attrib["G"]))
        for start in (point for line in pattern.findall("LSG") for point in _points(line)[:1]):
            ahead = 100 * np.array([np.sin(turn), np.cos(turn)]) / metres_per_degree(start[1])
            yield shapely.LineString([start, start + ahead])
