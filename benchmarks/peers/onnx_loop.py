"""The tile loop that one would write first: ``python onnx_loop.py MODEL SRC DST``.

It reads at the model's pixel size, with the model's own tile size and overlap.
"""

import json
import sys

import numpy as np
import onnxruntime
import rasterio
from affine import Affine
from rasterio.enums import Resampling
from rasterio.windows import Window

session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
card = json.loads(session.get_modelmeta().custom_metadata_map["geotobacco"])
tile, margin = card["tile_px"], card["margin_px"]
mean, std = (np.array(card[name], np.float32)[:, None, None] for name in ("mean", "std"))

with rasterio.open(sys.argv[2]) as source:
    factor = round(card["pixel_size_m"] / source.res[0])
    width, height = source.width // factor, source.height // factor
    place = {"crs": source.crs, "transform": source.transform @ Affine.scale(factor)}
    layout = {"count": 1, "dtype": "uint8", "tiled": True, "compress": "deflate", "zlevel": 1}
    with rasterio.open(sys.argv[3], "w", "GTiff", width, height, **place, **layout) as result:
        side = tile + 2 * margin
        for top in range(0, height, tile):
            for left in range(0, width, tile):
                y, x = np.clip([top - margin, left - margin], 0, [height - side, width - side])
                window = Window(x * factor, y * factor, side * factor, side * factor)
                pixels = source.read(
                    window=window, out_shape=(3, side, side), resampling=Resampling.average
                )
                scores = session.run(None, {"pixels": ((pixels - mean) / std)[None]})[0][0]
                classes = scores[:, top - y :, left - x :][:, :tile, :tile].argmax(axis=0)
                own = Window(left, top, *classes.shape[::-1])
                result.write(classes.astype(np.uint8), 1, window=own)
