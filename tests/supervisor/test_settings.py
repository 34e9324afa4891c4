import json
import random
from contextlib import suppress
from math import nan

import pytest

from hguard.rules.formats.procedure import parse_procedure
from hguard.rules.text import BadFile
from hguard.supervisor.base.errors import UsageError
from hguard.supervisor.cli.init import _settings
from hguard.supervisor.settings.config import load_config
from hguard.supervisor.settings.detect import detect_checks
from hguard.supervisor.settings.options import Options, check_options, layered
from support.mutations import mutations

CONFIG = """agent = "mine"
network = "none"
lend = ["/data"]
forward_ports = [5432]
max_memory = "2G"
max_cost = 1.5
[agents.mine]
command = ["a", "{prompt}"]
[alerts.feishu]
url = "https://hooks.invalid/decoy"
"""


def npm(script, **more):
    return {"package.json": json.dumps({"scripts": {"test": script}, **more})}


@pytest.mark.parametrize(
    ("files", "start"),
    [
        ({"tests/test_a.py": ""}, "python3 -m pytest --junitxml={junit}"),
        ({"calc/tests/test_a.py": ""}, "python3 -m pytest"),
        ({"pytest.ini": "", ".venv/pyvenv.cfg": "", "Makefile": "test:"}, ".venv/bin/python -m pytest"),
        ({"pyproject.toml": "dev = ['pytest']", "uv.lock": ""}, "uv run python -m pytest"),
        (npm("node --test"), 'NODE_OPTIONS="--test-reporter=spec'),
        (npm("tsc && vitest run"), "npm test -- --reporter=default --reporter=junit"),
        (npm("jest", devDependencies={"jest-junit": "1"}), "JEST_JUNIT_OUTPUT_FILE={junit} npm test"),
        ({**npm("mocha"), "pnpm-lock.yaml": ""}, "pnpm test"),
        (npm("", workspaces=["a"]), "npm test --workspaces"),
        ({"Cargo.toml": "[workspace]"}, "cargo test --workspace"),
        ({"go.mod": ""}, "go"),
        ({"Makefile": "all:\ncheck: all\n"}, "make check"),
        (npm('echo "Error: no test specified" && exit 1'), None),
        ({"package.json": "[", "Makefile": "test := 1"}, None),
    ],
)
def test_the_test_command_is_detected_and_init_writes_it_readably(tmp_path, files, start):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    checks = detect_checks(tmp_path)
    assert [check.run[: len(start)] for check in checks] == ([start] if start else [])
    assert parse_procedure(f"---\n{_settings(checks)}\n---\n").checks == (checks or None)


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "hguard").mkdir()

    def load(content):
        (tmp_path / "hguard/config.toml").write_bytes(content)
        return load_config()

    return load


@pytest.mark.parametrize(
    "saved",
    [
        CONFIG.encode(),
        CONFIG.replace("\n", "\r\n").encode("utf-16"),
        CONFIG.replace("max_cost", "Max-Cost").encode("utf-8-sig"),
    ],
    ids=range(3),
)
def test_the_config_reads_the_same_however_it_was_saved(config, saved):
    expected = Options(
        agent="mine", network="none", lend=["/data"], forward_ports=[5432], max_memory=2**31, max_cost=1.5
    )
    assert config(saved).options == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("max_memory = 4", "line 2: .* not a size"),
        ("max_tokens = true", "line 2: max_tokens"),
        ("agent = mine", "line 2: this is not valid TOML"),
        ("x = " + "[" * 9000, "too deeply"),
    ],
    ids=range(4),
)
def test_a_bad_config_names_the_cause(config, line, message):
    with pytest.raises(BadFile, match=message):
        config(f"# mine\n{line}\n".encode())


def test_a_mutated_config_gives_options_or_a_message(config):
    accepted = 0
    for data in mutations(CONFIG.encode(), random.Random(2), 1000):
        with suppress(BadFile, UsageError):
            options = config(data).options
            accepted += 1
            assert options.network in (None, "none") and isinstance(options.agent, str | None), data
            assert all(type(port) is int and 0 < port < 65536 for port in options.forward_ports), data
            assert all(path.startswith("/") and "\0" not in path for path in options.lend), data
            assert all(limit is None or limit > 0 for limit in (options.max_memory, options.max_cost)), data
    assert 20 < accepted < 1000


def test_flags_win_grants_add_up_and_another_agent_starts_clean():
    below = Options(agent="claude", model="large", lend=["a"], network="none")
    assert layered(below, Options(lend=["b"], network="host")) == Options(
        "claude", model="large", lend=["a", "b"], network="host", env=[], allow_hosts=[], forward_ports=[]
    )
    assert layered(below, Options(command=["x"]))[:3] == (None, ["x"], None)


@pytest.mark.parametrize("wrong", [{"network": "None"}, {"stall_after": "20m"}, {"deadline": -1}, {"max_cost": nan}])
def test_options_that_no_flag_has_checked_are_refused_by_name(wrong, tmp_path):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        check_options(Options(**wrong), tmp_path)
