"""Writing a count as layers of points."""

from collections.abc import Mapping
from pathlib import Path

import pyogrio.raw
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from geotobacco.weeds.patches import _storable
from geotobacco.weeds.stand.counting import Count


def layer_files(dst: Path) -> dict[str, str]:
    """Each layer's file name. A shapefile holds one layer, so its gaps go beside it."""
    is_package = dst.suffix.lower() == ".gpkg"
    return {"gaps": dst.name if is_package else f"{dst.stem}-gaps{dst.suffix}", "plants": dst.name}


def write_count(count: Count, paths: Mapping[str, Path], source: Path) -> None:
    assert count.grid.crs is not None
    for name, (places, columns) in count.layers.items():
        points, crs = _storable(shapely.points(places), count.grid.crs, source)
        is_new_package = paths[name].suffix.lower() == ".gpkg" and not paths[name].exists()
        try:
            pyogrio.raw.write(
                paths[name],
                shapely.to_wkb(points),
                list(columns.values()),
                list(columns),
                layer=name,
                geometry_type="Point",
                crs=crs.to_wkt(),
                dataset_options={"VERSION": "1.2"} if is_new_package else None,
            )
        except (DataSourceError, DataLayerError) as error:
            raise OSError(str(error)) from error
