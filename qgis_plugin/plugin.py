"""What the plugin adds to QGIS, and takes away again."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsApplication
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import QAction, QApplication, QDialog

from .processing_algorithms import ICON, environment
from .processing_algorithms.provider import Provider

MENU = "&GeoTobacco"


class Plugin:
    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self._provider: Provider | None = None
        self._actions: list[QAction] = []
        self._dialogs: dict[str, QDialog] = {}

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = Provider()
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        self.initProcessing()
        for text, slot in (
            ("Make a spray map…", self.make_spray_map),
            ("Mark plants…", self.mark_plants),
            ("Set up or repair…", self.set_up),
        ):
            action = QAction(text, self._iface.mainWindow())
            action.triggered.connect(lambda _checked, slot=slot: slot())
            self._iface.addPluginToMenu(MENU, action)
            self._actions.append(action)
        self._actions[0].setIcon(QIcon(ICON))
        self._iface.addToolBarIcon(self._actions[0])

    def unload(self) -> None:
        # An algorithm's dialog that outlives its provider crashes QGIS.
        for window in QApplication.topLevelWidgets() if self._actions else ():
            algorithm = window.inherits("QgsProcessingAlgorithmDialogBase") and window.algorithm()
            if algorithm and algorithm.provider() is self._provider:
                window.close()
        for dialog in self._dialogs.values():
            dialog.stop()
            dialog.close()
            dialog.deleteLater()
        for action in self._actions:
            self._iface.removePluginMenu(MENU, action)
            self._iface.removeToolBarIcon(action)
            action.deleteLater()
        QgsApplication.processingRegistry().removeProvider("geotobacco")

    def make_spray_map(self) -> None:
        from .spray_dialog import SprayDialog

        if not environment.is_set_up():
            self.set_up()
            return
        if "spray" not in self._dialogs:
            self._dialogs["spray"] = SprayDialog(self._iface)
            self._dialogs["spray"].marks_needed.connect(self._ask_for_marks)
        self._dialogs["spray"].present()

    def mark_plants(self) -> None:
        if environment.is_set_up():
            self._mark_dialog().present()
        else:
            self.set_up()

    def _mark_dialog(self) -> QDialog:
        from .mark_dialog import MarkDialog

        if "mark" not in self._dialogs:
            self._dialogs["mark"] = MarkDialog(self._iface)
            self._dialogs["mark"].spray_asked.connect(self._spray_with_marks)
        return self._dialogs["mark"]

    def _ask_for_marks(self, ortho: Path, to_mark: Path, reason: str) -> None:
        self._mark_dialog().take_over(ortho, to_mark, reason)

    def _spray_with_marks(self, ortho_id: str, marks_id: str) -> None:
        self.make_spray_map()
        self._dialogs["spray"].use_marks(ortho_id, marks_id)

    def set_up(self) -> None:
        from .setup_dialog import SetupDialog

        if "setup" not in self._dialogs:
            self._dialogs["setup"] = SetupDialog(self._iface)
            self._dialogs["setup"].accepted.connect(self.make_spray_map)
        self._dialogs["setup"].present()
