"""A USB stick's folder also holds a terminal's own files. A record tells ours from those."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from geotobacco.core.errors import Refusal
from geotobacco.core.outputs import RECORD_PREFIX, family

RECORD = RECORD_PREFIX + "export.json"


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def ours(folder: Path) -> list[Path]:
    """The files that the last export wrote there, and that nothing has changed since."""
    try:
        record = dict(json.loads((folder / RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        return []
    paths = {folder / str(name): digest for name, digest in record.items()}
    inside = (
        path for path in paths if path.is_file() and folder.resolve() in path.resolve().parents
    )
    is_same = {path: _digest(path) == paths[path] for path in inside}
    # A terminal that has written to one file of a task still needs the others.
    taken = {path.parent for path, same in is_same.items() if not same}
    return [path for path in is_same if path.parent not in taken]


def check_free(folder: Path, names: Sequence[str]) -> None:
    """Sticks ignore letter case, so this does too."""
    own = {str(path).casefold() for path in ours(folder)}
    for name in names:
        wanted = {path.name.casefold() for path in family(folder / name)}
        for path in (folder / name).parent.glob("*"):
            if path.name.casefold() in wanted and str(path).casefold() not in own:
                raise Refusal(
                    f"{path} was not written by GeoTobacco, or has changed since, and may hold a "
                    "terminal's records. Move it somewhere safe, or export to another folder."
                )


def write_record(path: Path, staged: Mapping[str, Path]) -> None:
    """``staged`` has each file under its name on the stick."""
    pairs = (
        pair
        for name, file in staged.items()
        for pair in zip(family(Path(name)), family(file), strict=True)
    )
    record = {name.as_posix(): _digest(file) for name, file in pairs if file.exists()}
    path.write_text(json.dumps(record, indent=1), "utf-8")
