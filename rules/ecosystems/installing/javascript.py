"""JavaScript's packages, with npm, pnpm, Yarn and Bun."""

import json
import math
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..base import Files
from ..runners.javascript import LOCKS, STATE_FILES, chosen, load, members_of
from .base import Install, Situation, above, at_any_depth, entered, in_folder, inside
from .ranges import allows

_COMMANDS = {
    "pnpm": "pnpm install --no-frozen-lockfile",
    "yarn": "YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install",
    "bun": "bun install",
    "npm": "npm install --no-audit --no-fund --prefer-offline",
}
MANIFESTS = "|".join(map(re.escape, ["package.json", *LOCKS]))
_reads = at_any_depth(
    rf"""{MANIFESTS} | \.npmrc | \.yarnrc(?:\.yml)? | \.yarn/(?:releases|plugins|patches)/.+ | pnpm-workspace\.yaml
    | \.pnpmfile\.cjs | bunfig\.toml | patches/[^/]+\.patch | \.nvmrc | \.node-version | \.tool-versions"""
)
_LIFECYCLE = frozenset(("preinstall", "install", "postinstall", "prepare"))
_NEEDS_MODULES = r"\b(?:p?np[mx]|yarn|bunx?|node|node_modules)\b"
_TABLES = ("dependencies", "devDependencies", "optionalDependencies")
Package = dict[str, Any]


def installs(situation: Situation) -> Iterator[Install]:
    checkout, members = situation.checkout, set[str]()
    own = [posixpath.dirname(path) for path in situation.folders if posixpath.basename(path) == "node_modules"]
    for root in sorted({"", *own, *(top for folder in entered(situation.checks) for top in above(folder))}):
        if root not in members and checkout.exists(inside(root, "package.json")):
            packages = _packages(checkout, root)
            members.update(packages)
            if install := _install(situation, root, packages):
                yield install


def _without_scripts(path: str, content: bytes) -> bytes:
    """For an installer that has none of the project's code to run."""
    package = load(content.decode("utf-8-sig", "replace")) if posixpath.basename(path) == "package.json" else {}
    return json.dumps({**package, "scripts": {}}).encode() if package else content


def _install(situation: Situation, root: str, packages: Mapping[str, Package]) -> Install | None:
    checkout, machine, modules = situation.checkout, situation.machine, inside(root, "node_modules")
    locks = [name for name in LOCKS if checkout.exists(inside(root, name))]
    named = str(packages[root].get("packageManager")).partition("@")[0]
    tools = [named] if named in _COMMANDS else [LOCKS[name] for name in locks] or ["npm"]
    tool = chosen(tools, machine.names(modules))
    lock = next((name for name in locks if LOCKS[name] == tool), "")
    is_new = not machine.exists(modules)
    if is_new:
        # Many a project in another language has a package.json for its styles or hooks, which its tests do without.
        is_due = bool(re.search(_NEEDS_MODULES, "\n".join(situation.checks)))
        is_due = is_due or (inside(root, "package.json") in situation.changed and machine.has_program(tool))
        is_wanted = len(packages) > 1 or any(_named(package) for package in packages.values())
        misfits = [f"there is no {modules}"] * (is_wanted and (is_due or machine.has_program(tool)))
    else:
        misfits, is_due = _misfits(situation, root, packages, lock)
    if not misfits:
        return None
    command, ranges = (
        in_folder(root, [_COMMANDS[tool]]),
        [text for p in packages.values() for text in _named(p).values()],
    )
    # These copy the project's own code into the folder, or make no folder at all.
    is_berry = checkout.exists(settings := inside(root, ".yarnrc.yml")) or "__metadata:" in checkout.text(
        inside(root, "yarn.lock")
    )
    needs_code = (
        any(text.startswith(("file:", "portal:", ".", "/")) for text in ranges)
        or any("injected" in str(package.get("dependenciesMeta")) for package in packages.values())
        or (
            tool == "yarn" and is_berry and not re.search("nodeLinker:.*(?:node-modules|pnpm)", checkout.text(settings))
        )
    )
    has_scripts = any(_LIFECYCLE.intersection(_table(package, "scripts")) for package in packages.values())
    ahead, makes = "" if needs_code else command, [inside(folder, "node_modules") for folder in packages]
    return Install(misfits, ahead, command * has_scripts, command * is_due, makes, _reads, is_new, _without_scripts)


def _misfits(situation: Situation, root: str, packages: Mapping[str, Package], lock: str) -> tuple[list[str], bool]:
    """Also whether the manifests have changed since the user installed."""
    machine, modules = situation.machine, inside(root, "node_modules")
    own_names, misfits = (
        {package.get("name") for package in packages.values() if isinstance(package.get("name"), str)},
        [],
    )
    paths = {inside(folder, "package.json"): folder for folder in packages}
    installed_at = max(machine.modified(f"{modules}/{name}") for name in STATE_FILES) or machine.modified(modules)
    earlier, is_due = situation.earlier(list(paths), installed_at), False
    still_named = {name for package in packages.values() for name in _named(package)}
    forced = str([packages[root].get(key) for key in ("overrides", "resolutions", "pnpm")])
    for path, folder in paths.items():
        before = [(_named(load(old.text)), old.until) for old in earlier if old.path == path]
        is_due = is_due or any(old != _named(packages[folder]) for old, _ in before)
        for name, wanted in _named(packages[folder]).items():
            place = _place(situation, folder, name)
            version = str(load(machine.text(f"{place}/package.json")).get("version")) if place else ""
            fits = name in own_names or f"'{name}'" in forced or allows(wanted, version)
            # People install first and commit afterwards. A lock file shows whether they did.
            is_changed = any(old.get(name) != wanted and (until == math.inf or not lock) for old, until in before)
            if not place and (is_changed or name not in _table(packages[folder], "optionalDependencies")):
                misfits.append(f"{name} is missing")
            elif place and (fits is False or (fits is None and is_changed)):
                misfits.append(f"{name} is {version}, not {wanted}")
        for name in sorted({name for old, _ in before for name in old} - still_named):
            misfits += [f"{name} is named no more"] * bool(_place(situation, folder, name))
    path = inside(root, lock)
    if lock and (unlocked := list(_against_lock(situation, root, lock, situation.checkout.text(path)))):
        older = (_against_lock(situation, root, lock, old.text) for old in situation.earlier([path], installed_at))
        is_due, misfits = is_due or any(set(unlocked).difference(found) for found in older), [*misfits, *unlocked]
    return misfits, is_due


def _against_lock(situation: Situation, root: str, lock: str, text: str) -> Iterator[str]:
    machine, modules = situation.machine, inside(root, "node_modules")
    if lock.endswith(".json"):
        # npm's own list saves reading every package.
        listed = _table(load(machine.text(f"{modules}/.package-lock.json")), "packages")
        for path, entry in _table(load(text), "packages").items():
            if "node_modules/" in path and isinstance(entry, dict) and entry.get("version") and ".." not in path:
                version = _table(listed, path).get("version")
                version = version or load(machine.text(inside(root, f"{path}/package.json"))).get("version")
                is_optional = any(entry.get(key) for key in ("optional", "devOptional", "peer"))
                if version != entry["version"] and (version or not is_optional):
                    yield f"{path.rpartition('node_modules/')[2]} is {version or 'missing'}, not {entry['version']}"
    elif lock == "pnpm-lock.yaml":
        keys = r"""(?m)^  ['"]?/?(@?[^\s@'"]+[@/][0-9][^\s(:'"]*)"""
        stale = set(re.findall(keys, machine.text(f"{modules}/.pnpm/lock.yaml"))) - set(re.findall(keys, text))
        yield from (f"{name} is not in {lock}" for name in sorted(stale))
    else:
        locked: dict[str, set[str]] = {}
        # One entry of Yarn's may stand for several names, as for an alias and the package itself.
        for head, version in re.findall(r"""(?m)^([^\s#].*):\r?\n  version:? "?([^\s"]+)""", text):
            for name in re.findall(r"""(?:^|, )"?(@?[^\s@"]+)@""", head):
                locked.setdefault(name, set()).add(version)
        for name, version in re.findall(r"""(?m)^    "[^"]+": \["(@?[^@"]+)@([0-9][^"]*)""", text):  # Bun's
            locked.setdefault(name, set()).add(version)
        for name, versions in locked.items():
            version = load(machine.text(f"{modules}/{name}/package.json")).get("version") if _is_name(name) else None
            if version and str(version) not in versions and not machine.is_link(f"{modules}/{name}"):
                yield f"{name} is {version}, not {max(versions)}"


def _place(situation: Situation, folder: str, name: str) -> str | None:
    places = (inside(parent, f"node_modules/{name}") for parent in above(folder))
    return next(
        (place for place in places if situation.machine.exists(place) or situation.machine.is_link(place)), None
    )


def _packages(checkout: Files, root: str) -> dict[str, Package]:
    """The package in this folder and the members of its workspace, by their folders."""
    return {one: load(checkout.text(inside(one, "package.json"))) for one in [root, *members_of(checkout, root)]}


def _named(package: Package) -> dict[str, str]:
    return {name: str(text) for key in _TABLES for name, text in _table(package, key).items() if _is_name(name)}


def _is_name(name: str) -> bool:
    return bool(re.fullmatch(r"(?:@[\w.~-]{1,100}/)?[\w~-][\w.~-]{0,200}", name))


def _table(package: Package, key: str) -> Package:
    return table if isinstance(table := package.get(key), dict) else {}
