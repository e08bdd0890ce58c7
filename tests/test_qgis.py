"""The plugin's zip in real QGIS, through qgis_process and through scripts in ``in_qgis``."""

import configparser
import json
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
from fields import JOB, JOB_FLAGS, layout, rectangle, run, sprayed, write_raster, write_vector
from qgis_profile import PREFIXES, Profile

import geotobacco
from geotobacco.steps.definition import STEPS

ROOT = Path(__file__).parents[1]
MARKS = [
    rectangle(x, y, x + 0.05, y + 0.05) for x, y in ((0.7, 1), (3.1, 2), (1.25, 1.25), (5.1, 0.52))
]
NO_QGIS = pytest.mark.skip(reason="needs QGIS: set GEOTOBACCO_QGIS to its prefix, such as /usr")


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "tools.build_plugin", folder], cwd=ROOT, check=True)
    return next(folder.glob("*.zip"))


@pytest.fixture(scope="module", params=PREFIXES or [pytest.param(None, marks=NO_QGIS)], ids=str)
def prefix(request):
    return request.param


@pytest.fixture(scope="module")
def qgis(prefix, plugin, tmp_path_factory):
    return Profile(prefix, tmp_path_factory.mktemp("profile"), plugin)


def test_the_zip_meets_the_repositorys_rules(plugin):
    with ZipFile(plugin) as archive:
        names, metadata = archive.namelist(), configparser.ConfigParser()
        metadata.read_string(archive.read("geotobacco_qgis/metadata.txt").decode())
        inner = [ZipFile(archive.open(n)).namelist() for n in names if n.endswith((".whl", ".zip"))]
    assert plugin.stat().st_size < 25e6
    assert {name.split("/")[0] for name in names} == {"geotobacco_qgis"}
    assert {"geotobacco_qgis/LICENSE", "geotobacco_qgis/__init__.py"} <= set(names)
    suffixes = {Path(name).suffix for listing in [names, *inner] for name in listing}
    assert not suffixes & {".exe", ".so", ".dll", ".pyd", ".pyc"}
    assert metadata["general"]["version"] == geotobacco.__version__


def test_spray_gives_the_command_lines_files(qgis, ortho, boundary, model, tmp_path):
    ours, theirs = tmp_path / "烟田 qgis", tmp_path / "cli"
    options = JOB | {"boundary": boundary, "model": model, "buffer": 0.25}
    results = qgis.run("geotobacco:spray", ortho=ortho, outdir=ours, **options)
    run(
        "spray", ortho, theirs, *JOB_FLAGS, "--boundary", boundary, "--model", model, "--buffer=.25"
    )
    assert sorted(path.name for path in ours.iterdir()) == sorted(p.name for p in theirs.iterdir())
    for name in ("classes.tif", "prescription.shp", "summary.json", "report.html", "usb/field.shp"):
        assert (ours / name).read_bytes() == (theirs / name).read_bytes()
    assert results["REPORT"] == str(ours / "report.html")
    assert json.loads(results["RESULT"])["weeds"] == 3


def test_every_algorithm_runs(qgis, ortho, model, tmp_path):
    classes, weeds, shapefile = (tmp_path / name for name in ("c.tif", "w.gpkg", "p.shp"))
    write_raster(tmp_path / "field-classes.tif", layout())
    yard = write_vector(tmp_path / "yard.gpkg", [rectangle(0, 0, 40, 30)])
    marks = write_vector(tmp_path / "m.gpkg", MARKS, **{"class": ["crop", "crop", "weed", "weed"]})
    calls = {
        "teach": (
            {"ortho": ortho, "marks": marks, "model": tmp_path / "t.onnx", "base": model},
            "Taught on 4 marks",
        ),
        "demo": ({"outdir": tmp_path / "demo"}, "simulated"),
        "info": ({"path": ortho}, "It will do"),
        "segment": ({"src": ortho, "dst": classes, "model": model}, "crop covers 8%"),
        "upscale": (
            {"src": ortho, "dst": tmp_path / "u.tif", "model": "bicubic", "scale": 2},
            "5 mm",
        ),
        "plants": ({"classes": classes, "dst": tmp_path / "plants.gpkg"}, "plants"),
        "vectorize": ({"classes": classes, "weeds": weeds}, "3 weed patches"),
        "prescribe": (JOB | {"weeds": weeds, "dst": shapefile, "whole_image": "true"}, "200 L/ha"),
        "export": (
            {"prescription": shapefile, "outdir": tmp_path / "usb", "target": "isoxml"},
            "3 weed",
        ),
        "test-pattern": (
            {
                "boundary": yard,
                "outdir": tmp_path / "water",
                "target": "topcon",
                "machine": "nozzle",
            },
            "water only",
        ),
        "evaluate": ({"model": model, "data": ortho}, "mIoU 1.000"),
    }
    assert {*calls, "spray", "train weeds", "train upscale"} == set(STEPS)
    for command, (values, expected) in calls.items():
        name = command.replace(" ", "_").replace("-", "_")
        assert expected in qgis.run(f"geotobacco:{name}", **values)["SUMMARY"]


@pytest.mark.torch
def test_training_runs(qgis, ortho, tmp_path):
    write_raster(tmp_path / "field-classes.tif", layout())
    model = tmp_path / "mine.onnx"
    qgis.run("geotobacco:train_weeds", data=ortho, model=model, steps=2, no_int8="true")
    assert geotobacco.info(model).usable
    qgis.run("geotobacco:train_upscale", data=ortho, model=tmp_path / "up.onnx", steps=2, scale=2)
    assert geotobacco.info(tmp_path / "up.onnx").card["scale"] == 2


@pytest.mark.torch
def test_the_papers_whole_line_is_one_spray(qgis, papers_line, tmp_path):
    line = {"model": "\n".join(map(str, papers_line.models)), "upscaler": papers_line.upscaler}
    options = (
        JOB | line | dict.fromkeys(("tta", "whole_image", "overrule"), "true") | {"buffer": 0.1}
    )
    results = qgis.run("geotobacco:spray", ortho=papers_line.ortho, outdir=tmp_path, **options)
    assert json.loads(results["RESULT"])["model"].count(".onnx") == 4
    assert sprayed(tmp_path / "prescription.shp").covers(papers_line.weed)


def test_a_refusal_shows_the_librarys_sentence(qgis, ortho, tmp_path):
    done = qgis.attempt("geotobacco:spray", ortho=ortho, outdir=tmp_path, **JOB)
    assert done.returncode != 0
    assert "Give either --boundary with the field's outline" in done.stderr
    assert "Traceback" not in done.stderr


def test_layers_as_users_have_them(qgis, ortho, model, tmp_path):
    geotobacco.spray(ortho, tmp_path / "first", model=model, whole_image=True, **JOB)
    script = Path(__file__).parent / "in_qgis" / "scenarios.py"
    done = qgis.call(qgis.bin / "python3", script, qgis.plugins, ortho, model, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "\nOK" in done.stderr


def test_marking_plants_and_previewing(qgis, tmp_path):
    geotobacco.demo(tmp_path / "demo")
    script = Path(__file__).parent / "in_qgis" / "marking.py"
    done = qgis.call(qgis.bin / "python3", script, qgis.plugins, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "\nOK" in done.stderr


def test_one_click_set_up_repair_and_update(prefix, plugin, ortho, model, tmp_path):
    qgis = Profile(prefix, tmp_path / "用户 profile", plugin, python=None)
    options = JOB | {"ortho": ortho, "whole_image": "true", "model": model, "overwrite": "true"}
    options["outdir"] = tmp_path / "out"
    assert "not set up" in qgis.attempt("geotobacco:spray", **options).stderr

    (tmp_path / "no wheels").mkdir()
    failed = qgis.attempt("geotobacco:setup", wheels=tmp_path / "no wheels")
    assert "Check the folder of wheels" in failed.stderr
    assert "not set up" in qgis.attempt("geotobacco:spray", **options).stderr

    python = Path(qgis.run("geotobacco:setup")["PYTHON"])
    assert qgis.folder in python.parents
    qgis.run("geotobacco:spray", **options)
    assert sprayed(tmp_path / "out" / "prescription.shp").area > 20

    with ZipFile(next(qgis.plugins.glob("*/*.whl")), "a") as wheel:
        wheel.writestr("geotobacco/newer.txt", "")
    qgis.run("geotobacco:info", path=ortho)
    assert list(python.parents[1].rglob("newer.txt"))
