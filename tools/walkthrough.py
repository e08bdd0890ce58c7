"""Runs inside the QGIS desktop, and does what a new user does. See ``screenshots.py``."""

import json
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import qgis.utils
from qgis.core import QgsApplication, QgsPointXY, QgsProject
from qgis.gui import QgsFileWidget
from qgis.PyQt import QtWidgets as widgets
from qgis.PyQt.QtCore import QPoint, Qt, QTimer
from qgis.PyQt.QtTest import QTest

ZIP, DEMO, PICTURES = (Path(os.environ[f"WALKTHROUGH_{n}"]) for n in ("ZIP", "DEMO", "PICTURES"))
PLUGIN, iface = "geotobacco_qgis", qgis.utils.iface
#: The tour yields what it is waiting for, or a number of seconds.
Tour = Iterator[Callable[[], object] | float]


def window(title: str) -> Any:
    shown = (each for each in widgets.QApplication.topLevelWidgets() if each.isVisible())
    return next((each for each in shown if title.lower() in each.windowTitle().lower()), None)


def click(parent: Any, text: str) -> None:
    buttons = parent.findChildren(widgets.QAbstractButton)
    button = next(b for b in buttons if b.isVisible() and text in b.text().replace("&", ""))
    QTimer.singleShot(0, button.click)


def picture(name: str, of: Any) -> None:
    screen = widgets.QApplication.primaryScreen()
    screen.grabWindow(of.winId()).save(
        str(PICTURES / f"qgis-{name}"), None, 85 if "jpg" in name else 0
    )


def install() -> Tour:
    QTimer.singleShot(0, iface.actionManagePlugins().trigger)
    yield lambda: window("Plugins")
    manager = window("Plugins")
    pages = manager.findChild(widgets.QListWidget, "mOptionsListWidget")
    pages.setCurrentRow(next(r for r in range(pages.count()) if "ZIP" in pages.item(r).text()))
    manager.findChild(QgsFileWidget, "mZipFileWidget").setFilePath(str(ZIP))
    yield 1
    click(manager, "Install Plugin")
    yield lambda: window("Security")
    click(window("Security"), "Yes")
    yield lambda: PLUGIN in qgis.utils.active_plugins
    manager.close()
    print("Loading the plugin took", qgis.utils.plugin_times[PLUGIN])


def set_up() -> Tour:
    click(iface.pluginToolBar(), "Make a spray map")
    yield lambda: window("Set up GeoTobacco")
    yield 1
    picture("set-up.png", dialog := window("Set up GeoTobacco"))
    click(dialog, "Set up")
    yield lambda: window("Make a spray map")


def make_a_map() -> Tour:
    iface.addRasterLayer(str(DEMO / "simulated-field.tif"), "Simulated field")
    outline = iface.addVectorLayer(str(DEMO / "simulated-boundary.geojson"), "Boundary", "ogr")
    QgsProject.instance().layerTreeRoot().findLayer(outline.id()).setItemVisibilityChecked(False)
    dialog = window("Make a spray map")
    yield 1
    for text in ("Simulated field", "Boundary", "selective", "L/ha", "nozzle", "john-deere"):
        box, row = next(
            (box, row)
            for box in dialog.findChildren(widgets.QComboBox)
            for row in range(box.count())
            if box.itemText(row).startswith(text)
        )
        box.setCurrentIndex(row)
    dialog.findChild(widgets.QDoubleSpinBox).setValue(200)
    click(dialog, "have RTK")
    yield 1
    picture("spray-dialog.png", dialog)
    click(dialog, "Make the map")
    yield lambda: not dialog.isVisible()
    yield 1
    iface.mapCanvas().zoomToFullExtent()
    yield 3
    picture("result.jpg", iface.mainWindow())


def mark_plants() -> Tour:
    QgsProject.instance().layerTreeRoot().findGroups()[0].setItemVisibilityChecked(False)
    menu = next(each.menu() for each in iface.pluginMenu().actions() if "GeoTobacco" in each.text())
    next(each for each in menu.actions() if "Mark" in each.text()).trigger()
    yield lambda: window("Mark plants")
    iface.messageBar().clearWidgets()
    dialog, canvas = window("Mark plants"), iface.mapCanvas()
    dialog.move(930, 570)
    (field,) = QgsProject.instance().mapLayersByName("Simulated field")
    was_snapping = QgsProject.instance().snappingConfig().enabled()
    iface.mainWindow().activateWindow()
    canvas.setFocus()
    yield 1
    QTest.keyClick(canvas, "s")
    assert QgsProject.instance().snappingConfig().enabled() == was_snapping
    for key, places in json.loads((DEMO / "clicks.json").read_text()).items():
        QTest.keyClick(canvas, key)
        for place in places:
            on_map = canvas.mapSettings().layerToMapCoordinates(field, QgsPointXY(*place))
            pixel = canvas.getCoordinateTransform().transform(on_map)
            spot = QPoint(round(pixel.x()), round(pixel.y()))
            QTest.mouseClick(canvas.viewport(), Qt.MouseButton.LeftButton, pos=spot)
    canvas.zoomByFactor(0.45)
    QTest.keyClick(canvas, "p")
    yield lambda: QgsProject.instance().mapLayersByName("GeoTobacco preview")
    yield 3
    area = iface.mainWindow().geometry().getRect()
    shot = widgets.QApplication.primaryScreen().grabWindow(0, *area)
    shot.save(str(PICTURES / "qgis-marking.jpg"), None, 85)
    dialog.close()


def open_all_options() -> Tour:
    click(iface.pluginToolBar(), "Make a spray map")
    yield lambda: window("Make a spray map")
    dialog = window("Make a spray map")
    QgsProject.instance().removeMapLayer(QgsProject.instance().mapLayersByName("Boundary")[0])
    assert dialog.findChildren(widgets.QComboBox)[1].currentText() == ""
    click(dialog, "All options")
    yield 3
    picture("algorithm.png", window("Getting started"))


def unload() -> Tour:
    qgis.utils.unloadPlugin(PLUGIN)
    yield 1
    assert not window("Getting started")
    assert QgsApplication.processingRegistry().providerById("geotobacco") is None
    assert not [name for name in sys.modules if name.startswith(PLUGIN)]
    assert not [w for w in widgets.QApplication.allWidgets() if PLUGIN in type(w).__module__]
    texts = [
        action.text() for action in iface.pluginMenu().actions() + iface.pluginToolBar().actions()
    ]
    assert not [text for text in texts if "GeoTobacco" in text or "spray" in text], texts


def tour() -> Tour:
    iface.mainWindow().resize(1400, 850)
    iface.mainWindow().move(0, 0)
    for part in (install, set_up, make_a_map, mark_plants, open_all_options, unload):
        yield from part()


def advance(steps: Tour, is_ready: Callable[[], object]) -> None:
    try:
        if is_ready():
            wanted, began = next(steps), time.monotonic()
            is_ready = wanted if callable(wanted) else lambda: time.monotonic() > began + wanted
    except Exception as error:  # noqa: BLE001  QGIS would show it in a window, and wait for ever.
        if is_failure := not isinstance(error, StopIteration):
            traceback.print_exc(file=sys.__stderr__)
        os._exit(is_failure)
    QTimer.singleShot(200, lambda: advance(steps, is_ready))


sys.stdout = open(1, "w", buffering=1, closefd=False)  # noqa: SIM115
advance(tour(), lambda: True)
