"""The operator's sheet, in a real browser."""

import os
import re
import shutil
import subprocess

import pytest
from fields import JOB, rectangle, write_vector

import geotobacco

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs Chromium")


def browse(page, folder, *flags):
    quiet = ["--disable-background-networking", "--disable-component-update", "--no-first-run"]
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, "--headless", f"--user-data-dir={folder / 'browser'}", *quiet, *as_root]
    done = subprocess.run([*command, *flags, page.as_uri()], capture_output=True, timeout=120)
    return done.stdout.decode()


@pytest.mark.parametrize("field", [rectangle(0, 0, 8, 4), rectangle(0, 0, 3, 40)])
def test_the_fullest_sheet_prints_on_one_page_before_its_plants_in_the_users_units(
    ortho, model, tmp_path, field
):
    options = JOB | {"job": "non-selective", "unit": "gal/ac", "rate": 15, "rate_step": "10=20"}
    geotobacco.spray(
        ortho,
        tmp_path,
        boundary=write_vector(tmp_path / "f.gpkg", [field]),
        exclude=[write_vector(tmp_path / "e.gpkg", [rectangle(0, 3, 9, 3.2)])],
        name="<script>document.write('ran')</script>",
        model=model,
        machine="nozzle",
        target="dji-agras",
        shift="0.1,0",
        dose=0.3,
        price=20,
        **options,
    )
    browse(tmp_path / "report.html", tmp_path, f"--print-to-pdf={tmp_path / 'sheet.pdf'}")
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "sheet.pdf").read_bytes())) == 2
    page = browse(tmp_path / "report.html", tmp_path, "--dump-dom")
    assert "<script" not in page
    assert re.findall(r'(?:src|href)="(?!data:)', page) == []
    text = re.sub(r"<style.*?</style>|<[^>]*>", " ", page, flags=re.S)
    assert all(word in text for word in (" ac", " gal", " ft", "Tank loads", "Max resampling"))
    assert not re.search(r"\d (ha|L|m|cm|m²)\b", text)
