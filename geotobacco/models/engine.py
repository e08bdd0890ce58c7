"""Chooses where an ensemble runs: on the CPU through OpenVINO, or on a device through PyTorch."""

import platform
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from PIL import Image

from geotobacco.core.errors import Refusal, has_torch, require_torch
from geotobacco.models.ensemble import Ensemble, Line
from geotobacco.models.tiles import Array, Shape, framed

#: ``Line.classes``, ``Line.odds`` or ``Line.pixels``.
Output = Callable[[Line, Array, Shape], Array]


class Engine(Protocol):
    """Picklable, and safe to call from many threads."""

    @property
    def ensemble(self) -> Ensemble: ...

    @property
    def tiles_at_once(self) -> int: ...

    def run(self, output: Output, frames: Sequence[np.ndarray], shape: Shape) -> list[np.ndarray]:
        """The output for each frame, whose own part has this shape."""


@dataclass(frozen=True)
class CpuEngine:
    line: Line
    tiles_at_once: int = 1

    @property
    def ensemble(self) -> Ensemble:
        return self.line.ensemble

    def run(self, output: Output, frames: Sequence[np.ndarray], shape: Shape) -> list[np.ndarray]:
        results = (output(self.line, frame, shape) for frame in frames)
        # A view may show a runtime's own buffer.
        return [each if each.flags.owndata else each.copy() for each in results]


def start(ensemble: Ensemble, threads: int, device: str = "auto") -> Engine:
    if device != "cpu" and (device != "auto" or _may_have_gpu()):
        require_torch(f"--device {device}")
        from geotobacco.models.torch_runtime import use_device

        usable = use_device(device)
        lacking = [m for m in ensemble.models if m.path and not m.torch_file()]
        if usable != "cpu" and not lacking:
            return _on_device(ensemble, threads, usable)
        if device != "auto":
            raise Refusal(
                f"{lacking[0].path} has no .safetensors twin beside it, so it runs only on the "
                "CPU. Leave out --device."
            )
    suffixes = {model.path.suffix.lower() for model in ensemble.models if model.path}
    if suffixes == {".safetensors"}:
        return _on_device(ensemble, threads, "cpu")
    runtimes = [model.runtime(threads) for model in ensemble.models]
    return CpuEngine(Line(ensemble, runtimes, _resize))


def on_picture(engine: Engine, output: Output, pixels: np.ndarray) -> np.ndarray:
    """The output for a picture that is already in memory."""
    ensemble, (height, width) = engine.ensemble, pixels.shape[:2]
    fill = ensemble.models[0].card.fill
    frame = framed(pixels, ensemble.margin_px, None if ensemble.upscaler else fill)
    return engine.run(output, [frame], (height, width))[0]


def _may_have_gpu() -> bool:
    """Asking PyTorch itself takes longer than a small field does."""
    is_apple = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    has_driver = is_apple or shutil.which("nvidia-smi") or shutil.which("rocm-smi")
    return bool(has_driver) and has_torch()


def _on_device(ensemble: Ensemble, threads: int, device: str) -> Engine:
    from geotobacco.models.torch_engine import TorchEngine

    return TorchEngine(ensemble, threads, device)


def _resize(pixels: np.ndarray, shape: Shape) -> np.ndarray:
    image = Image.fromarray(np.moveaxis(pixels, 0, -1))
    return np.moveaxis(np.asarray(image.resize(shape[::-1], Image.Resampling.BICUBIC)), -1, 0)
