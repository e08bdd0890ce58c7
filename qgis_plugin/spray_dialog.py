"""“Make a spray map”: the few fields of ``geotobacco:spray`` that every run needs."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import Any

from processing import execAlgorithmDialog
from processing.gui.Postprocessing import handleAlgorithmResults
from qgis.core import QgsApplication, QgsProcessingContext, QgsProject, QgsSettings
from qgis.gui import QgsGui, QgsProcessingGui, QgsProcessingParameterWidgetContext
from qgis.PyQt.QtCore import QStandardPaths
from qgis.PyQt.QtWidgets import QFormLayout

from .processing_algorithms.inputs import Inputs
from .task_dialog import TaskDialog

FIELDS = (
    "ORTHO",
    "BOUNDARY",
    "WHOLE_IMAGE",
    "JOB",
    "RATE",
    "UNIT",
    "MACHINE",
    "MACHINE_FILE",
    "TARGET",
    "RTK",
)
REMEMBERED = ("UNIT", "MACHINE", "MACHINE_FILE", "TARGET")


class SprayDialog(TaskDialog):
    def __init__(self, iface: Any) -> None:
        super().__init__(iface, "Make a spray map")
        self._algorithm = QgsApplication.processingRegistry().createAlgorithmById(
            "geotobacco:spray"
        )
        self._form_context, widget_context = (
            QgsProcessingContext(),
            QgsProcessingParameterWidgetContext(),
        )
        self._form_context.setProject(QgsProject.instance())
        widget_context.setProject(QgsProject.instance())
        widget_context.setMapCanvas(iface.mapCanvas())
        rows, self._fields = QFormLayout(self.form), {}
        for name in FIELDS:
            definition = self._algorithm.parameterDefinition(name)
            field = QgsGui.processingGuiRegistry().createParameterWidgetWrapper(
                definition, QgsProcessingGui.WidgetType.Standard
            )
            field.setWidgetContext(widget_context)
            widget = field.createWrappedWidget(self._form_context)
            rows.addRow("" if definition.type() == "boolean" else definition.description(), widget)
            if name in REMEMBERED and (value := QgsSettings().value(f"geotobacco/{name}")):
                field.setParameterValue(value, self._form_context)
            self._fields[name] = field
        self.button("Try the demo", lambda: self.start("demo", {"OUTDIR": "TEMPORARY_OUTPUT"}))
        self.button("All options…", self._open_all_options)
        self.button("Make the map", self._run).setDefault(True)

    def _values(self) -> dict[str, Any]:
        return {name: field.parameterValue() for name, field in self._fields.items()}

    def _run(self) -> None:
        values = self._values()
        for name in REMEMBERED:
            QgsSettings().setValue(f"geotobacco/{name}", values[name])
        self.start("spray", {**values, "OUTDIR": str(self._results_folder(values["ORTHO"]))})

    def _results_folder(self, ortho: Any) -> Path:
        """A new folder beside the orthomosaic, so that no run replaces another."""
        file = Inputs(self._form_context, Path()).file_of(ortho) if ortho else Path()
        documents = QStandardPaths.StandardLocation.DocumentsLocation
        writable = os.access(file.parent, os.W_OK)
        parent = file.parent if writable else Path(QStandardPaths.writableLocation(documents))
        return parent / f"{file.stem} spray {time.strftime('%Y-%m-%d %H.%M.%S')}"

    def _open_all_options(self) -> None:
        self.hide()
        execAlgorithmDialog("geotobacco:spray", self._values())

    def succeeded(self, results: dict[str, Any]) -> None:
        handleAlgorithmResults(self._algorithm, self.context)
        self.accept()
