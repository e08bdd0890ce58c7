"""Classes and weed cover for a folder of plain photos."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from geotobacco.core.errors import Refusal
from geotobacco.core.files import files_below
from geotobacco.core.outputs import Stage
from geotobacco.core.passes import Workers
from geotobacco.core.text import write_csv
from geotobacco.raster.imagery import Imagery
from geotobacco.raster.source import Source
from geotobacco.weeds.segmentation import Cover, Segmenter

TABLE = "cover.csv"


def photo_outputs(folder: Path, destination: Path) -> dict[str, Path]:
    """Each photo under the name of its class raster, in the photos' own tree."""
    ours = destination.resolve()
    photos = {
        f"{photo.relative_to(folder).as_posix()}.classes.tif": photo
        for photo in files_below(folder)
        if not (photo.name.endswith(".classes.tif") and ours in photo.resolve().parents)
    }
    if not photos:
        raise Refusal(f"{folder} holds no photos. Give a folder of JPEG, PNG or TIFF files.")
    return photos


def segment_photos(
    photos: dict[str, Path],
    open_photo: Callable[[Source], Imagery],
    segmenter: Segmenter,
    stage: Stage,
    workers: Workers,
) -> Cover:
    """Write every photo's classes and the table. Return the cover over all of them."""

    def segment(_: None, name: str) -> Cover:
        with Source(photos[name]) as source:
            return segmenter.write(open_photo(source), stage[name])[0]

    # A photo may be a single tile, so several are under way at once. These threads only hand
    # tiles to the workers and write the results.
    with ThreadPoolExecutor(workers.count) as writers:
        covers = list(Workers(writers, workers.count).run(segment, None, list(photos), "Photos"))
    rows = []
    for name, cover in zip(photos, covers, strict=True):
        image = name.removesuffix(".classes.tif")
        figures = (cover.seen_area_m2, cover.crop_cover_percent, cover.weed_cover_percent)
        # A spreadsheet would run such a name as a formula. This is the same path.
        safe = f"./{image}" if image[0] in "=+-@\t\r" else image
        rows.append([safe, *(round(value, 4) for value in figures)])
    write_csv(stage[TABLE], ["image", "area_m2", "crop_cover_percent", "weed_cover_percent"], rows)
    return Cover.of(
        covers[0].method,
        covers[0].pixel_size_m,
        sum(cover.seen_area_m2 for cover in covers),
        sum(cover.crop_area_m2 for cover in covers),
        sum(cover.weed_area_m2 for cover in covers),
    )
