"""The provider, with an algorithm for each step in the manifest."""

import json

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from . import ICON, PLUGIN
from .setup_algorithm import SetupAlgorithm
from .step_algorithm import StepAlgorithm


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "geotobacco"

    def name(self) -> str:
        return "GeoTobacco"

    def icon(self) -> QIcon:
        return QIcon(ICON)

    def svgIconPath(self) -> str:
        return ICON

    def supportsNonFileBasedOutput(self) -> bool:
        return False

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return ["tif"]

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return ["gpkg", "shp"]

    def loadAlgorithms(self) -> None:
        self.addAlgorithm(SetupAlgorithm())
        for step in json.loads((PLUGIN / "steps.json").read_bytes()):
            self.addAlgorithm(StepAlgorithm(step))
