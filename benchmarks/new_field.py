"""Times the self-check, ``teach`` and ``plants``: ``python benchmarks/new_field.py MOSAIC PLANTS``.

PLANTS are labelled polygons on the mosaic, of which 20 crop plants and 20 weeds become the marks.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from measuring import GEOTOBACCO, measure, row

# All that follows the start of the check counts towards it.
CHECK = """
import sys, time
began, times = time.perf_counter(), {}
import geotobacco
with geotobacco.watch(lambda stage, *_: times.setdefault(stage, time.perf_counter())):
    geotobacco.segment(*sys.argv[1:3], overwrite=True)
now = time.perf_counter()
open(sys.argv[3], "w").write(f"{(now - times['Checking']) / (now - began):.1%}")
"""
MARKS = """
import sys, geopandas
marks = geopandas.read_file(sys.argv[1]).groupby("class").sample(20, random_state=0)
marks.set_geometry(marks.representative_point()).to_file(sys.argv[2])
"""


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mosaic")
    parser.add_argument("plants")
    given = parser.parse_args()
    names = ("classes.tif", "marks.gpkg", "taught.onnx", "share.txt", "plants.gpkg")
    classes, marks, model, share, plants = (folder / name for name in names)
    measure(sys.executable, "-c", MARKS, given.plants, marks)
    measure(sys.executable, "-c", CHECK, given.mosaic, classes, share, repeats=2)
    row("The self-check's share of `segment`", share.read_text())
    for name, command in {
        "`segment`": ("segment", given.mosaic, classes),
        "`teach`, 40 marks": ("teach", given.mosaic, marks, model),
        "`segment` with that model": ("segment", given.mosaic, classes, "--model", model),
        "`plants`": ("plants", classes, plants),
    }.items():
        row(name, f"{measure(*GEOTOBACCO, *command, '--overwrite').seconds:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
