import pytest

from hguard.supervisor.settings.options import load_config


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "hguard").mkdir()

    def load(content):
        (tmp_path / "hguard/config.toml").write_bytes(content)
        return load_config()

    return load
