"""Writing a count as layers of points."""

from collections.abc import Mapping
from pathlib import Path

import shapely

from geotobacco.core.geodesy import WGS84
from geotobacco.vector.layers import storable, to_wgs84, write_layer
from geotobacco.weeds.stand.counting import Count


def layer_files(dst: Path) -> dict[str, str]:
    """Each layer's file name. Only a GeoPackage holds both, so other gaps go beside it."""
    is_package = dst.suffix.lower() == ".gpkg"
    return {"gaps": dst.name if is_package else f"{dst.stem}-gaps{dst.suffix}", "plants": dst.name}


def write_count(count: Count, paths: Mapping[str, Path], source: Path) -> None:
    assert count.grid.crs is not None
    for name, (places, columns) in count.layers.items():
        points, crs = storable(shapely.points(places), count.grid.crs, source)
        if paths[name].suffix.lower() in (".geojson", ".kml"):
            points, crs = to_wgs84(points, crs, str(source)), WGS84
        write_layer(paths[name], name, points, crs, columns, kind="Point")
