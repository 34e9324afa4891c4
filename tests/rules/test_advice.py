"""What the user is told to run once work has changed the manifests."""

import pytest

from hguard.rules.ecosystems.commands import commands_after
from hguard.supervisor.settings.rulebook import Folder


@pytest.mark.parametrize(
    ("changed", "others", "commands"),
    [
        ("app.py README.md go.mod", "requirements.txt", []),
        ("pyproject.toml uv.lock", "", ["uv sync"]),
        ("api/poetry.lock", "", ["(cd api && poetry install)"]),
        ("setup.py", "", ["python3 -m pip install -e ."]),
        (
            "requirements/dev.txt",
            "env/pyvenv.cfg env/bin/pip",
            ["env/bin/python -m pip install -r requirements/dev.txt"],
        ),
        ("a/requirements.txt", ".venv/pyvenv.cfg", ["(cd a && uv pip install -p ../.venv -r requirements.txt)"]),
        ("packages/a/package.json pnpm-lock.yaml", "", ["pnpm install"]),
        ("web/package.json Gemfile.lock", "", ["(cd web && npm install)", "bundle install"]),
    ],
)
def test_the_install_that_follows_a_change(tmp_path, changed, others, commands):
    for path in f"{changed} {others}".split():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    assert commands_after(Folder(tmp_path), [*changed.split(), "deleted/package.json"], []) == commands
