"""Python's packages, with pip and uv. Poetry's are installed with those too, at the versions of its lock file."""

import json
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
    Install,
    Machine,
    Python,
    Situation,
    above,
    at_any_depth,
    entered,
    in_folder,
    inside,
    joined,
)
from .lacks import Lacks, lacks_of, with_included
from .requirements import MAIN, name_of, named_in, options_in, poetry_indexes
from .site import Site

_MAIN = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "requirements.txt", "requirements/base.txt")
_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock")
MANIFESTS = "|".join([REQUIREMENTS, *map(re.escape, [*_MAIN, *_LOCKS])])
_reads = at_any_depth(r"pyproject\.toml | uv\.lock | uv\.toml | \.python-version | \.tool-versions")
_FURTHER = ("*requirements*.txt", "requirements/*.txt", "*/requirements*.txt")
_LIMITS = ".git/hguard-limits.txt"
_INDEX_FLAGS = "--index-url|--extra-index-url|--find-links|--trusted-host|--no-index|-i|-f"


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


def _install(situation: Situation, home: str, venv: str | None, groups: dict[str, str]) -> Install | None:
    """`groups` gives each manifest's."""
    checkout, machine, checks = situation.checkout, situation.machine, "\n".join(situation.checks)
    locks = [inside(folder, name) for folder in (home, *map(posixpath.dirname, groups)) for name in _LOCKS]
    lock = next(filter(checkout.exists, locks), inside(home, "poetry.lock"))
    with_uv = lock == inside(home, "uv.lock") and machine.exists(lock) and machine.has_program("uv")
    if with_uv and not venv:
        folder = inside(home, ".venv")
        lacks = Lacks({folder: f"there is no {folder}"}, (), (), (), ())
        return _with_uv(situation, home, lacks, "", folder)._replace(is_new=True)
    if checkout.exists(lock):  # which a requirements file beside it can only repeat, or be behind
        groups = {
            path: group or (MAIN if path.endswith((".toml", "Pipfile")) else path) for path, group in groups.items()
        }
    texts = with_included(checkout, groups)
    if not (venv or any(named_in(*one) for one in texts.items())) or not (target := _target(situation, venv)):
        return None
    is_used = bool(venv or re.search("python|pytest", checks)) and not re.search(r"\b[tn]ox\b", checks)
    lacks = lacks_of(situation, target.site, groups, texts, lock, is_used)
    lacks = lacks if target.uninstall else lacks._replace(dropped=())
    remove = f"{target.uninstall} {shlex.join(lacks.dropped)}" * bool(lacks.dropped)
    if with_uv:
        return _with_uv(situation, home, lacks, remove, target.folder)
    return _with_pip(target, texts, lacks, remove)._replace(is_new=not venv) if lacks.misfits else None


def _with_uv(situation: Situation, home: str, lacks: Lacks, remove: str, venv: str) -> Install:
    lock, sync = inside(home, "uv.lock"), "uv sync --inexact"
    lacks_project = not situation.machine.exists(venv) and not all("uv run" in check for check in situation.checks)
    after = in_folder(home, [sync] * (lock in situation.changed or lacks_project))
    sync = shlex.join([*sync.split(), *(group for group in lacks.groups if group.startswith("--"))])
    ahead = joined(remove, in_folder(home, [f"{sync} --no-install-workspace"] * bool(lacks.unmet)))
    # A folder that is installed without -e would be copied with none of its code.
    needs_code = re.search(r"\b(?:directory|path) = ", situation.checkout.text(lock))
    instead = joined(remove, in_folder(home, [sync]) if lacks.due else after)
    return Install(lacks.misfits, "" if needs_code else ahead, after, instead, [venv], _reads)


def _with_pip(target: _Target, texts: Mapping[str, str], lacks: Lacks, remove: str) -> Install:
    indexes = dict.fromkeys(
        pair
        for path, text in texts.items()
        for pair in (options_in(text, _INDEX_FLAGS) if path.endswith(".txt") else poetry_indexes(text))
    )
    limits = [re.sub(r"\[.*?\]", "", one) for one in lacks.met if name_of(one) and "@" not in one]
    write = f"printf '%s\\n' {shlex.join(limits or [''])} > {_LIMITS}"
    pip = (
        f"{write} && {target.install} {shlex.join(['-c', _LIMITS, *(w for pair in indexes for w in pair if w), '--'])}"
    )
    ahead, instead = (joined(remove, f"{pip} {shlex.join(some)}" * bool(some)) for some in (lacks.unmet, lacks.due))
    places = [one for one in lacks.unmet if not name_of(one) or "@" in one]
    places += [value for flag, value in indexes if flag in ("-f", "--find-links") and not value.startswith("/")]
    needs_code = any(not re.search("https?://", place) for place in places)
    return Install(lacks.misfits, "" if needs_code else ahead, "", instead, [target.folder], _reads)


def _target(situation: Situation, venv: str | None) -> _Target | None:
    machine = situation.machine
    if not (python := _python_of(machine, venv) if venv else _outside_python(situation)):
        return None
    site, quoted = Site(machine, python.sites, python.version), shlex.quote(python.program)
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
        base := machine.python([f"{settings.get('home')}/python3"])
    ):
        sites += base.sites
    version = (settings.get("version") or settings.get("version_info", "")).split(".")[:3]
    return Python(f"{venv}/bin/python", ".".join(version), sites, False)


def _outside_python(situation: Situation) -> Python | None:
    checks = "\n".join(situation.checks)
    if through := re.search(r"(?m)^(.*?)\b(poetry|pipenv) run ", checks):
        return situation.machine.python([through[2], "run", "python"], next(iter(entered([through[1]])), ""))
    found = re.search(r"""(?<![^\s(;&'"])((?:/[^\s'";&]+/)?python[\d.]*)['"]?\s""", checks)
    return situation.machine.python([found[1] if found else "python3"])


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
