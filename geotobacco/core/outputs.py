"""Outputs that appear whole or not at all, and never replace a file unasked."""

import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from geotobacco.core.errors import Refusal

Sources = Sequence[str | os.PathLike[str] | None]

RECORD_PREFIX = ".geotobacco-"
_STAGE = RECORD_PREFIX + "unfinished-"
_UNFINISHED = "unfinished-"
_OUTDATED = ".outdated"
_FULL_BELOW_BYTES = 256 * 1024


@dataclass(frozen=True)
class Stage:
    """A hidden folder in which outputs are written before they take their names."""

    folder: Path

    def __getitem__(self, name: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.with_name(_UNFINISHED + path.name)


@contextmanager
def outputs(
    folder: Path,
    names: Sequence[str],
    overwrite: bool,
    sources: Sources = (),
) -> Iterator[Stage]:
    """Stage the named files, and move them into ``folder``, in order, when the block ends well.

    A hidden file is a record of ours, which needs no leave to be replaced.
    """
    shown = [folder / name for name in names if not Path(name).name.startswith(RECORD_PREFIX)]
    _check([file for path in shown for file in family(path)], overwrite, sources)
    made = list(takewhile(lambda path: not path.exists(), [folder, *folder.parents]))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _stage(folder) as stage:
            yield stage
            for name in names:
                _publish(stage[name], folder / name)
    except OSError as error:
        raise _unwritable(folder, error) from error
    finally:
        for path in made:
            with suppress(OSError):
                path.rmdir()


def retire(paths: Sequence[Path], sources: Sources) -> None:
    """Rename outputs that are about to be replaced, unless one is also an input.

    A run that then fails neither loses them nor leaves them looking current.
    """
    files = dict.fromkeys(f for path in paths for f in reversed(family(path)) if f.is_file())
    if not any(is_input(file, sources) for file in files):
        for file in files:
            try:
                file.replace(file.with_name(file.name + _OUTDATED))
            except OSError as error:
                raise _unwritable(file.parent, error) from error


def family(path: Path) -> list[Path]:
    """A file after the side files that belong to it, which would mislead if they outlived it."""
    suffix = path.suffix.lower()
    if suffix == ".shp":
        sides = (".shx", ".dbf", ".prj", ".cpg", ".qix", ".sbn", ".sbx")
        return [*(path.with_suffix(side) for side in sides), path]
    endings = ("-wal", "-shm") if suffix == ".gpkg" else (".aux.xml", ".ovr")
    return [*(path.with_name(path.name + ending) for ending in endings), path]


def is_input(file: Path, sources: Sources) -> bool:
    inputs = (os.fspath(source).partition("|layername=")[0] for source in sources if source)
    return any(os.path.exists(source) and file.samefile(source) for source in inputs)


def _check(files: list[Path], overwrite: bool, sources: Sources) -> None:
    existing = list(filter(os.path.exists, reversed(files)))
    for file in existing:
        if is_input(file, sources):
            raise Refusal(f"{file} is an input and would be replaced. Choose another destination.")
        if file.is_dir():
            raise Refusal(f"{file} is a folder. Give the name of a file.")
    if existing and not overwrite:
        raise Refusal(f"{existing[0]} already exists. Pass --overwrite, or choose another name.")


def _unwritable(folder: Path, error: OSError) -> Refusal:
    return Refusal(
        f"Could not write to {folder}: {error.strerror or error}. Check that the disk has "
        "space, that you may write there, and that no other program has the files open."
    )


def _publish(staged: Path, path: Path) -> None:
    if not staged.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    for new, old in zip(family(staged), family(path), strict=True):
        if new.exists():
            new.replace(old)
        else:
            old.unlink(missing_ok=True)
        old.with_name(old.name + _OUTDATED).unlink(missing_ok=True)


@contextmanager
def _stage(folder: Path) -> Iterator[Stage]:
    for abandoned in folder.glob(_STAGE + "*"):
        with suppress(Timeout):  # Its run is still going.
            with FileLock(abandoned / "lock", timeout=0):
                pass
            shutil.rmtree(abandoned, ignore_errors=True)
    # Not mkdtemp: its folder is private, and on Windows files stay so after they are moved.
    stage = folder / f"{_STAGE}{uuid.uuid4().hex[:8]}"
    stage.mkdir()
    try:
        with FileLock(stage / "lock"):
            yield Stage(stage)
    except Exception as error:
        # GDAL and SQLite report a full disk in many ways, few of which say so.
        if shutil.disk_usage(folder).free < _FULL_BELOW_BYTES:
            raise Refusal(
                f"The disk that holds {folder} is full. Free some space, or write elsewhere."
            ) from error
        raise
    finally:
        shutil.rmtree(stage, ignore_errors=True)
