"""A field's name, as terminals can show it."""

import re
import zlib


def short_name(name: str) -> str:
    """At most 8 ASCII letters and digits. A name that loses some ends in a code of its own."""
    words = re.findall("[A-Za-z0-9]+", name) or ["RX"]
    kept = "".join(words)
    is_reserved = re.fullmatch(r"(?i)con|prn|aux|nul|(com|lpt)\d", kept)
    if name.isascii() and len(kept) <= 8 and not is_reserved:
        return kept
    # Fields of one farm tend to differ in their last word.
    start = kept if len(kept) <= 6 else words[0][:3] + words[-1][:3] if words[1:] else kept[:6]
    return f"{start}{zlib.crc32(name.encode(errors='replace')):08X}"[:8]


def plain_name(name: str) -> str:
    """At most 32 ASCII characters."""
    return name.strip()[:32] if name.isascii() and name.isprintable() else short_name(name)
