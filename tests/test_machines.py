"""Machines, and maps at their resolution."""

import geopandas
import numpy as np
import pytest
import shapely
from fields import EAST, NORTH, rectangle, scattered, spot, sprayed, write_vector

import geotobacco
from geotobacco import Refusal

#: Its shortest patch is 2 m.
BOOM = {"section_width": 3, "speed": 18, "valve_delay": 0.3}
PROFILE = """format_version = 1
name = 'Old Hardi'
section_width_m = 2
speed_km_h = 7.2
valve_delay_s = 0.4
"""


def patches(path):
    """Left, top, right and bottom of each, from the field's corner."""
    bounds = shapely.bounds(shapely.get_parts(sprayed(path))) - [EAST, NORTH] * 2
    return np.array(sorted((bounds * [1, -1, 1, -1])[:, [0, 3, 2, 1]].tolist()))


def test_a_profile_with_a_flag_over_it(prescribe, tmp_path):
    path = tmp_path / "sprayer.TOML"
    path.write_text(
        PROFILE.replace("speed_km_h", "Speed_km_h") + "tank_l = 4", "utf-8-sig", newline="\r\n"
    )
    result = prescribe([spot(5, 5)], machine=path, section_width=2.5)
    assert (result.machine, result.section_width_m) == ("Old Hardi", 2.5)
    assert result.shortest_patch_m == pytest.approx(1)
    assert result.tank_loads == pytest.approx(result.volume / 4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PROFILE + "tank_size = 5", "tank_size.*not one of"),
        (PROFILE + "tank_l = -5", "tank_l"),
        (PROFILE + "tank_l = nan", "tank_l"),
        (PROFILE + "tank_l = 1,5", "cannot be read"),
        (PROFILE.replace("= 1\n", "= 2\n"), "newer"),
        ("section_width_m = 2", "lacks speed_km_h, valve_delay_s"),
        ("preset = 'tractor'", "one of boom"),
    ],
)
def test_a_wrong_profile_is_refused(prescribe, tmp_path, text, cause):
    (tmp_path / "m.toml").write_text(text)
    with pytest.raises(Refusal, match=cause):
        prescribe([spot(5, 5)], machine=tmp_path / "m.toml")


@pytest.mark.parametrize(
    ("options", "buffer_m"),
    [
        ({"machine": "Boom"}, 3.16),
        ({"machine": "boom", "rtk": True}, 0.5),
        ({"accuracy": 0.02}, 3),
        ({"accuracy": 1.2, "imagery_accuracy": 0.5}, 1.3),
        ({"imagery_accuracy": 0}, 1),
    ],
)
def test_the_buffer_follows_from_both_errors(prescribe, options, buffer_m):
    assert prescribe([spot(5, 5)], buffer=None, **options).buffer_m == buffer_m


def test_lanes_start_at_the_longest_edge_and_short_gaps_are_sprayed(prescribe, tmp_path):
    result = prescribe([spot(10, 4), spot(13, 4), spot(30, 4)], buffer=0.1, **BOOM)
    assert result.heading_deg == pytest.approx(90, abs=0.01)
    joined, single = patches(tmp_path / "p.shp")
    assert [*joined[1::2], *single[1::2]] == pytest.approx([3, 6, 3, 6], abs=0.03)
    assert single[2] - single[0] == pytest.approx(2, abs=0.01)
    assert joined[0] < 10 < 13.1 < joined[2]


@pytest.mark.parametrize(("sections", "edges"), [(8, [10, 13]), (7, [8.5, 11.5])])
def test_the_machines_middle_follows_the_ab_line(prescribe, tmp_path, sections, edges):
    line = write_vector(
        tmp_path / "ab.kml", [shapely.Point(EAST + 40, NORTH - y) for y in (50, 5)], save_as=4326
    )
    prescribe([spot(11, 30)], buffer=0, ab_line=line, sections=sections, **BOOM)
    assert patches(tmp_path / "p.shp")[0, ::2] == pytest.approx(edges, abs=0.02)


def test_a_heading_turns_the_lanes(prescribe, tmp_path):
    prescribe([spot(50, 30, 0.01)], buffer=0, heading=210, **BOOM)
    sides = np.diff(shapely.get_coordinates(sprayed(tmp_path / "p.shp").simplify(0.001)), axis=0)
    shortest = sides[np.hypot(*sides.T).argmin()]
    assert np.degrees(np.arctan2(*shortest)) % 180 == pytest.approx(30, abs=0.05)


def test_a_section_that_would_wet_a_stream_outside_the_field_stays_off(prescribe, tmp_path):
    stream = write_vector(
        tmp_path / "s.gpkg",
        [rectangle(0, -1, 100, -0.5).boundary.intersection(rectangle(1, -0.6, 99, 0))],
    )
    with pytest.raises(Refusal, match="--exclude-buffer"):
        prescribe([spot(50, 2.5)], exclude=stream)
    options = {"exclude": stream, "exclude_buffer": 1, "buffer": 0}
    assert prescribe([spot(50, 2.5)], **options).weeds_in_keep_out == 0
    result = prescribe([spot(50, 2.5)], **options, **BOOM)
    assert (result.weeds_in_keep_out, result.sprayed_area_m2) == (1, 0)


def test_rate_steps_follow_the_weed_cover(prescribe, tmp_path):
    weeds = [spot(10, 4), rectangle(30, 4, 50, 4.6), rectangle(60, 30, 80, 45)]
    result = prescribe(weeds, rate_step=["50%=400", "10=300"], **BOOM)
    zones = geopandas.read_file(tmp_path / "p.shp").to_crs(32648)
    assert [zones[zones.contains(weed.centroid)].RATE.item() for weed in weeds] == [200, 300, 400]
    assert result.volume == pytest.approx((zones.area * zones.RATE).sum() / 10_000, rel=0.002)
    exported = geotobacco.export(tmp_path / "p.shp", tmp_path / "usb", target="isoxml")
    assert exported.volume == pytest.approx(result.volume, rel=0.05)
    for wrong in ("10=100", "0=300", "10", "a=b", "10=nan"):
        with pytest.raises(Refusal, match="--rate-step"):
            prescribe(weeds, rate_step=wrong, **BOOM)


@pytest.mark.parametrize("machine", [None, "nozzle"])
@pytest.mark.parametrize(
    "limits",
    [{"max_polygons": 150}, {"max_vertices": 2500}, {"max_polygons": 30, "no_holes": True}],
)
def test_a_map_is_merged_outward_until_it_fits(prescribe, tmp_path, machine, limits):
    pond = rectangle(40, 20, 50, 30)
    before = prescribe(
        scattered(500), machine=machine, exclude=write_vector(tmp_path / "e.gpkg", [pond])
    )
    after = geotobacco.export(tmp_path / "p.shp", tmp_path / "usb", target="topcon", **limits)
    zones = geopandas.read_file(path := tmp_path / "usb" / "VRC" / "north.shp")
    assert len(zones) <= limits.get("max_polygons", np.inf)
    assert zones.count_coordinates().sum() <= limits.get("max_vertices", np.inf)
    assert not ("no_holes" in limits and zones.count_interior_rings().any())
    assert sprayed(path).buffer(0.002).covers(sprayed(tmp_path / "p.shp"))
    assert not sprayed(path).intersects(pond)
    assert after.added_area_m2 == pytest.approx(after.sprayed_area_m2 - before.sprayed_area_m2)
    assert before.saved_percent > after.saved_percent > 30


def test_a_map_that_cannot_fit_is_refused(prescribe, tmp_path):
    ponds = write_vector(tmp_path / "e.gpkg", [spot(x, 30, 2) for x in range(10, 90, 10)])
    prescribe(scattered(100), machine="boom", exclude=ponds)
    with pytest.raises(Refusal, match="cannot be merged"):
        geotobacco.export(tmp_path / "p.shp", tmp_path / "usb", target="case-ih", max_polygons=1)
    assert not (tmp_path / "usb").exists()
