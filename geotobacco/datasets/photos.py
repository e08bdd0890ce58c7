"""Labelled photos, with their labels wherever each tool puts them."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps
from rasterio.windows import Window

from geotobacco.core.classes import CLASS_NAMES, NO_DATA
from geotobacco.core.errors import Refusal
from geotobacco.core.files import files_below
from geotobacco.core.names import Names
from geotobacco.datasets import annotations
from geotobacco.datasets.annotations import Coco, Size
from geotobacco.datasets.example import Example
from geotobacco.datasets.painting import Shape, paint
from geotobacco.datasets.splits import split_of
from geotobacco.raster.areas import window_box

_LABEL_FOLDERS = ("masks", "mask", "labels", "annotations")
_PHOTO_FOLDERS = ("images", "image", "data")
_Labels = Callable[[np.ndarray, Size], np.ndarray]


def in_label_folder(path: Path, root: Path) -> bool:
    return any(part.casefold() in _LABEL_FOLDERS for part in path.relative_to(root).parts)


class PhotoSet:
    def __init__(self, root: Path, photos: list[Path], names: Names) -> None:
        self._root, self._names = root, names
        self._listing = cache(_listing)
        self._yolo_names = cache(annotations.yolo_names)
        stems = {photo.stem.casefold() for photo in photos}
        others = [p for p in files_below(root, (".json",)) if p.stem.casefold() not in stems]
        self._cocos = [Coco(path) for path in others]
        found = {photo: labels for photo in photos if (labels := self._labels(photo))}
        by_folder = {photo: labels for photo in photos if (labels := self._by_folder(photo))}
        self.labelled = found or by_folder

    def examples(self, photos: list[Path], scale: float) -> Iterator[Example]:
        for photo in photos:
            image = _open(photo)
            if image.mode.startswith(("I", "F")):
                raise Refusal(f"{photo} has one band. Training needs red, green and blue.")
            size = [max(1, round(side * scale)) for side in image.size]
            how = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
            rgb = cv2.resize(np.asarray(image.convert("RGB")), size, interpolation=how)
            yield Example(rgb, self.labelled[photo](rgb, image.size))

    def _labels(self, photo: Path) -> _Labels | None:
        names = self._names
        twins = list(self._twin_folders(photo.parent))
        if mask := self._named_like(photo, twins, (".png", ".tif", ".tiff", ".bmp")):
            return lambda _, size: _read_mask(mask, size)
        if labelme := self._named_like(photo, [photo.parent, *twins], (".json",)):
            return _painted(lambda size: annotations.labelme_shapes(labelme, size, names))
        # Splits may reuse file names, so prefer the annotations of the photo's own split.
        split = split_of(photo, self._root)
        for coco in sorted(
            self._cocos, key=lambda each: split_of(each.path, self._root, True) != split
        ):
            if entry := coco.entry(photo):
                return _painted(lambda size: coco.shapes(entry, size, names))  # noqa: B023
        if yolo := self._named_like(photo, [photo.parent, *twins], (".txt",)):
            listed = self._yolo_names(yolo.parent)
            return _painted(lambda size: annotations.yolo_shapes(yolo, size, listed, names))
        return None

    def _by_folder(self, photo: Path) -> _Labels | None:
        value = self._names.find(photo.parent.name)
        if value is None:
            return None
        return _painted(lambda size: [Shape(window_box(Window(0, 0, *size)), value, True)])

    def _twin_folders(self, folder: Path) -> Iterator[Path]:
        """``images/train`` has ``labels/train``, and ``train/images`` has ``train/masks``."""
        folder = folder.absolute()
        for inner in [folder, *folder.parents][:3]:
            if inner.name.casefold() in _PHOTO_FOLDERS:
                siblings = self._listing(inner.parent)
                twins = (siblings[name] for name in _LABEL_FOLDERS if name in siblings)
                yield from (twin / folder.relative_to(inner) for twin in twins)

    def _named_like(
        self, photo: Path, folders: list[Path], suffixes: tuple[str, ...]
    ) -> Path | None:
        names = [(photo.stem + suffix).casefold() for suffix in suffixes]
        listings = map(self._listing, folders)
        return next((each[name] for each in listings for name in names if name in each), None)


def _listing(folder: Path) -> dict[str, Path]:
    return {path.name.casefold(): path for path in folder.glob("*")}


def _painted(shapes_at: Callable[[Size], list[Shape]]) -> _Labels:
    def labels(rgb: np.ndarray, size: Size) -> np.ndarray:
        shapes = shapes_at(size)
        outlined = not any(shape.is_box for shape in shapes) and bool(shapes)
        return paint(shapes, rgb, Window(0, 0, *size), complete=outlined)

    return labels


def _open(path: Path) -> Image.Image:
    try:
        with Image.open(path) as image:
            return ImageOps.exif_transpose(image)
    except (OSError, Image.DecompressionBombError) as error:
        raise Refusal(
            f"{path} cannot be read as a photo ({error}). Replace or remove it."
        ) from error


def _read_mask(path: Path, size: Size) -> np.ndarray:
    image = _open(path)
    if image.size != size:
        raise Refusal(
            f"{path} has {image.width} x {image.height} pixels, and its photo {size[0]} x "
            f"{size[1]}. Save masks at the size of their photos."
        )
    values = np.atleast_3d(np.asarray(image))[..., : 1 if image.mode == "LA" else 3]
    allowed = (*range(len(CLASS_NAMES)), NO_DATA)
    if (values != values[..., :1]).any() or not np.isin(values, allowed).all():
        raise Refusal(
            f"{path} holds colours or values that are not classes. A mask has 0 for soil, "
            "1 for crop, 2 for weed and 255 where there is no label."
        )
    return values[..., 0].astype(np.uint8)
