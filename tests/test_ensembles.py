"""Several models, flips, and models that were made for Deepness."""

import json

import numpy as np
import onnx
import pytest
from fields import JOB, PIXEL_M, colour_model, layout, read_band, write_raster
from onnx import TensorProto, helper, numpy_helper

import geotobacco
from geotobacco import Refusal


def with_weights(path, weights, **changes):
    """The colour model, with another convolution (3 x 3 x height x width)."""
    model = onnx.load(colour_model(path, **changes))
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.float32(weights), "weights"))
    pads = [side // 2 for side in weights.shape[2:]] * 2
    model.graph.node[0].attribute.append(helper.make_attribute("pads", pads))
    onnx.save(model, path)
    return path


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(axis=0)


@pytest.fixture
def noise(tmp_path):
    values = np.random.default_rng(0).integers(40, 160, (3, 150, 700), np.uint8)
    return write_raster(tmp_path / "noise.tif", values), values - 100.0


@pytest.mark.parametrize("weights", [(), (5, 1, 2)])
@pytest.mark.parametrize("vote", ["mean", "majority"])
def test_members_with_different_tiles_vote_as_on_the_whole_picture(noise, tmp_path, vote, weights):
    (source, values), mixes = noise, np.random.default_rng(1).normal(0, 0.02, (3, 3, 3))
    tiles = [{}, {"tile_px": 64, "margin_px": 48}, {"tile_px": 32, "input_px": 70}]
    paths = [
        with_weights(tmp_path / f"{n}.onnx", mixes[n, ..., None, None], **tiles[n])
        for n in range(3)
    ]
    geotobacco.segment(source, tmp_path / "c.tif", model=paths, vote=vote, weight=weights)
    each = np.array([softmax(np.tensordot(mix, values, 1)) for mix in mixes])
    expected = mean = np.average(each, axis=0, weights=weights or None)
    if vote == "majority":
        votes = np.average(each == each.max(1, keepdims=True), axis=0, weights=weights or None)
        expected = np.where(votes == votes.max(0), mean, 0)
    assert (read_band(tmp_path / "c.tif") == expected.argmax(0)).mean() > 0.999


def test_flips_are_turned_back_before_they_are_averaged(noise, tmp_path):
    (source, values), weights = noise, np.zeros((3, 3, 3, 3))
    weights[..., 0, 2] = 0.03 * np.eye(3)
    model = with_weights(tmp_path / "m.onnx", weights)
    geotobacco.segment(source, tmp_path / "c.tif", model=model, tta=True)
    seen = (np.roll(values, shift, (1, 2)) for shift in ((1, -1), (1, 1), (-1, -1)))
    expected = sum(softmax(0.03 * each) for each in seen).argmax(0)
    assert (read_band(tmp_path / "c.tif") == expected)[1:-1, 1:-1].mean() > 0.999


def test_the_best_members_are_chosen_by_validation_and_never_by_test(ortho, tmp_path):
    def scored(name, split, miou):
        return colour_model(tmp_path / f"{name}.onnx", scores={f"field {split}": {"miou": miou}})

    models = [
        scored(*each) for each in zip("abc", ["(validation)"] * 3, (0.7, 0.5, 0.9), strict=True)
    ]
    cover = geotobacco.segment(ortho, tmp_path / "c.tif", model=models, best=2, weight=[1, 2, 3])
    assert cover.method == "a.onnx + c.onnx, by mean probability"
    with pytest.raises(Refusal, match="validated on the same data"):
        geotobacco.segment(ortho, tmp_path / "d.tif", model=[scored("t", "test", 1)] * 2, best=1)


def test_members_that_cannot_vote_together_are_refused(ortho, model, tmp_path):
    other = colour_model(tmp_path / "other.onnx", pixel_size_m=0.02)
    with pytest.raises(Refusal, match="cannot vote together"):
        geotobacco.segment(ortho, tmp_path / "c.tif", model=[model, other])
    with pytest.raises(Refusal, match="that is 2, not 1"):
        geotobacco.segment(ortho, tmp_path / "c.tif", model=[model, model], weight=2)


def deepness(path, names, bands, side=100, **changes):
    """Each channel answers to one band: red is soil, green crop and blue weed."""
    weights = 20 * (np.eye(3, dtype=np.float32) - 1 / 3)[bands, :, None, None]
    pixels, made = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, count, side, side])
        for name, count in (("input", 3), ("output", len(bands)))
    )
    nodes = [
        helper.make_node("Conv", ["input", "weights"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["output"], axis=1)
        if len(bands) > 1
        else helper.make_node("Sigmoid", ["logits"], ["output"]),
    ]
    weights = [numpy_helper.from_array(weights, "weights")]
    model = helper.make_model(helper.make_graph(nodes, "theirs", [pixels], [made], weights))
    metadata = {
        "model_type": "Segmentor",
        "class_names": dict(enumerate(names)),
        "resolution": PIXEL_M * 100,
        "tiles_overlap": 10,
        "seg_thresh": 0.5,
        "standardization_mean": [0.4] * 3,
        "standardization_std": [0.2] * 3,
    } | changes
    helper.set_model_props(model, {k: json.dumps(v) for k, v in metadata.items() if v is not None})
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(("side", "more"), [(100, {}), (256, {}), ("side", {"tiles_size": 128})])
def test_a_deepness_model_loads_as_it_comes(ortho, model, tmp_path, side, more):
    theirs = deepness(
        tmp_path / "d.onnx", ["_background", "Weeds", "tobacco"], [0, 2, 1], side, **more
    )
    for models in ([theirs], [theirs, model]):
        geotobacco.segment(ortho, tmp_path / "c.tif", model=models, overwrite=True)
        assert (read_band(tmp_path / "c.tif") == layout()).all()
    assert geotobacco.info(theirs).card["pixel_size_m"] == PIXEL_M


def test_a_model_that_knows_no_crop_cannot_guide_a_spray_that_kills_it(ortho, boundary, tmp_path):
    theirs = deepness(tmp_path / "d.onnx", ["background", "Cirsium"], [2])
    classes, weeds = tmp_path / "c.tif", tmp_path / "w.gpkg"
    with pytest.raises(Refusal, match='--label "Cirsium=crop"'):
        geotobacco.segment(ortho, classes, model=theirs)
    options = {"model": theirs, "label": "cirsium=weed"}
    geotobacco.segment(ortho, classes, **options)
    assert ((read_band(classes) == 2) == (layout() == 2)).all()
    geotobacco.vectorize(classes, weeds)
    job = JOB | {"job": "non-selective", "boundary": boundary, "rtk": True}
    with pytest.raises(Refusal, match="no class for the crop"):
        geotobacco.prescribe(weeds, tmp_path / "p.shp", classes=classes, **job)
    with pytest.raises(Refusal, match="no class for the crop"):
        geotobacco.spray(ortho, tmp_path / "out", **job, **options)


@pytest.mark.parametrize(
    ("names", "changes", "cause"),
    [
        (["soil", "crop", "weed"], {"model_type": "Detector"}, "Deepness Detector model"),
        (["soil", "crop", "weed"], {"resolution": None}, "resolution: Field required"),
        (["soil", "crop", "weed"], {"standardization_std": [1]}, "one value per band"),
        (["soil", "weed"], {}, "names 2 classes for 3 channels"),
        (["soil", "crop", "crop"], {}, "no class for weeds"),
    ],
)
def test_deepness_models_that_will_not_do_are_refused(ortho, tmp_path, names, changes, cause):
    theirs = deepness(tmp_path / "d.onnx", names, [0, 1, 2], **changes)
    with pytest.raises(Refusal, match=cause):
        geotobacco.segment(ortho, tmp_path / "c.tif", model=theirs)
