"""From imagery or weeds to a prescription."""

import geopandas
import numpy as np
import pytest
import shapely
from fields import (
    EAST,
    JOB,
    NORTH,
    layout,
    picture,
    read_band,
    rectangle,
    sprayed,
    write_raster,
    write_vector,
)

import geotobacco
from geotobacco import Refusal

WEEDS = [rectangle(1.18, 1.18, 1.38, 1.38), rectangle(2, 3, 2.1, 3.1), rectangle(5, 0.5, 5.3, 0.6)]
FIELD = rectangle(0.1, 0.1, 5.9, 3.9)


@pytest.fixture
def spray(ortho, model, boundary, tmp_path):
    def spray(imagery=ortho, **changes):
        options = JOB | {"boundary": boundary, "model": model, "buffer": 0.25} | changes
        summary = geotobacco.spray(imagery, tmp_path / "out", overwrite=True, **options)
        return summary, sprayed(tmp_path / "out" / "prescription.shp")

    return spray


def test_the_shapefile_is_what_a_terminal_expects(spray, tmp_path):
    summary, on = spray(rate=15.5, unit="GAL/AC")
    path = tmp_path / "out" / "prescription.shp"
    zones = geopandas.read_file(path)
    assert (zones.crs.to_epsg(), list(zones.columns)) == (4326, ["RATE", "geometry"])
    assert (set(zones.RATE), set(zones.geom_type)) == ({0, 15.5}, {"Polygon"})
    assert zones.is_valid.all()
    assert path.read_bytes()[32] == 5
    assert zones.to_crs(32648).area.sum() == pytest.approx(FIELD.area, rel=1e-4)
    exact = shapely.union_all(WEEDS).buffer(0.25, quad_segs=64)
    assert on.covers(exact)
    assert on.area < 1.05 * exact.area
    assert summary.saved_percent == pytest.approx(100 * (1 - on.area / FIELD.area), abs=0.01)
    assert summary.volume == pytest.approx(15.5 * on.area / 4046.856, rel=0.002)


def test_spray_is_the_steps_one_after_another(spray, ortho, model, boundary, tmp_path):
    _, on = spray()
    classes, weeds, shapefile = (tmp_path / name for name in ("c.tif", "w.gpkg", "p.shp"))
    geotobacco.segment(ortho, classes, model=model, boundary=boundary)
    geotobacco.vectorize(classes, weeds)
    geotobacco.prescribe(weeds, shapefile, boundary=boundary, buffer=0.25, **JOB)
    assert sprayed(shapefile).equals(on)
    assert classes.read_bytes() == (tmp_path / "out" / "classes.tif").read_bytes()


def test_a_fallow_job_sprays_the_crop_too(spray, boundary, tmp_path):
    row = rectangle(3, 0.4, 3.3, 3.6)
    assert not spray()[1].intersects(row)
    assert spray(job="fallow")[1].covers(row)
    with pytest.raises(Refusal, match="--classes"):
        options = JOB | {"job": "fallow", "boundary": boundary}
        geotobacco.prescribe(tmp_path / "out" / "weeds.gpkg", tmp_path / "p.shp", **options)


def test_the_buffer_is_3_m_or_half_a_metre_with_rtk(spray):
    assert spray(buffer=None)[0].buffer_m == 3
    assert spray(buffer=None, rtk=True)[0].buffer_m == 0.5


def test_unseen_ground_is_sprayed_and_keep_out_ground_never(spray, tmp_path):
    wide = write_vector(tmp_path / "wide.gpkg", [rectangle(0, 0, 8, 4)])
    ditch = write_vector(tmp_path / "ditch.shp", [rectangle(5.1, -1, 7, 1)], save_as=3857)
    summary, on = spray(boundary=wide, exclude=[ditch])
    assert on.covers(rectangle(6.01, 1.01, 7.99, 3.99))
    assert not on.intersects(rectangle(5.101, -1, 6.999, 0.999))
    assert summary.unseen_area_m2 == pytest.approx(7, rel=0.002)
    assert summary.weeds_in_keep_out == 1


def test_no_weeds_is_a_valid_result(spray, tmp_path):
    summary, on = spray(write_raster(tmp_path / "clean.tif", picture(layout() % 2)))
    assert (summary.weeds, summary.saved_percent, on.is_empty) == (0, 100, True)
    assert list(geopandas.read_file(tmp_path / "out" / "prescription.shp").RATE) == [0]


def test_the_report_holds_no_path_and_keeps_names_as_text(spray, ortho, tmp_path):
    spray(ortho.rename(ortho.with_name("烟田 R&D.tif")))
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "烟田 R&amp;D.tif" in page
    assert tmp_path.name not in page + (tmp_path / "out" / "summary.json").read_text("utf-8")


@pytest.mark.parametrize("rate", [0, -5, float("nan"), float("inf"), "lots", "1,5"])
def test_a_rate_that_is_no_rate_is_refused(spray, rate):
    with pytest.raises(Refusal, match="--rate must be a number"):
        spray(rate=rate)


@pytest.mark.parametrize("change", [{"boundary": None}, {"whole_image": True}])
def test_the_field_is_given_in_exactly_one_way(spray, change):
    with pytest.raises(Refusal, match="either --boundary"):
        spray(**change)


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize(
    ("option", "shape", "crs", "cause"),
    [
        ("boundary", rectangle(50, 50, 60, 60), 32648, "misses the imagery"),
        ("boundary", FIELD, 32647, "misses the imagery"),
        ("boundary", FIELD, None, "no coordinate system"),
        ("boundary", shapely.box(24.4, 105, 24.401, 105.001), 4326, "swapped"),
        ("boundary", shapely.Point(EAST, NORTH), 32648, "no polygon"),
        ("exclude", rectangle(5000, 0, 5010, 10), 32648, "from the field"),
    ],
)
def test_a_wrong_outline_is_refused_by_name(spray, tmp_path, option, shape, crs, cause):
    with pytest.raises(Refusal, match=cause) as refusal:
        spray(**{option: write_vector(tmp_path / "wrong.shp", [shape], crs)})
    assert "wrong.shp" in str(refusal.value)


def test_a_self_crossing_boundary_is_repaired_and_said_so(spray, tmp_path):
    bow = shapely.Polygon(np.array([[0, 0], [6, -4], [6, 0], [0, -4]]) + np.array([EAST, NORTH]))
    summary, _ = spray(boundary=write_vector(tmp_path / "bow.gpkg", [bow]))
    assert summary.field_area_m2 == pytest.approx(12, rel=0.002)
    assert any("repaired" in note for note in summary.notes)


@pytest.mark.parametrize("crs", [32648, 4326])
def test_an_extent_tries_a_corner_of_the_field(spray, tmp_path, crs):
    corner = geopandas.GeoSeries([rectangle(1, 1, 3, 5)], crs=32648).to_crs(crs).total_bounds
    summary, on = spray(extent=[*corner, *[f"EPSG:{crs}"] * (crs == 4326)], buffer=0)
    assert (summary.weeds, summary.unseen_area_m2) == (2, 0)
    assert summary.field_area_m2 == pytest.approx(2 * 2.9, rel=0.002)
    assert on.hausdorff_distance(WEEDS[0] | WEEDS[1]) < 0.002
    assert "trial" in summary.notes[0]
    assert read_band(tmp_path / "out" / "classes.tif").size < 250 * 350
    for wrong in ("1,2,3", "3,2,1,4", "a,b,c,d", "0,0,nan,1", "500100,2700100,500200,2700200"):
        with pytest.raises(Refusal, match="--extent"):
            spray(extent=wrong)
