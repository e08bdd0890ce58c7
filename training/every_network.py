"""Takes one training step with each network of Table 3: ``python training/every_network.py DATA``.

DATA is labelled imagery, as for ``geotobacco train weeds``. The networks start at random, so
nothing is downloaded. It prints a Markdown table, and fails unless every step is sound.
"""

import argparse
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from geotobacco import nets
from geotobacco.datasets.labelled import LabelledData, Reading
from geotobacco.datasets.sampling import Sampler
from geotobacco.datasets.splits import BLOCK_PX, training_files
from geotobacco.models.torch_runtime import normalize, use_device
from geotobacco.weeds.training import segmenter
from geotobacco.weeds.training.loss import label_loss


def step(name: str, pixels: Tensor, labels: Tensor) -> tuple[bool, str]:
    """Whether the loss stayed finite and the encoder's first tensor moved, and the row's cells."""
    chosen = nets.architecture(name)
    torch.manual_seed(0)
    net = chosen.build(3, 3, False).to(pixels.device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(
        net.parameters(), chosen.learning_rate, weight_decay=0, fused=True
    )

    def loss() -> Tensor:
        torch.manual_seed(0)  # So that both passes drop the same paths.
        return label_loss(net(pixels), labels)

    first = next(net.encoder.parameters())
    start, before = first.detach().clone(), loss()
    before.backward()
    optimizer.step()
    with torch.no_grad():
        after = loss()
    millions = sum(tensor.numel() for tensor in net.parameters()) / 1e6
    sound = bool(before.isfinite() and after.isfinite()) and not first.equal(start)
    return sound, f"{millions:.1f} | {before.item():.3f} | {after.item():.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--side", type=int, default=64, help="of a patch; a multiple of 32")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()

    device = use_device(given.device, given.threads)
    card = segmenter.new_card("unet-light", segmenter.PIXEL_SIZE_M)
    data = LabelledData(given.data, Reading())
    files = training_files(data)
    examples = data.examples(files, card.pixel_size_m, BLOCK_PX, card.fill)
    sampler = Sampler([(list(islice(examples, 4)), 1.0)], given.side, card.fill)
    batch = sampler.batch(np.random.default_rng(0), given.batch)
    pixels, labels = (torch.from_numpy(part).to(device) for part in batch)
    print("| Row | Name | Parameters, millions | Loss before | Loss after |\n|--:|---|--:|--:|--:|")
    failed = []
    for row, name in nets.TABLE_3.items():
        sound, cells = step(name, normalize(pixels, card), labels)
        print(f"| {row} | `{name}` | {cells} |", flush=True)
        failed += [] if sound else [name]
    if failed:
        raise SystemExit(f"These did not train: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
