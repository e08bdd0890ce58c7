"""The options that describe a job, a sprayer and its files, for the steps that share them."""

from collections.abc import Sequence
from typing import Annotated, Literal, TypedDict

from geotobacco.core.units import MAX_RATE
from geotobacco.prescription.presets import PRESETS
from geotobacco.prescription.targets import TARGETS
from geotobacco.steps import options as o
from geotobacco.steps.definition import About
from geotobacco.steps.model_options import ModelOptions

Rate = Annotated[
    float,
    About(
        "Rate of tank mix where the sprayer is on.",
        "N",
        (0.001, MAX_RATE),
        label="Rate of tank mix",
    ),
]
Units = Literal["L/ha", "gal/ac", "L/mu"]
Unit = Annotated[Units, About("The unit of the rate, and of all that the report shows.")]
JobKind = Annotated[
    Literal["selective", "non-selective", "fallow"],
    About(
        "Selective sprays the weeds, and may hit crop. Non-selective keeps clear of the crop. "
        "Fallow sprays every plant."
    ),
]
Target = Annotated[
    str,
    About(
        f"What to write the files for: {', '.join(TARGETS)}.",
        "TARGET",
        label="Terminal",
        choices=tuple(TARGETS),
    ),
]


def _rare(text: str, value: str, least: float, greatest: float, label: str | None = None) -> About:
    return About(text, value, (least, greatest), label=label, advanced=True)


class _Outline(TypedDict, total=False):
    boundary: o.Boundary
    whole_image: Annotated[
        bool,
        About(
            "Take all that the imagery shows as the field.",
            label="No boundary: the whole image is the field",
        ),
    ]


class PlaceOptions(TypedDict, total=False):
    field: o.FieldName
    exclude: Annotated[
        Sequence[o.File],
        About(
            "Ground that must not be sprayed: polygons, lines or points.",
            "VECTOR",
            label="No-spray zones",
            kind="vector",
        ),
    ]
    exclude_buffer: Annotated[
        Sequence[float],
        _rare(
            "Distance to keep from the exclusions: one for all, or one for each.",
            "METRES",
            0,
            1000,
            "Distance from no-spray zones",
        ),
    ]
    gcj02: o.Gcj02


class MachineOptions(TypedDict, total=False):
    machine: Annotated[
        o.File | None,
        About(
            f"The sprayer: {', '.join(PRESETS)} or a TOML profile. "
            "With none, zones follow the buffers exactly.",
            "PRESET|FILE",
            label="Sprayer",
            kind="file",
            suffixes=(".toml",),
            presets=tuple(PRESETS),
        ),
    ]
    section_width: Annotated[
        float | None, _rare("The width that one valve wets.", "METRES", 0.05, 60)
    ]
    sections: Annotated[int | None, _rare("How many sections the boom has.", "N", 1, 1000)]
    speed: Annotated[float | None, _rare("Speed while spraying.", "KM/H", 0.1, 100)]
    valve_delay: Annotated[
        float | None, _rare("How long a valve takes to switch.", "SECONDS", 0, 10)
    ]
    cycle_time: Annotated[
        float | None, _rare("How often the terminal reads the map.", "SECONDS", 0.001, 10)
    ]
    accuracy: Annotated[
        float | None,
        _rare("The sprayer's position error.", "METRES", 0, 50, "Sprayer's position error"),
    ]
    tank: Annotated[float | None, _rare("The size of the tank.", "LITRES", 0.1, 100_000)]
    flies: Annotated[
        bool,
        About(
            "The sprayer is a drone, whose swath is its section.",
            label="The sprayer flies",
            advanced=True,
        ),
    ]
    heading: Annotated[
        float | None,
        _rare(
            "Direction of travel, clockwise from true north. "
            "By default, the AB line or the longest edge.",
            "DEGREES",
            -360,
            360,
        ),
    ]
    ab_line: Annotated[
        o.File | None,
        About(
            "The line that the sprayer follows.",
            "VECTOR",
            label="AB line",
            kind="vector",
            advanced=True,
        ),
    ]


class JobOptions(_Outline, PlaceOptions, MachineOptions, total=False):
    rtk: Annotated[
        bool,
        About(
            "Both the imagery and the sprayer are positioned by RTK.",
            label="Both the imagery and the sprayer have RTK",
        ),
    ]
    buffer: Annotated[
        float | None,
        About(
            "Distance to spray around each weed. "
            "By default the position error: about 3, or 0.5 with RTK.",
            "METRES",
            (0, 50),
        ),
    ]
    crop_margin: Annotated[
        float | None,
        _rare(
            "In a non-selective job, the distance to keep from the crop. "
            "Never less than the position error.",
            "METRES",
            0,
            50,
        ),
    ]
    rate_step: Annotated[
        Sequence[str],
        About(
            "A higher rate from this weed cover up.",
            "PERCENT=RATE",
            label="Rate steps",
            advanced=True,
        ),
    ]
    shift: Annotated[
        str | None,
        About(
            "Metres from a point in the imagery to where it really is.", "EAST,NORTH", advanced=True
        ),
    ]
    control_points: Annotated[
        o.File | None,
        About(
            "Points known in the imagery and on the ground: a CSV of image_lat, image_lon, "
            "true_lat and true_lon, or lines from one to the other.",
            "FILE",
            kind="file",
            advanced=True,
        ),
    ]
    traced_on_imagery: Annotated[
        bool,
        About(
            "The boundary and exclusions were drawn over the imagery, so align them with it.",
            advanced=True,
        ),
    ]
    imagery_accuracy: Annotated[
        float | None,
        _rare(
            "The imagery's position error, after any alignment.",
            "METRES",
            0,
            50,
            "Imagery's position error",
        ),
    ]
    name: Annotated[
        str | None,
        About(
            "The field's name on the terminal. By default, the boundary's.", "TEXT", advanced=True
        ),
    ]
    no_holes: o.NoHoles
    overrule: Annotated[
        bool,
        About(
            "Use a map that failed its self-check, after looking at it. The sheet will say so.",
            label="Overrule a failed self-check",
            advanced=True,
        ),
    ]


class FileOptions(TypedDict, total=False):
    max_polygons: Annotated[
        int | None, _rare("The most polygons that the terminal takes.", "N", 1, 10_000_000)
    ]
    max_vertices: Annotated[
        int | None, _rare("The most vertices that the terminal takes.", "N", 5, 100_000_000)
    ]
    cell_size: Annotated[
        float | None,
        _rare("The side of a grid's cells, or of a crew's plots.", "METRES", 0.1, 1000),
    ]
    isoxml_layout: Annotated[
        Literal["grid-1", "grid-2", "polygons"] | None,
        About("How ISOXML holds the map. By default grid-1.", label="ISOXML layout", advanced=True),
    ]
    isoxml_version: Annotated[
        Literal["3.3", "4.3"] | None,
        About("The version of ISOXML. By default 3.3.", label="ISOXML version", advanced=True),
    ]


class ExportOptions(FileOptions, total=False):
    dose: Annotated[
        float | None,
        _rare(
            "Litres or kilograms of product per hectare, acre or mu, for the report.",
            "N",
            1e-6,
            20_000,
        ),
    ]
    price: Annotated[
        float | None, _rare("The price of a litre or kilogram of product.", "N", 0, 1e9)
    ]


class SprayOptions(JobOptions, ExportOptions, ModelOptions, total=False):
    pass


class PatternOptions(PlaceOptions, MachineOptions, FileOptions, total=False):
    pass
