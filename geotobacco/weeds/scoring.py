"""A weed model's scores on labelled data."""

from collections.abc import Iterable
from dataclasses import dataclass

from geotobacco.core.passes import Workers
from geotobacco.core.progress import track
from geotobacco.core.text import scores_text
from geotobacco.datasets.example import Example
from geotobacco.datasets.labelled import LabelledData
from geotobacco.datasets.metrics import score
from geotobacco.models.card import Card
from geotobacco.models.files import Model, Runtime
from geotobacco.models.tiles import best_class, picture_scores
from geotobacco.weeds.suitability import check_pixel_size

#: A mosaic is scored in blocks this large, so that few weeds are cut in two.
_BLOCK_PX = 3200


@dataclass(frozen=True)
class Evaluation:
    split: str
    files: int
    scores: dict[str, float | None]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        headline = f"On {self.files} labelled file(s) ({self.split}): {scores_text(self.scores)}."
        return "\n".join([headline, *self.notes])


def scores_on(examples: Iterable[Example], runtime: Runtime, card: Card) -> dict[str, float | None]:
    pairs = (
        (best_class(picture_scores(runtime, card, example.rgb), card), example.mask)
        for example in examples
    )
    return score(pairs, card.pixel_size_m)


def evaluate_model(model: Model, data: LabelledData, device: str, workers: Workers) -> Evaluation:
    card, notes = model.card, data.notes()
    split = next(name for name in ("test", "val", None, "train") if name in data.splits)
    files = data.splits[split]
    if (size_m := data.pixel_size_m(files)) is None:
        notes.append("With no --pixel-size, the photos were taken to have the model's pixel size.")
    else:
        check_pixel_size(size_m, card, data.path)
    examples = (
        example
        for file in track(files, "Scoring", len(files))
        for example in data.examples([file], card.pixel_size_m, _BLOCK_PX, card.fill)
    )
    scores = scores_on(examples, model.runtime(workers.count, device), card)
    return Evaluation(split or "all", len(files), scores, tuple(notes))
