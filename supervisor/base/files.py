"""Reading a file that a person wrote."""

from __future__ import annotations

import os
from pathlib import Path

from ...rules.text import BadFile, decode

MAX_SETTINGS_BYTES = 64 * 1024


def read_text(path: Path, name: str, limit: int = MAX_SETTINGS_BYTES) -> str | None:
    """None if there is no such file. `name` is what errors call it."""
    if not os.path.lexists(path):
        return None
    if not path.is_file():
        raise BadFile(name, "this is not a regular file. Replace or remove it.")
    try:
        with path.open("rb") as file:
            raw = file.read(limit + 1)
    except OSError as error:
        raise BadFile(name, f"it cannot be read ({error.strerror}).") from None
    if len(raw) > limit:
        raise BadFile(name, f"it is larger than {limit // 1024} KB. Shorten it.")
    return decode(raw, name)
