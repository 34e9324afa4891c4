"""pytest, unittest, Django and tox, in a virtualenv or under uv, Poetry or Pipenv."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import accumulate, chain, islice

from .part import TO_REPORT, Language, Part

_MARKS = (
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "requirements.txt",
    "Pipfile",
    "manage.py",
    "pytest.ini",
    "tox.ini",
)
_OWN_TESTS = "conftest.py test_*.py *_test.py tests/**/test_*.py tests/**/*_test.py test/**/test_*.py"
_TESTS = f"{_OWN_TESTS} */tests/test_*.py src/*/tests/test_*.py"
_FURTHER_TESTS = "*/test_*.py */*_test.py */tests/**/test_*.py */*/tests/test_*.py src/**/test_*.py src/**/*_test.py"
_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
_LONE_FILES = ("tests.py", "test.py")
_TOX = 'PYTEST_ADDOPTS="$PYTEST_ADDOPTS --junitxml="{junit} '


def _command(part: Part) -> str | None:
    settings = part.text("pyproject.toml", "setup.cfg", "tox.ini")
    venv = _venv(part)
    python = _python(part, venv)
    if "django" in part.text("manage.py").lower():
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
            return f"{python} -m unittest {lone[0] if lone else _discovery(part, tests)} -v {TO_REPORT}"
    if not (tests or lone or is_named):
        return None
    return f"{python} -m pytest{f' {lone[0]}' if lone and not is_named else ''} --junitxml={{junit}}"


def interpreter(part: Part) -> str:
    return _python(part, _venv(part))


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


def _python(part: Part, venv: str | None) -> str:
    has = part.files.has_program
    if part.exists(*(f"{up}uv.lock" for up in part.ups)) and (has("uv") or not venv):
        return "uv run python"
    if venv:
        return f"{venv}/bin/python"
    if has("poetry") and (part.exists("poetry.lock") or "[tool.poetry" in part.text("pyproject.toml")):
        return "poetry run python"
    return "pipenv run python" if has("pipenv") and part.exists("Pipfile") else "python3"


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


def _discovery(part: Part, tests: list[str]) -> str:
    folder = next((name for name in ("tests", "test") if part.exists(name)), None)
    start = f" -s {folder}" if folder and not part.exists(f"{folder}/__init__.py") else ""
    return f"discover{start}" + " -p '*test*.py'" * any(path.endswith("_test.py") for path in tests)


def _settings(part: Part) -> str:
    return part.text(*_PYTEST_FILES, "pyproject.toml", "setup.cfg", "tox.ini")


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


LANGUAGE = Language("pytest", "python3", frozenset(_MARKS), _command, _has_tests, _covers, _is_own)
