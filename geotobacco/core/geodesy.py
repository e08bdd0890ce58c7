"""Coordinate systems, and how long their units are on the ground."""

from functools import lru_cache

import numpy as np
from pyproj import CRS, Geod, Transformer
from pyproj.exceptions import CRSError

from geotobacco.core.errors import Refusal

WGS84 = CRS.from_epsg(4326)
_ELLIPSOID = Geod(ellps="WGS84")


def parse_crs(text: str, source: str) -> CRS:
    try:
        return CRS.from_user_input(text.strip()).to_2d()
    except CRSError as error:
        raise Refusal(
            f"{source} is not a coordinate system that PROJ knows. Use a code such as EPSG:32648."
        ) from error


def on_earth(crs: CRS) -> bool:
    # A GeoPackage without a CRS may say "Undefined geographic SRS".
    return (crs.is_geographic or crs.is_projected) and not crs.name.startswith("Undefined")


@lru_cache(maxsize=16)
def _transformer(source: CRS, target: CRS) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def reproject(points: np.ndarray, source: CRS, target: CRS) -> np.ndarray:
    return np.column_stack(_transformer(source, target).transform(*points.T))


def metres_per_degree(latitude: float) -> np.ndarray:
    """Eastward and northward. Across a field, these two factors are projection enough."""
    phi = np.radians(latitude)
    flattening = 1 - _ELLIPSOID.es * np.sin(phi) ** 2
    radii = np.array([np.cos(phi), (1 - _ELLIPSOID.es) / flattening]) / np.sqrt(flattening)
    return np.radians(_ELLIPSOID.a * radii)


def unit_steps_m(crs: CRS, point: np.ndarray, source: str) -> np.ndarray:
    """Metres east and north (rows) for one unit of x and of y (columns) at a point."""
    step = 1e-5 if crs.is_geographic else 1.0
    places = reproject(point + step * np.array([[0, 0], [1, 0], [0, 1]]), crs, WGS84)
    if not (np.abs(places) <= [180, 89.9]).all():
        raise Refusal(
            f"The coordinates in {source} ({point[0]:.7g}, {point[1]:.7g}) do not fit its CRS, "
            f"{crs.name}. Check the CRS, and that longitude and latitude are not swapped."
        )
    return ((places[1:] - places[0]) * metres_per_degree(places[0, 1])).T / step
