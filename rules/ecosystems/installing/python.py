"""Python's packages, with pip and uv. Poetry's are installed with those too, at the versions of its lock file."""

import json
import math
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from ..base import Files, Setup
from ..manifests import UNREADABLE
from .base import (
    LAYER,
    REQUIREMENTS,
    Earlier,
    Install,
    Machine,
    Python,
    Situation,
    above,
    at_any_depth,
    entered,
    in_folder,
    inside,
)
from .requirements import MAIN, Named, locked_in, name_of, named_in, normal, options_in, poetry_indexes
from .site import Site, holds

_MAIN = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "requirements.txt")
MANIFESTS = "|".join([REQUIREMENTS, *map(re.escape, [*_MAIN, "uv.lock", "poetry.lock"])])
_reads = at_any_depth(r"pyproject\.toml | uv\.lock | uv\.toml | \.python-version | \.tool-versions")
_FURTHER = ("*requirements*.txt", "requirements/*.txt", "*/requirements*.txt")
_FOR_TESTS = r"(?<![a-z])(?:dev|develop|development|tests?|testing)(?![a-z])"
_FOR_DOCS = r"(?<![a-z])(?:docs?|documentation|examples?|rtd)(?![a-z])"
_INDEX_FLAGS = "--index-url|--extra-index-url|--find-links|--trusted-host|--no-index|-i|-f"
_NEVER_REMOVED = ("pip", "setuptools", "wheel", "pytest", "uv")


class _Target(NamedTuple):
    site: Site
    install: str  # the commands, less their packages
    uninstall: str
    folder: str


def installs(situation: Situation) -> Iterator[Install]:
    """Each manifest belongs to the nearest virtualenv above it, or else to the Python that the checks name."""
    checkout, text = situation.checkout, "\n".join(situation.checks)
    found = sorted(
        virtualenvs(situation.machine, situation.folders), key=lambda venv: (f"{venv}/bin" in text, venv == ".venv")
    )
    venvs = {posixpath.dirname(venv): venv for venv in found}
    parts = dict.fromkeys(["", *venvs, *entered(situation.checks)])
    main = [path for part in parts for name in _MAIN if checkout.exists(path := inside(part, name))]
    further = [path for part in parts for pattern in _FURTHER for path in sorted(checkout.glob(pattern, part))]
    further += [path for path in situation.changed if re.fullmatch(f"(?:.*/)?(?:{REQUIREMENTS})", path)]
    homes = {*venvs, *(part for part in parts if checkout.exists(inside(part, "uv.lock")))}
    groups: dict[str, dict[str, str]] = {}
    for path in dict.fromkeys([*main, *further]):
        home = next((folder for folder in above(posixpath.dirname(path)) if folder in homes), "")
        if "constraints" not in posixpath.basename(path):
            groups.setdefault(home, {})[path] = MAIN if path in main else path
    for home, manifests in groups.items():
        if install := _install(situation, home, venvs.get(home), manifests):
            yield install


def _install(situation: Situation, home: str, venv: str | None, manifests: dict[str, str]) -> Install | None:
    """`manifests` gives each one's group."""
    checkout, machine, lock = situation.checkout, situation.machine, inside(home, "uv.lock")
    with_uv = checkout.exists(lock) and machine.exists(lock) and machine.has_program("uv")
    syncs_itself = all("uv run" in check for check in situation.checks)
    sync = in_folder(home, ["uv sync --inexact"] * (lock in situation.changed or not (venv or syncs_itself)))
    # A folder that is installed without -e would be copied with none of its code.
    ahead = "uv sync --inexact --no-install-workspace" * (
        not with_uv or not re.search(r"\b(?:directory|path) = ", checkout.text(lock))
    )
    if with_uv and not venv:
        folder = inside(home, ".venv")
        return Install([f"there is no {folder}"], in_folder(home, [ahead]), sync, sync, [folder], _reads, is_new=True)
    lock = lock if checkout.exists(lock) else inside(home, "poetry.lock")
    if checkout.exists(lock):  # which a requirements file beside it can only repeat, or be behind
        manifests = {path: group or ("" if path.endswith(".toml") else path) for path, group in manifests.items()}
    texts = _with_included(checkout, manifests)
    named = {path: named_in(path, text) for path, text in texts.items()}
    if not (venv or any(named.values())) or not (target := _target(situation, venv)):
        return None
    site, installed_at = target.site, max(target.site.times.values(), default=0)
    earlier = situation.earlier(list(manifests), min(site.times.values(), default=0))
    is_used = bool(venv or re.search("python|pytest", "\n".join(situation.checks)))
    wanted, due = _wanted(named, manifests, site, [old for old in earlier if old.until >= int(installed_at)], is_used)
    wanted = {one: group for one, group in wanted.items() if name_of(one) not in _own_names(texts)}
    why = {one: misfit for one in wanted if (misfit := _misfit(site, one, one in due))}
    pins = _pins(checkout, lock, texts, wanted, site) if is_used else {}
    why |= {pin: misfit for name, pin in pins.items() if site.version(name) and (misfit := site.misfit(pin))}
    locks = situation.earlier([lock], installed_at) if checkout.exists(lock) and (why or with_uv) else []
    due |= set(why) if locks else set()
    if with_uv:  # a member of its workspace may name more
        added = {name for old in locks for name in pins.keys() - locked_in(old.text).keys()}
        why |= {pins[name]: f"{name} is missing" for name in sorted(added) if site.version(name) is None}
    dropped = _dropped(site, named, earlier, "\n".join([*situation.checks, *pins])) if target.uninstall else []
    misfits = [*why.values(), *(f"{name} is named no more" for name in dropped)]
    remove = f"{target.uninstall} {shlex.join(dropped)}" * bool(dropped)
    if with_uv:
        flags = "".join(
            f" {shlex.quote(flag)}" for flag in sorted({wanted.get(one, "") for one in why}) if flag[:2] == "--"
        )
        first = in_folder("", [remove, in_folder(home, [ahead + flags] * bool(why))]) * bool(ahead and misfits)
        instead = in_folder(home, [f"uv sync --inexact{flags}"]) if why and (due or locks) else sync
        return (
            Install(misfits, first, sync, in_folder("", [remove, instead]), [target.folder], _reads)
            if misfits or sync
            else None
        )
    indexes = [pair for path, text in texts.items() for pair in _indexes(path, text)]

    def pip(some: Sequence[str], beside: Sequence[str]) -> str:
        limits = [re.sub(r"\[.*?\]", "", one) for one in beside if name_of(one) and "@" not in one]
        write = f"printf '%s\\n' {shlex.join(limits or [''])} > .git/hguard-limits.txt"
        words = [word for pair in dict.fromkeys(indexes) for word in pair if word]
        return f"{write} && {target.install} -c .git/hguard-limits.txt {shlex.join([*words, '--', *some])}" * bool(some)

    fitting, urgent = [one for one in [*wanted, *pins.values()] if one not in why], [one for one in why if one in due]
    needs_code = any(not re.search("https?://", one) and (not name_of(one) or "@" in one) for one in why) or any(
        flag in ("-f", "--find-links") and not re.match("/|https?:|file:///", value) for flag, value in indexes
    )
    first = in_folder("", [remove, pip(list(why), fitting)]) * (not needs_code)
    return (
        Install(misfits, first, "", in_folder("", [remove, pip(urgent, fitting)]), [target.folder], _reads, not venv)
        if misfits
        else None
    )


def _with_included(checkout: Files, manifests: dict[str, str]) -> dict[str, str]:
    """Each one's text. What a file takes in with -r joins `manifests`, in that file's group."""
    texts, pending = dict[str, str](), sorted(manifests, key=lambda path: manifests[path] == MAIN)
    while pending and len(texts) < 200:
        if (path := pending.pop()) not in texts:
            texts[path] = checkout.text(path)
            for other in _included(path, texts[path], "--requirement|-r"):
                manifests[other] = manifests[other] if other in texts else manifests[path]
                pending.append(other)
    return texts


def _included(path: str, text: str, flags: str) -> list[str]:
    values = [value for _, value in options_in(text, flags)] if path.endswith(".txt") else []
    paths = (inside(posixpath.dirname(path), value) for value in values)
    return [other for other in paths if not other.startswith(("/", "..")) and other.endswith(".txt")]


def _indexes(path: str, text: str) -> list[tuple[str, str]]:
    return (
        options_in(text, _INDEX_FLAGS)
        if path.endswith(".txt")
        else poetry_indexes(text)
        if "tool.poetry" in text
        else []
    )


def _own_names(texts: Mapping[str, str]) -> set[str]:
    found = (re.search(r"""(?m)^\[project\][^\[]*?^name *= *["'](.+?)["']""", text) for text in texts.values())
    return {normal(one[1]) for one in found if one}


def _wanted(
    named: Mapping[str, Sequence[Named]], groups: Mapping[str, str], site: Site, since: Sequence[Earlier], is_used: bool
) -> tuple[dict[str, str], set[str]]:
    """The requirements that count, each with its group; and those without which no verdict can be given.

    Nobody installs every optional group, so of those only what is new counts, and what the tests are known to use.
    """
    wanted, due = dict[str, str](), set[str]()
    for path, entries in named.items():
        before = [({one.text for one in named_in(path, old.text)}, old.until) for old in since if old.path == path]
        for text, group in entries:
            group, added = group or groups[path], [until for old, until in before if text not in old]
            is_for_tests = bool(re.search(_FOR_TESTS, group))
            is_usual = is_used and name_of(text) and (not group or (is_for_tests and site.version(name_of(text))))
            if (is_usual or (added and not re.search(_FOR_DOCS, group))) and site.applies(text):
                wanted.setdefault(text, group)
                if math.inf in added or (added and is_used and (not group or is_for_tests)):
                    due.add(text)
    return wanted, due


def _misfit(site: Site, text: str, is_new: bool) -> str | None:
    if is_new and (url := re.search(r"\w+://[^\s#]+", text)):
        return None if site.came_from(url[0]) else f"{name_of(text) or 'a package'} is not from its new source"
    return site.misfit(text)


def _pins(
    checkout: Files, lock: str, texts: Mapping[str, str], wanted: Mapping[str, str], site: Site
) -> dict[str, str]:
    """From the lock file, unless that is behind the manifests, and from files of constraints."""
    locked = locked_in(checkout.text(lock))
    pins = {name: f"{name}=={min(versions)}" for name, versions in locked.items() if len(versions) == 1}
    if any(name_of(one) in pins and not holds(one, min(locked[name_of(one)])) for one in wanted):
        pins = {}
    limiting = [other for path, text in texts.items() for other in _included(path, text, "--constraint|-c")]
    limits = (one.text for path in limiting for one in named_in(path, checkout.text(path)))
    return pins | {name_of(one): one for one in limits if name_of(one) and site.applies(one)}


def _dropped(site: Site, named: Mapping[str, Sequence[Named]], earlier: Sequence[Earlier], mentioned: str) -> list[str]:
    """What the manifests have stopped naming since it was installed, and what only that needs."""
    now = [one.text for entries in named.values() for one in entries]
    kept = {*map(name_of, now), *_NEVER_REMOVED, *map(normal, re.findall(r"[\w.-]+", mentioned))}
    before = ((name_of(one.text), old.until) for old in earlier for one in named_in(old.path, old.text))
    gone = {
        name for name, until in before if name in site.times and name not in kept and until >= int(site.times[name])
    }
    if not gone:
        return []
    with_theirs = site.needed_by(gone) - kept
    # The metadata of the project itself still names what it once did.
    others = [name for name in site if name not in with_theirs and not site.is_local(name)]
    return sorted(with_theirs - site.needed_by([*(one for one in now if not site.is_local(name_of(one))), *others]))


def _target(situation: Situation, venv: str | None) -> _Target | None:
    machine, program = situation.machine, f"{venv}/bin/python" if venv else _program(situation.checks)
    if not (python := _python_of(machine, venv) if venv else machine.python(program)):
        return None
    site, quoted = Site(machine, python.sites, python.version), shlex.quote(program)
    if venv and not machine.is_link(venv):
        uninstall = _pip(machine, venv, "uninstall")
        return _Target(site, _pip(machine, venv, "install"), uninstall + " -y" * (" -m pip " in uninstall), venv)
    if python.takes_user_site and site.version("pip"):
        install = f'PYTHONUSERBASE="$PWD/{LAYER}" PIP_BREAK_SYSTEM_PACKAGES=1 {quoted} -m pip install --user'
        return _Target(site, f"PYTHONSAFEPATH=1 {install}", "", LAYER)
    install = _pip_for(machine, quoted, bool(site.version("pip")), "install")
    return _Target(site, f"{install} --upgrade --target {LAYER}/path", "", LAYER)


def _python_of(machine: Machine, venv: str) -> Python:
    settings = dict(re.findall(r"(?m)^([\w-]+) *= *(.*\S)", machine.text(f"{venv}/pyvenv.cfg")))
    sites = [f"{venv}/lib/{name}/site-packages" for name in machine.names(f"{venv}/lib")]
    if settings.get("include-system-site-packages") == "true" and (
        base := machine.python(f"{settings.get('home')}/python3")
    ):
        sites += base.sites
    return Python(".".join((settings.get("version") or settings.get("version_info", "")).split(".")[:3]), sites, False)


def _program(checks: Sequence[str]) -> str:
    found = re.search(r"""(?<![^\s(;&'"])((?:/[^\s'";&]+/)?python[\d.]*)['"]?\s""", "\n".join(checks))
    return found[1] if found else "python3"


def rebuild(setup: Setup) -> list[str]:
    return [
        f"{_pip(setup.root, venv, 'install')} --no-deps --force-reinstall "
        f"{'-e ' * editable}{shlex.quote(f'./{package}')}"
        for venv in virtualenvs(setup.root, setup.ignored)
        for package, editable in _built_from_the_project(setup.root, venv, setup.ignored)
        if not (editable and setup.named)
    ]


def _built_from_the_project(root: Files, venv: str, ignored: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Installed folders of the project, and whether with -e, of which the checks would get an old build or none."""
    for record in root.glob("lib/*/site-packages/*.dist-info/direct_url.json", venv):
        try:
            origin = json.loads(root.text(record))
            source = posixpath.normpath(unquote(origin["url"].removeprefix("file://"))) + "/"
            editable = bool(origin["dir_info"].get("editable"))
        except (KeyError, *UNREADABLE):
            continue
        folder = source.removeprefix(posixpath.join(root.location, ""))
        # setuptools leaves compiled modules among the sources; maturin and scikit-build may install them.
        is_compiled = any(path.endswith(".so") and path.startswith(folder) for path in ignored)
        if folder != source and (
            not editable or is_compiled or ".so," in root.text(f"{posixpath.dirname(record)}/RECORD")
        ):
            yield posixpath.normpath(folder), editable


def _pip(machine: Files | Machine, venv: str, verb: str) -> str:
    return _pip_for(machine, shlex.quote(f"{venv}/bin/python"), machine.exists(f"{venv}/bin/pip"), verb)


def _pip_for(machine: Files | Machine, python: str, has_pip: bool, verb: str) -> str:
    # Isolated, so that a pip.py in the commit is not what runs.
    if has_pip:
        return f"{python} -I -m pip {verb}"
    return (
        f"uv pip {verb} --python {python}"
        if machine.has_program("uv")
        else f"python3 -I -m pip --python {python} {verb}"
    )


def virtualenvs(files: Files | Machine, folders: Sequence[str]) -> list[str]:
    return [folder for folder in folders if files.exists(f"{folder}/pyvenv.cfg")]
