"""Model-labelled outlines of tobacco plants, from the boxes that people drew around them."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression

from general import dino

SIDE_PX = 208


def boxes(photo: Path, side_px: int, share: float = 1.0) -> np.ndarray:
    """A mask of the photo's boxes, each shrunk to ``share`` of its width and height."""
    mask = np.zeros((side_px, side_px), bool)
    labels = photo.parents[1] / "labels" / f"{photo.stem}.txt"
    for _, *centre, width, height in np.loadtxt(labels, ndmin=2) * side_px:
        half = np.array([width, height]) * share / 2
        left, top, right, bottom = np.r_[centre - half, centre + half].round().clip(0).astype(int)
        mask[top:bottom, left:right] = True
    return mask


def outlines(photos: list[Path]) -> dict[str, np.ndarray]:
    """A linear head learns the middles of the boxes against their outsides. GrabCut then fits
    its coarse answer to the leaves' edges."""
    pictures = np.stack([np.asarray(Image.open(p).resize((SIDE_PX,) * 2)) for p in photos])
    tokens = np.stack([dino.features(rgb) for rgb in pictures])
    middle = np.stack([boxes(photo, dino.TOKENS, 0.45) for photo in photos])
    outside = ~np.stack([boxes(photo, dino.TOKENS, 1.1) for photo in photos])
    used = middle | (outside & (np.random.default_rng(0).random(outside.shape) < 0.3))
    head = LogisticRegression(C=0.002, class_weight="balanced", max_iter=200)
    head.fit(tokens[used].astype(np.float32), middle[used])
    inside = np.stack([boxes(photo, SIDE_PX) for photo in photos])
    found = []
    for rgb, each, box in zip(pictures, tokens, inside, strict=True):
        coarse = head.predict_proba(each.reshape(-1, each.shape[-1]))[:, 1].reshape(each.shape[:2])
        likely = cv2.resize(coarse, box.shape, interpolation=cv2.INTER_CUBIC) * box
        found.append(_fitted(rgb, likely))
    return {"pictures": pictures, "boxes": inside, "tobacco": np.stack(found)}


def _fitted(rgb: np.ndarray, likely: np.ndarray) -> np.ndarray:
    sure = cv2.erode((likely > 0.9).view(np.uint8), np.ones((13, 13))) > 0
    ranks = np.array([cv2.GC_BGD, cv2.GC_PR_BGD, cv2.GC_PR_FGD], np.uint8)
    guess = np.where(sure, np.uint8(cv2.GC_FGD), ranks[np.digitize(likely, [0.05, 0.7])])
    if (likely > 0.7).sum() > 20:
        cv2.setRNGSeed(0)
        cv2.grabCut(rgb, guess, None, None, None, 2, cv2.GC_INIT_WITH_MASK)
    return cv2.morphologyEx(guess % 2, cv2.MORPH_OPEN, np.ones((3, 3))) > 0
