"""GCJ-02, the coordinates of Chinese base maps, which lie some hundreds of metres from WGS 84."""

import numpy as np

_KRASOVSKY_M, _ECCENTRICITY_2 = 6_378_245.0, 0.00669342162296594323


def in_china(bounds: tuple[float, ...]) -> bool:
    return 72 < bounds[0] < 138 and 17 < bounds[1] < 56


def from_gcj02(places: np.ndarray) -> np.ndarray:
    """Only the way there has a formula. Each round brings this some hundred times nearer."""
    true = places
    for _ in range(4):
        true = places - _offset(true)
    return true


def _offset(places: np.ndarray) -> np.ndarray:
    x, y = (places - [105, 35]).T

    def waves(at: np.ndarray, *terms: tuple[float, float]) -> np.ndarray:
        return 2 / 3 * np.sum([size * np.sin(np.pi * at * rate) for size, rate in terms], axis=0)

    shared = 0.1 * x * y + waves(x, (20, 6), (20, 2))
    east = 300 + x + 2 * y + 0.1 * x**2 + 0.1 * np.sqrt(np.abs(x)) + shared
    east += waves(x, (20, 1), (40, 1 / 3), (150, 1 / 12), (300, 1 / 30))
    north = -100 + 2 * x + 3 * y + 0.2 * y**2 + 0.2 * np.sqrt(np.abs(x)) + shared
    north += waves(y, (20, 1), (40, 1 / 3), (160, 1 / 12), (320, 1 / 30))
    latitude = np.radians(places[:, 1])
    squash = 1 - _ECCENTRICITY_2 * np.sin(latitude) ** 2
    parallel_m = _KRASOVSKY_M * np.cos(latitude) / np.sqrt(squash)
    meridian_m = _KRASOVSKY_M * (1 - _ECCENTRICITY_2) / squash**1.5
    return np.degrees(np.column_stack([east / parallel_m, north / meridian_m]))
