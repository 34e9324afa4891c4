import pytest

from hguard.rules.services import PRESETS, Service
from hguard.sandbox.policy import ServiceError
from hguard.supervisor.workspace.services import programs_of


def test_a_program_is_found_in_a_conda_prefix_or_else_the_remedy_is_given(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    with pytest.raises(ServiceError, match=f"redis-server or valkey-server.*install {PRESETS['redis'].package}"):
        programs_of([Service("redis")])
    (program := tmp_path / "my env/bin/valkey-server").parent.mkdir(parents=True)
    program.touch(0o755)
    (tmp_path / ".conda").mkdir()
    (tmp_path / ".conda/environments.txt").write_text(f"/gone\n{tmp_path}/my env\n")
    assert programs_of([Service("redis"), Service("own", "serve")]) == {"redis": program}
