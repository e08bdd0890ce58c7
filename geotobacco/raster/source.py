"""Opening raster files, from many threads, with GDAL's failures put as refusals."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from geotobacco.core.errors import Refusal
from geotobacco.core.files import existing

_LOCK = threading.Lock()


@contextmanager
def gdal_settings() -> Iterator[None]:
    """Goes around a whole step, since warning filters are not safe to change in its threads."""
    # GDAL's own cache would grow to 5% of the machine's memory, for blocks read only once.
    with rasterio.Env(GDAL_CACHEMAX=24 << 20), warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        yield


def block_bytes(dataset: DatasetReader, row: int, column: int) -> tuple[int, int]:
    """Where a GeoTIFF keeps a block: its offset and size. Zeros if it is not there."""
    offset, size = (
        int(dataset.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", 1) or 0)
        for item in ("OFFSET", "SIZE")
    )
    return offset, size


class Source:
    """A raster file. A GDAL dataset serves one thread at a time, so this lends out several."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._idle: list[DatasetReader] = []
        self._closed = False

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return type(self), (self.path,)

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *_: object) -> None:
        with _LOCK:
            self._closed = True
            while self._idle:
                self._idle.pop().close()

    @contextmanager
    def dataset(self) -> Iterator[DatasetReader]:
        with _LOCK:
            dataset = self._idle.pop() if self._idle else self._open()
        try:
            # A JPEG photo that is cut short is otherwise read as grey.
            with rasterio.Env(GDAL_ERROR_ON_LIBJPEG_WARNING=True):
                yield dataset
        except RasterioError as error:
            raise Refusal(
                f"{self.path} is damaged or cut short ({error.__cause__ or error}). "
                "Copy or export it again."
            ) from error
        finally:
            with _LOCK:
                if self._closed:
                    dataset.close()
                else:
                    self._idle.append(dataset)

    def _open(self) -> DatasetReader:
        try:
            return rasterio.open(existing(self.path).absolute(), sharing=False)
        except RasterioError as error:
            raise Refusal(
                f"{self.path} is not a raster, or is damaged or cut short. Give a GeoTIFF, a VRT "
                "or a photo, and copy or export it again if it is one."
            ) from error
