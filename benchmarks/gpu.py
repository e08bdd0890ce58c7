"""Checks a GPU's results and speed: ``python benchmarks/gpu.py MOSAIC``.

It compares the bundled model's map with the CPU's. Then it times the paper's ensemble with flips,
through ``segment`` and through a plain PyTorch loop, and compares their maps. Without --model the
four networks get random weights, which cost the same time, and their maps are not compared.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio
import torch
from measuring import row

import geotobacco
from geotobacco import nets
from geotobacco.learn.export import save_safetensors
from geotobacco.models.files import BUNDLED_WEEDS, open_model
from geotobacco.models.torch_runtime import build_network, load_network, normalize, use_device
from geotobacco.weeds.training.segmenter import PIXEL_SIZE_M, new_card

PATCH_PX, PAPER_PATCHES_PER_S, AGREEMENT = 256, 2.5, 0.995


def segment(mosaic: Path, path: Path, **options: object) -> tuple[np.ndarray, float]:
    """The classes, and the patches a second once the networks are loaded."""
    times: list[float] = []
    with geotobacco.watch(
        lambda stage, *_: times.extend([time.perf_counter()] * (stage == "Segmenting"))
    ):
        geotobacco.segment(mosaic, path, overwrite=True, **options)
    with rasterio.open(path) as dataset:
        classes = dataset.read(1)
    return classes, classes.size / PATCH_PX**2 / (times[-1] - times[0])


@torch.inference_mode()
def plain_loop(paths: list[Path], device: str, count: int) -> float:
    """Patches a second, one at a time in float32, with no reading and no overlap."""
    models = [open_model(path) for path in paths]
    loaded = [(load_network(each.torch_file(), each.card).to(device), each.card) for each in models]
    patches = torch.randint(256, (count + 1, 1, PATCH_PX, PATCH_PX, 3), dtype=torch.uint8)
    times = []
    for patch in patches:
        total = sum(
            net(normalize(patch.to(device), card).flip(axes)).flip(axes).softmax(1)
            for net, card in loaded
            for axes in ((), (2,), (3,))
        )
        total.argmax(1).cpu()
        times.append(time.perf_counter())
    return count / (times[-1] - times[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mosaic", type=Path)
    parser.add_argument("--model", type=Path, action="append", default=[])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--loop-patches", type=int, default=50)
    given = parser.parse_args()
    if (device := use_device(given.device)) == "cpu" and given.device == "auto":
        sys.exit("PyTorch sees no GPU here.")
    with tempfile.TemporaryDirectory() as name:
        folder, models = Path(name), list(given.model)
        for architecture in [] if models else map(nets.TABLE_3.get, nets.PAPER_ENSEMBLE):
            card = new_card(architecture, PIXEL_SIZE_M)
            models.append(folder / f"{architecture}.safetensors")
            save_safetensors(build_network(card), card, models[-1])
        path, on_device = folder / "classes.tif", BUNDLED_WEEDS.with_suffix(".safetensors")
        pairs = {
            "bundled model": (
                segment(given.mosaic, path, device="cpu")[0],
                segment(given.mosaic, path, model=on_device, device=device)[0],
            )
        }
        voted, speed = segment(given.mosaic, path, model=models, tta=True, device=device)
        if given.model:
            on_cpu = segment(given.mosaic, path, model=models, tta=True, device="cpu")[0]
            pairs["ensemble"] = (on_cpu, voted)
        plain = plain_loop(models, device, given.loop_patches)
    same = {name: float((a == b).mean()) for name, (a, b) in pairs.items()}
    for name, share in same.items():
        row(f"Pixels as on the CPU, {name}", f"{share:.2%}", f"at least {AGREEMENT:.1%}")
    row(f"Patches a second on {device}", f"{speed:.2f}", f"at least {10 * PAPER_PATCHES_PER_S:g}")
    row("Plain PyTorch loop", f"{plain:.2f}", f"`segment` is {speed / plain:.1f} times as fast")
    sys.exit(min(same.values()) < AGREEMENT or speed < 10 * PAPER_PATCHES_PER_S)


if __name__ == "__main__":
    main()
