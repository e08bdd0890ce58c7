"""Small pictures of random plants, from which a person sees a wrong map at a glance."""

import cv2
import numpy as np
from rasterio.windows import Window

from geotobacco.core.classes import CLASS_NAMES, COLOURS, CROP, WEED
from geotobacco.core.passes import Workers
from geotobacco.raster.preview import BLANK
from geotobacco.raster.reader import Reader
from geotobacco.weeds.checking.survey import Plot, Survey

SIDE_PX = 128
#: The least and the most ground that a picture shows.
_SIDES_M = (0.22, 1.0)
_FINEST_M, _LEAST_PLANT_PX = 0.0025, 4
#: The crop's own green would not show on its leaves.
_OUTLINES = {CROP: (255, 255, 255), WEED: COLOURS[WEED]}

#: A plot, a class, and a square in the plot.
_View = tuple[Plot, int, Window]


def contact_sheet(
    survey: Survey, workers: Workers, count: int = 24, seed: int = 0
) -> dict[str, list[np.ndarray]]:
    """RGB pictures under "crop" and "weed". Every plant in the plots is as likely to be shown."""
    rng, pixel_m = np.random.default_rng(seed), survey.grid.pixel_area_m2**0.5
    views: list[_View] = []
    for value in (CROP, WEED):
        boxes = [(plot, box) for plot in survey.plots for box in _boxes(plot.classes == value)]
        for plot, box in (boxes[index] for index in np.sort(rng.permutation(len(boxes))[:count])):
            side = round(np.clip(1.6 * box[2:].max() * pixel_m, *_SIDES_M) / pixel_m)
            views.append((plot, value, Window(*(box[:2] + (box[2:] - side) // 2), side, side)))
    finest_m = max(_FINEST_M, survey.imagery.grid.pixel_area_m2**0.5)
    zoom = max(1, int(pixel_m / finest_m + 0.05))
    grid = survey.grid.resized(survey.grid.width * zoom, survey.grid.height * zoom)
    settings = (Reader(survey.imagery, grid, (BLANK,) * 3).sparing(), zoom)
    sheet: dict[str, list[np.ndarray]] = {CLASS_NAMES[CROP]: [], CLASS_NAMES[WEED]: []}
    for view, picture in zip(views, workers.run(_cut, settings, views, "Sampling"), strict=True):
        sheet[CLASS_NAMES[view[1]]].append(picture)
    return sheet


def _boxes(mask: np.ndarray) -> np.ndarray:
    stats = cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:]
    return stats[stats[:, cv2.CC_STAT_AREA] >= _LEAST_PLANT_PX, :4]


def _cut(settings: tuple[Reader, int], view: _View) -> np.ndarray:
    (reader, zoom), (plot, value, square) = settings, view
    left, top, side, _ = square.flatten()
    window = np.array([left + plot.window.col_off, top + plot.window.row_off, side, side]) * zoom
    rgb, size = reader.read(Window(*window.tolist())).rgb, (SIDE_PX, SIDE_PX)
    rgb = cv2.resize(
        rgb, size, interpolation=cv2.INTER_AREA if len(rgb) > SIDE_PX else cv2.INTER_CUBIC
    )
    scale = SIDE_PX / side
    warp = np.array([[scale, 0, (0.5 - left) * scale], [0, scale, (0.5 - top) * scale]])
    mask = cv2.warpAffine((plot.classes == value).view(np.uint8) * np.uint8(255), warp, size) > 127
    # The line lies outside the plant, so that it hides none of a small one.
    line = cv2.dilate(mask.view(np.uint8), np.ones((5, 5), np.uint8)) > mask
    rgb[line] = _OUTLINES[value]
    return rgb
