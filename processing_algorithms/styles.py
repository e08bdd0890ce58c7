"""How each kind of result is drawn."""

from __future__ import annotations

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsFillSymbol,
    QgsMapLayer,
    QgsMarkerSymbol,
    QgsPalettedRasterRenderer,
    QgsRendererCategory,
    QgsSingleSymbolRenderer,
)

_CLASS_NAMES = ("Soil", "Crop", "Weed")


def _fill(colour: str, outline: str, width_mm: float) -> QgsFillSymbol:
    properties = {"color": colour, "outline_color": outline, "outline_width": str(width_mm)}
    return QgsFillSymbol.createSimple(properties)


def _classes(layer: QgsMapLayer, unit: str) -> None:
    provider, classes = layer.dataProvider(), []
    for entry, name in zip(provider.colorTable(1), _CLASS_NAMES):
        colour = entry.color
        colour.setAlpha(150 if entry.value else 0)
        classes.append(QgsPalettedRasterRenderer.Class(entry.value, colour, name))
    layer.setRenderer(QgsPalettedRasterRenderer(provider, 1, classes))


def _weeds(layer: QgsMapLayer, unit: str) -> None:
    layer.setRenderer(QgsSingleSymbolRenderer(_fill("0,0,0,0", "230,30,120", 0.45)))


def _plants(layer: QgsMapLayer, unit: str) -> None:
    properties = {"color": "27,138,72", "outline_color": "255,255,255", "size": "1.6"}
    layer.setRenderer(QgsSingleSymbolRenderer(QgsMarkerSymbol.createSimple(properties)))


def _prescription(layer: QgsMapLayer, unit: str) -> None:
    rates = sorted(layer.uniqueValues(layer.fields().lookupField("RATE")), reverse=True)
    categories = [
        QgsRendererCategory(
            rate,
            _fill(f"40,120,255,{round(100 * rate / rates[0]) if rate else 0}", "20,70,190", 0.3),
            f"{rate:g} {unit}" if rate else "Off",
        )
        for rate in rates
    ]
    layer.setRenderer(QgsCategorizedSymbolRenderer("RATE", categories))


#: From the top of the map down. Each is the layer's name, too.
STYLES = {
    "plants": _plants,
    "weeds": _weeds,
    "prescription": _prescription,
    "classes": _classes,
    "imagery": lambda layer, unit: None,
}
