"""Rate units, and the units of area and volume that go with each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RateUnit:
    volume: str
    area: str
    area_m2: float


RATE_UNITS = {
    "L/ha": RateUnit("L", "ha", 10_000),
    "gal/ac": RateUnit("gal", "ac", 4046.8564224),
    "L/mu": RateUnit("L", "mu", 10_000 / 15),
}


def figure(value: float) -> str:
    """Three significant digits, or a whole number when it has more."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 5):.3g}"


def length(metres: float) -> str:
    for unit, size in (("km", 1000), ("m", 1), ("cm", 0.01)):
        if metres >= size * 0.9995:
            return f"{figure(metres / size)} {unit}"
    return f"{figure(metres * 1000)} mm"
