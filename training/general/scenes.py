"""Simulated scenes: real plants pasted onto other soils, red earth and plastic mulch."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from geotobacco.core.classes import CROP, SOIL, WEED
from geotobacco.datasets.example import Example

#: Red earths, loess, dark, grey, sandy and chalky soils, and a purple soil.
_SOILS = np.array(
    [
        (158, 88, 60),
        (186, 116, 84),
        (124, 72, 52),
        (176, 96, 68),
        (178, 150, 104),
        (68, 58, 50),
        (128, 124, 120),
        (204, 184, 150),
        (206, 200, 192),
        (126, 96, 96),
    ]
)
#: Black, silver, white and clear film.
_FILMS = np.array(
    [(36, 38, 44), (48, 48, 50), (70, 74, 84), (160, 166, 176), (222, 226, 232), (176, 178, 172)]
)


def cut_outs(examples: Sequence[Example], value: int, least_px: int) -> list[np.ndarray]:
    """Whole plants of one class, as RGBA."""
    found = []
    for example in examples:
        _, patches, boxes, _ = cv2.connectedComponentsWithStats(
            (example.mask == value).view(np.uint8)
        )
        height, width = patches.shape
        for index, (left, top, across, down, area) in enumerate(boxes[1:], 1):
            is_whole = left and top and left + across < width and top + down < height
            if is_whole and area >= least_px and max(across, down) < 200:
                part = np.s_[top - 1 : top + down + 1, left - 1 : left + across + 1]
                alpha = (patches[part] == index) * np.uint8(255)
                found.append(np.dstack([example.rgb[part], alpha]))
    return found


@dataclass(frozen=True)
class Scenes:
    crops: list[np.ndarray]
    #: A list for each set, so that each is drawn from as often.
    weeds: list[list[np.ndarray]]
    pixel_size_m: float

    def _hard_weed(self, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """To stand beside the crop. Some are the crop itself, too small to be a transplant."""
        kind = [self.crops, *self.weeds][rng.integers(len(self.weeds) + 1)]
        return kind[rng.integers(len(kind))], rng.uniform(0.03, 0.11) / self.pixel_size_m

    def compose(self, rng: np.random.Generator, rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
        picture = rgb.astype(np.float32)
        is_sparse = (mask == SOIL).mean() > 0.7
        mulched = is_sparse and rng.random() < 0.3
        if is_sparse and rng.random() < (0.8 if mulched else 0.4):
            _other_soil(rng, picture, mask)
        centre, angle = rng.uniform(0.2, 0.8, 2) * len(mask), rng.uniform(0, np.pi)
        along = np.array([np.cos(angle), np.sin(angle)])
        if mulched:
            _mulch(rng, picture, mask, centre, along, rng.uniform(0.15, 0.4) / self.pixel_size_m)
        shadow = rng.normal(0, 0.07, 2), rng.uniform(0, 0.65)
        if rng.random() < 0.4:
            kind, tint = self.weeds[rng.integers(len(self.weeds))], _tint(rng)
            middle, spread = rng.uniform(0, len(mask), 2), rng.uniform(0.08, 0.5) * len(mask)
            for place in rng.normal(middle, spread, (rng.choice([2, 5, 25]), 2)):
                plant = kind[rng.integers(len(kind))]
                size_px = min(max(plant.shape) * rng.uniform(0.6, 1.5), 0.3 / self.pixel_size_m)
                _paste(rng, picture, mask, plant, place, size_px, WEED, tint, shadow)
        if rng.random() < 0.5 * is_sparse + 0.1:
            size_m, tint = np.exp(rng.uniform(np.log(0.15), np.log(0.8))), _tint(rng)
            for step_m in np.arange(-1, 2) * rng.uniform(0.35, 0.6):
                plant = self.crops[rng.integers(len(self.crops))]
                place = centre + along * step_m / self.pixel_size_m + rng.normal(0, 3, 2)
                size_px = size_m * rng.uniform(0.8, 1.2) / self.pixel_size_m
                for _ in range(rng.poisson(1.2) * is_sparse):
                    weed, weed_px = self._hard_weed(rng)
                    way = np.exp(1j * rng.uniform(0, 2 * np.pi))
                    way *= size_px * rng.uniform(0.45, 0.75) + weed_px * rng.uniform(0.5, 1.5)
                    near = place + np.array([way.real, way.imag])
                    _paste(rng, picture, mask, weed, near, weed_px, WEED, _tint(rng), shadow)
                _paste(rng, picture, mask, plant, place, size_px, CROP, tint, shadow)
        if rng.random() < 0.15:  # The shade of a tree or a cloud.
            shade = np.clip(_noise(rng, len(mask), 3) * 8, 0, 1)[..., None]
            picture *= 1 - shade * rng.uniform(0.3, 0.65) * np.array([1, 0.97, 0.85])
        return (picture * np.exp(rng.normal(0, 0.03, 3))).clip(0, 255).astype(np.uint8)


def _noise(rng: np.random.Generator, side: int, cells: int) -> np.ndarray:
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)


def _tint(rng: np.random.Generator) -> np.ndarray:
    """From dull to vivid, and from bluish to yellowish."""
    saturation, warmth = rng.uniform(0.6, 1.2), rng.normal(0, 0.08)
    gains = rng.uniform(0.65, 1.15) * np.exp([warmth, 0, -warmth])
    return gains[:, None] * (saturation * np.eye(3) + (1 - saturation) / 3)


def _other_soil(rng: np.random.Generator, picture: np.ndarray, mask: np.ndarray) -> None:
    soil = (mask == SOIL).view(np.uint8)
    wanted = _SOILS[rng.integers(len(_SOILS))] * np.exp(rng.normal(0, 0.03, 3))
    gains = (wanted / np.maximum(cv2.mean(picture, soil)[:3], 20) - 1).astype(np.float32)
    # The edge is soft, or it would give every plant's outline away.
    picture *= 1 + gains * cv2.GaussianBlur(soil.astype(np.float32), (0, 0), 0.9)[..., None]


def _mulch(
    rng: np.random.Generator,
    picture: np.ndarray,
    mask: np.ndarray,
    centre: np.ndarray,
    along: np.ndarray,
    half_px: float,
) -> None:
    side = len(mask)
    y, x = np.ogrid[:side, :side]
    off = np.abs((x - centre[0]) * along[1] - (y - centre[1]) * along[0])
    ragged = rng.uniform(0, 2) * _noise(rng, side, rng.integers(3, 14))
    cover = np.clip((half_px - off + ragged) / rng.uniform(1, 3), 0, 1)
    creases = np.abs(_noise(rng, side, rng.integers(4, 24)) + 0.3 * _noise(rng, side, 40))
    glint = np.clip(1 - creases * 5, 0, 1) * 110 + 16 * _noise(rng, side, 6)
    film = _FILMS[rng.integers(len(_FILMS))] + glint[..., None] * rng.random() ** 2
    picture += (film - picture) * cover[..., None] * rng.uniform(0.9, 1)
    mask[cover > 0.5] = SOIL


def _paste(
    rng: np.random.Generator,
    picture: np.ndarray,
    mask: np.ndarray,
    plant: np.ndarray,
    place: np.ndarray,
    size_px: float,
    value: int,
    tint: np.ndarray,
    shadow: tuple[np.ndarray, float],
) -> None:
    low, high = (np.clip(place + way * (size_px + 2), 0, len(mask)).astype(int) for way in (-1, 1))
    if (high <= low).any():
        return
    scale = size_px / max(plant.shape[:2])
    if scale < 0.8:
        plant = cv2.GaussianBlur(plant, (0, 0), 0.35 / scale)
        plant[[0, -1], :, 3] = plant[:, [0, -1], 3] = 0
    middle = np.array(plant.shape[1::-1]) / 2
    warp = cv2.getRotationMatrix2D(middle.tolist(), rng.uniform(0, 360), scale)
    warp[:, 2] += place - low - middle
    size, part = (high - low).tolist(), np.s_[low[1] : high[1], low[0] : high[0]]
    moved = cv2.warpAffine(plant, warp, size, borderMode=cv2.BORDER_REPLICATE)
    alpha = moved[..., 3:] / np.float32(255)
    shift = np.column_stack([np.eye(2), shadow[0] * size_px])
    shade = cv2.blur(cv2.warpAffine(alpha, shift, size), (3, 3))
    picture[part] *= 1 - shadow[1] * shade[..., None]
    picture[part] += (cv2.transform(moved[..., :3].copy(), tint) - picture[part]) * alpha
    mask[part][alpha[..., 0] > 0.5] = value
