"""A simulated field with one weed per square metre: ``python weed_maps.py COUNT WEEDS FIELD``.

Nine weeds in ten stand in patches. Each is a cross of 12 corners, 2 to 12 cm wide, and they
come in rows of blocks, as ``vectorize`` writes them.
"""

import sys
from pathlib import Path

import numpy as np
import shapely
from pyproj import CRS

from geotobacco.vector.layers import write_layer

count, weeds, field = int(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3])
rng, side_m, crs = np.random.default_rng(0), count**0.5, CRS.from_epsg(32648)
centres = rng.uniform(0, side_m, (count // 500, 2))
places = centres[rng.integers(len(centres), size=count)] + rng.normal(0, 3, (count, 2))
places[::10] = rng.uniform(0, side_m, places[::10].shape)
# The field is turned, so that its lanes lie along no grid.
turn, corner = np.array([[0.94, 0.342], [-0.342, 0.94]]), np.array([250_000, 2_700_000])
places = places % side_m @ turn + corner
places = places[np.lexsort((places // 6).T)]
arm = np.array([[1, 1], [1, 3], [-1, 3]]) / 6
cross = np.vstack([arm @ np.linalg.matrix_power([[0, 1], [-1, 0]], n) for n in range(4)])
outline = np.array(
    [shapely.Polygon(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * side_m @ turn + corner)]
)
for path in (weeds, field):
    path.unlink(missing_ok=True)
sizes = rng.uniform(0.02, 0.12, (count, 1, 1))
write_layer(weeds, "weeds", shapely.polygons(places[:, None] + sizes * cross), crs)
write_layer(weeds, "seen", outline, crs)
write_layer(field, "field", outline, crs)
