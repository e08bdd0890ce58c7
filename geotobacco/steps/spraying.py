"""From weeds, or straight from an orthomosaic, to a prescription."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from geotobacco.core.errors import Refusal
from geotobacco.steps import options as o
from geotobacco.steps.definition import About, step

if TYPE_CHECKING:
    from geotobacco.prescription.planning import Prescription
    from geotobacco.prescription.sheet import Summary

CLASSES, WEEDS = "classes.tif", "weeds.gpkg"
#: In the order in which they appear, so that a summary means that all the rest is there.
RESULTS = (PLAN, SHAPEFILE, REPORT, SUMMARY) = (
    "prescription.gpkg",
    "prescription.shp",
    "report.html",
    "summary.json",
)

SHOWN = {CLASSES: "classes", SHAPEFILE: "prescription", WEEDS: "weeds", REPORT: "report"}


def _spray_results(paths: Mapping[str, Any]) -> list[Path]:
    return [Path(paths["outdir"], name) for name in RESULTS]


def _plan_and_shapefile(paths: Mapping[str, Any]) -> list[Path]:
    shapefile = Path(paths["dst"])
    return [shapefile.with_suffix(".gpkg"), shapefile.with_suffix(".shp")]


@step("spray", "Make a spray map", o.START, perishable=_spray_results)
def spray(
    ortho: Annotated[
        o.File, About("The orthomosaic of the field.", label="Orthomosaic", kind="raster")
    ],
    outdir: Annotated[o.File, o.results_folder(SHOWN)],
    *,
    rate: o.Rate,
    unit: o.Unit,
    job: o.JobKind,
    boundary: o.Boundary = None,
    whole_image: o.WholeImage = False,
    exclude: o.Exclude = (),
    buffer: o.Buffer = None,
    rtk: o.Rtk = False,
    no_holes: o.NoHoles = False,
    extent: o.Extent = None,
    model: o.WeedModel = None,
    pixel_size: o.PixelSize = None,
    bands: o.Bands = None,
    crs: o.Crs = None,
    co: o.CreationOptions = (),
    device: o.Device = "auto",
    threads: o.Threads = None,
    overwrite: o.Overwrite = False,
) -> "Summary":
    """Turn an orthomosaic into a spot-spray prescription and a report."""
    from geotobacco.core.outputs import outputs
    from geotobacco.core.passes import local_workers
    from geotobacco.prescription import sheet
    from geotobacco.prescription.findings import Findings
    from geotobacco.prescription.job import read_job
    from geotobacco.prescription.planning import write_prescription
    from geotobacco.raster.source import Source
    from geotobacco.vector.boundary import parse_extent
    from geotobacco.weeds.patches import write_patches
    from geotobacco.weeds.segmentation import Segmenter, suitable_imagery
    from geotobacco.weeds.suitability import open_weed_model

    asked = read_job(job, rate, unit, boundary, whole_image, exclude, buffer, rtk)
    opened, sources = open_weed_model(model), [ortho, boundary, model, *exclude]
    with (
        outputs(Path(outdir), [CLASSES, WEEDS, *RESULTS], overwrite, sources) as stage,
        local_workers(threads) as workers,
    ):
        with Source(Path(ortho)) as source:
            imagery = suitable_imagery(source, opened.card, bands, crs, pixel_size)
            part = parse_extent(extent, imagery.grid.crs) if extent else None
            cover, preview = Segmenter.of(opened, workers, device, co).write(
                imagery, stage[CLASSES], workers, asked.boundary, part
            )
        asked = asked.within(part) if part else asked
        if imagery.grid.crs:
            write_patches(stage[CLASSES], stage[WEEDS], workers)
            findings = Findings(stage[WEEDS], stage[CLASSES], job)
            figures = write_prescription(
                findings, asked, stage[SHAPEFILE], stage[PLAN], not no_holes, workers
            )
            summary = sheet.Summary(
                **vars(figures),
                imagery=Path(ortho).name,
                model=opened.path.name if model else "bundled",
                pixel_size_m=cover.pixel_size_m,
                weed_area_m2=cover.weed_area_m2,
                weed_cover_percent=cover.weed_cover_percent,
                crop_cover_percent=cover.crop_cover_percent,
            )
            picture = sheet.draw_map(stage[PLAN], preview)
            sheet.write_report(stage[REPORT], summary, opened.card, picture)
            sheet.write_summary(stage[SUMMARY], summary)
            return summary
    raise Refusal(
        f"{ortho} is a plain photo with no place on the ground, so it gives no prescription, only "
        f"{Path(outdir, CLASSES)}. {cover}"
    )


@step("prescribe", "Make a prescription from weeds", o.STAGES, perishable=_plan_and_shapefile)
def prescribe(
    weeds: Annotated[
        o.File,
        About(
            "Weed polygons, from `vectorize` or from elsewhere.", kind="vector", has_companions=True
        ),
    ],
    dst: Annotated[
        o.File,
        About(
            "The shapefile (.shp). Its plan (.gpkg) goes beside it.",
            is_output=True,
            label="Prescription",
            kind="vector",
            suffixes=(".shp",),
            shows={"": "prescription"},
        ),
    ],
    *,
    rate: o.Rate,
    unit: o.Unit,
    job: o.JobKind,
    boundary: o.Boundary = None,
    whole_image: o.WholeImage = False,
    exclude: o.Exclude = (),
    buffer: o.Buffer = None,
    rtk: o.Rtk = False,
    no_holes: o.NoHoles = False,
    classes: Annotated[
        o.File | None, About("The class raster, which a fallow job needs.", "FILE", kind="raster")
    ] = None,
    threads: o.Threads = None,
    overwrite: o.Overwrite = False,
) -> "Prescription":
    """Turn weed polygons into a prescription shapefile."""
    from geotobacco.core.outputs import outputs
    from geotobacco.core.passes import local_workers
    from geotobacco.prescription.findings import Findings
    from geotobacco.prescription.job import read_job
    from geotobacco.prescription.planning import write_prescription

    asked = read_job(job, rate, unit, boundary, whole_image, exclude, buffer, rtk)
    names = [path.name for path in _plan_and_shapefile({"dst": dst})]
    with (
        outputs(Path(dst).parent, names, overwrite, [weeds, boundary, *exclude]) as stage,
        local_workers(threads) as workers,
    ):
        findings = Findings(weeds, Path(classes) if classes else None, job)
        plan, shapefile = (stage[name] for name in names)
        return write_prescription(findings, asked, shapefile, plan, not no_holes, workers)
