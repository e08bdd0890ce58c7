"""Distils DINOv2's features into the light network's, so that a few marks can teach it."""

from pathlib import Path

import numpy as np
import torch
from sklearn.decomposition import PCA
from torch import Tensor, nn
from torch.nn import functional

from general import dino
from general.sets import cached
from geotobacco.core.classes import NO_DATA, SOIL
from geotobacco.datasets.example import Example
from geotobacco.datasets.sampling import Change, Sampler, recolour
from geotobacco.nets.light_unet import LightUnet

PATCHES_PER_SET, COMPONENTS = 170, 32


def described(
    examples: list[Example], path: Path, side_px: int, fill: tuple[int, ...]
) -> dict[str, np.ndarray]:
    """Patches of one set, with DINOv2's features at an eighth of their resolution."""

    def make() -> dict[str, np.ndarray]:
        sampler = Sampler([(examples, 1)], side_px, fill, lambda _, rgb, mask: rgb)
        pictures, masks = sampler.batch(np.random.default_rng(0), PATCHES_PER_SET)
        tokens = np.stack([dino.features(rgb) for rgb in pictures])
        return {"pictures": pictures, "masks": masks, "tokens": tokens}

    return cached(path, make)


class Bank:
    """The described patches, with the components in which their plants differ most."""

    def __init__(self, sets: list[dict[str, np.ndarray]]) -> None:
        self.pictures, self.masks, tokens = (
            np.concatenate([each[name] for each in sets])
            for name in ("pictures", "masks", "tokens")
        )
        cells = self.masks.reshape(len(tokens), dino.TOKENS, 8, dino.TOKENS, 8)
        plants = ((cells != SOIL) & (cells != NO_DATA)).mean((2, 4))
        weights = (np.minimum(4 * plants, 1) + 0.05)[..., None]
        pca = PCA(COMPONENTS, random_state=0).fit(tokens[plants > 0.1].astype(np.float32))
        targets = (tokens - pca.mean_) @ pca.components_.T / pca.explained_variance_.mean() ** 0.5
        self.targets = np.concatenate([weights, targets], axis=-1, dtype=np.float32)

    def batch(
        self, rng: np.random.Generator, count: int, change: Change | None
    ) -> list[np.ndarray]:
        """Pictures, masks, and targets whose first channel is their weight."""
        chosen = rng.integers(len(self.masks), size=count)
        pictures = np.stack(
            [
                change(rng, rgb, rgb) if change else recolour(rng, rgb)
                for rgb in self.pictures[chosen]
            ]
        )
        turns, flip = rng.integers(4), rng.choice([-1, 1])
        parts = (pictures, self.masks[chosen], self.targets[chosen])
        return [np.rot90(part[:, ::flip], turns, (1, 2)).copy() for part in parts]


class Student(nn.Module):
    """The network, with a projection that is used only in training."""

    def __init__(self, net: LightUnet) -> None:
        super().__init__()
        self.net = net
        widths = [each.shape[1] for each in net.eval().features(torch.zeros(1, 3, 32, 32))]
        self.project = nn.ModuleList(nn.Conv2d(width, COMPONENTS, 1) for width in widths)

    def forward(self, pixels: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Class scores, and the error in the features of the last pictures of the batch."""
        levels = self.net.features(pixels)
        fine, middle, deep = (
            project(level[-len(targets) :])
            for project, level in zip(self.project, levels, strict=True)
        )
        deep = functional.interpolate(deep, scale_factor=2.0, mode="bilinear")
        guess = (functional.avg_pool2d(fine, 2) + middle + deep).permute(0, 2, 3, 1)
        weights, error = targets[..., 0], (guess - targets[..., 1:]).square().mean(-1)
        return self.net.scores(levels[0]), (weights * error).sum() / weights.sum()
