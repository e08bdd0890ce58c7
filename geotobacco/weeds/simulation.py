"""The demo's simulated field as files, and what was found in it against what was drawn."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import rasterio
from affine import Affine
from pyproj import CRS

from geotobacco.core.classes import CROP, WEED
from geotobacco.core.geodesy import WGS84, reproject
from geotobacco.core.outputs import Stage
from geotobacco.datasets.metrics import REACH_M, score
from geotobacco.weeds.drawing import HEIGHT_M, PIXEL_M, WIDTH_M, draw_field

FILES = (IMAGERY, DRAWN, BOUNDARY) = (
    "simulated-field.tif",
    "simulated-field-classes.tif",
    "simulated-boundary.geojson",
)
_CRS, _CORNER = CRS.from_epsg(32648), np.array([250_000.0, 2_700_000.0])


@dataclass(frozen=True)
class Demo:
    simulated: bool
    weeds_drawn: int
    weeds_found: int
    crop_called_weed_percent: float
    saved_percent: float
    prescription: str
    report: str
    unit: str = "L/ha"

    def __str__(self) -> str:
        return (
            f"This field is simulated: {WIDTH_M:g} x {HEIGHT_M:g} m of tobacco, drawn just now. "
            "It shows how the tool works, not how accurate it is.\n"
            f"Found {self.weeds_found} of the {self.weeds_drawn} weeds that were drawn (within "
            f"{REACH_M * 100:g} cm), and called {self.crop_called_weed_percent:.1f}% of the crop "
            "weed.\n"
            f"{self.prescription}\nOpen {self.report} to see the map."
        )


def write_field(stage: Stage, seed: int) -> None:
    rgb, classes = draw_field(seed)
    place = {
        "crs": _CRS.to_wkt(),
        "transform": Affine(PIXEL_M, 0, _CORNER[0], 0, -PIXEL_M, _CORNER[1]),
        "height": classes.shape[0],
        "width": classes.shape[1],
        "dtype": "uint8",
        "tiled": True,
    }
    for name, bands, options in (
        (
            IMAGERY,
            rgb.transpose(2, 0, 1),
            {"compress": "jpeg", "jpeg_quality": 90, "photometric": "ycbcr"},
        ),
        (DRAWN, classes[None], {"compress": "deflate"}),
    ):
        with rasterio.MemoryFile() as file:
            with file.open(driver="GTiff", count=len(bands), **place, **options) as dataset:
                dataset.write(bands)
                dataset.update_tags(TIFFTAG_IMAGEDESCRIPTION="Simulated by GeoTobacco")
            stage[name].write_bytes(file.read())
    corners = np.array([[0.01, 0.02], [0.01, 0.98], [0.99, 0.98], [0.99, 0.02], [0.01, 0.02]])
    ring = reproject(_CORNER + corners * [WIDTH_M, -HEIGHT_M], _CRS, WGS84).tolist()
    stage[BOUNDARY].write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}), "utf-8")


def compare(
    folder: Path, classes: str, report: str, prescription: str, saved_percent: float
) -> Demo:
    with rasterio.open(folder / DRAWN) as truth, rasterio.open(folder / classes) as result:
        drawn, found = truth.read(1), result.read(1, out_shape=truth.shape)
    count = cv2.connectedComponents((drawn == WEED).view(np.uint8))[0] - 1
    share = score([(np.where(found > WEED, 0, found), drawn)], PIXEL_M)["weeds_found"] or 0
    mistaken = 100 * float((found[drawn == CROP] == WEED).mean())
    return Demo(
        True,
        count,
        round(share * count),
        mistaken,
        saved_percent,
        prescription,
        str(folder / report),
    )
