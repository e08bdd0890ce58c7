"""Keeps the libraries that we load from reporting usage."""

import os

_SWITCHES = (
    "OPENVINO_TELEMETRY_OPTOUT",
    "NNCF_CI",
    "ORT_DISABLE_TELEMETRY",
    "HF_HUB_DISABLE_TELEMETRY",
)


def switch_off_telemetry() -> None:
    """Opt this process out. It must run before those libraries are first imported."""
    os.environ.update(dict.fromkeys(_SWITCHES, "1"))
