"""Manifests mix dependencies, which a task may change, with how tests run, which the base decides."""

from __future__ import annotations

import copy
import json
import posixpath
import re
import tomllib
from typing import Any

import tomli_w

_HARNESS_KEYS = {
    "pyproject.toml": """build-system project.entry-points.pytest11 project.scripts.pytest project.scripts.python
        tool.pytest tool.coverage tool.tox tool.ruff tool.mypy tool.pyright tool.pylint tool.poe tool.uv
        tool.black tool.isort tool.hatch.envs tool.hatch.build.hooks tool.setuptools.cmdclass tool.pdm.scripts
        tool.pdm.source tool.poetry.source tool.poetry.plugins tool.poetry.build""",
    "package.json": """scripts config jest jest-junit vitest mocha ava c8 nyc babel eslintConfig overrides resolutions
        pnpm packageManager""",
    "Cargo.toml": """test lib.path lib.test lib.harness lib.doctest package.autotests package.build patch replace
        profile workspace.default-members workspace.exclude""",
}
# A change may add to these lists, but what it takes off them would no longer be tested.
_GROWING_KEYS = {"package.json": "workspaces workspaces.packages", "Cargo.toml": "workspace.members features.default"}
_RUNNERS = ("jest", "vitest", "mocha", "ava", "node", "npm", "tsc", "eslint")
_REQUIREMENTS = re.compile(r"(?:.*/)?(?:requirements[^/]*|constraints[^/]*|requirements/[^/]+)\.txt")
# Anything but a name and versions: a URL, a path, an alias or an installer's option.
_OWN_SOURCE = re.compile(
    r"^\s*-(?!r |-hash)|^\s*[./]|@|://|^(?!workspace:|catalog:)[\w+]+:|^[\w.-]+/|\.(?:whl|tgz|gz|zip)\b"
)


def is_manifest(path: str) -> bool:
    return posixpath.basename(path) in (*_HARNESS_KEYS, "go.mod") or bool(_REQUIREMENTS.fullmatch(path))


def with_base_harness(path: str, base: bytes | None, changed: bytes) -> bytes | None:
    """The changed manifest with the base's scripts, runner settings and package sources. None: no such file."""
    name = posixpath.basename(path)
    if name == "go.mod" and base is None:  # a new module is left out of ./...
        return None
    try:
        if name not in _HARNESS_KEYS:
            return _lines_with_base_sources(name, (base or b"").decode(), changed.decode()).encode()
        load = json.loads if name == "package.json" else tomllib.loads
        before, after = load(base.decode("utf-8-sig")) if base else {}, load(changed.decode("utf-8-sig"))
        merged = copy.deepcopy(after)
        for key in _HARNESS_KEYS[name].split():
            _restore(merged, before, key.split("."))
        for key in _GROWING_KEYS.get(name, "").split():
            _keep_listed(merged, before, key.split("."))
        _restore_sources(merged, before)
        if name == "package.json" and _offers_runner(merged) and not _offers_runner(before):
            return base
        if merged == after:
            return changed
        return (json.dumps(merged, indent=2) if name == "package.json" else tomli_w.dumps(merged)).encode()
    except (ValueError, TypeError, AttributeError, RecursionError):
        return base


def new_requirements(path: str, base: bytes | None, changed: bytes | None) -> list[str]:
    """The Python packages that the changed manifest asks for and the base's did not."""
    known = _requirements(path, base)
    return [requirement for requirement in _requirements(path, changed) if requirement not in known]


def _requirements(path: str, content: bytes | None) -> list[str]:
    try:
        text = (content or b"").decode("utf-8-sig")
        if _REQUIREMENTS.fullmatch(path):
            lines = (re.sub(r"(?:^|\s)(?:#|--hash|\\$).*", "", line).strip() for line in text.splitlines())
            return [line for line in lines if line and not line.startswith("-")]
        manifest = tomllib.loads(text) if path == "pyproject.toml" else {}
        project = manifest.get("project", {})
        groups = [*project.get("optional-dependencies", {}).values(), *manifest.get("dependency-groups", {}).values()]
        return [item for group in (project.get("dependencies", []), *groups) for item in group if isinstance(item, str)]
    except (ValueError, TypeError, AttributeError, RecursionError):
        return []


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
            merged[key] = [item for item in value if item in (old or ()) or not _names_source(item)]
        elif listed and _names_source(value):
            _restore(merged, before, [key])
        elif isinstance(value, dict):
            _restore_sources(value, old if isinstance(old, dict) else {}, inside)


def _names_source(requirement: object) -> bool:
    if isinstance(requirement, dict):
        return any(key in requirement for key in ("git", "url", "path", "registry", "source", "package"))
    return isinstance(requirement, str) and bool(_OWN_SOURCE.search(requirement))


def _offers_runner(package: dict[str, Any]) -> bool:
    programs = package.get("bin")
    # A lone program takes the package's name, less its scope.
    names = programs if isinstance(programs, dict) else [package.get("name", "")] if programs else []
    return package.get("name") in _RUNNERS or any(posixpath.basename(name) in _RUNNERS for name in names)


def _lines_with_base_sources(name: str, base: str, changed: str) -> str:
    def names_source(line: str) -> bool:
        return "=>" in line if name == "go.mod" else _names_source(line.split("#")[0])

    known = set(base.splitlines())
    return "".join(line for line in changed.splitlines(True) if line.rstrip("\r\n") in known or not names_source(line))
