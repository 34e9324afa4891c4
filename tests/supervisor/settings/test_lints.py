import json

import pytest

from hguard.rules.formats.procedure import parse_procedure
from hguard.supervisor.cli.setup import _settings
from hguard.supervisor.settings.rulebook import detect_checks


def scripts(**named):
    return {"package.json": json.dumps({"scripts": named})}


def workflow(*steps, on="push", **job):
    return {".github/workflows/ci.yml": json.dumps({"on": on, "jobs": {"main": {"steps": steps, **job}}})}


def hooks(*listed):
    return {".pre-commit-config.yaml": json.dumps({"repos": [{"repo": "local", "hooks": listed}]})}


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        (scripts(build="tsc", lint="eslint .", dev="vite"), ["npm run lint", "npm run build"]),
        (scripts(typecheck="tsc --noEmit") | {"tsconfig.json": "{}"}, ["npm run typecheck"]),
        (scripts(lint="eslint --fix .", build="npm run out", out="vite build && npm publish"), []),
        (scripts(build="tsc", postbuild="./push.sh") | {"push.sh": "scp a b:"}, []),
        ({"package.json": '{"scripts": {"build": "vite build"}, "devDependencies": {"vite": "1"}}'}, []),
        ({"web/package.json": '{"scripts": {"build": "tsc"}}'}, ["cd web && npm run build"]),
        ({"pyproject.toml": "[tool.ruff]\n[tool.mypy]", "src/a.py": ""}, ["ruff check --no-fix .", "mypy src"]),
        ({"mypy.ini": "[mypy]\nfiles = a", ".venv/pyvenv.cfg": "", ".venv/bin/mypy": ""}, [".venv/bin/mypy"]),
        ({"Makefile": "lint:\n\truff check a\nbuild: up\nup:\n\ttwine upload", "ruff.toml": ""}, ["make lint"]),
        ({"Makefile": "lint:\n\t$(MAKE) a\nbuild:\n\t$(MAKE) up\na:\n\t./a\nup:\n\ttwine upload"}, ["make lint"]),
        ({"pyproject.toml": "[tool.flake8]"}, ["flake8 --extend-exclude=.venv,venv,env,node_modules"]),
        ({"manage.py": "import django"}, ["python3 manage.py makemigrations --check --dry-run"]),
        (hooks({"id": "black"}, {"id": "isort", "stages": ["manual"]}), ["black --check ."]),
        (hooks({"id": "a", "language": "system", "entry": "./a", "pass_filenames": False}), ["./a"]),
        (workflow({"run": "pip install ruff\nruff check a\npytest -q"}, {"run": "./serve"}), ["ruff check a"]),
        (workflow({"name": "Lint", "run": "./a", "working-directory": "./web"}), ["cd web && ./a"]),
        (workflow({"run": "npm ci"}, {"run": "npm run lint"}) | scripts(lint="./a"), ["npm run lint"]),
        (workflow({"run": "./lint", "env": {"KEY": "${{ secrets.KEY }}"}}, {"run": "./lint ${{ matrix.a }}"}), []),
        (workflow({"name": "Deploy", "run": "./build"}, {"run": "./lint", "continue-on-error": True}), []),
        (workflow({"name": "Switch build backend", "run": "./a"}, {"name": "Build it", "run": "./b"}), ["./b"]),
        ({".github/workflows/a.yml": "jobs: {test-regression-check: {steps: [run: cp a b]}}"}, []),
        ({".github/workflows/a.yml": "jobs: {lint: {steps: [run: ./a]}}"}, ["./a"]),
        (workflow({"run": "./build"}, environment="production"), []),
        (workflow({"run": "./build"}, on="release"), []),
        (workflow({"run": "./build"}, on={"push": {"tags": ["*"]}}), []),
        ({".github/workflows/ci.yml": "jobs: [", ".pre-commit-config.yaml": "repos: 3", "package.json": "["}, []),
    ],
)
def test_what_the_project_demands_is_found_and_init_keeps_it(tmp_path, files, commands):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    checks = detect_checks(tmp_path)
    assert [check.run for check in checks if check.kind == "lint"] == commands
    assert parse_procedure(f"---\n{_settings(checks)}\n---\n").checks == (checks or None)
