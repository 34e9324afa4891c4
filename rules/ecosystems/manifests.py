"""Manifests mix dependencies, which a task may change, with how tests run, which the base decides."""

import copy
import re
from collections.abc import Callable
from typing import Any

Table = dict[str, Any]
UNREADABLE = (ValueError, TypeError, AttributeError, RecursionError)
# Anything but a name and versions: a URL, a path, an alias or an installer's option.
_OWN_SOURCE = r"^\s*-(?!r |-hash)|^\s*[./]|@|://|^(?!workspace:|catalog:)[\w+]+:|^[\w.-]+/|\.(?:whl|tgz|gz|zip)\b"


def merge_tables(before: Table, after: Table, harness: str, growing: str) -> Table:
    """`after` with the base's `harness` keys and package sources. Lists in `growing` keep all that the base tested."""
    merged = copy.deepcopy(after)
    for key in harness.split():
        _restore(*_tables_at(key, merged, before))
    for new, old, key in (_tables_at(key, merged, before) for key in growing.split()):
        if isinstance(old.get(key), list):
            kept = [item for item in new.get(key, []) if item in old[key] or not item.startswith("!")]
            new[key] = kept + [item for item in old[key] if item not in kept]
    _restore_sources(merged, before)
    return merged


def load_toml(content: bytes | None) -> Table:
    import tomllib

    return tomllib.loads((content or b"").decode("utf-8-sig"))


def load_yaml(text: str) -> Table:
    """Every value is text. A file that cannot be read is empty."""
    if not text:
        return {}
    import yaml

    try:
        return table(yaml.load(text, yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError):
        return {}


def table(value: object) -> Table:
    return value if isinstance(value, dict) else {}


def merge_toml(base: bytes | None, changed: bytes, harness: str, growing: str = "", all_lists: bool = False) -> bytes:
    """`all_lists`: each of its other tables lists dependencies, whatever its name."""
    import tomli_w

    after = load_toml(changed)
    merged = merge_tables(before := load_toml(base), after, harness, growing)
    if all_lists:
        for key in merged.keys() - harness.split():
            _restore_sources(merged[key], before.get(key, {}), listed=True)
    return changed if merged == after else tomli_w.dumps(merged).encode()


def merge_lines(base: bytes | None, changed: bytes, is_refused: Callable[[str], bool]) -> bytes:
    known, lines = set((base or b"").decode().splitlines()), changed.decode().splitlines(True)
    return "".join(line for line in lines if line.rstrip("\r\n") in known or not is_refused(line)).encode()


def _tables_at(path: str, merged: Table, before: Table) -> tuple[Table, Table, str]:
    """The two that hold a dotted key, and its last part."""
    *way, key = path.split(".")
    for name in way:
        merged = merged.setdefault(name, {}) if name in before else merged.get(name, {})
        before = table(before.get(name))
    return merged, before, key


def _restore(merged: Table, before: Table, key: str) -> None:
    if key in before:
        merged[key] = before[key]
    else:
        merged.pop(key, None)


def _restore_sources(merged: Table, before: Table, listed: bool = False) -> None:
    """Undo each new dependency that names a source of its own. `listed`: this table lists dependencies."""
    for key, value in list(merged.items()):
        old = before.get(key)
        inside = listed or "dependenc" in key.lower()
        if value == old:
            continue
        if isinstance(value, list) and inside:
            merged[key] = [item for item in value if item in (old or ()) or not names_source(item)]
        elif listed and names_source(value):
            _restore(merged, before, key)
        elif isinstance(value, dict):
            _restore_sources(value, table(old), inside)


def names_source(requirement: object) -> bool:
    if isinstance(requirement, dict):
        return any(key in requirement for key in ("git", "url", "path", "file", "registry", "source", "package"))
    return isinstance(requirement, str) and bool(re.search(_OWN_SOURCE, requirement))
