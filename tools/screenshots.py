"""Takes the manual's pictures: ``xvfb-run -s "-screen 0 1440x900x24" python -m tools.screenshots``.

The ``qgis`` on the PATH starts with an empty profile, and ``walkthrough.py`` clicks through it.
"""

import base64
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import rasterio

import geotobacco
from geotobacco.core.classes import CROP, WEED
from geotobacco.weeds.simulation import DRAWN
from tools.build_plugin import ROOT, build

SETTINGS = """[core]
NewsFeed\\httpsfeedqgisorg\\disabled=true
[app]
news-feed\\items\\httpsfeedqgisorg\\disabled=true
[fonts]
downloadMissingFonts=false
[plugin-manager]
automatically-check-for-updates=false
"""


def clicks(drawn: Path) -> dict[str, list[tuple[float, float]]]:
    """The middles of 20 crop plants and 20 weeds, under the key for their class."""
    rng, places = np.random.default_rng(0), {}
    with rasterio.open(drawn) as dataset:
        for key, value in (("c", CROP), ("w", WEED)):
            mask = (dataset.read(1) == value).view(np.uint8)
            middles = rng.choice(cv2.connectedComponentsWithStats(mask)[3][1:], 20, replace=False)
            places[key] = [dataset.transform * middle for middle in middles.tolist()]
    return places


def main(pictures: Path, folder: Path) -> None:
    settings = folder / "profiles" / "default" / "QGIS" / "QGIS3.ini"
    settings.parent.mkdir(parents=True)
    settings.write_text(SETTINGS)
    geotobacco.demo(folder / "demo")
    (folder / "demo" / "clicks.json").write_text(json.dumps(clicks(folder / "demo" / DRAWN)))
    page = (folder / "demo" / "report.html").read_text("utf-8")
    (pictures / "demo.jpg").write_bytes(base64.b64decode(re.findall('base64,([^"]*)', page)[0]))
    given = {"ZIP": build(folder), "DEMO": folder / "demo", "PICTURES": pictures.absolute()}
    variables = os.environ | {f"WALKTHROUGH_{name}": str(path) for name, path in given.items()}
    script = ROOT / "tools" / "walkthrough.py"
    command = ["qgis", "--nologo", "--noversioncheck", "--profiles-path", folder, "--code", script]
    subprocess.run(command, env=variables, check=True, timeout=900)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "docs" / "images", Path(temporary))
