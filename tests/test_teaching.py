"""Teaching, on a model that goes by colour and on the bundled one over a simulated field."""

import cv2
import geopandas
import numpy as np
import onnx
import pytest
import rasterio
import shapely
from fields import (
    EAST,
    NORTH,
    PALETTE,
    UTM,
    colour_model,
    read_band,
    rectangle,
    run,
    write_raster,
    write_vector,
)
from pyproj import CRS

import geotobacco
from geotobacco import Refusal
from geotobacco.core.passes import local_workers
from geotobacco.models.files import open_model
from geotobacco.raster.imagery import open_imagery
from geotobacco.raster.source import Source
from geotobacco.weeds.teaching.lesson import adapt_model
from geotobacco.weeds.teaching.marks import Marks, read_marks

#: The model calls the first crop and the second soil. It takes the third, a sheet, for a weed.
LIME, RUSSET, SHEET = (120, 200, 40), (150, 140, 20), (150, 150, 230)
#: Plants stand 50 cm apart. Crop is 20 cm wide, and weeds 8 cm.
SPOTS = [(0.5 * across, 0.5 * down) for down in range(1, 8) for across in range(1, 12)]
CROP, WEEDS = SPOTS[::2], SPOTS[1::2]


def point(right, down):
    return shapely.Point(EAST + right, NORTH - down)


def field(path, weed_colour=LIME, others=()):
    """Returns the right classes. ``others`` are (places, colour, class)."""
    rgb, classes = np.tile(PALETTE[0], (400, 600, 1)), np.zeros((400, 600), np.uint8)
    kinds = [(CROP, PALETTE[1], 1), (WEEDS, weed_colour, 2), *others]
    for half, (places, colour, value) in zip((10, 4, 4, 4), kinds, strict=False):
        for x, y in (np.array(places) * 100).round().astype(int):
            square = np.s_[y - half : y + half, x - half : x + half]
            rgb[square], classes[square] = colour, value
    noisy = rgb + np.random.default_rng(0).integers(-3, 4, rgb.shape)
    write_raster(path, noisy.astype(np.uint8).transpose(2, 0, 1), tiled=True)
    return classes


def write_marks(path, crop=CROP[:12], weed=WEEDS[:12], save_as=None, **others):
    named = {"crop": crop, "weed": weed, **others}
    shapes = [point(*e) if isinstance(e, tuple) else e for each in named.values() for e in each]
    names = [name for name, each in named.items() for _ in each]
    return write_vector(path, shapes, save_as=save_as, **{"class": names})


@pytest.fixture
def untaught(tmp_path):
    """The base model, with a card that keeps `segment` from adapting it to the rows."""
    return colour_model(tmp_path / "base.onnx", taught=True)


@pytest.fixture
def truth(tmp_path):
    return field(tmp_path / "f.tif")


@pytest.fixture
def teach(tmp_path, model, truth):
    def teach(marks=None, base=model, name="t.onnx", options=None, **places):
        marks = marks or write_marks(tmp_path / "m.gpkg", **places)
        options = {"base": base, "overwrite": True, "threads": 1} | (options or {})
        return geotobacco.teach(tmp_path / "f.tif", marks, tmp_path / name, **options)

    return teach


@pytest.fixture
def classes(tmp_path):
    def classes(model="t.onnx", **options):
        options |= {"model": tmp_path / model, "overwrite": True, "threads": 1}
        geotobacco.segment(tmp_path / "f.tif", tmp_path / "c.tif", **options)
        return read_band(tmp_path / "c.tif")

    return classes


def test_weeds_that_were_called_crop_come_right_to_the_pixel(teach, classes, truth, untaught):
    assert (classes(untaught)[truth == 2] == 1).all()
    result = teach()
    assert (classes() == truth).all()
    assert (classes(tile_size=64) == truth).all()
    assert (result.marks, result.held_out_accuracy) == ({"crop": 12, "weed": 12}, 1)


def test_size_alone_tells_weeds_from_crop(teach, classes, tmp_path):
    truth = field(tmp_path / "f.tif", PALETTE[1])
    teach()
    assert (classes() == truth).all()


def test_the_model_is_valid_and_says_what_it_was_taught_on(teach, tmp_path):
    teach()
    onnx.checker.check_model(tmp_path / "t.onnx", full_check=True)
    card = open_model(tmp_path / "t.onnx").card
    assert card.training_data == ("marks on f.tif: 12 crop, 12 weed",)
    assert card.scores == {"held-out marks": {"accuracy": 1, "crop_right": 1, "weed_right": 1}}
    assert tmp_path.name.encode() not in (tmp_path / "t.onnx").read_bytes()


def test_a_wrong_mark_is_named_and_counts_against_the_score(teach):
    result = teach(crop=[*CROP[:12], WEEDS[20]])
    assert result.held_out_right == {"crop": 12, "weed": 12}
    assert result.held_out_accuracy == 24 / 25
    assert "wrong while held out: crop at (500004.50, 2699998.00)." in str(result)


def test_random_classes_score_about_chance_when_held_out(teach):
    places = [CROP[at] for at in np.random.default_rng(0).permutation(len(CROP))]
    assert teach(crop=places[:19], weed=places[19:]).held_out_accuracy < 0.7


def test_a_click_beside_a_plant_snaps_to_it_and_one_far_off_is_named(teach, classes, truth):
    result = teach(weed=[*((x + 0.055, y) for x, y in WEEDS[:12]), (0.25, 0.25)])
    assert (classes() == truth).all()
    assert "no plant near: weed at (500000.25, 2699999.75)." in str(result)


def test_marks_mend_plant_against_soil(teach, classes, tmp_path, untaught):
    between = [(x + 0.25, y + 0.25) for x, y in SPOTS]
    missed, sheets = between[::4], between[2::4]
    truth = field(tmp_path / "f.tif", others=[(missed, RUSSET, 2), (sheets, SHEET, 0)])
    assert ((classes(untaught) > 0) != (truth > 0)).sum() == 64 * len(missed + sheets)
    teach(weed=WEEDS[:8] + missed[:4], soil=sheets[:4])
    assert (classes() != truth).sum() < 0.02 * 64 * len(missed + sheets)


@pytest.mark.parametrize("name", ["m.kml", "m.shp", "m.geojson"])
def test_polygons_and_points_in_any_format_and_crs(teach, classes, truth, tmp_path, name):
    boxes = [rectangle(x - 0.15, y - 0.15, x + 0.15, y + 0.15) for x, y in CROP[:6] + WEEDS[:6]]
    boxes[-1] = boxes[-1] if name == "m.shp" else point(*WEEDS[5])
    column = {"Name" if name == "m.kml" else "CLASS": ["Crop", "tobacco"] * 3 + ["WEED "] * 6}
    teach(write_vector(tmp_path / name, boxes, save_as=3857 if name == "m.shp" else 4326, **column))
    assert (classes() == truth).all()


def test_teaching_again_keeps_one_head_and_what_it_knew(teach, classes, truth, tmp_path):
    teach()
    teach(base=tmp_path / "t.onnx", name="again.onnx", crop=CROP[-1:], weed=WEEDS[-1:])
    first, again = (onnx.load(tmp_path / name) for name in ("t.onnx", "again.onnx"))
    assert len(first.graph.node) == len(again.graph.node)
    assert (classes("again.onnx") == truth).all()
    assert len(open_model(tmp_path / "again.onnx").card.training_data) == 2


@pytest.mark.parametrize(
    ("places", "message"),
    [
        ({"weed": []}, r"No mark says weed.*crop at \(500000.50, 2699999.50\)"),
        ({"weed": [(0.25, 0.25)]}, r"No weed mark is on a plant: weed at \(500000.25"),
        ({"soil": [(9.0, 1.0)]}, r"1 of the 25 marks lie off.*soil at \(500009.00, 2699999.00\)"),
        ({"soil": [(0.505, 0.5)]}, r"contradict.*crop at \(500000.50, 2699999.50\) and soil at"),
        ({"soil": [rectangle(0.8, 0.3, 1.2, 0.7)]}, r"contradict.*weed at \(500001.00"),
        ({"maize": [(1.0, 3.0)]}, r"'maize' at \(500001.00, 2699997.00\)"),
        ({"soil": [(0.2, 0.2)] * 1977}, "2,001 marks, and the limit is 2,000"),
    ],
)
def test_bad_marks_are_named_and_nothing_is_written(teach, tmp_path, places, message):
    with pytest.raises(Refusal, match=message):
        teach(**places)
    assert {path.name for path in tmp_path.iterdir()} == {"f.tif", "m.gpkg"}


def test_a_mark_on_missing_pixels_is_off_the_imagery(teach, tmp_path):
    with rasterio.open(tmp_path / "f.tif", "r+") as dataset:
        dataset.write_mask(np.broadcast_to(np.arange(600) < 520, (400, 600)))
    with pytest.raises(Refusal, match=r"2 of the 24 marks lie off.*at \(500005.50"):
        teach()


def test_suggestions_are_unmarked_plants_of_both_kinds_in_the_field(teach, truth, tmp_path):
    outline = write_vector(tmp_path / "b.gpkg", [rectangle(0, 0, 5.25, 4)])
    frame = geopandas.read_file(teach(options={"boundary": outline}).to_mark).to_crs(UTM)
    right, down = frame.geometry.x - EAST, NORTH - frame.geometry.y
    plants = set(zip((right * 2).round() / 2, (down * 2).round() / 2, strict=True))
    assert len(plants) == len(frame) == 40
    assert not plants & {*CROP[:12], *WEEDS[:12]}
    assert right.max() < 5.25
    assert frame["class"].isna().all()
    under = truth[(down * 100).astype(int), (right * 100).astype(int)]
    assert min((under == 1).sum(), (under == 2).sum()) >= 15
    assert under.all()


def test_filled_in_suggestions_are_taken_back_and_never_replaced(teach, tmp_path):
    first = teach().to_mark
    assert teach().to_mark == first
    frame = geopandas.read_file(first)
    frame.loc[0, "class"] = "crop"
    frame.to_file(first, layer="marks")
    result = teach(options={"more_marks": [first]})
    assert (result.marks["crop"], result.marks_without_class) == (13, 39)
    assert teach().to_mark == str(tmp_path / "t-to-mark-2.gpkg")
    assert geopandas.read_file(first)["class"][0] == "crop"


def test_adapting_shrugs_off_wrong_and_stray_labels(classes, truth, model, tmp_path):
    places = [*CROP, *WEEDS, CROP[0], (50, 50)]
    values = np.array([1] * len(CROP) + [2] * (len(WEEDS) + 2))
    values[3::7] = 3 - values[3::7]
    labels = Marks(np.array([point(*place) for place in places]), values)
    with Source(tmp_path / "f.tif") as source, local_workers(1) as workers:
        adapt_model(open_imagery(source), open_model(model), labels, tmp_path / "t.onnx", workers)
    assert (classes() == truth).all()


def test_marks_are_read_into_the_imagerys_coordinates(tmp_path):
    marks = read_marks([write_marks(tmp_path / "m.gpkg", CROP[:1], WEEDS[:1], 4326)], CRS(UTM))
    expected = [[EAST + 0.5, NORTH - 0.5], [EAST + 1, NORTH - 0.5]]
    assert shapely.get_coordinates(marks.geometries) == pytest.approx(np.array(expected), abs=1e-4)
    assert marks.values.tolist() == [1, 2]


def test_the_bundled_model_learns_a_simulated_field_the_other_way_round(tmp_path):
    geotobacco.demo(tmp_path)
    ortho, drawn = (tmp_path / f"simulated-field{end}.tif" for end in ("", "-classes"))
    truth, shapes = read_band(drawn), []
    with rasterio.open(drawn) as dataset:
        for value in (2, 1):
            middles = cv2.connectedComponentsWithStats((truth == value).view(np.uint8))[3][1::5]
            shapes += [shapely.Point(dataset.xy(y, x)) for x, y in middles[:20]]
    marks = write_vector(tmp_path / "m.gpkg", shapes, **{"class": ["crop"] * 20 + ["weed"] * 20})
    assert run("teach", ortho, marks, tmp_path / "t.onnx").returncode == 0
    geotobacco.segment(ortho, tmp_path / "c.tif", model=tmp_path / "t.onnx")
    taught, before = read_band(tmp_path / "c.tif"), read_band(tmp_path / "classes.tif")
    truth = cv2.resize(truth, taught.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    for value in (1, 2):
        assert (taught[(truth == value) & (taught > 0)] == 3 - value).mean() > 0.85
    assert ((taught > 0) != (before > 0))[before != 255].mean() < 0.01
