"""Runs safetensors models through PyTorch."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from geotobacco import nets
from geotobacco.core.errors import Refusal
from geotobacco.models.card import Card


def use_device(name: str, threads: int | None = None) -> str:
    """The device that ``name`` stands for. ``threads`` limits PyTorch's own, for the process."""
    if threads:
        torch.set_num_threads(threads)
    present = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    if name == "auto":
        return next(device for device, there in present.items() if there)
    if not present[name]:
        raise Refusal(f"PyTorch sees no {name} device here. Leave out --device.")
    return name


def load_network(path: Path, card: Card) -> nn.Module:
    net = nets.architecture(card.architecture).build(len(card.bands), len(card.classes), False)
    try:
        net.load_state_dict(load_file(path))
    except RuntimeError as error:
        raise Refusal(f"The weights in {path} do not fit its card. Get a fresh copy.") from error
    return net.eval()


def normalize(pixels: Tensor, card: Card) -> Tensor:
    """NHWC uint8 pixels as a network's NCHW input."""
    mean, std = torch.tensor([card.mean, card.std], device=pixels.device)
    return ((pixels - mean) / std).permute(0, 3, 1, 2)


class TorchRuntime:
    def __init__(self, path: Path, card: Card, device: str) -> None:
        self._card, self._device = card, use_device(device)
        self._net = load_network(path, card).to(self._device)

    @torch.inference_mode()
    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        batch = torch.from_numpy(pixels)[None].to(self._device)
        return self._net(normalize(batch, self._card))[0].contiguous().cpu().numpy()
