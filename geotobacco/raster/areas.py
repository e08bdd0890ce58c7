"""Where polygons fall on a grid."""

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize
from rasterio.windows import Window

from geotobacco.core.geodesy import WGS84, reproject
from geotobacco.raster.grid import Grid


def in_pixels(geometry: shapely.Geometry, grid: Grid) -> shapely.Geometry:
    """Geometries in WGS 84, in the grid's (column, row) coordinates. Empty where they cannot be."""
    assert grid.crs is not None
    crs = grid.crs
    on_map = shapely.transform(geometry, lambda points: reproject(points, WGS84, crs))
    finite = np.isfinite(shapely.bounds(on_map)).all(axis=-1)
    on_map = np.where(finite, on_map, shapely.Polygon())[()]
    return shapely.make_valid(shapely.transform(on_map, grid.to_pixels))


def footprint(grid: Grid) -> shapely.Polygon:
    """The grid's extent in WGS 84."""
    assert grid.crs is not None
    corners = shapely.get_coordinates(shapely.box(0, 0, grid.width, grid.height))
    return shapely.Polygon(reproject(grid.to_map(corners), grid.crs, WGS84))


def window_box(window: Window) -> shapely.Polygon:
    (top, bottom), (left, right) = window.toranges()
    return shapely.box(left, top, right, bottom)


def burn(
    shapes: list[tuple[shapely.Geometry, int]], window: Window, all_touched: bool = False
) -> np.ndarray:
    """(geometry, value) pairs in pixel coordinates as an array. Later ones lie on top."""
    canvas = np.zeros((window.height, window.width), np.uint8)
    if shapes := [(geometry, value) for geometry, value in shapes if not geometry.is_empty]:
        corner = Affine.translation(window.col_off, window.row_off)
        rasterize(shapes, out=canvas, transform=corner, all_touched=all_touched)
    return canvas
