import importlib.util

import numpy as np
import pytest
from fields import layout, picture, read_band, write_raster

import geotobacco
from geotobacco import Refusal


@pytest.fixture
def labelled(tmp_path):
    classes = np.tile(layout()[100:330, 40:230], (2, 5))
    write_raster(tmp_path / "field-classes.tif", classes)
    return write_raster(tmp_path / "field.tif", picture(classes))


def test_without_pytorch_training_names_the_install_command(labelled, tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(Refusal, match=r"pip install .*\[torch\]"):
        geotobacco.train_weeds(labelled, tmp_path / "mine.onnx")


@pytest.mark.torch
def test_a_trained_model_learns_and_both_files_agree(labelled, tmp_path, capfd):
    onnx, twin = tmp_path / "模型.onnx", tmp_path / "模型.safetensors"
    trained = geotobacco.train_weeds(labelled, onnx, steps=80)
    assert capfd.readouterr() == ("", "")
    assert trained.scores["miou"] > 0.8
    assert geotobacco.evaluate(onnx, labelled).scores["weeds_found"] == 1
    for path in (onnx, twin):
        geotobacco.segment(labelled, f"{path}.tif", model=path)
        assert str(tmp_path).encode() not in path.read_bytes()
        assert geotobacco.info(path).card["pixel_size_m"] == pytest.approx(0.01, rel=0.001)
    assert (read_band(f"{onnx}.tif") == read_band(f"{twin}.tif")).mean() > 0.995
    assert not list(tmp_path.glob("*.checkpoint"))


@pytest.mark.torch
def test_a_resumed_run_ends_as_an_unbroken_one(labelled, tmp_path, monkeypatch):
    monkeypatch.setattr("geotobacco.learn.loop.CHECKPOINT_EVERY_S", 0)
    options, steps = {"steps": 6, "start": "random", "no_int8": True, "device": "cpu"}, []

    def stop_once(stage, done, total):
        steps.append(done)
        if steps == [0, 1, 2, 3]:
            raise KeyboardInterrupt

    geotobacco.train_weeds(labelled, tmp_path / "whole.onnx", **options)
    with geotobacco.watch(stop_once):
        with pytest.raises(KeyboardInterrupt):
            geotobacco.train_weeds(labelled, tmp_path / "broken.onnx", **options)
        assert not (tmp_path / "broken.onnx").exists()
        geotobacco.train_weeds(labelled, tmp_path / "broken.onnx", **options)
    assert steps == [0, 1, 2, 3, 3, 4, 5, 6]
    assert (tmp_path / "whole.onnx").read_bytes() == (tmp_path / "broken.onnx").read_bytes()


@pytest.mark.torch
def test_a_resnet_unet_exports_for_any_size(labelled, tmp_path):
    options = {"arch": "unet-resnet18", "start": "random", "steps": 1, "no_int8": True}
    geotobacco.train_weeds(labelled, tmp_path / "r.onnx", **options)
    small = write_raster(tmp_path / "small.tif", picture(layout()[:70, :150]))
    cover = geotobacco.segment(small, tmp_path / "classes.tif", model=tmp_path / "r.onnx")
    assert cover.seen_area_m2 == pytest.approx(1.05, rel=0.002)


@pytest.mark.torch
def test_labels_without_weeds_are_refused(ortho, tmp_path):
    write_raster(tmp_path / "field-classes.tif", layout() % 2)
    with pytest.raises(Refusal, match="nothing labelled weed"):
        geotobacco.train_weeds(ortho, tmp_path / "mine.onnx")
