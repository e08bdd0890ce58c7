"""Trains the paper's ensemble, rows 17, 19, 20 and 22 of its Table 3, and scores it.

``python training/paper_ensemble.py DATA OUT --vmamba vmamba-b.safetensors``. It needs a GPU at
the paper's 20,000 steps. Run the same command again to resume.
"""

import argparse
from pathlib import Path

import geotobacco
from geotobacco import nets
from geotobacco.progress_display import showing_progress


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--vmamba", required=True, help="VMamba-B's published weights, or random")
    parser.add_argument("--start", default="pretrained", help="for the other three")
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--pixel-size", type=float)
    given = parser.parse_args()

    names = [nets.TABLE_3[row] for row in nets.PAPER_ENSEMBLE]
    first, *others = models = [given.out / f"{name}.onnx" for name in names]
    shared = {"pixel_size": given.pixel_size}
    with showing_progress("bar"):
        for name, model in zip(names, models, strict=True):
            if not model.exists():
                start = given.vmamba if "vmamba" in name else given.start
                options = {"arch": name, "start": start, "steps": given.steps, "no_int8": True}
                print(name, geotobacco.train_weeds(given.data, model, **options, **shared))
        print(geotobacco.evaluate(first, given.data, member=others, tta=True, **shared))
    print("Use it with", *(f"--model {model}" for model in models), "--tta")


if __name__ == "__main__":
    main()
