"""pytest, unittest, Django and tox, in a virtualenv or under uv, Poetry or Pipenv."""

import re
from itertools import islice

from .part import Language, Part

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
_LONE_FILES = ("tests.py", "test.py")
_TOX = 'PYTEST_ADDOPTS="$PYTEST_ADDOPTS --junitxml="{junit} '


def _command(part: Part) -> str | None:
    settings = part.text("pyproject.toml", "setup.cfg", "tox.ini")
    venv = _venv(part)
    python = _python(part, venv)
    if "django" in part.text("manage.py").lower():
        requirements = part.text("Pipfile", *part.glob("requirements*.txt requirements/*.txt"))
        if not (part.exists("pytest.ini", "conftest.py") or re.search("pytest[-_]django", settings + requirements)):
            return f"{python} manage.py test --noinput"
    tests = [*islice(part.glob(_TESTS), 20)]
    lone = [] if tests else [name for name in _LONE_FILES if re.search("def test_|TestCase", part.text(name))][:1]
    is_named = "pytest" in settings or part.exists("pytest.ini")
    has_pytest = _holds(part, venv, "pytest") if venv else part.files.has_program("pytest")
    if not has_pytest and " run " not in python:
        has_tox = _holds(part, venv, "tox") or part.files.has_program("tox")
        if has_tox and (tox := _tox(part, f"{python} -m tox" if _holds(part, venv, "tox") else "tox")):
            return tox
        sources = part.text(*tests, *lone)
        if not is_named and "TestCase" in sources and not re.search("pytest|^def test_", sources, re.M):
            return f"{python} -m unittest {lone[0] if lone else _discovery(part)}"
    if not (tests or lone or is_named):
        return None
    return f"{python} -m pytest{f' {lone[0]}' if lone and not is_named else ''} --junitxml={{junit}}"


def _venv(part: Part) -> str | None:
    folders = (up + name for up in dict.fromkeys(("", part.up)) for name in (".venv", "venv", "env"))
    return next((folder for folder in folders if part.exists(f"{folder}/pyvenv.cfg")), None)


def _holds(part: Part, venv: str | None, package: str) -> bool:
    return bool(venv) and any(part.glob(f"{venv}/lib/*/site-packages/{package}"))


def _python(part: Part, venv: str | None) -> str:
    has = part.files.has_program
    if part.exists("uv.lock", f"{part.up}uv.lock") and (has("uv") or not venv):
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


def _discovery(part: Part) -> str:
    folder = next((name for name in ("tests", "test") if part.exists(name)), None)
    return f"discover -s {folder}" if folder and not part.exists(f"{folder}/__init__.py") else "discover"


def _is_own(part: Part) -> bool:
    is_configured = part.exists("pytest.ini", "tox.ini", "manage.py") or "[tool.pytest" in part.text("pyproject.toml")
    return is_configured or any(part.glob(_OWN_TESTS))


def _has_tests(part: Part) -> bool:
    return _is_own(part) or any(part.glob(f"{_TESTS} */tests.py {' '.join(_LONE_FILES)}"))


LANGUAGE = Language("pytest", "python3", frozenset(_MARKS), _command, _has_tests, covers_below=_is_own, is_own=_is_own)
