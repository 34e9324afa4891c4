import os
from pathlib import Path

import pytest

from hguard.supervisor.agents.base import Launch


@pytest.fixture
def user(tmp_path, monkeypatch) -> Path:
    """An empty home and environment."""
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for folder in ("user", "bin"):
        (tmp_path / folder).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path / "user"


@pytest.fixture
def put(user):
    def write(name: str, content: str = "", mode: int = 0o600) -> Path:
        path = user / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        path.chmod(mode)
        return path

    return write


@pytest.fixture
def install(put):
    """Puts an empty program on PATH, for tests that prepare a launch and start nothing."""
    return lambda name: put(f"../bin/{name}", "#!/bin/sh\n", 0o755).resolve()


@pytest.fixture
def launch(tmp_path, user) -> Launch:
    for folder in ("home", "lent"):
        (tmp_path / folder).mkdir()
    return Launch(
        prompt="Fix the sum",
        context="THE RULES",
        interactive=False,
        conversation=None,
        model=None,
        arguments=(),
        lent=tmp_path / "lent",
        lent_inside=Path("/lent"),
        home=tmp_path / "home",
        home_inside=Path("/home/inside"),
        hook="/lent/hguard hook",
        workspace=Path("/project"),
    )
