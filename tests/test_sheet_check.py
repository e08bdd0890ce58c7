"""What the operator's sheet says of the self-check."""

import json

import numpy as np
import pytest
from fields import JOB

import geotobacco
from geotobacco.prescription import sheet


@pytest.mark.parametrize(
    ("outcome", "words", "comes_first"),
    [("passed", "Passed.", False), ("adapted", "adapted", True), ("overruled", "overruled", True)],
)
def test_the_sheet_gives_the_outcome_and_the_plants(
    ortho, model, tmp_path, monkeypatch, outcome, words, comes_first
):
    write, square = sheet.write_sheet, np.zeros((16, 16, 3), np.uint8)
    shown = {
        "check": sheet.Check(outcome, ("<A remark>",)),
        "smallest_weed_m": 0.0508,
        "plants": {"crop": [square] * 3, "weed": []},
    }
    monkeypatch.setattr(sheet, "write_sheet", lambda *given, **_: write(*given, **shown))
    geotobacco.spray(ortho, tmp_path, model=model, whole_image=True, **JOB | {"unit": "gal/ac"})
    page = (tmp_path / "report.html").read_text("utf-8")
    assert (page.index(words) < page.index("<dt>Field")) == comes_first
    assert "&lt;A remark&gt;" in page and "Weeds under 2.0 in across" in page
    assert page.count('alt="A plant called crop"') == 3 and "Called weed: none" in page
    assert json.loads((tmp_path / "summary.json").read_text())["self_check"]["outcome"] == outcome
