"""The stand count, on simulated fields whose plants are known."""

import geopandas
import numpy as np
import pytest
from affine import Affine
from fields import EAST, NORTH, PIXEL_M, UTM, picture, write_raster

from geotobacco import Refusal
from geotobacco.core.passes import local_workers
from geotobacco.raster.source import Source
from geotobacco.steps.counting import plants
from geotobacco.weeds.drawing import Scene, draw
from geotobacco.weeds.stand.counting import count_plants


def metres(points):
    return (points - [EAST, NORTH]) * [1, -1]


def layer(path, name=None):
    frame = geopandas.read_file(path, layer=name).to_crs(UTM)
    return frame, metres(frame.get_coordinates().to_numpy())


def nearest(places, others):
    distances = np.linalg.norm(places[:, None] - others, axis=2)
    return distances.argmin(axis=1), distances.min(axis=1)


def squares():
    """Six rows, 1 m apart, of 20 plants of 0.04 m², 50 cm apart."""
    classes = np.zeros((1000, 600), np.uint8)
    classes.reshape(20, 50, 6, 100)[:, 15:35, :, 40:60] = 1
    return classes


@pytest.mark.parametrize("radius_m", [(0.13, 0.23), (0.24, 0.36)], ids=["apart", "touching"])
def test_curved_rows_with_gaps_are_counted_within_two_percent(tmp_path, radius_m):
    field = draw(Scene(14, 14, PIXEL_M, crop_radius_m=radius_m, bend_m=1.5, long_gaps=4), 100)
    stand = plants(write_raster(tmp_path / "c.tif", field.classes), tmp_path / "p.gpkg")
    assert stand.plants == pytest.approx(len(field.plants), rel=0.02)
    assert stand.plants_per_ha == pytest.approx(len(field.plants) / 0.0196, rel=0.02)
    assert stand.plant_spacing_m == pytest.approx(0.55, abs=0.02)
    frame, places = layer(tmp_path / "p.gpkg", "plants")
    assert np.percentile(nearest(places, field.plants)[1], 95) < 0.1
    assert frame.canopy_m2.sum() == pytest.approx((field.classes == 1).sum() / 1e4, rel=0.02)
    gaps = layer(tmp_path / "p.gpkg", "gaps")[1]
    assert len(gaps) == stand.missing_plants == pytest.approx(len(field.gaps), abs=1)
    assert np.percentile(nearest(gaps, field.gaps)[1], 95) < 0.15


def test_a_row_keeps_one_number_across_blocks(tmp_path):
    field = draw(Scene(10, 16, PIXEL_M, bend_m=0.7, long_gaps=3), 101)
    with Source(write_raster(tmp_path / "c.tif", field.classes)) as source, local_workers(2) as w:
        places, columns = count_plants(source, w, block_px=400).layers["plants"]
    assert len(places) == len(field.plants)
    drawn_rows = field.rows[nearest(metres(places), field.plants)[0]]
    assert (columns["row"] == drawn_rows + 1).all()


@pytest.mark.parametrize("suffix", [".shp", ".geojson", ".fgb"])
def test_paths_and_unseen_ground_are_not_gaps(tmp_path, suffix):
    classes = squares()
    classes[450:550] = 0
    classes[100:150, 100:200] = 255
    classes[750:850, 300:400] = 0
    stand = plants(write_raster(tmp_path / "c.tif", classes), tmp_path / f"p{suffix}")
    assert (stand.plants, stand.rows, stand.gaps, stand.missing_plants) == (105, 6, 1, 2)
    assert layer(tmp_path / f"p{suffix}")[0].canopy_m2.mean() == pytest.approx(0.04, rel=0.03)
    frame, places = layer(tmp_path / f"p-gaps{suffix}")
    assert sorted(places[:, 1]) == pytest.approx([7.75, 8.25], abs=0.03)
    assert frame.row.tolist() == [4, 4]


def test_distances_are_on_the_ground_in_degrees(tmp_path):
    # At 60° north, a degree is 55,800 m across and 111,412 m down.
    transform = Affine(PIXEL_M / 55_800, 0, 10, 0, -PIXEL_M / 111_412, 60)
    path = write_raster(tmp_path / "c.tif", squares(), crs="EPSG:4326", transform=transform)
    stand = plants(path, tmp_path / "p.gpkg")
    assert (stand.plants, stand.plant_spacing_m, stand.missing_plants) == (120, 0.5, 0)
    assert stand.plants_per_ha == pytest.approx(20_000, rel=0.005)


def test_a_field_without_rows_still_gives_its_plants(tmp_path):
    field = draw(Scene(9, 9, PIXEL_M, broadcast=True, crop_radius_m=(0.06, 0.08)), 0)
    stand = plants(write_raster(tmp_path / "c.tif", field.classes), tmp_path / "p.gpkg")
    assert stand.plants == pytest.approx(len(field.plants), rel=0.08)
    assert stand.gaps is None and "No rows were found" in str(stand)
    assert set(layer(tmp_path / "p.gpkg", "plants")[0].row) == {0}


@pytest.mark.parametrize("side", [1, 300])
def test_a_bare_field_gives_empty_layers(tmp_path, side):
    path = write_raster(tmp_path / "c.tif", np.zeros((side, side), np.uint8))
    assert "Nothing in the class raster is crop" in str(plants(path, tmp_path / "p.gpkg"))
    assert layer(tmp_path / "p.gpkg", "plants")[0].empty


def test_hedges_need_the_spacing_and_are_split_by_it(tmp_path):
    classes = np.zeros((1000, 600), np.uint8)
    classes.reshape(1000, 6, 100)[100:900, :, 30:70] = 1
    path = write_raster(tmp_path / "c.tif", classes)
    with pytest.raises(Refusal, match="--plant-spacing"):
        plants(path, tmp_path / "p.gpkg")
    assert plants(path, tmp_path / "p.gpkg", plant_spacing=0.4).plants == 6 * 20


def test_what_is_not_a_class_raster_is_refused(tmp_path):
    for bands, cause in (
        (picture(squares()), "not a class raster"),
        (np.full((50, 50), 255, np.uint8), "shows no ground"),
    ):
        with pytest.raises(Refusal, match=cause):
            plants(write_raster(tmp_path / "c.tif", bands), tmp_path / "p.gpkg")
    assert not (tmp_path / "p.gpkg").exists()
