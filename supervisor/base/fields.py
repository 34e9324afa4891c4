"""Reading JSON, .env files and settings whose shape nobody promised. Only `read` raises."""

import io
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ...rules.text import decode

VARIABLE = r"(?:\$\{|\{env:)(\w+)\}"  # as settings name one


def parse(raw: str | bytes | None) -> dict[str, Any]:
    """A JSON object, or else an empty one."""
    try:
        return table(json.loads(raw or ""))
    except (ValueError, RecursionError):
        return {}


def parse_with_comments(raw: str) -> dict[str, Any]:
    """As `parse`, allowing comments and trailing commas."""
    import json5  # slow to load, and only two agents have such files

    try:
        return table(json5.loads(raw))
    except (ValueError, RecursionError):
        return {}


def read(path: Path) -> str:
    """One of the user's own files. A missing one is empty, and one that is not text raises BadFile."""
    try:
        return decode(path.read_bytes(), str(path))
    except OSError:
        return ""


def dig(value: Any, *path: str | int) -> Any:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def text(value: Any, *keys: str) -> str:
    """A string as it is, and anything else as JSON."""
    found = dig(value, *keys)
    if found is None or isinstance(found, str):
        return found or ""
    return json.dumps(found, ensure_ascii=False, default=str)


def number(value: Any, *keys: str) -> float:
    """Never negative, so that nothing the agent reports gives budget back."""
    found = dig(value, *keys)
    return found if type(found) in (int, float) and 0 < found < 1e15 else 0


def table(value: Any, *keys: str) -> dict[str, Any]:
    found = dig(value, *keys)
    return found if isinstance(found, dict) else {}


def items(value: Any, *keys: str) -> list[Any]:
    found = dig(value, *keys)
    return found if isinstance(found, list) else []


def walk(value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """Everything in it with its key, down to this level."""
    if depth and isinstance(value, Mapping | list):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield str(key), item
            yield from walk(item, depth - 1)


def values_named(value: Any, pattern: str) -> list[str]:
    """Every string whose key matches, at any level."""
    return [item for key, item in walk(value, 8) if isinstance(item, str) and re.search(pattern, key, re.IGNORECASE)]


def _filled(text: str, variables: Mapping[str, str]) -> str:
    return re.sub(VARIABLE, lambda found: variables.get(found[1], found[0]), text)


def model_urls(*settings: Any) -> list[str]:
    urls = [_filled(url, os.environ) for url in values_named(list(settings), r"(base_?url|_endpoint|_host)$")]
    return list(dict.fromkeys(url for url in urls if re.match(r"https?://[\w\[][^\s{}$]*$", url)))


def parse_env(text: str, given: Mapping[str, str] | None = None) -> dict[str, str]:
    """As python-dotenv reads it. With `given`, each ${NAME} is filled in from the lines above it, or else from that."""
    found: dict[str, str] = {}
    for entry in _entries(text):
        if (value := entry.value) is not None:
            found[entry.key] = value if given is None else _filled(value, {**given, **found})
    return found


def without_variables(text: str, names: str) -> str:
    """Drops each variable whose name matches the pattern, with every line of its value.

    So it does with any that is commented out, since that is where people keep their other keys.
    """
    kept = []
    for entry in _entries(text):
        written = entry.original.string
        if entry.error:  # a stray quote must not let a secret through
            written = re.sub(rf"(?m)^[ \t]*(?:export[ \t]+)?(?:{names})[ \t]*=.*\n?", "", written)
        elif re.fullmatch(names, entry.key) if entry.key else "=" in written:
            written = written.removesuffix(written.lstrip()).rstrip(" \t")  # the blank lines before it
        kept.append(written)
    return "".join(kept)


def _entries(text: str) -> list[Any]:
    if not text:
        return []
    from dotenv.parser import parse_stream  # slow to load, and many runs have no such file

    return list(parse_stream(io.StringIO(text)))
