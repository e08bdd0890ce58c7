"""What a format is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from geotobacco.core.passes import Workers
from geotobacco.prescription.fitting import Limits
from geotobacco.prescription.plan import Plan
from geotobacco.prescription.zones import Zones
from geotobacco.raster.preview import Preview


@dataclass(frozen=True)
class Options:
    """What the user said about the files. None leaves it to the target."""

    max_polygons: int | None = None
    max_vertices: int | None = None
    no_holes: bool = False
    cell_size: float | None = None
    isoxml_layout: str = "grid-1"
    isoxml_version: str = "3.3"


@dataclass(frozen=True)
class Request:
    plan: Plan
    zones: Zones
    #: Where to write each of the target's files, in the table's order.
    paths: tuple[Path, ...]
    limits: Limits
    options: Options
    workers: Workers
    preview: Preview | None


@dataclass(frozen=True)
class Written:
    #: As they were read back from the files, with rates in the plan's unit.
    zones: Zones
    #: What the files were meant to spray, in the plan's unit times square metres.
    volume: float
    #: The diagonal of the cells, for a grid.
    cell_m: float = 0


Format = Callable[[Request], Written]
