"""A field's name, as terminals can show it."""

import re
import zlib


def short_name(name: str) -> str:
    """At most 8 ASCII letters and digits. A name that loses some ends in a code of its own."""
    kept = re.sub("[^A-Za-z0-9]", "", name)
    is_reserved = re.fullmatch(r"(?i)con|prn|aux|nul|(com|lpt)\d", kept)
    if name.isascii() and 0 < len(kept) <= 8 and not is_reserved:
        return kept
    return f"{kept[:5] or 'RX'}{zlib.crc32(name.encode(errors='replace')) % 4096:03X}"


def plain_name(name: str) -> str:
    """At most 32 ASCII characters."""
    return name.strip()[:32] if name.isascii() and name.isprintable() else short_name(name)
