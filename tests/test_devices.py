"""The path through PyTorch. It runs on the CPU, and on each GPU that is there."""

import shutil

import numpy as np
import pytest
from fields import JOB_FLAGS, layout, picture, read_band, run, sprayed, write_raster

import geotobacco
from geotobacco import Refusal
from geotobacco.models.ensemble import Ensemble, Line
from geotobacco.models.files import BUNDLED_WEEDS, open_model

pytestmark = pytest.mark.torch
WEIGHTS = BUNDLED_WEEDS.with_suffix(".safetensors")


@pytest.fixture(params=["cpu", "cuda", "mps"])
def device(request):
    import torch

    if not getattr(torch, request.param).is_available():
        pytest.skip(f"needs a {request.param} GPU")
    return request.param


def test_the_papers_whole_line_is_one_spray(papers_line, tmp_path):
    models = [f"--model={path}" for path in papers_line.models]
    options = ["--tta", "--upscaler", papers_line.upscaler, "--whole-image", "--buffer=0.1"]
    # The models saw one flat colour of crop, so the blurred edges of this one are strange to them.
    done = run("spray", papers_line.ortho, tmp_path, *JOB_FLAGS, *models, *options, "--overrule")
    assert done.returncode == 0, done.stderr
    assert (read_band(tmp_path / "classes.tif") == papers_line.classes).mean() > 0.95
    assert sprayed(tmp_path / "prescription.shp").covers(papers_line.weed)
    assert "with flips, after 4x upscaling by rcan.onnx" in (tmp_path / "report.html").read_text(
        "utf-8"
    )


@pytest.mark.parametrize(("vote", "upscaler"), [("mean", "bundled"), ("majority", "bicubic")])
def test_a_device_gives_the_map_that_openvino_does(papers_line, device, tmp_path, vote, upscaler):
    ortho = write_raster(tmp_path / "a.tif", picture(layout()[:210:3, :300:3]), 0.03)
    options = {"vote": vote, "tta": vote == "mean", "weight": [1, 2, 1.5]}
    geotobacco.segment(
        ortho,
        tmp_path / "cpu.tif",
        model=papers_line.models,
        upscaler=upscaler,
        device="cpu",
        **options,
    )
    twins = [path.with_suffix(".safetensors") for path in papers_line.models]
    upscaler = WEIGHTS.with_stem("upscaler") if upscaler == "bundled" else upscaler
    geotobacco.segment(
        ortho, tmp_path / "torch.tif", model=twins, upscaler=upscaler, device=device, **options
    )
    assert (read_band(tmp_path / "cpu.tif") == read_band(tmp_path / "torch.tif")).mean() > 0.995


def test_the_bundled_model_gives_the_same_map_in_half_precision(
    data, device, tmp_path, monkeypatch
):
    from geotobacco.models.torch_runtime import TorchRuntime

    monkeypatch.setattr(TorchRuntime, "HALF_ON", (device,))
    ortho = data / "weeds" / "potato-mosaic" / "test.tif"
    part = {"extent": "699018,5364997,699021,5365000"}
    geotobacco.segment(ortho, tmp_path / "cpu.tif", device="cpu", **part)
    geotobacco.segment(ortho, tmp_path / "half.tif", model=WEIGHTS, device=device, **part)
    assert (read_band(tmp_path / "cpu.tif") == read_band(tmp_path / "half.tif")).mean() > 0.995


def test_the_batch_halves_until_it_fits():
    import torch

    from geotobacco.models.torch_engine import TorchEngine

    engine, sizes, room = TorchEngine(Ensemble((open_model(WEIGHTS),)), 1, "cpu"), [], 3
    engine.tiles_at_once = 8
    frames = list(np.random.default_rng(0).integers(0, 256, (10, 96, 96, 3), np.uint8))

    def cramped(line, batch, shape):
        sizes.append(len(batch))
        if len(batch) > room:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return line.odds(batch, shape)

    results = engine.run(cramped, frames, (32, 32))
    assert sizes == [1, 8, 4, 2, 2, 2, 2, 1]
    alone = [engine.run(Line.odds, [frame], (32, 32))[0] for frame in frames]
    assert np.abs(np.int16(results) - alone).max() <= 1
    room = 0
    with pytest.raises(Refusal, match="too little free memory"):
        engine.run(cramped, frames, (32, 32))


def test_only_a_twin_from_the_same_training_stands_in_on_a_gpu(papers_line, tmp_path):
    model = open_model(shutil.copy(BUNDLED_WEEDS, tmp_path / "mine.onnx"))
    assert model.torch_file() is None
    twin = shutil.copy(WEIGHTS, tmp_path / "mine.safetensors")
    assert model.torch_file() == twin
    shutil.copy(papers_line.models[0].with_suffix(".safetensors"), twin)
    assert model.torch_file() is None
