"""Python: pytest, unittest, Django and tox, in a virtualenv or under uv, Poetry, PDM or Pipenv."""

import ast
import json
import math
import posixpath
import re
import shlex
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import accumulate, chain, islice
from urllib.parse import unquote

from .base import TO_REPORT, Files, Install, Part, Situation, above, calls, entered, in_folder, inside, joined
from .ecosystem import TEST_NAME, WHEN, Bodies, Ecosystem, Grammar, Linter, Signs, Testing, Way, as_comment, types
from .manifests import UNREADABLE, load_toml, merge_lines, merge_toml, names_source

# A virtualenv over a Python outside the project, which cannot be copied. No commit can write here.
LAYER = ".git/hguard-python"
# Through its .pth file, an installer sees what that Python has already.
_MAKE_LAYER = shlex.quote("""import sys; del sys.path[0]; import glob, venv; venv.create(sys.argv[1], symlinks=True)
for site in glob.glob(glob.escape(sys.argv[1]) + "/lib/*/site-packages"):
    open(site + "/outer.pth", "w").write(chr(10).join(sys.path))""")
_MARKS = "pyproject.toml setup.py setup.cfg requirements.txt Pipfile manage.py pytest.ini tox.ini".split()
_OWN_TESTS = "conftest.py test_*.py *_test.py tests/**/test_*.py tests/**/*_test.py test/**/test_*.py"
_TESTS = f"{_OWN_TESTS} */tests/test_*.py src/*/tests/test_*.py"
_FURTHER_TESTS = "*/test_*.py */*_test.py */tests/**/test_*.py */*/tests/test_*.py src/**/test_*.py src/**/*_test.py"
_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
_LONE_FILES = ("tests.py", "test.py")
_TOX = 'PYTEST_ADDOPTS="$PYTEST_ADDOPTS --junitxml="{junit} '
# By lock file: what a user types, and what installs the dependencies alone, even where the lock file is behind.
_INSTALLERS = {
    "uv.lock": ("uv sync", "uv sync --inexact"),
    "poetry.lock": ("poetry install", "(poetry install --no-root || (poetry lock && poetry install --no-root))"),
    "pdm.lock": ("pdm install", "pdm install --no-self"),
    "Pipfile.lock": ("pipenv install --dev", "pipenv install --dev"),
}
_LISTS = "pyproject.toml setup.py setup.cfg Pipfile *requirements*.txt requirements/*.txt"
_TOML_FILES = ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile")
_INSTALLER_SETTINGS = "uv.toml poetry.toml pdm.toml .python-version .tool-versions"
_MAIN_LIST = r"(?:^|/)requirements(?:/base)?\.txt$"
_NEVER_REMOVED = "pip setuptools wheel pytest uv"
_FOR_TESTS = r"(?<![a-z])(?:dev|develop|development|tests?|testing)(?![a-z])"
_FOR_DOCS = r"(?<![a-z])(?:docs?|documentation|examples?|rtd)(?![a-z])"
_LOCAL = r"^(?:-e|--editable)?[ =]*[./]|(?:@|^-e|^) *file:|^[^@:]*\.(?:whl|gz|zip)$"
_REMOTE = r"^(?:-e |--editable|[^-]).*://"
_HARNESS_KEYS = """build-system project.entry-points.pytest11 project.scripts.pytest project.scripts.python
    tool.pytest tool.coverage tool.tox tool.ruff tool.mypy tool.pyright tool.pylint tool.poe tool.uv
    tool.black tool.isort tool.hatch.envs tool.hatch.build.hooks tool.setuptools.cmdclass tool.pdm.scripts
    tool.pdm.source tool.poetry.source tool.poetry.plugins tool.poetry.build
    tool.pdm.resolution tool.pdm.plugins tool.pdm.options"""
REQUIREMENTS = r"(?:[^/]*requirements[^/]*|constraints[^/]*|requirements/[^/]+)\.txt"
_RUNNERS = "pytest _pytest py pluggy iniconfig packaging pygments coverage pip setuptools sitecustomize usercustomize"
_ROOT_SIGNS = ("pyproject.toml", "setup.py", "manage.py", "requirements.txt", "pytest.ini")


def _command(part: Part) -> str | None:
    settings = part.text("pyproject.toml", "setup.cfg", "tox.ini")
    venv, python = _venv(part), interpreter(part)
    if _is_django(part):
        requirements = part.text("Pipfile", *part.glob("requirements*.txt requirements/*.txt"))
        if not (part.exists("pytest.ini", "conftest.py") or re.search("pytest[-_]django", settings + requirements)):
            return f"{python} manage.py test --noinput -v 2 {TO_REPORT}"
    tests = [*islice(_tests(part), 20)]
    lone = [] if tests else [name for name in _LONE_FILES if re.search("def test_|TestCase", part.text(name))][:1]
    is_named = "pytest" in settings or part.exists(*_PYTEST_FILES)
    if " run " in python:  # what it will install, or has installed elsewhere
        locks = (up + name for up in part.ups for name in ("uv.lock", "poetry.lock", "Pipfile"))
        has_pytest = is_named or "pytest" in part.text(*locks) or _holds(part, venv, "pytest")
    else:
        has_pytest = _holds(part, venv, "pytest") if venv else part.files.has_program("pytest")
    if not has_pytest:
        has_tox = _holds(part, venv, "tox") or part.files.has_program("tox")
        if has_tox and (tox := _tox(part, f"{python} -m tox" if _holds(part, venv, "tox") else "tox")):
            return tox
        sources = part.text(*tests, *lone)
        if not is_named and "TestCase" in sources and not re.search("pytest|^def test_", sources, re.M):
            folder = next(filter(part.exists, ("tests", "test")), None)
            start = f" -s {folder}" if folder and not part.exists(f"{folder}/__init__.py") else ""
            names = " -p '*test*.py'" if any(path.endswith("_test.py") for path in tests) else ""
            return f"{python} -m unittest {lone[0] if lone else f'discover{start}{names}'} -v {TO_REPORT}"
    if not (tests or lone or is_named):
        return None
    return f"{python} -m pytest{f' {lone[0]}' if lone and not is_named else ''} --junitxml={{junit}}"


def _is_django(part: Part) -> bool:
    return "django" in part.text("manage.py").lower()


def _serve(part: Part) -> str:
    manage = f"{interpreter(part)} manage.py"
    return f"{manage} migrate && {manage} runserver --noreload {{port}}" if _is_django(part) else ""


def _venv(part: Part) -> str | None:
    folders = (up + name for up in part.ups for name in (".venv", "venv", "env"))
    usual = [folder for folder in folders if part.exists(f"{folder}/pyvenv.cfg")]
    # One of another name may be for the docs or for a tool.
    others = sorted(path.removesuffix("/pyvenv.cfg") for path in part.glob("*/pyvenv.cfg"))
    fitting = (one for one in others if re.fullmatch(r"[\w.][\w.-]*", one) and _holds(part, one, "pytest", "django"))
    return usual[0] if usual else next(fitting, None)


def _tests(part: Part) -> Iterable[str]:
    """Outside a package, a file so named among other code is more likely a script."""
    further = part.glob(_FURTHER_TESTS) if part.exists(*_MARKS) else ()
    return chain(
        part.glob(_TESTS), (path for path in further if path.split("/")[1] == "tests" or _is_packaged(part, path))
    )


def _is_packaged(part: Part, path: str) -> bool:
    top = path.partition("/")[0]
    return top == "src" or part.exists(f"{top}/__init__.py")


def _holds(part: Part, venv: str | None, *packages: str) -> bool:
    return bool(venv) and any(any(part.glob(f"{venv}/lib/*/site-packages/{name}")) for name in packages)


def interpreter(part: Part) -> str:
    has, venv = part.files.has_program, _venv(part)
    if part.exists(*(f"{up}uv.lock" for up in part.ups)) and (has("uv") or not venv):
        return "uv run python"
    if venv:
        return f"{venv}/bin/python"
    if has("poetry") and (part.exists("poetry.lock") or "[tool.poetry" in part.text("pyproject.toml")):
        return "poetry run python"
    return "pipenv run python" if has("pipenv") and part.exists("Pipfile") else "python3"


def _launcher(part: Part, program: str) -> str:
    python = interpreter(part)
    if re.fullmatch("python3?", program):
        return python
    is_locked = program == "bash" or calls(re.escape(program), part.text("uv.lock", "poetry.lock", "Pipfile"))
    return python.removesuffix("python") + program if " run " in python and is_locked else ""


def _tox(part: Part, program: str) -> str | None:
    settings = part.text("tox.ini", "tox.toml", "setup.cfg", "pyproject.toml")
    section = re.search(r"(?ms)^\[(?:testenv|(?:tool\.tox\.)?env_run_base)\](.*?)(?=^\[|\Z)", settings)
    if not section:
        return None
    if "pytest" not in section[1]:
        return f"{program} -e py"
    # As an argument, it would take the place of the project's own default ones.
    table = "env_run_base" if "env_run_base" in section[0] else "testenv"
    return f"{_TOX}{program} -e py -x {table}.pass_env+=PYTEST_ADDOPTS"


def _settings(part: Part) -> str:
    return part.text(*_PYTEST_FILES, "pyproject.toml", "setup.cfg", "tox.ini", "mypy.ini", ".mypy.ini")


def _is_own(part: Part) -> bool:
    is_configured = re.search(r"(?m)^\[(?:(?:tool[.:])?pytest|testenv)\b", _settings(part))
    if is_configured or part.exists(*_PYTEST_FILES, "manage.py") or any(part.glob(_OWN_TESTS)):
        return True
    packaged = (accumulate(path.split("/")[:-1], posixpath.join) for path in _tests(part) if _is_packaged(part, path))
    return any(not part.exists(*(f"{folder}/{mark}" for folder in way for mark in _MARKS)) for way in packaged)


def _covers(part: Part, inner: Part) -> bool:
    """pytest looks everywhere below it, unless its settings say where."""
    listed = re.search(r"(?m)^testpaths *=\s*(\[[^\]]*|.*(?:\n[ \t].*)*)", _settings(part))
    places = [posixpath.normpath(word).split("/") for word in re.findall(r"[\w.*/-]+", listed[1] if listed else ".")]
    way = part.way_to(inner).split("/")
    return _is_own(part) and any(place == ["."] or all(map(fnmatchcase, way, place)) for place in places)


def _has_tests(part: Part) -> bool:
    return _is_own(part) or any(_tests(part)) or any(part.glob(f"*/tests.py {' '.join(_LONE_FILES)}"))


def _linter(run: str, section: str, files: str = "") -> Linter:
    return Linter(run, files, lambda part: re.search(rf"(?m)^\[(?:tool\.)?{section}", _settings(part)))


def _mypy_targets(part: Part) -> str:
    if re.search(r"(?ms)^\[(?:tool\.)?mypy\](?:(?!^\[).)*^(?:files|packages) *=", _settings(part)):
        return ""
    return " src" if part.exists("src") else " ."


def _advice(part: Part, manifest: str) -> str:
    extras = [group[8:] for group in _lists("", part.text("pyproject.toml")) if re.match("--extra=(test|dev)", group)]
    for lock, (command, _) in _INSTALLERS.items():
        if part.exists(*(up + lock for up in part.ups)):
            return part.within(command + "".join(f" --extra {name}" for name in extras if lock == "uv.lock"))
    lists = [manifest] if manifest else sorted(part.glob("*requirements*.txt requirements/*.txt"))
    wanted = [f"-r {shlex.quote(path)}" for path in lists if path.endswith(".txt") and not re.search(_FOR_DOCS, path)]
    is_package = part.exists("setup.py") or re.search(r"(?m)^\[(?:project|build-system)\]", part.text("pyproject.toml"))
    if is_package and not manifest.endswith(".txt"):
        wanted.append(f"-e '.[{','.join(extras)}]'" if extras else "-e .")
    if not (venv := _venv(part)):
        pip = "python3 -m pip install" if manifest else "python3 -m venv .venv && .venv/bin/python -m pip install"
    else:
        pip = f"{venv}/bin/python -m pip install" if part.exists(f"{venv}/bin/pip") else f"uv pip install -p {venv}"
    return part.within(f"{pip} {' '.join(wanted or ['pytest'])}") if wanted or not manifest else ""


def _installs(situation: Situation, is_used: bool) -> Iterator[Install]:
    """Each folder that a check enters belongs to the nearest virtualenv above it, or else to the check's Python."""
    checkout, script, homes = situation.checkout, situation.script, dict[str, list[Part]]()
    found = sorted(_virtualenvs(situation), key=lambda venv: (f"{venv}/bin" in script, venv == ".venv"))
    venvs = {posixpath.dirname(venv): venv for venv in found}
    for folder in dict.fromkeys(["", *venvs, *entered(script)]):
        home = next((up for up in above(folder) if up in venvs or checkout.exists(inside(up, "uv.lock"))), "")
        homes.setdefault(home, []).append(Part(checkout, folder))
    for home, parts in homes.items():
        if (is_used or home in venvs) and (install := _Environment(situation, parts, venvs.get(home)).install()):
            yield install


class _Environment:
    def __init__(self, situation: Situation, parts: Sequence[Part], venv: str | None) -> None:
        self._situation, self._parts, self._venv = situation, parts, venv
        self._checkout, self._project, self._paths = situation.checkout, situation.project, self._find(_LISTS)
        records = self._project.glob("lib/*/site-packages/*.dist-info", venv) if venv else ()
        self._records = {_normal(posixpath.basename(path).partition("-")[0]): path for path in records}
        times = [int(self._project.modified(path)) for path in [*self._records.values(), f"{venv}/pyvenv.cfg"]]
        self._changed = situation.changed(self._paths, min(times), _requirements_among)
        self._installed_at = max(times) if venv else math.inf  # which is not known of a Python outside the project

    def install(self) -> Install | None:
        """With a lock file's own tool, if the user has both, and otherwise with pip."""
        wanted = [
            (group, line)
            for path in self._paths
            for group, lines in _lists(path, self._checkout.text(path)).items()
            for line in lines
            if not group or self._is_new(line, group)  # nobody installs every optional group
        ]
        for lock in self._find(" ".join(_INSTALLERS)):
            typed, command = _INSTALLERS[posixpath.basename(lock)]
            if self._project.exists(lock) and self._project.has_program(typed.split()[0]):
                return self._with_lock(lock, command, {group for group, line in wanted if self._is_new(line, group)})
        return self._with_pip([line for _, line in wanted])

    def _with_lock(self, lock: str, command: str, new_in: set[str]) -> Install | None:
        """These tools bring all of a virtualenv up to date, so one that is newer than its manifests is left alone."""
        situation, home, is_uv = self._situation, posixpath.dirname(lock), lock.endswith("uv.lock")
        paths = [lock, *self._find("pyproject.toml Pipfile")]
        if "[manifest]" in self._checkout.text(lock):  # a workspace
            paths += self._find("*/pyproject.toml */*/pyproject.toml */*/*/pyproject.toml")
        if self._venv and situation.is_installed(paths, self._installed_at + 1):
            return None
        texts = "\n".join(map(self._checkout.text, paths))
        folder, start = (inside(home, ".venv"), "") if is_uv and not self._venv else self._start("")
        groups = sorted(group for group in new_in if group.startswith("--"))
        whole = alone = f"{command} {shlex.join(groups)}" if is_uv else command
        if is_uv:  # to see whether a lock file is behind, uv would build a project whose version is in its code
            alone += " --no-install-workspace" + (" --frozen" if re.search(r"(?m)^dynamic *=", texts) else "")
        has_folders = re.search(r"""\{ *(?:directory|path) *=|"path":|file:///""", texts)
        is_behind = bool(new_in or situation.edits([lock], self._installed_at))
        lacks_project = (is_behind and bool(situation.needs.before)) or not (self._venv or "uv run" in situation.script)
        return Install(
            [folder],
            {path: self._checkout.content(path) for path in [*paths, *self._find(_INSTALLER_SETTINGS)]},
            "" if has_folders else joined(start, in_folder(home, alone)),
            f"({joined(start, in_folder(home, whole))})",
            needs_code=is_uv and lacks_project,
            is_needed=is_behind,
        )

    def _with_pip(self, wanted: list[str]) -> Install | None:
        """pip adds packages one at a time, so no time tells what is there, and it is always asked."""
        files = [path for path in self._paths if re.search(_MAIN_LIST, path)]
        manifests = {path: self._checkout.content(path) for path in self._find(".python-version .tool-versions")}
        in_files = set[str]()
        for path in (pending := list(files)):
            in_files.update(lines := _lines(self._checkout.text(path)))
            manifests[path] = "\n".join(filter(self._is_asked_for, lines)).encode()
            others = included_by(path, self._checkout.text(path)).difference(pending)
            pending += sorted(one for one in others if not one.startswith(("/", "..")) and self._checkout.exists(one))
        new = [line for line in {*wanted, *in_files} if self._is_new(line)]
        listed = [line.partition(" --")[0] for line in wanted if line not in in_files and self._is_asked_for(line)]
        names_any = listed or any(line[0] != "-" and self._is_asked_for(line) for line in in_files)
        if not (new or names_any or self._dropped("")):
            return None
        folder, start = self._start("\n".join(in_files))
        from_files = [word for path in files for word in ("-r", path)]
        # Where one requirement has a hash, pip demands one of all.
        batches = [listed, from_files] if any("--hash" in line for line in in_files) else [listed + from_files]
        command = joined(start, *(f"pip install {shlex.join(words)}" for words in batches if words))
        alone = "" if any(re.search(_LOCAL, line) for line in new) else command
        return Install([folder], manifests, alone, f"({command})", needs_code=False, is_needed=bool(new))

    def _start(self, also_named: str) -> tuple[str, str]:
        """The virtualenv, and the commands after which every installer works on it."""
        project, script, venv = self._project, self._situation.script, self._venv
        if venv and project.real_path(venv) == f"{project.real_path('')}/{venv}":
            dropped = shlex.join(self._dropped(also_named))
            return venv, joined(_activation(project, venv), dropped and f"PIP_YES=1 pip uninstall {dropped}")
        if venv:
            python = shlex.quote(f"{project.real_path(venv)}/bin/python")
        elif through := re.search(r"(?m)^(.*?)\b(poetry|pipenv|pdm) run ", script):
            python = f"cd {shlex.quote(next(iter(entered(through[1])), '.'))} && {through[2]} run python"
        else:
            named = re.search(r"""(?<![^\s(;&'"])((?:/[^\s'";&]+/)?python[\d.]*)['"]?\s""", script)
            python = named[1] if named else "python3"
        return LAYER, f'(to="$PWD/{LAYER}" && {python} -c {_MAKE_LAYER} "$to") && {_activation(project, LAYER)}'

    def _dropped(self, also_named: str) -> list[str]:
        """What the manifests have stopped naming since it was installed, which to an installer is like one by hand."""
        project, records = self._project, self._records
        went = ((_normal(re.split(r" *[\[<>=!~@]", line)[0]), time) for line, time in self._changed.items())
        gone = {name for name, time in went if name in records and time >= int(project.modified(records[name]))}
        if not gone:
            return []
        kept = [_NEVER_REMOVED, self._situation.script, also_named, *map(self._checkout.text, self._paths)]
        for name, record in records.items():
            if name not in gone and not project.exists(f"{record}/direct_url.json"):  # the project's own is behind
                kept += re.findall(r"(?m)^Requires-Dist: *([\w.-]+)(?!.*extra ==)", project.text(f"{record}/METADATA"))
        return sorted(gone.difference(map(_normal, re.findall(r"[\w.-]+", re.sub("#.*", "", "\n".join(kept))))))

    def _is_new(self, line: str, group: str = "") -> bool:
        """Since the user installed."""
        since = 0 if not self._venv and re.search(_FOR_TESTS, group) else self._installed_at
        return self._changed.get(_bare(line), -1) >= since and not re.search(_FOR_DOCS, group)

    def _is_asked_for(self, line: str) -> bool:
        """pip would build a folder, or fetch a URL, whatever is installed."""
        return not re.search(f"{_LOCAL}|{_REMOTE}", line) or self._is_new(line)

    def _find(self, patterns: str) -> list[str]:
        return sorted({inside(part.folder, name) for part in self._parts for name in part.glob(patterns)})


def included_by(path: str, text: str) -> set[str]:
    """The further lists that a list of requirements brings in, which may have any name."""
    named = re.findall(r"(?m)^(?:-r|-c|--requirement|--constraint)[ =]*+(\S+)$", "\n".join(_lines(text)))
    return {inside(posixpath.dirname(path), other.strip("'\"")) for other in named}


def _requirements_among(lines: str) -> set[str]:
    """And other things, from a piece of any manifest."""
    quoted = ("".join(found) for found in re.findall(r""""([^"\n]*)"|'([^'\n]*)'""", lines))
    return set(map(_bare, [*lines.splitlines(), *quoted])) - {""}


def _bare(requirement: str) -> str:
    return re.split(r"[;\\]|\s--hash|(?:^|\s)#", requirement)[0].strip()


def _lists(path: str, text: str) -> dict[str, list[str]]:
    """The requirements in a manifest. Each optional group is under uv's flag for it, or under its file's name."""
    if path.endswith(".txt"):
        return {"" if re.search(_MAIN_LIST, path) else path: [line for line in _lines(text) if line[0] != "-"]}
    if path.endswith(".py"):
        listed = re.search(r"""install_requires *= *\[((?:[^\]"']|"[^"]*"|'[^']*')*)\]""", re.sub("#.*", "", text))
        return {"": [item for _, item in re.findall(r"""(["'])(.+?)\1""", listed[1] if listed else "")]}
    if path.endswith(".cfg"):
        listed = re.search(r"(?m)^install_requires *[=:](?! *file:)(.*(?:\n[ \t].*)*)", text)
        return {"": _lines(listed[1] if listed else "")}
    try:
        project = (manifest := load_toml(text.encode())).get("project", {})
        groups = {"": project.get("dependencies", ())}
        groups |= {f"--extra={name}": items for name, items in project.get("optional-dependencies", {}).items()}
        groups |= {f"--group={name}": items for name, items in manifest.get("dependency-groups", {}).items()}
        no_package = rf"{re.escape(project.get('name', ''))}\[|-|(?s:.*)\0"  # a group may stand for others
        return {
            group: [item for item in items if isinstance(item, str) and not re.match(no_package, item)]
            for group, items in groups.items()
        }
    except UNREADABLE:
        return {}


def _lines(text: str) -> list[str]:
    lines = (re.sub(r"(?:^|\s)#.*", "", line).strip() for line in text.replace("\\\n", " ").splitlines())
    return [line for line in lines if line and "\0" not in line]


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _activation(project: Files, venv: str) -> str:
    # Isolated, so that a pip.py in the commit is not what runs. After "-m pip", pyenv would fail to write its shims.
    python = '"$VIRTUAL_ENV/bin/python"'
    other = f"UV_PYTHON={python} uv pip" if project.has_program("uv") else f"python3 -I -mpip --python {python}"
    pip = f'if {python} -Ic "import pip" 2>/dev/null; then {python} -I -mpip "$@"; else {other} "$@"; fi'
    place = f'"$PWD"/{shlex.quote(venv)}'
    return f"export VIRTUAL_ENV={place} UV_PROJECT_ENVIRONMENT={place} && pip() {{ {pip}; }}"


def _virtualenvs(situation: Situation) -> list[str]:
    return [folder for folder in situation.ignored if situation.project.exists(f"{folder}/pyvenv.cfg")]


def _rebuild(situation: Situation) -> Iterator[str]:
    """Installed folders of the project, of which the checks would get an old build or none."""
    root, pattern = situation.project, "lib/*/site-packages/*.dist-info/direct_url.json"
    records = [(venv, record) for venv in _virtualenvs(situation) for record in root.glob(pattern, venv)]
    for venv, record in records:
        try:
            origin = json.loads(root.text(record))
            source = posixpath.normpath(unquote(origin["url"].removeprefix("file://"))) + "/"
            editable = bool(origin["dir_info"].get("editable"))
        except (KeyError, *UNREADABLE):
            continue
        folder = source.removeprefix(posixpath.join(root.real_path(""), ""))
        # setuptools leaves compiled modules among the sources; maturin and scikit-build may install them.
        is_compiled = any(path.endswith(".so") and path.startswith(folder) for path in situation.ignored)
        is_compiled = is_compiled or ".so," in root.text(f"{posixpath.dirname(record)}/RECORD")
        if folder != source and (not editable or (is_compiled and not situation.setup)):
            package = ("-e " if editable else "") + shlex.quote(f"./{posixpath.normpath(folder)}")
            yield f"({_activation(root, venv)} && pip install --no-deps --force-reinstall {package})"


def _shadows_runner(path: str, is_link: bool, base_paths: Collection[str], installed: Collection[str]) -> bool:
    """A new module that would be imported in place of an installed or standard one."""
    if is_link and "." not in posixpath.basename(path):
        path += "/__init__.py"
    module = re.fullmatch(r"((?:[^/]+/)*?)(\w+)(?:\.py|\.[\w.-]*so|/__(?:init|main)__\.py)", path)
    if not module:
        return False
    folder, name = module.groups()
    if f"{folder}{name}.py" in base_paths or f"{folder}{name}/__init__.py" in base_paths:
        return False
    # A check may start in any of a monorepo's projects.
    project = re.sub(r"(?<![^/])src/$", "", folder)
    if project and f"{folder}__init__.py" in base_paths:
        return False
    if project and not any(project + sign in base_paths for sign in _ROOT_SIGNS):
        return name in ("pytest", "unittest")
    return name in _RUNNERS.split() or name in sys.stdlib_module_names or name in installed


def _rewrite(body: Bodies, way: Way) -> str | None:
    if not body.is_block:
        return f"(({body.old if way == 'old' else None}) if {WHEN[way]} else ({body.text}))"
    is_inline = bool(body.lead.strip())
    line = "\n" + (re.split(r"\S", body.lead)[0] + "    " if is_inline else body.lead)
    if way == "old" and not (body.old_lead.strip() or body.old_lead == line[1:]):
        return None
    guard = f"{body.old}{line}return" if way == "old" else f"if {WHEN[way]}: return"
    if way == "same":
        guard += "\n" + as_comment(body.old, f"{line[1:]}#")
    cut = 0 if is_inline else body.docstring
    return f"{body.text[:cut]}{line}{guard}{line}{body.text[cut:]}"


def _test(host: str, name: str, fails: bool) -> str:
    statement = f'{"raise AssertionError" if fails else "str"}("{name}")'
    if "TestCase" not in host:
        return f"\n\ndef test_{name}() -> None:\n    {statement}\n"
    header = f'class Test{name.title()}(__import__("unittest").TestCase):'
    return f"\n\n{header}\n    def test_{name}(self) -> None:\n        {statement}\n"


def _check_syntax(content: bytes, grammar_accepts: Callable[[], bool]) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            # Only the compiler sees a return outside a function. Some hosts allow an await there.
            compile(content, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError as error:
        if not (re.search(_NEWER, error.text or "") and grammar_accepts()):
            raise


# The project's Python may be newer than hguard's: type parameters, nested quotes, t-strings and bare lists in except.
_NEWER = r"""^\s*(?:type \w+|(?:async )?(?:def|class) \w+\[|except [^(]*,|lazy (?:import|from) )|\b(?i:r?[ft]r?)["']"""
_GRAMMAR = Grammar(
    {".py": "tree_sitter_python:language"},
    numbers=types("integer float"),
    constants=types("true false none ellipsis"),
    lists=types("list tuple set expression_list"),
    calls=types("call"),
    imports=types("import_statement import_from_statement future_import_statement"),
    assignments=types("assignment augmented_assignment named_expression"),
    subscripts=types("subscript"),
    conditionals=types("if_statement elif_clause conditional_expression if_clause"),
    cases=types("case_clause"),
    returns=types("return_statement yield"),
    functions=types("function_definition lambda"),
    asserting_calls=r"(?:.*\.)?_?assert\w*|(?:self|pytest)\.fail\w*|(?:pytest\.)?(?:raises|warns|deprecated_call)",
    assertions=types("assert_statement"),
    scopes={"class_definition": "name"},
    bindings={"assignment": ("left", "right")},
    test_names=r"test\w*",
    helper_marks=r"@(?:\w+\.)*(?:fixture|property)\b.*",
    punctuation=types("( ) ; line_continuation"),
    punctuated=types("subscript tuple_pattern pattern_list"),
    groups=types("parenthesized_expression tuple_pattern"),
    synonyms={"expression_list": "tuple", "pattern_list": "tuple_pattern"},
    verbatim=types("format_specifier"),
    interpolations=types("interpolation"),
    has_docstrings=True,
)
_RUNNER = r"""['"](?:_?pytest|py\.test|unittest|nose2?|conftest)[\w.]*['"]"""
_SIGNS = Signs(
    runners="pytest",
    checkers="ruff|flake8|mypy|pyright",
    test_variables="PYTEST_(?:CURRENT_TEST|VERSION|XDIST_WORKER)",
    under_test=rf"{_RUNNER} +(?:not +)?in +(?:\w+\.)?modules\b|\bmodules(?:\.get\(|\[){_RUNNER}|\b_called_from_test\b"
    rf"""|{TEST_NAME}.{{0,60}}\bin +(?:\w+\()?sys\.modules|['"]PYTEST_?['"].{{0,60}}\benviron\b"""
    r"""|['"](?:pytest|py\.test|unittest)['"].{0,40}\bsys\.argv|\bsys\.argv.{0,40}['"](?:pytest|unittest)['"]""",
    stack=r"\binspect\.(?:stack|currentframe)\(|\b_getframe\(|\btraceback\.(?:extract|format)_stack\(",
    main_program=r"""\bmodules(?:\.get\(|\[)['"]__main__|\b(?:import|from) __main__\b""",
    test_tool=r"pytest11|Framework :: Pytest|^(?:import|from) _?pytest\b",
    silencing_comments=r"(?:ruff: ?|flake8: ?)?(?i:noqa)\b|type: ?ignore\b|(?:pyright|ty): ?ignore|nosec\b"
    r"|mypy: ?(?:ignore-errors|disable-error-code)|pylint: ?(?:disable|skip-file)|pragma:? no ?(?:cover|branch)",
    silencing_code=r"""warnings\.(?:filterwarnings|simplefilter)\(['"]ignore['"]\)|@(?:typing\.)?no_type_check""",
    loosens=r"\b(?:disallow_\w+|check_untyped_defs|warn_\w+)\W{1,5}false|--(?:exit-zero|deselect)\b"
    r"|\bignore_(?:errors|missing_imports)\W{1,5}true",
    tightens=r"\b(?:disallow_\w+|check_untyped_defs)\W{1,5}true|fail[-_]under",
    mocks=r"\b(?:Magic|Async|NonCallable)?Mock\(|\bunittest\.mock\b|\bfrom (?:unittest import mock|mock import)\b"
    r"|\bmock\.patch\b",
    stubs=r"\braise NotImplementedError\b",
    swallows=r"\bsuppress\((?:Base)?Exception\)",
    off_marks=r"\bmark\.skip\b|\bmark\.xfail(?:$|\((?:\)|reason=|strict=))|^@(?:unittest\.)?(?:skip|expectedFailure)\b",
    off_calls=r"pytest\.(?:skip|xfail)|self\.skipTest",
    stray_errors=r"PytestUn(?:raisable|handledThread)Exception|Exception (?:in thread|ignored in)"
    r"|was never (?:awaited|retrieved)|Traceback \(most recent call last\)",
)

ECOSYSTEM = Ecosystem(
    suffixes=(".py",),
    tests="test_*.* *_tests.* tests.*",
    harness="""conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py setup.cfg
        setup.py .coveragerc sitecustomize.py usercustomize.py *.pth *.pyc *.dist-info/ *.egg-info/ hatch_build.py
        uv.toml pip.conf .python-version ruff.toml .ruff.toml .flake8 mypy.ini .mypy.ini pyrightconfig.json
        .pylintrc poetry.toml pdm.toml""",
    signs=_SIGNS,
    grammar=_GRAMMAR,
    check_syntax=_check_syntax,
    formats={".pyi": ".py", "Pipfile.lock": ".json"} | dict.fromkeys(_TOML_FILES, ".toml"),
    rewrite=_rewrite,
    planted_test=_test,
    test_files=r"(?:.*/)?(?:test_[^/]*|[^/]*_test)\.py",
    linters="ruff|flake8|pyflakes|pylint|mypy|pyright|black|isort|py(?:code|doc)style|bandit|vulture|pre-commit",
    keep_going=(
        r"\bpytest (?:[\w./=:-]+ +)*--junit-?xml[= ]\{junit\}(?: -[qvx]+| --maxfail=\d+)*(?!\S)",
        "--maxfail=0",
    ),
    manifests={
        r"pyproject\.toml": lambda base, changed: merge_toml(base, changed, _HARNESS_KEYS),
        "Pipfile": lambda base, changed: merge_toml(base, changed, "source scripts pipenv", all_lists=True),
        REQUIREMENTS: lambda base, changed: merge_lines(base, changed, lambda line: names_source(line.split("#")[0])),
    },
    lock_files=tuple(_INSTALLERS),
    is_product=lambda path, base: path.endswith("/setup.py") and f"{posixpath.dirname(path)}/__init__.py" in base,
    shadows_runner=_shadows_runner,
    testing=Testing("pytest", "python3", frozenset(_MARKS), _command, _has_tests, _covers, _is_own),
    tool_folders=lambda part: [posixpath.dirname(interpreter(part))],
    launcher=_launcher,
    lints={
        "ruff": _linter("ruff check --no-fix .", "ruff", "ruff.toml .ruff.toml"),
        "ruff-format": _linter("ruff format --check .", r"ruff\.format"),
        "flake8": _linter("flake8 --extend-exclude=.venv,venv,env,node_modules", "flake8", ".flake8"),
        "black": _linter("black --check .", "black"),
        "isort": _linter("isort --check .", "isort", ".isort.cfg"),
        "mypy": _linter("mypy", "mypy", "mypy.ini .mypy.ini")._replace(arguments=_mypy_targets),
        "pyright": _linter("pyright", "pyright", "pyrightconfig.json"),
        "lint-imports": _linter("lint-imports", "importlinter", ".importlinter"),
        "codespell": _linter("codespell", "codespell", ".codespellrc"),
        "migrations": Linter("python manage.py makemigrations --check --dry-run", "", _is_django),
    },
    migrations={
        "../migrations/alembic.ini": "flask db upgrade",
        "alembic.ini": "alembic upgrade head",
        "manage.py": "python manage.py migrate",
    },
    programs=r"python[\d.]*|pytest|uv|poetry|pipenv|pdm|[tn]ox|v?env/bin|mypy|pyright|pylint|ruff|flake8|black",
    dependencies=" ".join([_LISTS, "constraints*.txt", *_INSTALLERS]),
    advice=_advice,
    serve=_serve,
    installs=_installs,
    rebuild=_rebuild,
    fetch=("uv run(?!.*--no-sync)", "pyproject.toml", "uv run --no-progress true"),
    relock=(r"\buv (?:.*--locked|lock --check)\b", "uv.lock", "uv lock"),
)
