"""geoai's segmentation and vectorizing: ``python geoai_weeds.py WEIGHTS OUTDIR PIECE...``.

It runs in geoai's own environment, with our network's source file and weights.
"""

import json
import runpy
import sys
from pathlib import Path

import geoai
import numpy as np
from safetensors import safe_open
from safetensors.torch import load_file

weights, folder, *pieces = sys.argv[1:]
source = Path(__file__).parents[2] / "geotobacco" / "nets" / "light_unet.py"
net = runpy.run_path(str(source))["LightUnet"](3, 3, False)
net.load_state_dict(load_file(weights))
with safe_open(weights, "numpy") as file:
    card = json.loads(file.metadata()["geotobacco"])
mean, std = (np.array(card[name], np.float32)[:, None, None] for name in ("mean", "std"))

for piece in pieces:
    classes = geoai.predict_geotiff(
        net,
        piece,
        f"{folder}/geoai.tif",
        num_classes=3,
        output_dtype="uint8",
        output_nodata=255,
        preprocess_fn=lambda pixels: (pixels - mean) / std,
        postprocess_fn=lambda scores: scores.argmax(axis=0)[None],
        verbose=False,
    )
    geoai.raster_to_vector(classes, f"{folder}/geoai.gpkg", min_area=0, class_values=[2])
