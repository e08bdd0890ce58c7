"""From a runtime's scores to one class per pixel."""

import cv2
import numpy as np

from geotobacco.models.card import STRIDE_PX, Card
from geotobacco.models.files import Runtime

#: So many rows of scores stay in the processor's cache.
_STRIP_PX = 128


def padded(side_px: int, card: Card) -> int:
    """The side of the input that labels ``side_px`` pixels, starting one margin before them."""
    return -(-(side_px + 2 * card.margin_px) // STRIDE_PX) * STRIDE_PX


def best_class(scores: np.ndarray, card: Card) -> np.ndarray:
    """NumPy's ``argmax`` would take half as long as the whole network."""
    classes = np.zeros(scores.shape[1:], np.uint8)
    for top in range(0, len(classes), _STRIP_PX):
        rows, strip = classes[top : top + _STRIP_PX], scores[:, top : top + _STRIP_PX]
        best, *others = (s + p if p else s for s, p in zip(strip, card.preference, strict=True))
        for value, score in enumerate(others, 1):
            np.maximum(rows, (score > best).view(np.uint8) * np.uint8(value), out=rows)
            best = np.maximum(best, score) if value < len(others) else best
    return classes


def picture_scores(runtime: Runtime, card: Card, pixels: np.ndarray) -> np.ndarray:
    """Class scores (CHW) of a picture that is already in memory."""
    (height, width), tile, margin = pixels.shape[:2], card.tile_px, card.margin_px
    after = margin + STRIDE_PX
    framed = cv2.copyMakeBorder(
        pixels, margin, after, margin, after, cv2.BORDER_CONSTANT, value=card.fill
    )
    scores = np.empty((len(card.classes), height, width), np.float32)
    for top in range(0, height, tile):
        for left in range(0, width, tile):
            part = scores[:, top : top + tile, left : left + tile]
            rows, columns = part.shape[1:]
            seen = framed[top : top + padded(rows, card), left : left + padded(columns, card)]
            part[:] = runtime(seen.copy())[:, margin : margin + rows, margin : margin + columns]
    return scores
