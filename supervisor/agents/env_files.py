"""The .env files of agents, read as python-dotenv reads them, with no interpolation."""

import io
import re
from typing import Any


def parse_env(text: str) -> dict[str, str]:
    return {entry.key: entry.value for entry in _entries(text) if entry.value is not None}


def without_variables(text: str, names: str) -> str:
    """Drops each variable whose name matches the pattern, with every line of its value. The rest stays as written."""
    kept = []
    for entry in _entries(text):
        written = entry.original.string
        if entry.error:  # a stray quote must not let a secret through
            written = re.sub(rf"(?m)^[ \t]*(?:export[ \t]+)?(?:{names})[ \t]*=.*\n?", "", written)
        elif entry.key and re.fullmatch(names, entry.key):
            written = written.removesuffix(written.lstrip()).rstrip(" \t")  # the blank lines before it
        kept.append(written)
    return "".join(kept)


def _entries(text: str) -> list[Any]:
    if not text:
        return []
    from dotenv.parser import parse_stream  # slow to load, and many runs have no such file

    return list(parse_stream(io.StringIO(text)))
