"""A teacher's opinion of unlabelled imagery, as examples for a small model to learn from."""

from collections.abc import Sequence

import cv2
import numpy as np

from geotobacco.core.classes import NO_DATA
from geotobacco.core.passes import Workers
from geotobacco.datasets.example import Example
from geotobacco.models.engine import Engine, on_picture
from geotobacco.models.ensemble import Line


def taught(
    pictures: Sequence[Example], engine: Engine, zoom: float, workers: Workers
) -> list[Example]:
    """``zoom`` is the number of the student's pixels to one of the pictures', along each side."""
    return list(workers.run(_label, (engine, zoom), pictures, "Asking the teacher"))


def _label(settings: tuple[Engine, float], picture: Example) -> Example:
    engine, zoom = settings
    size = [max(1, round(side * zoom)) for side in picture.mask.shape[::-1]]
    how = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
    planes = on_picture(engine, Line.odds, picture.rgb)
    odds = cv2.resize(cv2.merge(list(planes)), size, interpolation=how)
    hidden = cv2.resize(picture.mask, size, interpolation=cv2.INTER_NEAREST) == NO_DATA
    mask = odds.argmax(axis=2).astype(np.uint8)
    odds[hidden], mask[hidden] = 0, NO_DATA
    return Example(cv2.resize(picture.rgb, size, interpolation=how), mask, odds)
