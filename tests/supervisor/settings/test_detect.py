import json
import shutil
import subprocess

import pytest

from hguard.rules.ecosystems.base import Part
from hguard.rules.ecosystems.commands import install_command, is_declared
from hguard.rules.formats.procedure import parse_procedure
from hguard.supervisor.cli.setup import _settings
from hguard.supervisor.doctor.examination import _would_be_packed
from hguard.supervisor.settings.rulebook import Folder, detect_checks


@pytest.fixture
def detected(tmp_path, monkeypatch):
    """The files in bin/ are the programs that are installed."""

    def detect(files, lints=False):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
            (tmp_path / name).chmod(0o755)
        (tmp_path / "bin").mkdir(exist_ok=True)
        (tmp_path / "bin/git").symlink_to(shutil.which("git"))
        subprocess.run(["git", "init", "-q", tmp_path], check=True)
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
        checks = detect_checks(tmp_path)
        assert parse_procedure(f"---\n{_settings(checks)}\n---\n").checks == (checks or None)
        return tuple(check for check in checks if check.optional == lints)

    return detect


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
        (npm("jest", devDependencies={"jest-junit": "1"}), "npm test -- --json --outputFile={junit}"),
        ({**npm("mocha"), "pnpm-lock.yaml": ""}, "pnpm run test --reporter xunit"),
        (npm("", workspaces=["a"]) | {"a/package.json": "{}"}, None),
        (npm("npm test -ws --if-present", workspaces=["a"]) | {"a/package.json": "{}"}, None),
        (npm("pnpm lint && pnpm vitest run") | {"pnpm-lock.yaml": ""}, "pnpm run test --reporter=default"),
        (npm("echo no tests yet"), None),
        (npm("TZ=UTC vitest"), "npm test -- --reporter=default"),
        (npm("cross-env A='b c' c8 --lines 90 mocha -R dot"), "npm test -- --reporter xunit"),
        (npm("node --experimental-vm-modules node_modules/jest/bin/jest.js"), "npm test -- --json --outputFile="),
        ({"package.json": '{"scripts": {"test": "tsc && npm run u", "u": "jest"}}'}, "npm test -- -- --json"),
        (npm("vitest") | {"pnpm-lock.yaml": "", "node_modules/x": ""}, "npm test -- --reporter"),
        (npm("bun test") | {"bun.lock": ""}, "bun run test --reporter=junit"),
        (npm("") | {"bun.lockb": "", "a.test.ts": ""}, "bun test --reporter=junit"),
        ({"pytest.ini": "", "uv.lock": "", ".venv/pyvenv.cfg": ""}, ".venv/bin/python -m pytest"),
        ({"pytest.ini": "", "uv.lock": "", ".venv/pyvenv.cfg": "", "bin/uv": ""}, "uv run python -m pytest"),
        ({"pytest.ini": "", "poetry.lock": "", "bin/poetry": ""}, "poetry run python -m pytest"),
        ({"pytest.ini": "", "Pipfile": "", "bin/pipenv": ""}, "pipenv run python -m pytest"),
        ({"tox.ini": "[testenv]\r\ncommands = pytest", "bin/tox": ""}, "PYTEST_ADDOPTS="),
        ({"tox.ini": "[testenv]\ncommands = pytest", "bin/tox": "", "bin/pytest": ""}, "python3 -m pytest"),
        ({"manage.py": "import django", "app/tests.py": ""}, "python3 manage.py test"),
        ({"manage.py": "django", "requirements.txt": "pytest-django", "a/tests/test_a.py": ""}, "python3 -m pytest"),
        ({"tests/test_a.py": "class A(unittest.TestCase):"}, "python3 -m unittest discover -s tests"),
        ({"test.py": "class A(TestCase):", "bin/pytest": ""}, "python3 -m pytest test.py"),
        ({"go.work": 'use (\r\n ./a // x\r\n "./b c"\r\n)\nuse .'}, "go test -json -count=1 ./a/... './b c/...' ./..."),
        ({"pom.xml": "", "mvnw": ""}, "./mvnw -B test"),
        ({"build.gradle.kts": ""}, "gradle test"),
        ({"Gemfile": "", "spec/a/b_spec.rb": ""}, "bundle exec rspec"),
        ({"Rakefile": "", "test/test_a.rb": ""}, "rake test"),
        ({"phpunit.xml.dist": ""}, "vendor/bin/phpunit --log-junit {junit}"),
        ({"Cargo.toml": "[workspace]"}, "cargo test --workspace"),
        ({"go.mod": ""}, "go"),
        ({"Makefile": "all:\ncheck: all\n"}, "make check"),
        (npm('echo "Error: no test specified" && exit 1'), None),
        (npm("echo 'None yet; sorry' || exit"), None),
        (npm("turbo run test", workspaces=["a"]) | {"a/package.json": "{}"}, None),
        (npm("npm run test --workspaces --if-present -s", workspaces=["a"]) | {"a/package.json": "{}"}, None),
        (npm("jest --watchAll"), "npm test -- --watch=false --watchAll=false --json"),
        (npm("mocha -w"), "npm test -- --watch=false --reporter"),
        (npm("vitest watch"), "npm test -- --run --reporter"),
        (
            npm("jest")
            | dict.fromkeys(["yarn.lock", "package-lock.json", "node_modules/.package-lock.json", "bin/yarn"], ""),
            "npm test",
        ),
        ({"requirements.txt": "", "app/__init__.py": "", "app/test_a.py": ""}, "python3 -m pytest"),
        ({"requirements.txt": "", "app/tests/unit/test_a.py": ""}, "python3 -m pytest"),
        ({"requirements.txt": "", "tools/test_connection.py": ""}, None),
        ({"pytest.toml": "", "my-env/pyvenv.cfg": "", "my-env/lib/3/site-packages/pytest": ""}, "my-env/bin/python"),
        ({"pytest.ini": "", "docs-env/pyvenv.cfg": ""}, "python3"),
        ({"uv.lock": "", "test_a.py": "class A(TestCase):"}, "uv run python -m unittest"),
        ({"uv.lock": 'name = "pytest"', "test_a.py": "class A(TestCase):"}, "uv run python -m pytest"),
        ({"a_test.py": "class A(TestCase):"}, "python3 -m unittest discover -p '*test*.py'"),
        ({"Cargo.toml": "[package]\n[workspace.dependencies]"}, "cargo test --workspace"),
        ({"package.json": "[", "Makefile": "test := 1"}, None),
    ],
)
def test_the_test_command_is_detected_and_init_writes_it_readably(detected, files, start):
    checks = detected(files)
    assert [check.run[: len(start)] for check in checks] == ([start] if start else [])


def under(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


PYTHON = {"pyproject.toml": "", "tests/test_a.py": ""}
GO = {"go.mod": "", "a/a_test.go": ""}
CRATE = {"Cargo.toml": "[package]", "src/lib.rs": "#[test]"}
CLIENT = under("client", npm("jest") | {"package-lock.json": ""}) | {"bin/node": ""}
MEMBERS = under("p/a", npm("jest")) | under("p/b", npm("")) | under("p/c", npm("jest")) | under("p/d", npm("jest"))


@pytest.mark.parametrize(
    ("files", "starts"),
    [
        (
            under("backend", PYTHON | {".venv/pyvenv.cfg": ""}) | under("front end", npm("vitest")),
            {"backend": "cd backend && .venv/bin/python -m pytest", "front end": "cd 'front end' && npm test -- "},
        ),
        (under("apps/api", PYTHON) | {".venv/pyvenv.cfg": ""}, {"tests": "cd apps/api && ../../.venv/bin/python"}),
        (PYTHON | under("ui", npm("jest")) | {"bin/node": ""}, {"pytest": "python3", "ui": "cd ui && npm"}),
        (PYTHON | under("bindings/go", GO), {"tests": "python3"}),
        (PYTHON | under("examples/a", npm("jest")) | under("inner", PYTHON) | {"bin/node": ""}, {"tests": "python3"}),
        (PYTHON | {"Cargo.toml": "[package]", "src/lib.rs": "fn a() {}"}, {"tests": "python3"}),
        (
            PYTHON | GO | {"Cargo.toml": "x", "src/lib.rs": "#[test]", "Makefile": "test:"},
            {"pytest": "python3", "cargo": "cargo", "go": "go"},
        ),
        (GO | under("v2", GO) | {"tools/go.mod": "", "bin/go": ""}, {"go": "go test", "v2": "cd v2 && go test"}),
        (
            under("a", GO) | under("old", GO) | under("sub", GO | {".git": ""}) | {".gitignore": "old/"},
            {"tests": "cd a"},
        ),
        (MEMBERS | npm("", workspaces=["./p/*", "!p/d"]), {"p/a": "cd p/a && npm test -- --json", "p/c": "cd p/c"}),
        (
            MEMBERS
            | npm("pnpm -r test")
            | {"pnpm-workspace.yaml": "packages:\r\n- 'p/**' # all\r\n- '!p/d'\r\nx: p/d"},
            {"p/a": "cd p/a && pnpm run test", "p/c": "cd p/c"},
        ),
        (
            MEMBERS | npm("", workspaces={"packages": ["p/a"]}) | {"yarn.lock": ""},
            {"tests": "cd p/a && yarn test --json"},
        ),
        (
            under("a", GO) | under("b", GO) | {"go.work": "use (./a ./b)", ".gitignore": "go.work"},
            {"a": "cd a && go test", "b": "cd b && go test"},
        ),
        (npm("mocha") | CLIENT, {"npm": "npm test", "client": "cd client && npm test"}),
        (npm("mocha && npm test --prefix client") | CLIENT, {"tests": "npm test"}),
        (npm("", workspaces=["p/a"]) | MEMBERS | CLIENT, {"p/a": "cd p/a", "client": "cd client"}),
        (
            under("api", PYTHON)
            | under("web", MEMBERS | npm("pnpm -r test") | {"pnpm-workspace.yaml": "packages: ['p/{a,c}']"}),
            {"api": "cd api", "web/p/a": "cd web/p/a && pnpm run test", "web/p/c": "cd web/p/c"},
        ),
        (
            under("p/a", npm("jest") | under("test/sample", npm("jest")))
            | under("p/old", npm("jest"))
            | npm("")
            | {"pnpm-workspace.yaml": "packages:\n- p/**/*\n- '!**/test/**'\n- '!p/o*'\n# - p/old\n"},
            {"tests": "cd p/a && pnpm"},
        ),
        (under("api", PYTHON | {".venv/pyvenv.cfg": ""}) | {"tox.ini": "[flake8]"}, {"tests": "cd api && .venv/bin"}),
        (under("api", PYTHON) | {"pyproject.toml": "[tool.ruff]", "tools/tests/test_a.py": ""}, {"tests": "cd api"}),
        (under("plugin", PYTHON) | {"setup.py": "", "src/a/tests/test_a.py": ""}, {"tests": "python3 -m pytest"}),
        (
            PYTHON
            | under("plugin", PYTHON)
            | under("p/a", PYTHON)
            | {"bin/python3": "", "pytest.ini": "testpaths =\n  tests\n  p/*/tests"},
            {"pytest": "python3", "plugin": "cd plugin"},
        ),
        (CRATE | under("macros", CRATE) | {"bin/cargo": ""}, {"cargo": "cargo test", "macros": "cd macros && cargo"}),
        (CRATE | under("macros", CRATE) | {"bin/cargo": "", "Cargo.toml": "[workspace]"}, {"tests": "cargo test"}),
        (GO | under("go", GO) | {"bin/go": ""}, {"go": "go test", "go:go": "cd go"}),
        (MEMBERS | npm("turbo test", workspaces=["p/*"]) | {"bin/node": ""}, {"tests": "npm test"}),
    ],
)
def test_each_part_that_has_tests_gets_a_check(detected, files, starts):
    assert {check.name: check.run[: len(starts.get(check.name, ""))] for check in detected(files)} == starts


@pytest.mark.parametrize(("version", "has_report"), [("6.1.4", False), ("^10", True)])
def test_mocha_6_is_not_given_a_second_reporter(detected, version, has_report):
    assert detected(npm("mocha -R spec", devDependencies={"mocha": version}))[0].wants_report == has_report


@pytest.mark.parametrize(
    ("files", "end"),
    [
        ({"uv.lock": "", "pyproject.toml": "[project.optional-dependencies]\ndev = ['pytest']"}, "uv sync --extra dev"),
        (dict.fromkeys(["requirements/dev.txt", "requirements/docs.txt"], ""), "pip install -r requirements/dev.txt"),
    ],
)
def test_the_install_that_is_advised_brings_the_tools_for_tests(detected, tmp_path, files, end):
    [check] = detected(files | {"test_a.py": ""})
    assert install_command(Part(Folder(tmp_path)), check.run).endswith(end)


def test_requirements_that_powershell_saved_are_read(tmp_path):
    (tmp_path / "requirements.txt").write_bytes("redis==5\r\n".encode("utf-16"))
    assert is_declared(Part(Folder(tmp_path)), "redis")


@pytest.mark.parametrize(
    ("more", "ignored", "is_packed"),
    [
        ({"ava": {"files": []}}, "", True),
        ({"files": []}, "", False),
        ({"private": True}, "", False),
        ({}, "STATE.md", False),
    ],
)
def test_whether_npm_would_publish_the_state_file(detected, tmp_path, more, ignored, is_packed):
    detected(npm("", version="1.0.0", **more) | {".gitignore": ignored})
    assert _would_be_packed(tmp_path) == is_packed
