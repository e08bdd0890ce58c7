"""Typical machines. The steps list their names, so this imports nothing heavy."""

from typing import Any

_KEYS = (
    "section_width_m",
    "sections",
    "speed_km_h",
    "valve_delay_s",
    "accuracy_m",
    "tank_l",
    "flies",
)
_ROWS = {
    "boom": (3.0, 8, 10.0, 0.3, 1.0, 3000.0, False),
    "nozzle": (0.5, 48, 10.0, 0.05, 1.0, 3000.0, False),
    "drone": (7.0, 1, 18.0, 0.3, 1.0, 40.0, True),
    "knapsack": (1.0, 1, 3.6, 0.5, 3.0, 16.0, False),
}
PRESETS: dict[str, dict[str, Any]] = {
    name: dict(zip(_KEYS, row, strict=True)) for name, row in _ROWS.items()
}
