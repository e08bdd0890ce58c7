"""Parameters that several steps share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from geotobacco.core.errors import Refusal
from geotobacco.steps.definition import About

File = str | Path

Overwrite = Annotated[bool, About("Replace outputs that already exist.")]
Threads = Annotated[int | None, About("Cores to use. By default, all.", "N", (1, 256))]
Device = Annotated[
    Literal["auto", "cpu", "cuda", "mps"],
    About("Where PyTorch runs, for training and .safetensors models. An .onnx runs on the CPU."),
]
Bands = Annotated[
    str | None,
    About("Numbers of the red, green and blue bands, if the file does not say.", "R,G,B"),
]
Crs = Annotated[
    str | None, About("The imagery's coordinate system, if the file's is missing or wrong.", "CRS")
]
PixelSize = Annotated[
    float | None, About("For plain photos: the ground size of one pixel.", "METRES", (1e-5, 1000))
]
CreationOptions = Annotated[
    Sequence[str], About("A GeoTIFF creation option for the class raster.", "NAME=VALUE")
]
WeedModel = Annotated[File | None, About("A weed model. By default, the bundled one.", "FILE")]

Rate = Annotated[float, About("Rate of tank mix where the sprayer is on.", "N", (0.001, 20_000))]
Unit = Annotated[Literal["L/ha", "gal/ac", "L/mu"], About("The unit of the rate.")]
JobKind = Annotated[
    Literal["selective", "fallow"],
    About("Selective sprays the weeds, and may hit crop. Fallow sprays every plant."),
]
Boundary = Annotated[
    File | None, About("The field's outline: KML, shapefile, GeoPackage or GeoJSON.", "VECTOR")
]
WholeImage = Annotated[bool, About("Take all that the imagery shows as the field.")]
Exclude = Annotated[Sequence[File], About("Polygons that must not be sprayed.", "VECTOR")]
Buffer = Annotated[
    float | None,
    About("Distance to spray around each weed. By default 3, or 0.5 with RTK.", "METRES", (0, 50)),
]
Rtk = Annotated[bool, About("Both the imagery and the sprayer are positioned by RTK.")]
NoHoles = Annotated[bool, About("Cut zones open, for a terminal that fails on holes.")]


def destination(path: File, *suffixes: str) -> Path:
    if Path(path).suffix.lower() not in suffixes:
        raise Refusal(f"The destination {path} must end in {' or '.join(suffixes)}.")
    return Path(path)
