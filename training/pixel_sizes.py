"""Measures the bundled models on coarser imagery: ``python training/pixel_sizes.py SET``.

SET holds ``train.tif`` and ``test.tif``, each with its ``-classes.tif``. The mosaic is reduced by
bicubic to each pixel size, and goes through ``segment``. Choose settings with --split train.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
import rasterio
from affine import Affine

import geotobacco
from geotobacco.core.classes import CROP, SOIL, WEED
from geotobacco.datasets.degradation import Degradation
from geotobacco.datasets.metrics import score

IMAGERY = {
    "clean": Degradation(),
    "soft": Degradation(motion_px=1.5, motion_angle=0.5, defocus_px=0.7, noise=2),
    "jpeg": Degradation(jpeg_quality=85),
}
WAYS = {
    "default": {},
    "bicubic": {"model": "bundled", "upscaler": "bicubic"},
    "upscaler": {"model": "bundled", "upscaler": "bundled"},
}


def smallest_found_m(called: np.ndarray, labels: np.ndarray, pixel_m: float) -> float:
    """The least width from which nine weeds in ten are seen as plants, among every 40 alike."""
    count, patches, sizes, _ = cv2.connectedComponentsWithStats((labels == WEED).view(np.uint8))
    found = np.isin(np.arange(1, count), patches[called != SOIL])
    widths = sizes[1:, 2:4].max(axis=1) * pixel_m
    order = np.argsort(widths)
    shares = np.convolve(found[order], np.ones(40) / 40, "valid")
    return float(widths[order][np.flatnonzero(shares < 0.9).max(initial=-1) + 1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("--split", choices=("train", "test"), default="test")
    parser.add_argument("--factors", type=float, nargs="+", default=[2, 4, 8, 10.5, 17.75])
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--imagery", choices=IMAGERY, default="clean")
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    degradation = IMAGERY[given.imagery]

    with rasterio.open(given.set / f"{given.split}.tif") as sharp:
        rgb, crs, place, pixel_m = (
            sharp.read().transpose(1, 2, 0),
            sharp.crs,
            sharp.transform,
            sharp.res[0],
        )
    with rasterio.open(given.set / f"{given.split}-classes.tif") as drawn:
        labels = drawn.read(1)
    print("| mm | Way | mIoU | Weed IoU | Weeds found | As any plant | Smallest, cm | Self-check |")
    with tempfile.TemporaryDirectory() as folder:
        coarse, classes = Path(folder, "coarse.tif"), Path(folder, "classes.tif")
        for factor in given.factors:
            reduced = degradation.apply(rgb, factor, np.random.default_rng(0))
            height, width = reduced.shape[:2]
            transform = place @ Affine.scale(labels.shape[1] / width, labels.shape[0] / height)
            with rasterio.open(
                coarse, "w", "GTiff", width, height, 3, crs, transform, "uint8"
            ) as made:
                made.write(reduced.transpose(2, 0, 1))
            for way in given.ways if 2 < factor <= 10 else ["default"]:
                options = {"overwrite": True, "threads": given.threads, **WAYS[way]}
                outcome = geotobacco.segment(coarse, classes, **options).self_check.outcome
                with rasterio.open(classes) as result:
                    called = result.read(1, out_shape=labels.shape)
                scores = score([(called, labels)], pixel_m)
                # As in a fallow job, where a weed that is called crop is sprayed too.
                plants = score(
                    [(np.where(called == CROP, np.uint8(WEED), called), labels)], pixel_m
                )
                cells = (
                    f"{1000 * factor * pixel_m:.1f} | {way} | {scores['miou']:.3f}",
                    f"{scores['iou_weed']:.3f} | {scores['weeds_found']:.1%}",
                    f"{plants['weeds_found']:.1%}",
                    f"{100 * smallest_found_m(called, labels, pixel_m):.1f}",
                )
                print("|", " | ".join(cells), "|", outcome, "|", flush=True)


if __name__ == "__main__":
    main()
