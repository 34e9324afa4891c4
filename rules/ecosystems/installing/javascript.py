"""JavaScript's packages. npm, pnpm, Yarn and Bun bring all of node_modules up to date, so its time tells enough."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..base import Files
from ..runners.javascript import LOCKS, STATE_FILES, chosen, load, members_of
from .base import Install, Situation, above, at_any_depth, entered, in_folder, inside

TOOLS = "p?np[mx]|yarn|bunx?|node|node_modules"
MANIFESTS = "|".join(map(re.escape, ["package.json", "pnpm-workspace.yaml", *LOCKS]))
_COMMANDS = {
    "pnpm": "pnpm install --no-frozen-lockfile",
    "yarn": "YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install",
    "bun": "bun install",
    "npm": "npm install --no-audit --no-fund --prefer-offline",
}
_reads = at_any_depth(
    rf"""{MANIFESTS} | \.npmrc | \.yarnrc(?:\.yml)? | \.yarn/(?:releases|plugins|patches)/.+
    | \.pnpmfile\.cjs | bunfig\.toml | patches/[^/]+\.patch | \.nvmrc | \.node-version | \.tool-versions"""
)
_LIFECYCLE = frozenset(("preinstall", "install", "postinstall", "prepare"))
_TABLES = ("dependencies", "devDependencies", "optionalDependencies")
_LOCK_FOLLOWS = 1  # seconds: an installer may write its lock file last
Package = dict[str, Any]


def installs(situation: Situation, is_named: bool) -> Iterator[Install]:
    """Unless a check is known to use JavaScript, only the folders that the user has are kept up to date."""
    checkout, members = situation.checkout, set[str]()
    roots = {posixpath.dirname(path) for path in situation.folders if posixpath.basename(path) == "node_modules"}
    if is_named:
        roots.update(top for folder in ["", *entered(situation.script)] for top in above(folder))
    for root in sorted(roots):
        if root not in members and checkout.exists(inside(root, "package.json")):
            folders = [root, *members_of(checkout, root)]
            members.update(folders)
            packages = {folder: load(checkout.text(inside(folder, "package.json"))) for folder in folders}
            if install := _install(situation, root, packages):
                yield install


def _install(situation: Situation, root: str, packages: Mapping[str, Package]) -> Install | None:
    checkout, machine, modules = situation.checkout, situation.machine, inside(root, "node_modules")
    if is_new := not machine.exists(modules):
        is_needed = len(packages) > 1 or bool(_table(packages[root], *_TABLES))
        why = [f"there is no {modules}"] if is_needed else []
    else:
        why, is_needed = _why_behind(situation, root, packages)
    if not why:
        return None
    named = str(packages[root].get("packageManager")).partition("@")[0]
    locked = [tool for name, tool in LOCKS.items() if checkout.exists(inside(root, name))]
    tool = named if named in _COMMANDS else chosen(locked or ["npm"], machine.names(modules))
    command = in_folder(root, _COMMANDS[tool])
    has_scripts = any(_LIFECYCLE.intersection(_table(package, "scripts")) for package in packages.values())
    return Install(
        why,
        [inside(folder, "node_modules") for folder in packages],
        _reads,
        sync="" if _needs_code(checkout, root, tool, packages) else command,
        after=command if has_scripts else "",
        instead=command if is_needed else "",
        is_new=is_new,
        trim=_without_scripts,
    )


def _why_behind(situation: Situation, root: str, packages: Mapping[str, Package]) -> tuple[list[str], bool]:
    """Also whether the commits since the install ask for other packages."""
    machine, modules = situation.machine, inside(root, "node_modules")
    installed_at = max(machine.modified(f"{modules}/{name}") for name in STATE_FILES) or machine.modified(modules)
    locks = [inside(root, name) for name in (*LOCKS, "pnpm-workspace.yaml")]
    changed = situation.changed_since([inside(folder, "package.json") for folder in packages], installed_at)
    changed += situation.changed_since(locks, installed_at + _LOCK_FOLLOWS)
    why = [f"{path} has changed since you installed" for path in changed]
    for folder, package in packages.items():
        for name in _table(package, "dependencies", "devDependencies"):
            if not any(machine.exists(inside(top, f"node_modules/{name}")) for top in above(folder)):
                why.append(f"{name} is missing")
    earlier = situation.earlier(tuple(changed), installed_at) if changed else ()
    return why, any(
        _asked(old.path, old.text) != _asked(old.path, situation.checkout.text(old.path)) for old in earlier
    )


def _asked(path: str, text: str) -> object:
    if posixpath.basename(path) != "package.json":
        return text
    return _table(load(text), *_TABLES), _table(load(text), "overrides", "resolutions", "pnpm")


def _needs_code(checkout: Files, root: str, tool: str, packages: Mapping[str, Package]) -> bool:
    """Whether the installer would copy the project's own code into node_modules, or make no such folder."""
    settings = checkout.text(inside(root, ".yarnrc.yml"))
    is_berry = tool == "yarn" and (settings or "__metadata:" in checkout.text(inside(root, "yarn.lock")))
    if is_berry and not re.search("nodeLinker:.*(?:node-modules|pnpm)", settings):
        return True
    return any(
        "injected" in str(package.get("dependenciesMeta"))
        or any(str(one).startswith(("file:", "portal:", ".", "/")) for one in _table(package, *_TABLES).values())
        for package in packages.values()
    )


def _without_scripts(path: str, content: bytes) -> bytes:
    """For an installer that has none of the project's code to run."""
    package = load(content.decode("utf-8-sig", "replace")) if posixpath.basename(path) == "package.json" else {}
    return json.dumps({**package, "scripts": {}}).encode() if package else content


def _table(package: Package, *keys: str) -> Package:
    return {name: value for key in keys if isinstance(package.get(key), dict) for name, value in package[key].items()}
