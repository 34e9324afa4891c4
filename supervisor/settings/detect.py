"""Telling a project's test command from its files."""

from __future__ import annotations

import json
import re
import shutil
from pathlib import Path
from typing import Any

from ...rules.formats.procedure import Check

_NODE_REPORTERS = (
    "--test-reporter=spec --test-reporter-destination=stdout --test-reporter=junit --test-reporter-destination={junit}"
)
_PYTEST_SIGNS = """pytest.ini conftest.py test_*.py *_test.py tests/**/test_*.py tests/**/*_test.py test/**/test_*.py
    */tests/test_*.py src/*/tests/test_*.py""".split()


def detect_checks(root: Path) -> tuple[Check, ...]:
    """One check for each language found. A Makefile usually wraps those, so it counts only alone."""
    found = {"pytest": _pytest(root), "npm": _npm(root), "cargo": _cargo(root), "go": _go(root)}
    commands = {name: command for name, command in found.items() if command}
    if not commands and (command := _make(root)):
        commands = {"make": command}
    return tuple(Check(name if len(commands) > 1 else "tests", command) for name, command in commands.items())


def _pytest(root: Path) -> str | None:
    configured = any("pytest" in _text(root / name) for name in ("pyproject.toml", "setup.cfg", "tox.ini"))
    if not configured and not any(next(root.glob(pattern), None) for pattern in _PYTEST_SIGNS):
        return None
    venv = next((name for name in (".venv", "venv") if (root / name / "pyvenv.cfg").exists()), None)
    python = "uv run python" if (root / "uv.lock").exists() else f"{venv}/bin/python" if venv else "python3"
    return f"{python} -m pytest --junitxml={{junit}}"


def _npm(root: Path) -> str | None:
    try:
        package: Any = json.loads(_text(root / "package.json"))
        script = str(package.get("scripts", {}).get("test", ""))
    except (ValueError, AttributeError, RecursionError):
        return None
    tool = "pnpm" if (root / "pnpm-lock.yaml").exists() else "yarn" if (root / "yarn.lock").exists() else "npm"
    if not script or "no test specified" in script:
        return "npm test --workspaces --if-present" if tool == "npm" and package.get("workspaces") else None
    last = script.split("&&")[-1].strip()
    passing = f"{tool} test{' --' if tool == 'npm' else ''}"
    if re.search("[;|]|reporter|--workspaces|-ws", script) or script.count("--test") > 1:
        return f"{tool} test"
    if re.match(r"node\b.* --test\b", last):
        return f'NODE_OPTIONS="{_NODE_REPORTERS}" {tool} test'
    if re.match(r"vitest\b", last):
        return f"{passing} --reporter=default --reporter=junit --outputFile.junit={{junit}}"
    if re.match(r"jest\b", last) and "jest-junit" in package.get("devDependencies", ()):
        return f"JEST_JUNIT_OUTPUT_FILE={{junit}} {passing} --reporters=default --reporters=jest-junit"
    return f"{tool} test"


def _cargo(root: Path) -> str | None:
    manifest = _text(root / "Cargo.toml")
    return ("cargo test --workspace" if "[workspace]" in manifest else "cargo test") if manifest else None


def _go(root: Path) -> str | None:
    if not (root / "go.mod").exists():
        return None
    return f"{'gotestsum --junitfile {junit} --' if shutil.which('gotestsum') else 'go test'} -count=1 ./..."


def _make(root: Path) -> str | None:
    makefile = "".join(_text(root / name) for name in ("GNUmakefile", "makefile", "Makefile"))
    return next((f"make {goal}" for goal in ("test", "check") if re.search(rf"^{goal} *:(?!=)", makefile, re.M)), None)


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace") if path.is_file() and path.stat().st_size < 2**22 else ""
