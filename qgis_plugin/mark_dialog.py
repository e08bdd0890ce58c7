"""“Mark plants”: a click for each plant, and a preview of what the marks teach."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCsException,
    QgsMapLayer,
    QgsProcessingUtils,
    QgsProject,
    QgsRasterLayer,
    QgsReferencedRectangle,
)
from qgis.PyQt.QtCore import QPoint, QTimer, pyqtSignal
from qgis.PyQt.QtGui import QColor, QIcon, QKeySequence, QPixmap
from qgis.PyQt.QtWidgets import QComboBox, QFormLayout, QHBoxLayout, QPushButton, QShortcut

from .mark_tool import MarkTool
from .marks_layer import MARK_COLOURS, MarksLayer, Unsaved, holds_marks, open_marks
from .processing_algorithms.inputs import source_parts
from .processing_algorithms.styles import STYLES
from .task_dialog import TaskDialog, beside, is_orthomosaic, paragraph

PREVIEW = "GeoTobacco preview"
_HOW = (
    "Click about 20 crop plants and 20 weeds, large and small. Rings are suggested plants. "
    "A right click deletes a mark, and holding Space moves the map."
)
_REACH_PX = 12


class _LayerList(QComboBox):
    """QGIS's own list lets go of its layer when others come and go, as previews do."""

    changed = pyqtSignal()

    def __init__(self, is_wanted: Callable[[QgsMapLayer], bool], none: str = "") -> None:
        super().__init__()
        self._is_wanted, self._none, self._id = is_wanted, none, ""
        self.activated.connect(lambda _: self._select(self.currentData()))

    def layer(self) -> Any:
        """The chosen layer, or None."""
        return QgsProject.instance().mapLayer(self._id)

    def choose(self, layer: QgsMapLayer | None) -> None:
        self._select("" if layer is None else layer.id())

    def refresh(self) -> None:
        self.clear()
        if self._none:
            self.addItem(self._none, "")
        for layer in filter(self._is_wanted, QgsProject.instance().mapLayers().values()):
            self.addItem(layer.name(), layer.id())
        self._select(self._id)

    def _select(self, layer_id: str) -> None:
        self.setCurrentIndex(max(0, self.findData(layer_id)))
        if (chosen := self.currentData() or "") != self._id:
            self._id = chosen
            self.changed.emit()


class MarkDialog(TaskDialog):
    #: The ids of the orthomosaic and of its marks.
    spray_asked = pyqtSignal(str, str)

    def __init__(self, iface: Any) -> None:
        super().__init__(iface, "Mark plants", width=400)
        self._marks: MarksLayer | None = None
        self._class, self._preview_id = "crop", ""
        #: The last model, and the orthomosaic and marks that it was taught from.
        self._model = Path()
        self._taught_from: object = None
        self._orthos = _LayerList(is_orthomosaic)
        self._layers = _LayerList(holds_marks, "(a file beside the orthomosaic)")
        self._orthos.changed.connect(lambda: self._layers.choose(None))
        self._layers.changed.connect(self._use_layer)
        keys: dict[str, Callable[[], object]] = {"P": self.preview, "Ctrl+Z": self.undo}
        classes, self._class_buttons = QHBoxLayout(), {}
        for name, colour in MARK_COLOURS.items():
            (swatch := QPixmap(12, 12)).fill(QColor(colour))
            button = QPushButton(QIcon(swatch), "", checkable=True, autoDefault=False)
            keys[name[0].upper()] = choose = partial(self.choose, name)
            button.clicked.connect(lambda _checked, choose=choose: choose())
            classes.addWidget(button)
            self._class_buttons[name] = button
        for key, action in keys.items():
            QShortcut(QKeySequence(key), self).activated.connect(action)
        self._tool = MarkTool(iface.mapCanvas(), keys)
        self._tool.clicked.connect(self._clicked)
        rows = QFormLayout(self.form)
        rows.addRow("Orthomosaic", self._orthos)
        rows.addRow("Marks", self._layers)
        rows.addRow(classes)
        rows.addRow(paragraph(_HOW))
        self.button("Undo (Ctrl+Z)", self.undo)
        self.button("Preview (P)", self.preview)
        self.button("Spray map…", self._spray)
        self.finished.connect(lambda _: iface.mapCanvas().unsetMapTool(self._tool))
        for signal in _layer_signals():
            signal.connect(self._list_layers)

    def present(self) -> None:
        self._list_layers()
        super().present()
        self.choose(self._class)

    def stop(self) -> None:
        for signal in _layer_signals():
            signal.disconnect(self._list_layers)
        self.iface.mapCanvas().unsetMapTool(self._tool)
        self._tool.deleteLater()
        super().stop()

    def take_over(self, ortho: Path, to_mark: Path, reason: str) -> None:
        """Show the map that failed its self-check, and the plants that it asks about."""
        layers = filter(is_orthomosaic, QgsProject.instance().mapLayers().values())
        layer = next((each for each in layers if _file(each) == ortho), None)
        layer = layer or QgsProject.instance().addMapLayer(QgsRasterLayer(str(ortho), ortho.stem))
        self.present()
        self._orthos.choose(layer)
        self._change(lambda marks: marks.suggest(to_mark))
        self._show(to_mark.with_name("classes.tif"))
        self.say(f"{reason}\n\nGive each ringed plant its class, then preview.")

    def choose(self, name: str) -> None:
        self._class = name
        self._show_counts()
        self.iface.mapCanvas().setMapTool(self._tool)

    def undo(self) -> None:
        self._change(MarksLayer.undo)

    def preview(self) -> None:
        if not self.is_busy:
            self._change(self._start_preview)

    def _list_layers(self, *_: object) -> None:
        self._layers.refresh()
        self._orthos.refresh()

    def _use_layer(self) -> None:
        self._marks = MarksLayer(layer) if (layer := self._layers.layer()) is not None else None
        self._show_counts()

    def _show_counts(self) -> None:
        counts = self._marks.counts() if self._marks else {}
        for name, button in self._class_buttons.items():
            button.setText(f"{name.capitalize()} ({name[0].upper()}): {counts.get(name, 0)}")
            button.setChecked(name == self._class)

    def _change(self, action: Callable[[MarksLayer], object]) -> None:
        """Act on the marks, making their layer first if there is none."""
        if (ortho := self._orthos.layer()) is None:
            self.say("Add the orthomosaic to the project first.", is_error=True)
            return
        try:
            if self._marks is None:
                file = _file(ortho)
                layer = open_marks(beside(file, f"{file.stem} marks.gpkg"), ortho.crs())
                self._layers.choose(layer)
            assert self._marks is not None
            action(self._marks)
        except (Unsaved, QgsCsException) as error:
            self.say(str(error), is_error=True)
        self._show_counts()

    def _clicked(self, place: QPoint, is_right: bool) -> None:
        def act(marks: MarksLayer) -> None:
            point = self._tool.toLayerCoordinates(marks.layer, place)
            edge = self._tool.toLayerCoordinates(marks.layer, place + QPoint(_REACH_PX, 0))
            ortho = self._orthos.layer()
            if is_right:
                marks.remove(point, point.distance(edge))
            elif ortho.extent().contains(self._tool.toLayerCoordinates(ortho, place)):
                marks.mark(point, self._class, point.distance(edge))
            else:
                self.say(f"That place is off {ortho.name()}.", is_error=True)

        self._change(act)

    def _start_preview(self, marks: MarksLayer) -> None:
        canvas, ortho = self.iface.mapCanvas(), self._orthos.layer().id()
        folder = Path(tempfile.mkdtemp(dir=QgsProcessingUtils.tempFolder()))
        extent = QgsReferencedRectangle(canvas.extent(), canvas.mapSettings().destinationCrs())
        self._segmenting = {"SRC": ortho, "DST": str(folder / "classes.tif"), "EXTENT": extent}
        self._teaching = (ortho, marks.marks())
        if self._teaching == self._taught_from:
            self._segment()
        else:
            model = str(folder / "taught.onnx")
            self.start("teach", {"ORTHO": ortho, "MARKS": marks.layer.id(), "MODEL": model})

    def _segment(self) -> None:
        self.start("segment", {**self._segmenting, "MODEL": str(self._model)})

    def succeeded(self, results: dict[str, Any]) -> None:
        if (path := Path(results.get("MODEL") or results["DST"])).suffix == ".onnx":
            self._model, self._taught_from = path, self._teaching
            self._verdict = results["SUMMARY"].splitlines()[0]
            self._change(lambda marks: marks.suggest(path.with_name(f"{path.stem}-to-mark.gpkg")))
            # The task that has just ended still holds the context.
            QTimer.singleShot(0, self._segment)
        else:
            self._show(path)
            self.say(f"{self._verdict} Mark what the preview gets wrong, and preview again.")

    def _show(self, classes: Path) -> None:
        """Just above the orthomosaic, in place of the last preview."""
        project, layer = QgsProject.instance(), QgsRasterLayer(str(classes), PREVIEW)
        ortho = self._orthos.layer()
        if layer.isValid() and ortho and (node := project.layerTreeRoot().findLayer(ortho.id())):
            STYLES["classes"](layer, "")
            project.addMapLayer(layer, False)
            node.parent().insertLayer(node.parent().children().index(node), layer)
            project.removeMapLayer(self._preview_id)
            self._preview_id = layer.id()

    def _spray(self) -> None:
        def ask(marks: MarksLayer) -> None:
            self.accept()
            self.spray_asked.emit(self._orthos.layer().id(), marks.layer.id())

        self._change(ask)


def _layer_signals() -> tuple[Any, ...]:
    return QgsProject.instance().layersAdded, QgsProject.instance().layersRemoved


def _file(layer: QgsMapLayer) -> Path:
    return Path(source_parts(layer).get("path", ""))
