"""The QGIS plugin's entry. ``make plugin`` puts ``processing_algorithms`` inside this folder."""


def classFactory(iface: object) -> object:
    from .plugin import Plugin

    return Plugin(iface)
