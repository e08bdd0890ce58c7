"""Times a large simulated field from ``weeds.gpkg`` to each target, beside GeoPandas."""

import argparse
import sys
import tempfile
from pathlib import Path

from measuring import GEOTOBACCO, measure, row

HERE = Path(__file__).parent
JOB = ("--job", "selective", "--rate", "200", "--unit", "L/ha", "--rtk", "--overwrite")
#: One of each way of writing. The other terminals differ only in their folder.
EXPORTS = {
    **{name: () for name in ("shapefile", "trimble-gfx", "case-ih", "isoxml")},
    "isoxml polygons": ("--isoxml-layout", "polygons"),
    **{name: () for name in ("dji-agras", "agopengps", "crew")},
}


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weeds", type=int, default=1_000_000, help="on a hectare per 10,000")
    parser.add_argument("--machine", default="nozzle", help="a preset, or none")
    parser.add_argument("--geopandas", action="store_true", help="time the peer too")
    parser.add_argument("--targets", nargs="+", choices=EXPORTS, default=EXPORTS)
    given = parser.parse_args()
    weeds, field, shapefile = (folder / name for name in ("weeds.gpkg", "field.gpkg", "p.shp"))

    def prescribe(count: int, machine: str | None) -> tuple[float, float]:
        measure(sys.executable, HERE / "weed_maps.py", count, weeds, field)
        flags = ("--boundary", field, *(("--machine", machine) if machine != "none" else ()))
        cost = measure(*GEOTOBACCO, "prescribe", weeds, shapefile, *flags, *JOB)
        return cost.seconds, cost.peak_mb

    quarter_s, _ = prescribe(given.weeds // 4, given.machine)
    prescribe_s, prescribe_mb = prescribe(given.weeds, given.machine)
    peer = (sys.executable, HERE / "peers" / "geopandas_buffer.py", weeds, folder / "peer.shp")
    peer_cost = measure(*peer) if given.geopandas else None
    print(f"prescribe: {prescribe_s:.1f} s, {prescribe_s / quarter_s:.1f} times a quarter field's")
    print(f"GeoPandas: {peer_cost}")
    row("Target", "Seconds, with `prescribe`", "Times as fast as GeoPandas", "Peak MB")
    for name in given.targets:
        target, flags = name.split()[0], EXPORTS[name]
        cost = measure(*GEOTOBACCO, "export", shapefile, folder / name, "--target", target, *flags)
        seconds = prescribe_s + cost.seconds
        ratio = f"{peer_cost.seconds / seconds:.1f}" if peer_cost else ""
        row(name, f"{seconds:.1f}", ratio, f"{max(prescribe_mb, cost.peak_mb):.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
