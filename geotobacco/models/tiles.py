"""From a runtime's scores to one class per pixel."""

import cv2
import numpy as np

from geotobacco.models.card import STRIDE_PX, Card
from geotobacco.models.files import Runtime


def padded(side_px: int, card: Card) -> int:
    """The side of the input that labels ``side_px`` pixels, starting one margin before them."""
    return -(-(side_px + 2 * card.margin_px) // STRIDE_PX) * STRIDE_PX


def best_class(scores: np.ndarray, card: Card) -> np.ndarray:
    """Background where it scores highest. Elsewhere, the best of the rest by the card's preference.

    ``argmax`` over every pixel would take half as long as the whole network.
    """
    where = np.flatnonzero(scores[1:].max(axis=0) > scores[0])
    rows, columns = np.divmod(where, scores.shape[2])
    classes = np.zeros(scores.shape[1:], np.uint8)
    classes.flat[where] = 1 + (scores[1:, rows, columns].T + card.preference).argmax(axis=1)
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
