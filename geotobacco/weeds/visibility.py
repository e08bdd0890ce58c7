"""How small a weed some imagery can show, as training/pixel_sizes.py measured it."""

import numpy as np

from geotobacco.core.units import length
from geotobacco.raster.imagery import Imagery

#: By pixel size, the width from which nine weeds in ten are seen. JPEG's are at quality 85.
_SMALLEST_M = {0.0056: 0.035, 0.0112: 0.035, 0.0224: 0.05, 0.03: 0.06, 0.05: 0.09}
_SMALLEST_IN_JPEG_M = {0.0056: 0.035, 0.0112: 0.1, 0.0224: 0.16, 0.05: 0.3}
#: In coarser JPEG, over a fifth of the weeds leave no trace, which no check of the map can see.
JPEG_UP_TO_M = 0.012


def smallest_weed_m(imagery: Imagery) -> float:
    table = _SMALLEST_IN_JPEG_M if imagery.is_jpeg else _SMALLEST_M
    return round(float(np.interp(max(imagery.grid.pixel_size_m), [*table], [*table.values()])), 2)


def compression_fault(imagery: Imagery) -> tuple[str, ...]:
    """The reason to doubt any map of this imagery, if there is one."""
    size_m = max(imagery.grid.pixel_size_m)
    reason = (
        f"The imagery is compressed as JPEG, which at {length(size_m)} a pixel wipes out the "
        f"colour of weeds under {length(smallest_weed_m(imagery))} across. Export it again from "
        "the photos with LZW or deflate compression."
    )
    return (reason,) if imagery.is_jpeg and size_m > JPEG_UP_TO_M else ()
