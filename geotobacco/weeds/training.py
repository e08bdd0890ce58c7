"""What the training loop needs for weeds: the data, the loss and the card."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from geotobacco import nets
from geotobacco.core.classes import CLASS_NAMES, CROP, NO_DATA, WEED
from geotobacco.core.errors import Refusal
from geotobacco.core.text import scores_text
from geotobacco.datasets.example import Example
from geotobacco.datasets.labelled import LabelledData
from geotobacco.datasets.sampling import COARSEST, Sampler
from geotobacco.datasets.splits import hold_out
from geotobacco.learn import export
from geotobacco.learn.loop import Batch, Schedule, Task, fit
from geotobacco.models.card import Card
from geotobacco.models.files import BUNDLED_WEEDS, open_model
from geotobacco.models.torch_runtime import load_network, normalize
from geotobacco.raster.bands import RGB
from geotobacco.weeds.scoring import scores_on
from geotobacco.weeds.suitability import TASK, open_weed_model

#: Weeds of a few centimetres show as well at this size as at half of it, in a quarter of the time.
PIXEL_SIZE_M = 0.0056
BLOCK_PX = 800
MAX_PIXELS = 500_000_000
_PATCH_PX, _BATCH = 128, 16
_CLASS_WEIGHTS = (1.0, 1.3, 2.0)
#: What may be a weed is called one: a missed weed costs more than a sprayed spot.
_PREFERENCE = (0.0, 0.0, 2.0)
#: The int8 network is kept unless it loses more mIoU than this.
_INT8_LOSS = 0.01

Sets = Sequence[tuple[Sequence[Example], float]]


@dataclass(frozen=True)
class Trained:
    precision: str
    pixel_size_m: float
    scores: dict[str, float | None]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        headline = (
            f"Trained, in {self.precision}. On the held-out data: {scores_text(self.scores)}."
        )
        return "\n".join([headline, *self.notes])


def new_card(architecture: str, pixel_size_m: float) -> Card:
    chosen = nets.architecture(architecture)
    return Card(
        task=TASK,
        architecture=architecture,
        classes=CLASS_NAMES,
        bands=RGB,
        pixel_size_m=pixel_size_m,
        usable_pixel_size_m=(pixel_size_m / 64, pixel_size_m * COARSEST),
        mean=(124, 116, 104),
        std=(58, 58, 58),
        tile_px=chosen.tile_px,
        margin_px=chosen.margin_px,
        preference=_PREFERENCE,
    )


def starting_point(card: Card, start: str | None, seed: int) -> tuple[nn.Module, Card]:
    """The network to train, and the card with the credit that its first weights are owed."""
    torch.manual_seed(seed)
    bundled = open_weed_model(BUNDLED_WEEDS.with_suffix(".safetensors")) if not start else None
    if bundled and bundled.card.architecture != card.architecture:
        start = "imagenet"
    if start in ("imagenet", "random"):
        try:
            net = nets.architecture(card.architecture).build(
                len(RGB), len(CLASS_NAMES), start != "random"
            )
        except OSError as error:
            raise Refusal(
                "The ImageNet encoder could not be downloaded from huggingface.co. Check the "
                "connection, or pass --start random."
            ) from error
        credit = ("ImageNet-1k, through the encoder's first weights",) * (start == "imagenet")
        return net, card.model_copy(update={"training_data": credit})
    model = bundled or open_weed_model(start)
    if model.path.suffix.lower() != ".safetensors" or model.card.architecture != card.architecture:
        raise Refusal(
            f"--start needs the .safetensors file of a {card.architecture} model, and {start} is "
            f"a {model.card.architecture} in {model.path.suffix}. Check the file and --arch."
        )
    kept = {name: getattr(model.card, name) for name in ("training_data", "mean", "std")}
    return load_network(model.path, model.card), card.model_copy(update=kept)


def training_files(data: LabelledData) -> list[Path]:
    files = data.splits.get("train", []) + data.splits.get(None, [])
    if not files:
        raise Refusal(f"{data.path} holds only validation or test data. Add a train folder.")
    return files


def load(data: LabelledData, card: Card) -> tuple[list[Example], list[Example]]:
    """Training and validation examples. A test split is never read."""
    training, validation = (
        _within_limit(data.examples(files, card.pixel_size_m, BLOCK_PX, card.fill), data.path)
        for files in (training_files(data), data.splits.get("val", []))
    )
    if not validation:
        training, validation = hold_out(training)
    for value in (CROP, WEED):
        if not any((example.mask == value).any() for example in training):
            raise Refusal(
                f"The training part of {data.path} has nothing labelled {CLASS_NAMES[value]}. "
                "Label both crop and weeds, all over the imagery."
            )
    return training, validation


def _within_limit(examples: Iterable[Example], path: Path) -> list[Example]:
    kept, pixels = [], 0
    for example in examples:
        kept.append(example.matched())
        pixels += kept[-1].mask.size
        if pixels > MAX_PIXELS:
            raise Refusal(
                f"{path} has over {MAX_PIXELS:,} labelled pixels at the model's pixel size, which "
                "is the limit. Train on a part of it."
            )
    return kept


def train(
    net: nn.Module, card: Card, sets: Sets, schedule: Schedule, checkpoint: Path, device: str
) -> nn.Module:
    sampler = Sampler(sets, _PATCH_PX, card.fill)
    fingerprint = hashlib.sha256(f"{card.architecture} {sampler.shares}".encode())
    arrays = [array for example in sampler.examples for array in (example.rgb, example.mask)]
    for array in (*arrays, *(tensor.numpy() for tensor in net.state_dict().values())):
        fingerprint.update(array.tobytes())
    task = Task(
        batch=lambda rng: tuple(map(torch.from_numpy, sampler.batch(rng, _BATCH))),
        loss=lambda net, batch: _loss(net, batch, card),
        fingerprint=fingerprint.hexdigest(),
    )
    return fit(net, task, schedule, checkpoint, device)


def _loss(net: nn.Module, batch: Batch, card: Card) -> Tensor:
    """Cross-entropy, plus Dice over the plants, which are a few percent of the pixels."""
    pixels, labels = batch
    log_p = net(normalize(pixels, card)).contiguous().log_softmax(dim=1)
    known, axes = labels != NO_DATA, (0, 2, 3)
    weights = log_p.new_tensor(_CLASS_WEIGHTS)
    entropy = functional.nll_loss(log_p, labels.long(), weights, ignore_index=NO_DATA)
    predicted = log_p[:, 1:].exp() * known[:, None]
    truth = torch.stack([labels == CROP, labels == WEED], dim=1)
    dice = (2 * (predicted * truth).sum(axes) + 1) / (predicted.sum(axes) + truth.sum(axes) + 1)
    return (entropy if known.any() else 0) + 1 - dice.mean()


def save(
    net: nn.Module,
    card: Card,
    sets: Sets,
    held_out: tuple[str, Sequence[Example]],
    onnx_path: Path,
    safetensors_path: Path,
    int8: bool = True,
) -> Card:
    """Write both files, each with its own scores on the named examples. Return the ONNX's card."""
    name, examples = held_out

    def scored(network: onnx.ModelProto, precision: str) -> Card:
        export.save_onnx(network, card, onnx_path)
        scores = scores_on(examples, open_model(onnx_path).runtime(threads=1), card)
        return card.model_copy(update={"precision": precision, "scores": {name: scores}})

    network = export.to_onnx(net, card)
    best = scored(network, "float32")
    export.save_safetensors(net, best, safetensors_path)
    if int8:
        pictures = Sampler(sets, _PATCH_PX, card.fill).batch(np.random.default_rng(0), 256)[0]
        inputs = normalize(torch.from_numpy(pictures), card).contiguous().numpy()
        small = export.quantize(export.to_onnx(net, card), list(inputs[:, None]))
        small_card = scored(small, "int8")
        if (small_card.scores[name]["miou"] or 0) >= (best.scores[name]["miou"] or 0) - _INT8_LOSS:
            network, best = small, small_card
    export.save_onnx(network, best, onnx_path)
    return best
