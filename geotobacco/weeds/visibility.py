"""How small a weed some imagery can show, as training/pixel_sizes.py measured it."""

from geotobacco.core.units import length
from geotobacco.raster.imagery import Imagery

#: Nine weeds in ten are seen from this width, if that is also so many pixels.
_LEAST_M, _LEAST_PX, _LEAST_JPEG_PX = 0.04, 2, 9
#: In coarser JPEG, over a tenth of the weeds leave no trace, which no check of the map can see.
JPEG_UP_TO_M = 0.009


def smallest_weed_m(imagery: Imagery) -> float:
    pixels = _LEAST_JPEG_PX if imagery.is_jpeg else _LEAST_PX
    return round(max(_LEAST_M, pixels * max(imagery.grid.pixel_size_m)), 2)


def compression_fault(imagery: Imagery) -> tuple[str, ...]:
    """The reason to doubt any map of this imagery, if there is one."""
    size_m = max(imagery.grid.pixel_size_m)
    reason = (
        f"The imagery is compressed as JPEG, which at {length(size_m)} a pixel wipes out the "
        f"colour of weeds under {length(smallest_weed_m(imagery))} across. Export it again from "
        "the photos with LZW or deflate compression."
    )
    return (reason,) if imagery.is_jpeg and size_m > JPEG_UP_TO_M else ()
