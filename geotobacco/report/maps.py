"""A north-up picture of a field, with polygons over its imagery."""

import base64
import math
from collections.abc import Iterable

import cv2
import numpy as np
import shapely

from geotobacco.core.geodesy import WGS84, reproject
from geotobacco.raster.preview import BLANK, Preview
from geotobacco.vector.shapes import Ground

SIDE_PX = 1500
_SUBPIXEL_BITS = 4


class Map:
    """Takes polygons in WGS 84."""

    def __init__(self, extent: np.ndarray) -> None:
        box = shapely.box(*shapely.total_bounds(extent))
        self._ground = Ground.around(box)
        size_m = np.array(self._ground.metres(box).bounds[2:]) * 2
        size_m += 0.03 * size_m.max()
        self._px_per_m = SIDE_PX / size_m.max()
        self.width, self.height = np.ceil(size_m * self._px_per_m).astype(int).tolist()
        self.rgb = np.full((self.height, self.width, 3), BLANK, np.uint8)

    def _pixels(self, places: np.ndarray) -> np.ndarray:
        metres = (places - self._ground.origin) * self._ground.scale
        return (
            metres * [self._px_per_m, -self._px_per_m]
            + np.array([self.width, self.height]) / 2
            - 0.5
        )

    def show(self, preview: Preview) -> None:
        grid = preview.grid
        assert grid.crs is not None
        corners = np.array([[0, 0], [grid.width, 0], [0, grid.height]], float)
        here = self._pixels(reproject(grid.to_map(corners), grid.crs, WGS84))
        there = corners / preview.factor - 0.5
        warp = cv2.getAffineTransform(there.astype(np.float32), here.astype(np.float32))
        size = (self.width, self.height)
        self.rgb = cv2.warpAffine(preview.rgb, warp, size, borderValue=(BLANK,) * 3)

    def shade(self, batches: Iterable[np.ndarray], colour: tuple[int, ...], opacity: float) -> None:
        """Tint the ground that the polygons cover, and draw a line around it."""
        covered = np.zeros(self.rgb.shape[:2], np.uint8)
        for polygons in batches:
            points, ring = shapely.get_coordinates(shapely.get_rings(polygons), return_index=True)
            if len(points):
                fixed = (self._pixels(points) * 2**_SUBPIXEL_BITS).round().astype(np.int32)
                rings = np.split(fixed, np.flatnonzero(np.diff(ring)) + 1)
                cv2.fillPoly(covered, rings, 255, shift=_SUBPIXEL_BITS)
        if not covered.any():
            return
        paint = np.tile(np.array([[colour] * self.width], np.uint8), (self.height, 1, 1))
        cv2.copyTo(cv2.addWeighted(self.rgb, 1 - opacity, paint, opacity, 0), covered, self.rgb)
        line = cv2.morphologyEx(covered, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        cv2.copyTo(paint, line, self.rgb)

    @property
    def scale_bar(self) -> tuple[float, float]:
        """A round length in metres, and its percentage of the map's width."""
        width_m = self.width / self._px_per_m
        power = 10.0 ** math.floor(math.log10(width_m / 3))
        bar_m = max(step * power for step in (1, 2, 5) if step * power <= width_m / 3)
        return bar_m, 100 * bar_m / width_m

    @property
    def data_url(self) -> str:
        options = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
        options += [cv2.IMWRITE_JPEG_QUALITY, 85]
        jpeg = cv2.imencode(".jpg", cv2.cvtColor(self.rgb, cv2.COLOR_RGB2BGR), options)[1]
        return "data:image/jpeg;base64," + base64.b64encode(jpeg.tobytes()).decode()
