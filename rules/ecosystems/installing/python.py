"""Python's packages, with uv or pip. Those of Poetry, PDM and Pipenv go through pip, at the locked versions."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import unquote

from ..base import Files, Setup
from ..manifests import UNREADABLE
from .base import LAYER, Install, Python, Situation, above, at_any_depth, entered, in_folder, inside, joined
from .lacks import Lacks, lacks_of
from .packages import Packages
from .requirements import indexes_in, name_of, named_in, with_included

TOOLS = r"python[\d.]*|pytest|uv|poetry|pipenv|pdm|[tn]ox|v?env/bin|mypy|pyright|pylint"
_MAIN = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "requirements.txt", "requirements/base.txt")
_FURTHER = ("*requirements*.txt", "requirements/*.txt", "*/requirements*.txt")
_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock")
MANIFESTS = "|".join(
    [r"(?:[^/]*requirements[^/]*|constraints[^/]*|requirements/[^/]+)\.txt", *map(re.escape, [*_MAIN, *_LOCKS])]
)
_reads = at_any_depth(r"pyproject\.toml | uv\.lock | uv\.toml | \.python-version | \.tool-versions")
_LIMITS = ".git/hguard-limits.txt"


def installs(situation: Situation, is_named: bool) -> Iterator[Install]:
    """Each manifest belongs to the nearest virtualenv above it, or else to the Python that the checks name."""
    checkout, script = situation.checkout, situation.script
    found = _virtualenvs(situation.machine, situation.folders)
    venvs = {posixpath.dirname(v): v for v in sorted(found, key=lambda v: (f"{v}/bin" in script, v == ".venv"))}
    parts = dict.fromkeys(["", *venvs, *entered(script)])
    main = [path for part in parts for name in _MAIN if checkout.exists(path := inside(part, name))]
    further = [path for part in parts for pattern in _FURTHER for path in sorted(checkout.glob(pattern, part))]
    further += [path for path in situation.changed if path.endswith(".txt")]
    homes = {*venvs, *(part for part in parts if checkout.exists(inside(part, "uv.lock")))}
    manifests: dict[str, dict[str, str]] = {}
    for path in [*main, *further]:
        home = next((folder for folder in above(posixpath.dirname(path)) if folder in homes), "")
        if (is_named or home in venvs) and "constraints" not in posixpath.basename(path):
            manifests.setdefault(home, {})[path] = "" if path in main else path
    for home, groups in manifests.items():
        if install := _install(situation, home, venvs.get(home), groups):
            yield install


def _install(situation: Situation, home: str, venv: str | None, manifests: dict[str, str]) -> Install | None:
    """`manifests` has a name for each that is optional."""
    checkout, machine = situation.checkout, situation.machine
    locks = [inside(folder, name) for folder in (home, *map(posixpath.dirname, manifests)) for name in _LOCKS]
    if lock := next(filter(checkout.exists, locks), ""):  # a list beside it can only repeat it, or be behind it
        manifests = {path: "" if path.endswith((".toml", "Pipfile")) else path for path in manifests}
    has_uv = lock == inside(home, "uv.lock") and machine.exists(lock) and machine.has_program("uv")
    if has_uv and not venv:
        return _with_uv(situation, home, inside(home, ".venv"), Lacks({".venv": "there is no .venv"}))
    manifests = with_included(checkout, manifests)
    if not (venv or any(named_in(path, checkout.text(path)) for path in manifests)):
        return None
    if not (python := _python_in(situation, venv) if venv else _outside_python(situation)):
        return None
    own = venv if venv and not machine.is_link(venv) else None  # only that can be copied
    packages = Packages(machine, python)
    if not (lacks := lacks_of(situation, packages, manifests, lock, can_remove=bool(own))).why:
        return None
    if has_uv and own:
        return _with_uv(situation, home, own, lacks)
    pip = _pip_in(machine, own, "install") if own else _pip_over(machine, python, "pip" in packages.versions)
    indexes = list(dict.fromkeys(pair for path in manifests for pair in indexes_in(path, checkout.text(path))))
    remove = _removal(machine, own or "", lacks)
    sync, instead = (joined(remove, _with_pip(pip, indexes, some, lacks.met)) for some in (lacks.unmet, lacks.needed))
    places = [one for one in lacks.unmet if not name_of(one) or "@" in one]
    places += [value for flag, value in indexes if flag in ("-f", "--find-links") and not value.startswith("/")]
    needs_code = any(not re.search("https?://", place) for place in places)
    return Install(lacks.why, [own or LAYER], _reads, "" if needs_code else sync, "", instead, is_new=not venv)


def _with_uv(situation: Situation, home: str, venv: str, lacks: Lacks) -> Install:
    lock, is_new = inside(home, "uv.lock"), not situation.machine.exists(venv)
    command = shlex.join(["uv", "sync", "--inexact", *(group for group in lacks.groups if group.startswith("--"))])
    remove = _removal(situation.machine, venv, lacks)
    sync = joined(remove, in_folder(home, f"{command} --no-install-workspace"))
    lacks_project = lock in situation.changed or (is_new and "uv run" not in situation.script)
    after = in_folder(home, command) if lacks_project else ""
    instead = joined(remove, in_folder(home, command) if lacks.needed else after)
    # A folder that is installed without -e would be copied with none of its code.
    needs_code = re.search(r"\b(?:directory|path) = ", situation.checkout.text(lock))
    return Install(lacks.why, [venv], _reads, "" if needs_code else sync, after, instead, is_new)


def _removal(machine: Files, venv: str, lacks: Lacks) -> str:
    return f"{_pip_in(machine, venv, 'uninstall')} {shlex.join(lacks.dropped)}" if lacks.dropped else ""


def _with_pip(pip: str, indexes: Sequence[tuple[str, str]], wanted: Iterable[str], met: Sequence[str]) -> str:
    if not (listed := shlex.join(wanted)):
        return ""
    limits = [re.sub(r"\[.*?\]", "", one) for one in met if name_of(one) and "@" not in one]
    flags = shlex.join(["-c", _LIMITS, *(word for pair in indexes for word in pair if word)])
    return f"printf '%s\\n' {shlex.join(limits or [''])} > {_LIMITS} && {pip} {flags} -- {listed}"


def _python_in(situation: Situation, venv: str) -> Python:
    machine = situation.machine
    settings = dict(re.findall(r"(?m)^([\w-]+) *= *(.*\S)", machine.text(f"{venv}/pyvenv.cfg")))
    sites = [f"{venv}/lib/{name}/site-packages" for name in machine.names(f"{venv}/lib")]
    if settings.get("include-system-site-packages") == "true":
        sites += base.sites if (base := machine.python((f"{settings.get('home')}/python3",))) else ()
    version = (settings.get("version") or settings.get("version_info", "")).split(".")[:3]
    return Python(f"{venv}/bin/python", ".".join(version), sites, False)


def _outside_python(situation: Situation) -> Python | None:
    if through := re.search(r"(?m)^(.*?)\b(poetry|pipenv) run ", situation.script):
        return situation.machine.python((through[2], "run", "python"), next(iter(entered(through[1])), ""))
    found = re.search(r"""(?<![^\s(;&'"])((?:/[^\s'";&]+/)?python[\d.]*)['"]?\s""", situation.script)
    return situation.machine.python((found[1] if found else "python3",))


def rebuild(setup: Setup) -> list[str]:
    return [
        f"{_pip_in(setup.root, venv, 'install')} --no-deps --force-reinstall "
        f"{'-e ' if editable else ''}{shlex.quote(f'./{package}')}"
        for venv in _virtualenvs(setup.root, setup.ignored)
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


def _pip_in(machine: Files, venv: str, verb: str) -> str:
    return _pip(machine, f"{venv}/bin/python", machine.exists(f"{venv}/bin/pip"), verb)


def _pip_over(machine: Files, python: Python, has_pip: bool) -> str:
    """Installs into the layer, for a Python that cannot be copied."""
    if python.takes_user_site and has_pip:
        variables = f'PYTHONSAFEPATH=1 PYTHONUSERBASE="$PWD/{LAYER}" PIP_BREAK_SYSTEM_PACKAGES=1'
        return f"{variables} {shlex.quote(python.program)} -m pip install --user"
    return f"{_pip(machine, python.program, has_pip, 'install')} --upgrade --target {LAYER}/path"


def _pip(machine: Files, python: str, has_pip: bool, verb: str) -> str:
    python = shlex.quote(python)
    if not has_pip and machine.has_program("uv"):
        return f"uv pip {verb} --python {python}"
    # Isolated, so that a pip.py in the commit is not what runs. After "-m pip", pyenv would fail to write its shims.
    pip = f"{python} -I -m pip" if has_pip else f"python3 -I -mpip --python {python}"
    return f"{pip} uninstall -y" if verb == "uninstall" else f"{pip} {verb}"


def _virtualenvs(files: Files, folders: Sequence[str]) -> list[str]:
    return [folder for folder in folders if files.exists(f"{folder}/pyvenv.cfg")]
