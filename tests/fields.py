"""Small fields whose right answers are known, and a model that reads them by colour."""

import json
import subprocess
import sys
from pathlib import Path

import geopandas
import numpy as np
import onnx
import rasterio
import shapely
from affine import Affine
from onnx import TensorProto, helper, numpy_helper
from pyproj import Geod

from geotobacco.models.card import CARD_KEY, Card

UTM, EAST, NORTH, PIXEL_M = "EPSG:32648", 500_000.0, 2_700_000.0, 0.01
PALETTE = np.array([[170, 90, 70], [60, 180, 60], [70, 70, 190]], np.uint8)
JOB = {"rate": 200, "unit": "L/ha", "job": "selective"}
JOB_FLAGS = ["--rate", "200", "--unit", "L/ha", "--job", "selective"]
COMMAND = [sys.executable, "-m", "geotobacco"]


def colour_model(path, **changes):
    """Red is soil, green is crop and blue is weed."""
    card = Card(
        task="weeds",
        architecture="colour",
        classes=("soil", "crop", "weed"),
        bands=("red", "green", "blue"),
        pixel_size_m=PIXEL_M,
        usable_pixel_size_m=(PIXEL_M / 16, PIXEL_M * 2),
        mean=(100, 100, 100),
        std=(1, 1, 1),
        tile_px=128,
        margin_px=16,
        preference=(0, 0, 0),
    ).model_dump()
    pixels, scores = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 3, "height", "width"])
        for name in ("pixels", "scores")
    )
    weights = numpy_helper.from_array(np.eye(3, dtype=np.float32)[..., None, None], "weights")
    node = helper.make_node("Conv", ["pixels", "weights"], ["scores"])
    model = helper.make_model(helper.make_graph([node], "colour", [pixels], [scores], [weights]))
    helper.set_model_props(model, {CARD_KEY: json.dumps(card | changes)})
    onnx.save(model, path)
    return path


def layout():
    """Classes of a field of 6 x 4 m: two crop rows, and three weeds of 0.04, 0.01 and 0.03 m²."""
    classes = np.zeros((400, 600), np.uint8)
    classes[40:360, 60:90] = classes[40:360, 300:330] = 1
    classes[118:138, 118:138] = classes[300:310, 200:210] = classes[50:60, 500:530] = 2
    return classes


def write_raster(path, bands, pixel_m=PIXEL_M, tags=None, names=None, mask=None, **options):
    bands = bands[None] if bands.ndim == 2 else bands
    count, height, width = bands.shape
    place = {"crs": UTM, "transform": Affine(pixel_m, 0, EAST, 0, -pixel_m, NORTH)}
    size = {"width": width, "height": height, "count": count, "dtype": bands.dtype}
    with rasterio.open(path, "w", **({"driver": "GTiff"} | size | place | options)) as dataset:
        if tags:
            dataset.colorinterp = [rasterio.enums.ColorInterp[tag] for tag in tags]
        dataset.write(bands)
        if names:
            dataset.descriptions = names
        if mask is not None:
            dataset.write_mask(mask)
    return path


def picture(classes):
    return PALETTE[classes].transpose(2, 0, 1).copy()


def read_band(path):
    with rasterio.open(path) as dataset:
        return dataset.read(1)


def rectangle(left, top, right, bottom):
    """In metres right and down from the imagery's corner."""
    return shapely.box(EAST + left, NORTH - bottom, EAST + right, NORTH - top)


def spot(right, down, side=0.1):
    return rectangle(right, down, right + side, down + side)


def scattered(count, seed=0):
    return [spot(*place) for place in np.random.default_rng(seed).uniform(0, (99, 59), (count, 2))]


def blob(rng, centre, radius, corners):
    angles = np.sort(rng.uniform(0, 2 * np.pi, corners))
    reach = radius * rng.uniform(0.5, 1, (corners, 1))
    outline = centre + reach * np.column_stack([np.cos(angles), np.sin(angles)])
    return max(shapely.get_parts(shapely.Polygon(outline).buffer(0)), key=shapely.area)


def write_vector(path, shapes, crs=UTM, save_as=None, layer=None, **columns):
    frame = geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=crs)
    frame = frame.to_crs(save_as) if save_as else frame
    frame.to_file(path, layer=layer, driver="KML" if Path(path).suffix == ".kml" else None)
    return path


def sprayed(shapefile, crs=UTM):
    zones = geopandas.read_file(shapefile)
    on = geopandas.GeoSeries([zones[zones.RATE > 0].union_all()], crs=zones.crs)
    return on.segmentize(1e-4).to_crs(crs)[0]


def ground_area_m2(frame):
    polygons = shapely.orient_polygons(frame.to_crs(4326).geometry.values)
    return sum(Geod(ellps="WGS84").geometry_area_perimeter(each)[0] for each in polygons)


def run(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", **options)
