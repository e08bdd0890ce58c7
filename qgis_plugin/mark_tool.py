"""The map tool for marking: it reports clicks and keys."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from qgis.gui import QgsMapCanvas, QgsMapMouseEvent, QgsMapTool
from qgis.PyQt.QtCore import QEvent, QObject, Qt, pyqtSignal
from qgis.PyQt.QtGui import QKeySequence


class MarkTool(QgsMapTool):
    #: The place on the canvas, and whether the right button was used.
    clicked = pyqtSignal(object, bool)

    def __init__(self, canvas: QgsMapCanvas, keys: Mapping[str, Callable[[], object]]) -> None:
        super().__init__(canvas)
        self._keys = keys
        self.setCursor(Qt.CursorShape.CrossCursor)

    def activate(self) -> None:
        super().activate()
        self.canvas().installEventFilter(self)

    def deactivate(self) -> None:
        self.canvas().removeEventFilter(self)
        super().deactivate()

    def canvasReleaseEvent(self, event: QgsMapMouseEvent) -> None:
        if event.button() in (Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton):
            self.clicked.emit(event.pixelPoint(), event.button() == Qt.MouseButton.RightButton)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Takes its keys before QGIS's own shortcuts do: there, S turns snapping on."""
        if event.type() not in (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress):
            return False
        key = "Ctrl+" * bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
        if (action := self._keys.get(key + QKeySequence(event.key()).toString())) is None:
            return False
        event.accept()
        if event.type() == QEvent.Type.KeyPress:
            action()
        return True
