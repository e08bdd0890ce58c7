"""Runs ONNX models on the CPU, through OpenVINO."""

import threading
from pathlib import Path

import numpy as np
import openvino as ov
from openvino import opset13 as ops

from geotobacco.core.errors import Refusal
from geotobacco.models.card import STRIDE_PX, Card


class OpenVinoRuntime:
    """Each calling thread runs its own tile on one core, which beats sharing a tile."""

    def __init__(self, path: Path, card: Card, threads: int, channels: int) -> None:
        self._arguments = (path, card, threads, channels)
        self._local, self._upscales = threading.local(), card.scale > 1
        settings = {
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
            "ENABLE_HYPER_THREADING": True,
            # Otherwise some CPUs drop to 16-bit floats, and maps differ between machines.
            "INFERENCE_PRECISION_HINT": "f32",
        }
        mismatch = Refusal(f"The network in {path} does not fit its card. Get a fresh copy.")
        # After a first call whose deepest features are one pixel, some networks answer wrongly.
        side = card.input_px or 2 * STRIDE_PX
        try:
            core = ov.Core()
            network = _from_pixels(core.read_model(path.read_bytes()), card)
            self._compiled = core.compile_model(network, "CPU", settings)
            made = self(np.zeros((side, side, len(card.bands)), np.uint8))
        except RuntimeError as error:
            raise mismatch from error
        if made.shape != (channels, side * card.scale, side * card.scale):
            raise mismatch

    def __reduce__(self) -> tuple[type, tuple[Path, Card, int, int]]:
        return type(self), self._arguments

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if not hasattr(self._local, "request"):
            self._local.request = self._compiled.create_infer_request()
        batch = np.ascontiguousarray(pixels)[None]
        made = self._local.request.infer(batch, share_inputs=True, share_outputs=True)[0]
        return np.moveaxis(made[0], -1, 0) if self._upscales else made.reshape(-1, *made.shape[-2:])


def _from_pixels(network: ov.Model, card: Card) -> ov.Model:
    """Move the conversion and normalization of the pixels into the network."""
    network.reshape([1, len(card.bands), card.input_px or -1, card.input_px or -1])
    steps = ov.preprocess.PrePostProcessor(network)
    source = steps.input()
    source.tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    source.model().set_layout(ov.Layout("NCHW"))
    source.preprocess().convert_element_type(ov.Type.f32).mean(card.mean).scale(card.std)
    if card.scale > 1:
        mean, std = np.array([card.mean, card.std], np.float32)[..., None, None]

        def to_pixels(made: ov.Output) -> ov.Output:
            values = ops.clamp(ops.add(ops.multiply(made, std), mean + 0.5), 0, 255)
            return ops.transpose(ops.convert(values, "u8"), [0, 2, 3, 1]).output(0)

        steps.output().postprocess().custom(to_pixels)
    return steps.build()
