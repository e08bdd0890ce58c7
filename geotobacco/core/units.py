"""Rate units, and the units of area and volume that go with each."""

from dataclasses import dataclass

MAX_RATE = 20_000


@dataclass(frozen=True)
class RateUnit:
    volume: str
    area: str
    area_m2: float
    litres: float = 1
    #: The length of a foot where distances are in feet.
    length_m: float = 1

    @property
    def l_ha(self) -> float:
        return self.litres * 10_000 / self.area_m2

    def area_text(self, square_metres: float) -> str:
        return f"{figure(square_metres / self.area_m2)} {self.area}"

    def length_text(self, metres: float) -> str:
        return length(metres) if self.length_m == 1 else f"{figure(metres / self.length_m)} ft"


RATE_UNITS = {
    "L/ha": RateUnit("L", "ha", 10_000),
    "gal/ac": RateUnit("gal", "ac", 4046.8564224, 3.785411784, 0.3048),
    "L/mu": RateUnit("L", "mu", 10_000 / 15),
}


def figure(value: float) -> str:
    """Three significant digits, or a whole number when it has more."""
    return (
        f"{value:,.0f}"
        if abs(value) >= 100
        else f"{float(f'{value:.3g}'):.6f}".rstrip("0").rstrip(".")
    )


def length(metres: float) -> str:
    for unit, size in (("km", 1000), ("m", 1), ("cm", 0.01)):
        if metres >= size * 0.9995:
            return f"{figure(metres / size)} {unit}"
    return f"{figure(metres * 1000)} mm"
