"""Measures ``plants`` on simulated fields: ``python training/stand_count.py``."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from self_check import CORNER, write

from geotobacco.core.passes import local_workers
from geotobacco.raster.source import Source
from geotobacco.weeds.drawing import Scene, draw
from geotobacco.weeds.stand.counting import count_plants

#: No setting was chosen on these.
SEEDS = range(300, 305)
CURVED = Scene(22, 20, 0.01, bend_m=2, long_gaps=12)
SEEDLINGS = Scene(14, 14, 0.01, 0.6, 0.3, (0.05, 0.1), bend_m=1, long_gaps=12)
#: Each scene, and whether its plant spacing has to be given.
SCENES = {
    "Curved rows": (CURVED, False),
    "Curved rows of seedlings": (SEEDLINGS, False),
    "Curved rows, plants touch": (replace(CURVED, crop_radius_m=(0.24, 0.36)), False),
    "Curved hedges": (replace(CURVED, crop_radius_m=(0.36, 0.5)), True),
    "Curved rows that touch": (replace(CURVED, crop_radius_m=(0.5, 0.62), bend_m=1), True),
    "Two terraces and a headland": (replace(CURVED, terraces=2, bend_m=0, headland_rows=3), False),
}


def main() -> None:
    print("| Field | Worst error in the count | Missing plants marked | Marks that are right |")
    with tempfile.TemporaryDirectory() as folder, local_workers() as workers:
        for name, (scene, is_given) in SCENES.items():
            errors, found, right = [], [], []
            for seed in SEEDS:
                field = draw(scene, seed)
                path = write(Path(folder) / "classes.tif", field.classes[None], scene.width_m)
                with Source(path) as source:
                    count = count_plants(source, workers, scene.spacing_m if is_given else None)
                errors.append(abs(count.stand.plants / len(field.plants) - 1))
                marks = (count.layers["gaps"][0] - CORNER) * [1, -1]
                match = np.linalg.norm(marks[:, None] - field.gaps, axis=2) < scene.spacing_m / 2
                found += match.any(axis=0).tolist()
                right += match.any(axis=1).tolist()
            print(f"| {name} | {max(errors):.1%} | {np.mean(found):.0%} | {np.mean(right):.0%} |")


if __name__ == "__main__":
    main()
