"""Runs another Python, out of reach of QGIS's own libraries, and stops it on request."""

from __future__ import annotations

import os
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from qgis.core import QgsApplication, QgsFeedback, QgsProcessingException

_QGIS_SETTINGS = ("PYTHON", "PROJ_", "GDAL_", "OGR_", "CPL_", "GEOTIFF_", "QT_", "__PYVENV")
_POLL_S, _GRACE_S = 0.05, 1.0


@dataclass(frozen=True)
class Python:
    executable: str
    #: For an interpreter that cannot find its standard library, as in QGIS's macOS bundle.
    home: str | None = None

    def run(
        self,
        arguments: Sequence[object],
        feedback: QgsFeedback,
        on_line: Callable[[str], object] = lambda _: None,
        settings: Mapping[str, str] | None = None,
    ) -> int:
        """Hand on each line that it prints, and return its exit status."""
        variables = {**_clean_variables(), **(settings or {})}
        if self.home:
            variables.update(PYTHONHOME=self.home, PYTHONSAFEPATH="1")
        flags = ["-s" if self.home else "-I", "-u", "-X", "utf8"]
        try:
            process = subprocess.Popen(
                [self.executable, *flags, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=variables,
                encoding="utf-8",
                errors="replace",
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            on_line(f"{self.executable} could not be started: {error.strerror}.")
            return 1
        try:
            _follow(process, feedback, on_line)
            return process.wait()
        finally:
            _stop(process)


def _follow(
    process: subprocess.Popen, feedback: QgsFeedback, on_line: Callable[[str], object]
) -> None:
    lines: queue.Queue[str | None] = queue.Queue()

    def read() -> None:
        assert process.stdout is not None
        with process.stdout:
            for line in process.stdout:
                lines.put(line.rstrip())
        lines.put(None)

    threading.Thread(target=read, daemon=True).start()
    while not feedback.isCanceled():
        try:
            line = lines.get(timeout=_POLL_S)
        except queue.Empty:
            continue
        if line is None:
            return
        on_line(line)
    # Not a subclass, which QGIS would show with a traceback.
    raise QgsProcessingException("Cancelled.")


def _stop(process: subprocess.Popen) -> None:
    process.terminate()
    try:
        process.wait(_GRACE_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _clean_variables() -> dict[str, str]:
    kept = {key: value for key, value in os.environ.items() if not key.startswith(_QGIS_SETTINGS)}
    ours = (QgsApplication.prefixPath(), sys.base_prefix)
    for key in kept.keys() & {"LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"}:
        folders = [each for each in kept[key].split(os.pathsep) if not each.startswith(ours)]
        kept[key] = os.pathsep.join(folders)
    return kept
