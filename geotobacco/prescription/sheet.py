"""The operator's sheet, and its figures for programs."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from geotobacco.core.classes import COLOURS, WEED
from geotobacco.core.units import length
from geotobacco.models.card import Card
from geotobacco.prescription.planning import Prescription
from geotobacco.raster.preview import Preview
from geotobacco.report.maps import Map
from geotobacco.report.page import write_page
from geotobacco.vector.layers import open_layer

SPRAYED, KEEP_OUT, UNSEEN = (40, 120, 255), (255, 200, 0), (120, 60, 200)


@dataclass(frozen=True)
class Summary(Prescription):
    #: File names, without their folders.
    imagery: str
    model: str
    pixel_size_m: float
    weed_area_m2: float
    weed_cover_percent: float
    crop_cover_percent: float


def write_summary(path: Path, summary: Summary) -> None:
    path.write_text(json.dumps(asdict(summary), indent=2) + "\n", encoding="utf-8")


def draw_map(plan: Path, preview: Preview) -> Map:
    boundary = open_layer(plan, "boundary").read()[0]
    picture = Map(boundary)
    picture.show(preview)
    zones = open_layer(plan, "zones").batches("RATE")
    picture.shade((polygons[rates > 0] for polygons, rates in zones), SPRAYED, 0.33)
    for name, colour in (("unseen", UNSEEN), ("keep_out", KEEP_OUT)):
        picture.shade([open_layer(plan, name).read()[0]], colour, 0.5)
    weeds = open_layer(plan, "weeds").batches()
    picture.shade((polygons for polygons, _ in weeds), COLOURS[WEED], 0.25)
    picture.shade([np.asarray(boundary)], (20, 20, 20), 0)
    return picture


def write_report(path: Path, summary: Summary, card: Card, picture: Map) -> None:
    legend = {"Sprayed": SPRAYED, "Weeds": COLOURS[WEED]}
    if summary.keep_out_area_m2:
        legend["Keep out"] = KEEP_OUT
    if summary.unseen_area_m2:
        legend["Not seen, so sprayed"] = UNSEEN
    write_page(path, "spray.html", s=summary, card=card, map=picture, legend=legend, length=length)
