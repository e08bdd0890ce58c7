"""One loss for labels that are exact, partial or a teacher's."""

from collections.abc import Sequence

import torch
from torch import Tensor

from geotobacco.core.classes import CROP, SOIL, WEED
from geotobacco.datasets.example import NOT_CROP, PLANT

_CLASS_WEIGHTS = (1.0, 1.3, 2.0)
_ALLOWED = torch.zeros(3, 256)
for _label, _classes in {
    SOIL: [SOIL],
    CROP: [CROP],
    WEED: [WEED],
    NOT_CROP: [SOIL, WEED],
    PLANT: [CROP, WEED],
}.items():
    _ALLOWED[_classes, _label] = 1


def label_loss(
    scores: Tensor, labels: Tensor, class_weights: Sequence[float] = _CLASS_WEIGHTS
) -> Tensor:
    """Cross-entropy, plus Dice over the plants, which are a few percent of the pixels.

    A partial label is satisfied by any of its classes, and takes no part in Dice.
    """
    p, labels = scores.transpose(0, 1).contiguous().softmax(dim=0).flatten(1), labels.flatten()
    index, exact = labels.int(), labels <= WEED
    allowed = _ALLOWED.to(p.device).index_select(1, index)
    by_label = p.new_tensor([*class_weights, 1, 1, *[0] * 251])
    weights, hits = by_label.index_select(0, index), p * allowed
    entropy = -(hits.sum(0) + 1e-12).log() @ weights / weights.sum().clamp(min=1)
    shared, predicted, labelled = (part[1:] @ exact.float() for part in (hits, p, allowed))
    return entropy + 1 - ((2 * shared + 1) / (predicted + labelled + 1)).mean()


def teacher_loss(scores: Tensor, odds: Tensor) -> Tensor:
    """Cross-entropy against a teacher's probabilities (NHWC, in 255ths; zeros where unseen)."""
    target = odds.permute(0, 3, 1, 2) / 255
    # Else the soil, which is nearly all of the pixels, would drown the plants.
    weights = 1 + 4 * target[:, 1:].sum(1, keepdim=True)
    return -(scores.log_softmax(dim=1) * target * weights).sum(1).mean()
