"""Training a model, and scoring one."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from geotobacco.core.errors import Refusal, require_torch
from geotobacco.core.files import MODEL_SUFFIXES
from geotobacco.steps import options as o
from geotobacco.steps.definition import About, step

if TYPE_CHECKING:
    from geotobacco.weeds.scoring import Evaluation
    from geotobacco.weeds.training import Trained

Data = Annotated[
    o.File,
    About(
        "A folder of labelled imagery, or a labelled orthomosaic.",
        label="Labelled imagery",
        kind="raster",
        or_folder=True,
    ),
]
Labels = Annotated[
    o.File | None,
    About(
        "An orthomosaic's labels: polygons with a class, or a class raster.", "FILE", kind="vector"
    ),
]
Label = Annotated[
    Sequence[str],
    About(
        "What a label means: crop, weed, soil or ignore.",
        "NAME=CLASS",
        label="Label meanings",
        advanced=True,
    ),
]


@step("train weeds", "Train a weed model", o.MODELS)
def train_weeds(
    data: Data,
    model: Annotated[
        o.File,
        About(
            "The .onnx file to write. Its .safetensors goes beside it.",
            is_output=True,
            kind="file",
            suffixes=MODEL_SUFFIXES,
        ),
    ],
    *,
    labels: Labels = None,
    label: Label = (),
    pixel_size: o.PixelSize = None,
    arch: Annotated[
        str,
        About(
            "unet-light, unet-resnet18 or unet-resnet34.",
            "NAME",
            label="Architecture",
            advanced=True,
        ),
    ] = "unet-light",
    start: Annotated[
        str | None,
        About(
            "First weights: a .safetensors model, imagenet or random. By default the bundled "
            "model, or imagenet for another architecture.",
            "FROM",
            label="First weights",
            advanced=True,
        ),
    ] = None,
    steps: Annotated[int, About("Batches to train on.", "N", (1, 10_000_000))] = 2000,
    learning_rate: Annotated[
        float | None, About("By default, the architecture's own.", "N", (1e-7, 1), advanced=True)
    ] = None,
    model_pixel_size: Annotated[
        float | None,
        About(
            "What the model works at. By default 0.0056, or the data's if coarser.",
            "METRES",
            (1e-4, 1),
            advanced=True,
        ),
    ] = None,
    seed: Annotated[
        int, About("The same seed gives the same model.", "N", (0, 999_999), advanced=True)
    ] = 0,
    no_int8: Annotated[
        bool, About("Keep the .onnx in float32, which is slower.", advanced=True)
    ] = False,
    bands: o.Bands = None,
    crs: o.Crs = None,
    device: o.Device = "auto",
    threads: o.Threads = None,
    overwrite: o.Overwrite = False,
) -> "Trained":
    """Train a weed model. Run the same command again to resume."""
    require_torch("Training")
    from geotobacco import nets
    from geotobacco.core.outputs import outputs
    from geotobacco.datasets.labelled import LabelledData, Reading
    from geotobacco.learn.loop import Schedule
    from geotobacco.models.torch_runtime import use_device
    from geotobacco.weeds import training
    from geotobacco.weeds.suitability import check_pixel_size

    device_name = use_device(device, threads)
    path = Path(model)
    names = [path.with_suffix(suffix).name for suffix in MODEL_SUFFIXES]
    checkpoint = path.with_suffix(".checkpoint")
    schedule = Schedule(steps, learning_rate or nets.architecture(arch).learning_rate, seed)
    with outputs(path.parent, names, overwrite, [start]) as stage:
        found = LabelledData(Path(data), Reading(labels, label, pixel_size, bands, crs))
        size_m = found.pixel_size_m(training.training_files(found))
        if size_m is None:
            raise Refusal(
                f"The photos in {data} do not say how large their pixels are on the ground, and "
                "the model must know. Pass --pixel-size in metres, such as 0.003."
            )
        card = training.new_card(arch, model_pixel_size or max(size_m, training.PIXEL_SIZE_M))
        check_pixel_size(size_m, card, found.path)
        examples, validation = training.load(found, card)
        net, card = training.starting_point(card, start, seed)
        name, sets = found.path.resolve().name, [(examples, 1.0)]
        card = card.model_copy(
            update={
                "training_data": (name, *card.training_data),
                "notes": f"Trained on {name}, and measured only on a held-out part of it.",
            }
        )
        net = training.train(net, card, sets, schedule, checkpoint, device_name)
        held_out = (f"{name} (validation)", validation)
        card = training.save(
            net, card, sets, held_out, stage[names[0]], stage[names[1]], not no_int8
        )
    checkpoint.unlink()
    scores = card.scores[held_out[0]]
    return training.Trained(card.precision, card.pixel_size_m, scores, tuple(found.notes()))


@step("evaluate", "Score a model", o.MODELS)
def evaluate(
    model: Annotated[
        o.File, About("A model file, or the word bundled.", kind="file", suffixes=MODEL_SUFFIXES)
    ],
    data: Data,
    *,
    labels: Labels = None,
    label: Label = (),
    pixel_size: o.PixelSize = None,
    bands: o.Bands = None,
    crs: o.Crs = None,
    device: o.Device = "auto",
    threads: o.Threads = None,
) -> "Evaluation":
    """Score a model on labelled data: on its test split, if it has one."""
    from geotobacco.core.passes import local_workers
    from geotobacco.datasets.labelled import LabelledData, Reading
    from geotobacco.weeds.scoring import evaluate_model
    from geotobacco.weeds.suitability import open_weed_model

    opened = open_weed_model(model)
    found = LabelledData(Path(data), Reading(labels, label, pixel_size, bands, crs))
    with local_workers(threads) as workers:
        return evaluate_model(opened, found, device, workers)
