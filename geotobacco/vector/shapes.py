"""Polygon helpers, and distances on the ground."""

from dataclasses import dataclass

import numpy as np
import shapely

from geotobacco.core.geodesy import metres_per_degree


@dataclass(frozen=True)
class Ground:
    """Metres east and north of a place. It is linear in WGS 84, so lines stay straight."""

    origin: np.ndarray
    scale: np.ndarray

    @classmethod
    def around(cls, geometry: shapely.Geometry) -> "Ground":
        centre = np.reshape(geometry.bounds, (2, 2)).mean(axis=0)
        return cls(centre, metres_per_degree(centre[1]))

    def metres(self, geometry: shapely.Geometry) -> shapely.Geometry:
        return shapely.transform(geometry, lambda points: (points - self.origin) * self.scale)

    def degrees(self, geometry: shapely.Geometry) -> shapely.Geometry:
        return shapely.transform(geometry, lambda points: points / self.scale + self.origin)

    def area_m2(self, geometry: shapely.Geometry) -> float:
        return float(np.sum(shapely.area(geometry)) * self.scale.prod())


def simple_parts(geometries: np.ndarray | shapely.Geometry) -> np.ndarray:
    parts = shapely.get_parts(geometries)
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts = shapely.get_parts(parts)
    return parts[~shapely.is_empty(parts)]


def is_polygon(geometries: np.ndarray) -> np.ndarray:
    return shapely.get_type_id(geometries) == shapely.GeometryType.POLYGON


def polygons_in(geometries: np.ndarray | shapely.Geometry) -> np.ndarray:
    """Single polygons, without the lines and points that an overlay leaves."""
    parts = simple_parts(geometries)
    return parts[is_polygon(parts)]


def polygonal(geometry: shapely.Geometry) -> shapely.MultiPolygon:
    return shapely.MultiPolygon(list(polygons_in(geometry)))


def repaired(polygons: np.ndarray) -> np.ndarray:
    broken, polygons = ~shapely.is_valid(polygons), polygons.copy()
    polygons[broken] = shapely.make_valid(
        polygons[broken], method="structure", keep_collapsed=False
    )
    return polygons_in(polygons) if broken.any() else polygons


def clipped(polygons: np.ndarray, area: shapely.Geometry) -> np.ndarray:
    """What lies in the area. Only the few polygons on its edge need cutting."""
    shapely.prepare(area)
    polygons = polygons[shapely.intersects(area, polygons)]
    crossing = ~shapely.contains_properly(area, polygons)
    cut = polygons_in(shapely.intersection(polygons[crossing], area))
    return np.concatenate([polygons[~crossing], cut])


def without_holes(polygons: np.ndarray) -> np.ndarray:
    """The same ground, cut from north to south through the holes until none is left."""
    done = []
    while (holed := shapely.get_num_interior_rings(polygons) > 0).any():
        done.append(polygons[~holed])
        halves = []
        for polygon in polygons[holed]:
            cut = np.sort([sum(hole.bounds[::2]) / 2 for hole in polygon.interiors])
            west, south, east, north = polygon.bounds
            middle = cut[len(cut) // 2]
            sides = shapely.box([west - 1, middle], south - 1, [middle, east + 1], north + 1)
            halves.append(polygons_in(shapely.intersection(polygon, sides)))
        polygons = np.concatenate(halves)
    return np.concatenate([*done, polygons])
