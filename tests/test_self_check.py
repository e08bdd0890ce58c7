"""The self-check, the labels from rows and the contact sheet, on simulated fields."""

import json
from dataclasses import asdict, replace

import cv2
import numpy as np
import pytest
from affine import Affine
from fields import EAST, NORTH, PIXEL_M, layout, picture, write_raster

from geotobacco.core.classes import CROP, SOIL, WEED
from geotobacco.core.passes import local_workers
from geotobacco.datasets.example import Example
from geotobacco.raster.imagery import open_imagery
from geotobacco.raster.source import Source, gdal_settings
from geotobacco.weeds.checking.contact_sheet import contact_sheet
from geotobacco.weeds.checking.familiarity import training_ranges
from geotobacco.weeds.checking.row_labels import row_labels
from geotobacco.weeds.checking.survey import survey_field
from geotobacco.weeds.checking.verdict import self_check
from geotobacco.weeds.drawing import Scene, draw

SCENE = Scene(9, 8, PIXEL_M, bend_m=1, lone_weeds=40, weeds_in_row=25)


@pytest.fixture(scope="module")
def field():
    return draw(SCENE, 7)


@pytest.fixture
def workers():
    with local_workers(2) as workers, gdal_settings():
        yield workers


@pytest.fixture
def survey(tmp_path, workers):
    with Source(tmp_path / "rgb.tif") as source:

        def survey(rgb, classes, pixel_m=PIXEL_M, photo=False, part=None):
            place = {"crs": None, "transform": None} if photo else {}
            write_raster(source.path, rgb.transpose(2, 0, 1), pixel_m, **place)
            path = write_raster(tmp_path / "classes.tif", classes, **(part or place))
            imagery = open_imagery(source, pixel_size_m=pixel_m if photo else None)
            return survey_field(imagery, path, workers)

        yield survey


def relabelled(classes, changes):
    table = np.arange(256, dtype=np.uint8)
    table[list(changes)] = list(changes.values())
    return table[classes]


@pytest.mark.parametrize("pixel_m", [0.01, 0.02, 0.05])
def test_a_right_map_passes(survey, field, pixel_m):
    scale = PIXEL_M / pixel_m
    rgb = cv2.resize(field.rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    verdict = self_check(survey(rgb, field.classes, pixel_m), {})
    assert verdict.passed and verdict.rows_found
    figures = json.loads(json.dumps(asdict(verdict), allow_nan=False))["figures"]
    assert figures["row_spacing_m"] == pytest.approx(1.1, abs=0.06)
    assert figures["checked_area_m2"] == pytest.approx(72, rel=0.01)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({CROP: WEED, WEED: CROP}, "crop in the rows is called weed"),
        ({WEED: CROP}, "look like weeds"),
        ({WEED: SOIL}, "look like weeds"),
        ({CROP: SOIL}, "green in the picture is called soil"),
        ({SOIL: WEED}, "shows no green"),
    ],
)
def test_a_wrong_map_is_stopped_with_its_reason(survey, field, changes, reason):
    verdict = self_check(survey(field.rgb, relabelled(field.classes, changes)), {})
    assert not verdict.passed and reason in " ".join(verdict.reasons)


def test_the_share_of_crop_called_weed_is_estimated(survey, field):
    classes = field.classes.copy()
    classes[:250] = relabelled(classes[:250], {CROP: WEED})
    share = (classes[field.classes == CROP] == WEED).mean()
    figures = self_check(survey(field.rgb, classes), {}).figures
    assert figures["crop_called_weed"] == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize("missing", [0.06, 1], ids=["clean", "bare"])
def test_a_field_without_weeds_passes_and_gives_no_labels(survey, missing):
    clean = draw(Scene(8, 7, PIXEL_M, missing=missing, weed_patches=0, lone_weeds=0), 0)
    found = survey(clean.rgb, clean.classes)
    assert self_check(found, {}).passed and row_labels(found) is None


def test_a_fallow_job_asks_only_that_plants_are_found(survey):
    fallow = draw(replace(SCENE, missing=1, weeds_in_row=0), 0)
    found = survey(fallow.rgb, fallow.classes)
    assert "choose the fallow job" in str(self_check(found, {})) and row_labels(found) is None
    for called, passes in ((WEED, True), (CROP, True), (SOIL, False)):
        found = survey(fallow.rgb, relabelled(fallow.classes, {WEED: called}))
        assert self_check(found, {}, fallow=True).passed == passes


@pytest.mark.parametrize("broadcast", [True, False])
def test_an_unfamiliar_field_is_stopped_unless_its_rows_agree(survey, field, broadcast):
    red = draw(replace(SCENE, soil=(165, 98, 72), broadcast=broadcast), 1)
    found = survey(red.rgb, red.classes)
    own, other = (training_ranges([Example(f.rgb, f.classes)], PIXEL_M) for f in (red, field))
    assert "unlike" not in str(self_check(found, own)) and self_check(found, own).passed
    verdict = self_check(found, other)
    assert "the colour of the soil" in str(verdict) and verdict.passed != broadcast


@pytest.mark.parametrize("side", [1, 9, 150, 600])
def test_a_tiny_raster_passes(survey, side):
    classes = layout()[:side, :side]
    assert self_check(survey(picture(classes).transpose(1, 2, 0), classes), {}).passed


def test_a_plain_photo_is_checked(survey, field):
    for changes, passes in (({WEED: WEED}, True), ({WEED: SOIL}, False)):
        found = survey(field.rgb, relabelled(field.classes, changes), photo=True)
        assert self_check(found, {}).passed == passes


def test_only_the_classified_part_is_judged(survey, field):
    classes = field.classes[100:, 200:].copy()
    classes[:, 550:] = 255
    part = {"transform": Affine(PIXEL_M, 0, EAST + 2, 0, -PIXEL_M, NORTH - 1)}
    verdict = self_check(survey(field.rgb, classes, part=part), {})
    assert verdict.passed and verdict.figures["checked_area_m2"] == pytest.approx(38.5, rel=0.01)


def test_labels_come_from_the_rows_whatever_the_model_said(survey, field):
    labels = row_labels(survey(field.rgb, relabelled(field.classes, {CROP: WEED, WEED: SOIL})))
    x, y = ((labels.places - [EAST, NORTH]) * [1, -1] / PIXEL_M).astype(int).T
    soil, crop, weed = (field.classes[y, x][labels.classes == each] for each in (SOIL, CROP, WEED))
    assert len(soil) == len(crop) == len(weed) > 50
    assert (soil == SOIL).all() and (crop == CROP).all()
    assert (weed == WEED).mean() > 0.9 and not (weed == CROP).any()


def test_the_contact_sheet_centres_each_plant_under_its_name(survey, workers):
    found = survey(picture(layout()).transpose(1, 2, 0), layout())
    sheet = contact_sheet(found, workers, count=2)
    # The made-up crop is green and its weeds are blue.
    strongest = {name: [each[64, 64].argmax() for each in sheet[name]] for name in sheet}
    assert strongest == {"crop": [1, 1], "weed": [2, 2]}
    assert (sheet["weed"][0] == (230, 30, 120)).all(axis=2).any()
    assert np.array_equal(sheet["weed"], contact_sheet(found, workers, count=2)["weed"])
