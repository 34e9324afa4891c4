"""Manifests mix dependencies, which a task may change, with how tests run, which the base decides."""

import copy
import re
from collections.abc import Callable
from typing import Any

UNREADABLE = (ValueError, TypeError, AttributeError, RecursionError)
# Anything but a name and versions: a URL, a path, an alias or an installer's option.
_OWN_SOURCE = r"^\s*-(?!r |-hash)|^\s*[./]|@|://|^(?!workspace:|catalog:)[\w+]+:|^[\w.-]+/|\.(?:whl|tgz|gz|zip)\b"


def merge_tables(before: dict[str, Any], after: dict[str, Any], harness: str, growing: str) -> dict[str, Any]:
    """`after` with the base's `harness` keys and package sources. Lists in `growing` keep all that the base tested."""
    merged = copy.deepcopy(after)
    for key in harness.split():
        _restore(merged, before, key.split("."))
    for key in growing.split():
        _keep_listed(merged, before, key.split("."))
    _restore_sources(merged, before)
    return merged


def load_toml(content: bytes | None) -> dict[str, Any]:
    import tomllib

    return tomllib.loads((content or b"").decode("utf-8-sig"))


def load_yaml(text: str) -> dict[str, Any]:
    """Every value is text. A file that cannot be read is empty."""
    if not text:
        return {}
    import yaml

    try:
        return table(yaml.load(text, yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError):
        return {}


def table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def merge_toml(
    base: bytes | None, changed: bytes, harness: str, growing: str = "", lists_packages: bool = False
) -> bytes:
    import tomli_w

    after = load_toml(changed)
    merged = merge_tables(before := load_toml(base), after, harness, growing)
    for key in merged.keys() - harness.split() if lists_packages else ():  # in each table, whatever its name
        _restore_sources(merged[key], before.get(key, {}), listed=True)
    return changed if merged == after else tomli_w.dumps(merged).encode()


def merge_lines(base: bytes | None, changed: bytes, is_refused: Callable[[str], bool]) -> bytes:
    known, lines = set((base or b"").decode().splitlines()), changed.decode().splitlines(True)
    return "".join(line for line in lines if line.rstrip("\r\n") in known or not is_refused(line)).encode()


def _restore(merged: dict[str, Any], before: dict[str, Any], keys: list[str]) -> None:
    key, *rest = keys
    if rest and (key in merged or key in before):
        _restore(merged.setdefault(key, {}), before.get(key, {}), rest)
    elif key in before:
        merged[key] = before[key]
    else:
        merged.pop(key, None)


def _keep_listed(merged: dict[str, Any], before: dict[str, Any], keys: list[str]) -> None:
    key, *rest = keys
    old, new = before.get(key), merged.get(key, [])
    if rest and isinstance(old, dict):
        _keep_listed(merged.setdefault(key, {}), old, rest)
    elif not rest and isinstance(old, list):
        kept = [item for item in new if item in old or not item.startswith("!")]
        merged[key] = kept + [item for item in old if item not in kept]


def _restore_sources(merged: dict[str, Any], before: dict[str, Any], listed: bool = False) -> None:
    """Undo each new dependency that names a source of its own. `listed`: this table lists dependencies."""
    for key, value in list(merged.items()):
        old = before.get(key)
        inside = listed or "dependenc" in key.lower()
        if value == old:
            continue
        if isinstance(value, list) and inside:
            merged[key] = [item for item in value if item in (old or ()) or not names_source(item)]
        elif listed and names_source(value):
            _restore(merged, before, [key])
        elif isinstance(value, dict):
            _restore_sources(value, old if isinstance(old, dict) else {}, inside)


def names_source(requirement: object) -> bool:
    if isinstance(requirement, dict):
        return any(key in requirement for key in ("git", "url", "path", "file", "registry", "source", "package"))
    return isinstance(requirement, str) and bool(re.search(_OWN_SOURCE, requirement))
