import pytest
from msgspec.structs import replace

from hguard.rules.services import PRESETS, Service
from hguard.sandbox.backend import choose_backend
from hguard.sandbox.policy import Mount, Network, Policy, ServiceError
from hguard.sandbox.process import run
from hguard.supervisor.workspace.services import programs_of, with_commands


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


@pytest.mark.slow
def test_what_was_saved_behind_a_password_is_open_in_a_private_network(tmp_path):
    backend, log = choose_backend("bubblewrap"), tmp_path / "log"
    (tmp_path / "project").mkdir()
    bare = Policy(Mount(tmp_path / "project", tmp_path / "project"), tmp_path / "home", tmp_path / "scratch")
    policy = with_commands(bare, backend, [Service("postgres")])
    shared = replace(policy, network=Network("host"), services_save_to=tmp_path / "data")
    private = replace(policy, services_start_from=tmp_path / "data")
    for one, query in ((shared, "create table t as select upper('é')"), (private, "table t")):
        run(backend, one, ["psql", "-wXAtc", query], timeout=60, stdout=log, max_output=999)
    assert log.read_text() == "É\n"
