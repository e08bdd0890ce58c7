"""A layer of marks. Each change goes straight to its file, so there is nothing to save."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsFeature,
    QgsGeometry,
    QgsMapLayer,
    QgsMarkerSymbol,
    QgsPointXY,
    QgsProject,
    QgsRendererCategory,
    QgsVectorFileWriter,
    QgsVectorLayer,
    QgsWkbTypes,
)

from .processing_algorithms.inputs import source_parts

LAYER, CLASS, WHY = "marks", "class", "why"
MARK_COLOURS = {"crop": "#19c95f", "weed": "#e61e78", "soil": "#8a5a2b"}
#: So that they can be told apart without colour.
_SHAPES = {"crop": "circle", "weed": "diamond", "soil": "square"}


class Unsaved(Exception):
    """The file did not take a change."""


def holds_marks(layer: QgsMapLayer) -> bool:
    is_points = isinstance(layer, QgsVectorLayer) and layer.isSpatial()
    is_points = is_points and QgsWkbTypes.flatType(layer.wkbType()) == QgsWkbTypes.Type.Point
    return is_points and layer.fields().lookupField(CLASS) >= 0


def open_marks(path: Path, crs: QgsCoordinateReferenceSystem) -> QgsVectorLayer:
    """The project's layer for this file, which is made and added as needed."""
    project = QgsProject.instance()
    for layer in filter(holds_marks, project.mapLayers().values()):
        if Path(source_parts(layer).get("path", "")) == path:
            return layer
    if not path.exists():
        code = crs.authid() if crs.authid().startswith("EPSG:") else "EPSG:4326"
        empty = QgsVectorLayer(
            f"Point?crs={code}&field={CLASS}:string&field={WHY}:string", "", "memory"
        )
        options = QgsVectorFileWriter.SaveVectorOptions()
        options.layerName = LAYER
        QgsVectorFileWriter.writeAsVectorFormatV3(
            empty, str(path), project.transformContext(), options
        )
    layer = QgsVectorLayer(f"{path}|layername={LAYER}", path.stem)
    if not holds_marks(layer):
        raise Unsaved(f"{path} cannot hold marks. Move it away, or choose a layer of marks.")
    layer.setRenderer(_style())
    project.addMapLayer(layer, False)
    project.layerTreeRoot().insertLayer(0, layer)
    return layer


def _style() -> QgsCategorizedSymbolRenderer:
    def category(value: str, label: str, **look: str) -> QgsRendererCategory:
        usual = {"size": "3", "outline_color": "white", "outline_width": "0.5"}
        return QgsRendererCategory(value, QgsMarkerSymbol.createSimple({**usual, **look}), label)

    marked = [
        category(name, name.capitalize(), color=colour, name=_SHAPES[name])
        for name, colour in MARK_COLOURS.items()
    ]
    ring = category("", "To mark", color="0,0,0,0", outline_color="yellow", size="6")
    return QgsCategorizedSymbolRenderer(f'lower(trim("{CLASS}"))', [*marked, ring])


def class_of(feature: QgsFeature) -> str:
    return str(feature[CLASS] or "").strip().lower()


class MarksLayer:
    """Points are in the layer's CRS. A feature with no class is a suggestion."""

    def __init__(self, layer: QgsVectorLayer) -> None:
        self.layer, self._provider = layer, layer.dataProvider()
        self._undoing: list[Callable[[], object]] = []
        #: A mark that was deleted and brought back has a new id.
        self._moved: dict[int, int] = {}

    def marks(self) -> list[tuple[str, str]]:
        features = self.layer.getFeatures()
        return [(class_of(each), each.geometry().asWkt()) for each in features if class_of(each)]

    def counts(self) -> Counter[str]:
        return Counter(map(class_of, self.layer.getFeatures()))

    def mark(self, point: QgsPointXY, name: str, reach: float) -> None:
        """Give the class to the suggestion under the click, else to the mark there or a new one."""
        # Two small plants may stand close, so a mark has to be hit more exactly.
        found = self._nearest(point, lambda each: reach / 2 if class_of(each) else reach)
        if found is None:
            added = self._add([self._feature(QgsGeometry.fromPointXY(point), CLASS, name)])[0]
            self._undoing.append(lambda: self._delete([self._current(added.id())]))
        else:
            self._set(found.id(), name)
            self._undoing.append(lambda: self._set(self._current(found.id()), found[CLASS]))

    def remove(self, point: QgsPointXY, reach: float) -> None:
        if (found := self._nearest(point, lambda _: reach)) is not None:
            self._delete([found.id()])
            self._undoing.append(lambda: self._restore(found))

    def undo(self) -> None:
        if self._undoing:
            self._undoing.pop()()

    def suggest(self, path: Path) -> None:
        """Replace the suggestions that are still open with those in this file."""
        source = QgsVectorLayer(f"{path}|layername={LAYER}")
        if not source.isValid():
            return
        if self.layer.fields().lookupField(WHY) >= 0:
            features = self.layer.getFeatures()
            self._delete([each.id() for each in features if each[WHY] and not class_of(each)])
        move = QgsCoordinateTransform(source.crs(), self.layer.crs(), QgsProject.instance())
        places = (
            (QgsGeometry.fromPointXY(move.transform(each.geometry().asPoint())), each[WHY])
            for each in source.getFeatures()
        )
        self._add([self._feature(place, WHY, why) for place, why in places])

    def _nearest(
        self, point: QgsPointXY, reach: Callable[[QgsFeature], float]
    ) -> QgsFeature | None:
        click = QgsGeometry.fromPointXY(point)
        near = (
            each
            for each in self.layer.getFeatures()
            if each.hasGeometry() and each.geometry().distance(click) <= reach(each)
        )
        return min(near, key=lambda each: each.geometry().distance(click), default=None)

    def _feature(self, place: QgsGeometry, column: str, value: str) -> QgsFeature:
        feature = QgsFeature(self._provider.fields())
        feature.setGeometry(place)
        if (index := self._provider.fields().lookupField(column)) >= 0:
            feature[index] = value
        return feature

    def _restore(self, feature: QgsFeature) -> None:
        if (new := self._add([feature])[0].id()) != feature.id():
            self._moved[feature.id()] = new

    def _current(self, number: int) -> int:
        return self._moved.get(number, number)

    def _add(self, features: list[QgsFeature]) -> list[QgsFeature]:
        is_done, added = self._provider.addFeatures(features)
        self._changed(is_done)
        return added

    def _delete(self, numbers: list[int]) -> None:
        self._changed(self._provider.deleteFeatures(numbers))

    def _set(self, number: int, name: object) -> None:
        values = {number: {self._provider.fields().lookupField(CLASS): name}}
        self._changed(self._provider.changeAttributeValues(values))

    def _changed(self, is_done: bool) -> None:
        if not is_done:
            raise Unsaved(f"{self.layer.name()} could not be changed. Check that it is writable.")
        self.layer.updateExtents()
        self.layer.triggerRepaint()
