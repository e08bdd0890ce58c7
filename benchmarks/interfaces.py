"""Times one ``spray`` as a Python program, on the command line and through ``qgis_process``.

Run it with the plugin enabled in QGIS, and GEOTOBACCO_PYTHON set to this interpreter.
"""

import argparse
import sys
import tempfile

from measuring import GEOTOBACCO, measure, row

JOB = {"job": "selective", "rate": "200", "unit": "L/ha", "machine": "boom", "target": "isoxml"}
SWITCHES = ("whole_image", "rtk", "overwrite")
PROGRAM = f"""
import sys, geotobacco
geotobacco.spray(*sys.argv[1:], **{JOB}, **dict.fromkeys({SWITCHES}, True))
"""


def main(folder: str) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mosaics", nargs="+")
    parser.add_argument("--qgis-process", default="qgis_process")
    given = parser.parse_args()
    flags = [f"--{name}={value}" for name, value in JOB.items()]
    flags += [f"--{name.replace('_', '-')}" for name in SWITCHES]
    pairs = [f"{k.upper()}={v}" for k, v in (JOB | dict.fromkeys(SWITCHES, "true")).items()]
    row("Mosaic", "Python, s", "Command line, s", "`qgis_process`, s")
    for mosaic in given.mosaics:
        places = (f"ORTHO={mosaic}", f"OUTDIR={folder}")
        commands = (
            (sys.executable, "-c", PROGRAM, mosaic, folder),
            (*GEOTOBACCO, "spray", mosaic, folder, *flags),
            (given.qgis_process, "run", "geotobacco:spray", "--", *places, *pairs),
        )
        row(mosaic, *(f"{measure(*command, repeats=3).seconds:.1f}" for command in commands))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary)
