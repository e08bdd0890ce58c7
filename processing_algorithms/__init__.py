"""GeoTobacco's steps as Processing algorithms. In the zip, this is a folder of the plugin.

It imports only QGIS and the standard library, and runs on the Python 3.9 of older QGIS builds.
"""

from pathlib import Path

PLUGIN = Path(__file__).parents[1]
ICON = str(PLUGIN / "icon.svg")
