"""Results as plain text."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree

_SCORE_NAMES = {"miou": "mIoU", "iou": "IoU", "psnr": "PSNR", "ssim": "SSIM"}


def table(rows: Mapping[str, object]) -> str:
    """Names beside values, without the rows that are empty."""
    width = max(map(len, rows)) + 2
    return "\n".join(
        name.ljust(width) + str(value).replace("\n", "\n" + " " * width)
        for name, value in rows.items()
        if value
    )


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """With the byte order mark that Excel needs."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def write_xml(path: Path, root: Element) -> None:
    with path.open("wb") as file:
        ElementTree(root).write(file, "UTF-8", xml_declaration=True)


def scores_text(scores: Mapping[str, float | None]) -> str:
    return ", ".join(
        " ".join(_SCORE_NAMES.get(word, word) for word in name.split("_")) + f" {value:.3f}"
        for name, value in scores.items()
        if value is not None
    )
