"""Times whole processes, on Linux or macOS."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass

from geotobacco.core.privacy import switch_off_telemetry

GEOTOBACCO = (sys.executable, "-m", "geotobacco")


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    peak_mb: float


def measure(*command: object, repeats: int = 1) -> Cost:
    """The median run."""
    switch_off_telemetry()
    costs = []
    for _ in range(repeats):
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"Failed: {process.args}")
        peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        costs.append(Cost(time.perf_counter() - began, peak_mb))
    return sorted(costs)[repeats // 2]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
