"""Opening model files. Neither format can hold code."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from geotobacco.core.errors import Refusal, require_torch
from geotobacco.core.files import MODEL_SUFFIXES, existing
from geotobacco.models.card import CARD_KEY, Card, parse_card

BUNDLED_WEEDS = Path(__file__).parent / "bundled" / "weeds.onnx"


class Runtime(Protocol):
    """Picklable, and safe to call from many threads."""

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Class scores (CHW) of uint8 pixels (HWC), valid until this thread's next call."""


@dataclass(frozen=True)
class Model:
    path: Path
    card: Card

    def runtime(self, threads: int, device: str = "auto") -> Runtime:
        if self.path.suffix.lower() == ".safetensors":
            from geotobacco.models.torch_runtime import TorchRuntime

            return TorchRuntime(self.path, self.card, device)
        if device not in ("auto", "cpu"):
            raise Refusal(
                f"An .onnx model runs on the CPU. For --device {device}, pass the model's "
                ".safetensors file as --model."
            )
        from geotobacco.models.openvino_runtime import OpenVinoRuntime

        return OpenVinoRuntime(self.path, self.card, threads)


def open_model(path: Path) -> Model:
    suffix = existing(path).suffix.lower()
    if suffix not in MODEL_SUFFIXES or path.is_dir():
        raise Refusal(f"{path} is not a model. Give an .onnx or a .safetensors file.")
    metadata = _onnx_metadata(path) if suffix == ".onnx" else _safetensors_metadata(path)
    return Model(path, parse_card(metadata.get(CARD_KEY), path))


def _damaged(path: Path) -> Refusal:
    return Refusal(f"{path} is cut short, or is not a model. Get a fresh copy.")


def _onnx_metadata(path: Path) -> dict[str, str]:
    # Not through the onnx package, whose import takes longer than a small field does.
    import openvino as ov

    try:
        network, key = ov.Core().read_model(path.read_bytes()), ["framework", CARD_KEY]
    except (RuntimeError, OSError) as error:
        raise _damaged(path) from error
    return {CARD_KEY: network.get_rt_info(key).astype(str)} if network.has_rt_info(key) else {}


def _safetensors_metadata(path: Path) -> dict[str, str]:
    require_torch("A .safetensors model (unlike its .onnx twin)")
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            return file.metadata() or {}
    except (SafetensorError, OSError) as error:
        raise _damaged(path) from error
