"""Runs ONNX models on the CPU, through OpenVINO."""

import threading
from pathlib import Path

import numpy as np
import openvino as ov

from geotobacco.core.errors import Refusal
from geotobacco.models.card import STRIDE_PX, Card


class OpenVinoRuntime:
    """Each calling thread runs its own tile on one core, which beats sharing a tile."""

    def __init__(self, path: Path, card: Card, threads: int) -> None:
        self._arguments = (path, card, threads)
        self._local = threading.local()
        settings = {
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
            "ENABLE_HYPER_THREADING": True,
            # Otherwise some CPUs drop to 16-bit floats, and maps differ between machines.
            "INFERENCE_PRECISION_HINT": "f32",
        }
        mismatch = Refusal(f"The network in {path} does not fit its card. Get a fresh copy.")
        try:
            core = ov.Core()
            network = _from_pixels(core.read_model(path.read_bytes()), card)
            self._compiled = core.compile_model(network, "CPU", settings)
            scores = self(np.zeros((STRIDE_PX, STRIDE_PX, len(card.bands)), np.uint8))
        except RuntimeError as error:
            raise mismatch from error
        if scores.shape != (len(card.classes), STRIDE_PX, STRIDE_PX):
            raise mismatch

    def __reduce__(self) -> tuple[type, tuple[Path, Card, int]]:
        return type(self), self._arguments

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if not hasattr(self._local, "request"):
            self._local.request = self._compiled.create_infer_request()
        return self._local.request.infer(pixels[None], share_inputs=True, share_outputs=True)[0][0]


def _from_pixels(network: ov.Model, card: Card) -> ov.Model:
    """Move the conversion and normalization of the pixels into the network."""
    network.reshape([1, len(card.bands), -1, -1])
    steps = ov.preprocess.PrePostProcessor(network)
    source = steps.input()
    source.tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    source.model().set_layout(ov.Layout("NCHW"))
    source.preprocess().convert_element_type(ov.Type.f32).mean(card.mean).scale(card.std)
    return steps.build()
