"""Upscaling, alone and inside ``segment``."""

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine
from fields import EAST, NORTH, PIXEL_M, layout, picture, read_band, write_raster
from PIL import Image

import geotobacco
from geotobacco import Refusal
from geotobacco.datasets.degradation import Degradation
from geotobacco.weeds.fidelity import similarity


def texture(height=300, width=290):
    noise = np.random.default_rng(0).integers(0, 256, (height // 3, width // 3, 3), np.uint8)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


def pillow(rgb, scale):
    size = (rgb.shape[1] * scale, rgb.shape[0] * scale)
    return np.asarray(Image.fromarray(rgb).resize(size, Image.Resampling.BICUBIC))


def read_rgb(path):
    with rasterio.open(path) as dataset:
        return dataset.read([1, 2, 3]).transpose(1, 2, 0)


@pytest.mark.parametrize("scale", [2, 3, 4, 5])
def test_bicubic_is_the_whole_pictures_with_no_seam_or_shift(tmp_path, scale):
    rgb = texture()
    source = write_raster(tmp_path / "a.tif", rgb.transpose(2, 0, 1))
    geotobacco.upscale(source, tmp_path / "b.tif", model="bicubic", scale=scale)
    inner = np.s_[2 * scale : -2 * scale, 2 * scale : -2 * scale]
    assert (read_rgb(tmp_path / "b.tif")[inner] == pillow(rgb, scale)[inner]).all()


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_the_bundled_upscaler_keeps_the_place_of_a_rotated_raster(tmp_path, scale):
    place = Affine(0.02, 0.004, EAST, 0.003, -0.025, NORTH)
    rgb = texture(60, 270)
    source = write_raster(tmp_path / "a.tif", rgb.transpose(2, 0, 1), transform=place)
    geotobacco.upscale(source, tmp_path / "b.tif", scale=scale)
    with rasterio.open(source) as before, rasterio.open(tmp_path / "b.tif") as after:
        assert (after.crs, after.shape) == (before.crs, (60 * scale, 270 * scale))
        for row, column in ((0, 0), (60, 0), (0, 270)):
            corner = after.xy(row * scale, column * scale, offset="ul")
            assert corner == pytest.approx(before.xy(row, column, offset="ul"), abs=1e-8, rel=0)
    grey = [each.mean(axis=2) for each in (read_rgb(tmp_path / "b.tif"), pillow(rgb, scale))]
    assert np.abs(cv2.phaseCorrelate(*grey)[0]).max() < 0.2


@pytest.mark.parametrize("marking", ["alpha", "mask", "255", "0", "float", "jpeg"])
def test_missing_ground_is_kept_exactly_and_does_not_bleed(tmp_path, marking):
    seen = np.ones((80, 600), bool)
    seen[20:41, 30:53] = seen[:, 250:590] = seen[70, 7] = False
    bands = np.broadcast_to(np.array([250, 160, 3], np.uint8)[:, None, None], (3, *seen.shape))
    alpha, path = seen * np.uint8(255), tmp_path / "a.tif"
    if marking in ("alpha", "jpeg"):
        write_raster(path, np.vstack([bands * seen, alpha[None]]), photometric="rgb", alpha="yes")
    elif marking == "mask":
        write_raster(path, bands * seen, mask=alpha)
    elif marking == "float":
        values = np.where(seen, bands / 255, -10_000).astype(np.float32)
        write_raster(path, values, nodata=-10_000, photometric="rgb")
    else:
        write_raster(path, np.where(seen, bands, np.uint8(marking)), nodata=int(marking))
    geotobacco.upscale(path, tmp_path / "b.tif", co=["compress=jpeg"] * (marking == "jpeg"))
    expected = seen.repeat(4, 0).repeat(4, 1)
    with rasterio.open(tmp_path / "b.tif") as dataset:
        assert ((dataset.read_masks([1, 2, 3]) > 0) == expected).all()
        assert dataset.nodata == (int(marking) if marking.isdigit() else None)
    assert np.ptp(read_rgb(tmp_path / "b.tif")[expected], axis=0).max() <= 4


def test_a_plain_photo_needs_no_pixel_size(tmp_path):
    Image.fromarray(texture(33, 45)).save(tmp_path / "叶.PNG")
    result = geotobacco.upscale(tmp_path / "叶.PNG", tmp_path / "b.tif", scale=2)
    assert (result.width, result.height, result.pixel_size_m) == (90, 66, None)


def test_models_of_the_wrong_kind_or_scale_are_refused(ortho, model, tmp_path):
    with pytest.raises(Refusal, match="up to 4 times"):
        geotobacco.upscale(ortho, tmp_path / "b.tif", scale=5)
    with pytest.raises(Refusal, match="not an upscaler"):
        geotobacco.upscale(ortho, tmp_path / "b.tif", model=model)
    with pytest.raises(Refusal, match="is a model for upscale"):
        geotobacco.segment(ortho, tmp_path / "b.tif", model="bundled-upscaler")
    assert not (tmp_path / "b.tif").exists()


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_segment_upscales_as_the_two_steps_would(model, boundary, tmp_path, scale):
    coarse = np.tile(picture(layout())[:, ::scale, ::scale], (1, 2, 2))
    source = write_raster(tmp_path / "a.tif", coarse, PIXEL_M * scale)
    # At twice its pixel size the model needs no upscaler, so one has to be asked for.
    options = {"model": model, "upscaler": "bundled" if scale == 2 else None}
    cover = geotobacco.segment(source, tmp_path / "one.tif", **options)
    assert f"{scale}x upscaling by bundled-upscaler" in cover.method
    geotobacco.upscale(source, tmp_path / "b.tif", scale=scale)
    geotobacco.segment(tmp_path / "b.tif", tmp_path / "two.tif", model=model)
    whole = read_band(tmp_path / "one.tif")
    assert (whole == read_band(tmp_path / "two.tif")).mean() > 0.9999
    assert (whole[:400, :600] == layout()).mean() > 0.98
    geotobacco.segment(source, tmp_path / "part.tif", boundary=boundary, tile_size=64, **options)
    part = read_band(tmp_path / "part.tif")
    assert (part != 255).sum() == pytest.approx(580 * 380, rel=0.01)
    assert (part == whole)[part != 255].mean() > 0.9999


def test_an_upscaler_is_used_only_where_it_is_needed_and_allowed(ortho, model, tmp_path):
    options = {"model": model, "overwrite": True}
    cover = geotobacco.segment(ortho, tmp_path / "c.tif", upscaler="bicubic", **options)
    assert cover.method == "colour.onnx"
    source = write_raster(tmp_path / "a.tif", picture(layout()[::4, ::4]), PIXEL_M * 4)
    with pytest.raises(Refusal, match="needs 2 cm or finer"):
        geotobacco.segment(source, tmp_path / "c.tif", upscaler="None", **options)
    source = write_raster(tmp_path / "a.tif", picture(layout()[::4, ::4]), PIXEL_M * 6)
    with pytest.raises(Refusal, match="needs 5 cm or finer"):
        geotobacco.segment(source, tmp_path / "c.tif", **options)


def test_psnr_is_that_of_the_whole_picture(tmp_path):
    rgb = texture(120, 160)
    source = write_raster(tmp_path / "a.tif", rgb.transpose(2, 0, 1))
    small = np.asarray(Image.fromarray(rgb).resize((40, 30), Image.Resampling.BICUBIC))
    error = (pillow(small, 4).astype(float) - rgb)[5:-5, 5:-5]
    scores = geotobacco.evaluate("bicubic", source).scores
    assert scores["bicubic_psnr"] == pytest.approx(
        10 * np.log10(255**2 / np.mean(error**2)), abs=1e-3
    )
    assert scores["psnr"] == pytest.approx(scores["bicubic_psnr"], abs=0.01)


def test_ssim_follows_its_definition():
    a, b = np.random.default_rng(0).integers(0, 256, (2, 11, 11)).astype(np.uint8)
    b = b // 4 + a // 2
    weights = np.exp(-((np.arange(11) - 5) ** 2) / 4.5)
    weights = np.outer(weights, weights).ravel()
    (var_a, both), (_, var_b) = np.cov(a.ravel(), b.ravel(), aweights=weights, ddof=0)
    mean_a, mean_b = (np.average(each.ravel(), weights=weights) for each in (a, b))
    expected = (2 * mean_a * mean_b + 6.5025) * (2 * both + 58.5225)
    expected /= (mean_a**2 + mean_b**2 + 6.5025) * (var_a + var_b + 58.5225)
    assert similarity(a, b)[5, 5] == pytest.approx(expected, abs=1e-4)


def test_blur_spreads_a_point_along_the_motion_and_keeps_its_place():
    point = np.zeros((41, 41, 3), np.uint8)
    point[20, 20] = 255
    rng = np.random.default_rng(0)
    moved = Degradation(motion_px=9).apply(point, 1, rng)[..., 0]
    assert [each.tolist() for each in moved.nonzero()] == [[20] * 9, [*range(16, 25)]]
    disc = Degradation(defocus_px=4).apply(point, 1, rng)[..., 0]
    assert np.count_nonzero(disc > 2) == pytest.approx(np.pi * 16, rel=0.15)


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_the_bundled_upscaler_beats_bicubic(data, scale):
    potato = data / "weeds" / "potato-mosaic"
    scores = geotobacco.evaluate("bundled-upscaler", potato, scale=scale).scores
    print(scores)
    assert scores["psnr"] >= scores["bicubic_psnr"] + 1.1
