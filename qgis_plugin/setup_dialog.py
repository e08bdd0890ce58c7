"""Says what the set-up will download, and runs it at one click."""

from __future__ import annotations

from typing import Any

from qgis.gui import QgsCollapsibleGroupBoxBasic, QgsFileWidget
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QFormLayout, QLineEdit, QVBoxLayout

from .processing_algorithms import environment, setup_algorithm
from .processing_algorithms.downloads import Download
from .task_dialog import TaskDialog, paragraph


class SetupDialog(TaskDialog):
    def __init__(self, iface: Any) -> None:
        super().__init__(iface, "Set up GeoTobacco")
        download = Download.remembered()
        self._mirror = QLineEdit(download.mirror, placeholderText="Its address, ending in /simple")
        self._wheels = QgsFileWidget()
        self._wheels.setStorageMode(QgsFileWidget.StorageMode.GetDirectory)
        self._wheels.setFilePath(download.wheels)
        sources = QgsCollapsibleGroupBoxBasic("Slow connection, or none?")
        rows = QFormLayout(sources)
        rows.addRow(setup_algorithm.MIRROR, self._mirror)
        rows.addRow(setup_algorithm.WHEELS, self._wheels)
        sources.setCollapsed(download == Download())
        sources.collapsedStateChanged.connect(lambda: QTimer.singleShot(0, self._fit))
        self._about_torch = paragraph()
        layout = QVBoxLayout(self.form)
        for widget in (paragraph(setup_algorithm.WHAT), self._about_torch, sources):
            layout.addWidget(widget)
        self._base = self.button("Set up", lambda: self._set_up(torch=False))
        self._base.setDefault(True)
        self._torch = self.button("Add PyTorch", lambda: self._set_up(torch=True))

    def present(self) -> None:
        state = environment.installed()
        self._base.setText("Check and repair" if state else "Set up")
        self._torch.setVisible(bool(state and not state.torch))
        has = "PyTorch is installed too." if state and state.torch else setup_algorithm.TORCH
        self._about_torch.setText(f"It is set up. {has}" if state else "")
        self._about_torch.setVisible(state is not None)
        super().present()

    def _set_up(self, torch: bool) -> None:
        sources = {"MIRROR": self._mirror.text(), "WHEELS": self._wheels.filePath()}
        self._is_first = environment.installed() is None
        self.start("setup", {"TORCH": torch, **sources})

    def succeeded(self, results: dict[str, Any]) -> None:
        if self._is_first:
            self.accept()
        else:
            self.present()
            self.say("GeoTobacco is ready.")
