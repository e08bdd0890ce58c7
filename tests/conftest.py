import importlib.util
import os
from pathlib import Path

import pytest
from fields import JOB, colour_model, layout, picture, rectangle, write_raster, write_vector

import geotobacco

SHARED = Path(os.environ.get("GEOTOBACCO_DATA", Path(__file__).parents[2] / "shared" / "data"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("torch") and not importlib.util.find_spec("torch"):
        pytest.skip("needs the torch extra")


@pytest.fixture(scope="session")
def data():
    if not SHARED.is_dir():
        pytest.skip("needs the public data sets, in ../shared/data or at GEOTOBACCO_DATA")
    return SHARED


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return colour_model(tmp_path_factory.mktemp("model") / "colour.onnx")


@pytest.fixture
def prescribe(tmp_path):
    """For weeds given as shapes, in a field of 100 x 60 m."""

    def prescribe(weeds, **changes):
        options = JOB | {"buffer": 0.5, "overwrite": True} | changes
        if "boundary" not in options:
            options["boundary"] = write_vector(tmp_path / "north.gpkg", [rectangle(0, 0, 100, 60)])
        path = write_vector(tmp_path / "w.gpkg", weeds)
        return geotobacco.prescribe(path, tmp_path / "p.shp", **options)

    return prescribe


@pytest.fixture
def ortho(tmp_path):
    return write_raster(tmp_path / "field.tif", picture(layout()), tiled=True)


@pytest.fixture
def boundary(tmp_path):
    return write_vector(tmp_path / "field.kml", [rectangle(0.1, 0.1, 5.9, 3.9)], save_as=4326)
