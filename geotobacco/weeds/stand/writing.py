"""Writing a count as layers of points."""

from collections.abc import Mapping
from pathlib import Path

import shapely

from geotobacco.vector.layers import storable, write_layer
from geotobacco.weeds.stand.counting import Count


def layer_files(dst: Path) -> dict[str, str]:
    """Each layer's file name. A shapefile holds one layer, so its gaps go beside it."""
    is_package = dst.suffix.lower() == ".gpkg"
    return {"gaps": dst.name if is_package else f"{dst.stem}-gaps{dst.suffix}", "plants": dst.name}


def write_count(count: Count, paths: Mapping[str, Path], source: Path) -> None:
    assert count.grid.crs is not None
    for name, (places, columns) in count.layers.items():
        points, crs = storable(shapely.points(places), count.grid.crs, source)
        write_layer(paths[name], name, points, crs, columns, kind="Point")
