import json

import pytest

from hguard.rules.formats.procedure import parse_procedure
from hguard.supervisor.cli.init import _settings
from hguard.supervisor.settings.detect import detect_checks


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
