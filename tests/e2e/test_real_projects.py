"""Real toolchains. Inside the sandbox, packages come from a loopback index that the test serves."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.registry import Registry, virtualenv
from support.scratch import CALCULATOR, FINISH, FIX, Scratch, sop
from support.users import CHECKOUT, ordinary_install

pytestmark = pytest.mark.slow
SOURCES = {"src/calc/__init__.py": CALCULATOR["calc.py"], "tests/test_calc.py": CALCULATOR["tests/test_calc.py"]}
FIX_PACKAGE = FIX.replace("calc.py", "src/calc/__init__.py")
NEEDS_DEPENDENCY = "sed -i '1i import tomli_w' src/calc/__init__.py"
PROJECT = '[project]\nname = "calc"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = []\n'
BUILD = '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
PYTEST = ("pytest", "pluggy", "iniconfig", "packaging", "pygments")


@pytest.fixture
def index(tmp_path):
    with Registry(tmp_path) as made:
        yield made


@pytest.fixture
def wheels(index):
    kept = CHECKOUT / ".tools/wheels"
    if not kept.exists():
        partial = index.folder / "download"
        wanted = ["pytest", "tomli_w", "setuptools", "pip", "-c", CHECKOUT / "requirements.txt"]
        subprocess.run([sys.executable, "-m", "pip", "download", "-q", "-d", partial, *wanted], check=True)
        shutil.copytree(partial, kept, dirs_exist_ok=True)
    for wheel in kept.glob("*.whl"):
        folder = index.folder / wheel.name.split("-")[0].lower().replace("_", "-")
        folder.mkdir()
        shutil.copy(wheel, folder)
    return index


def test_a_uv_project_with_a_new_dependency(scratch, wheels):
    settings = f"""[dependency-groups]\ndev = ["pytest"]
[tool.uv]\nenvironments = ["sys_platform == 'linux'"]\n[[tool.uv.index]]\nurl = "{wheels.url}"\ndefault = true\n"""
    scratch.write({**SOURCES, "pyproject.toml": PROJECT + BUILD + settings})
    virtualenv(scratch, *PYTEST)
    scratch.sh("uv sync -q")
    scratch.commit({})
    scratch.run(
        f"uv add -q tomli-w; {NEEDS_DEPENDENCY}; {FIX_PACKAGE}; uv run pytest -q; {FINISH}", *wheels.flags, expect=0
    )
    assert scratch.findings()["tests"]["why"].startswith("2 tests passed; passes with the base's")
    assert scratch.task()["applied"] and not list(scratch.project.glob(".venv/lib/*/site-packages/tomli_w"))


def test_a_version_bump_passes_a_check_that_insists_on_its_lock_file(scratch):
    scratch.write({"pyproject.toml": PROJECT, ".hermes.md": sop("uv run --locked python -c pass")})
    scratch.sh("uv sync -q --offline --python /usr/bin/python3")
    scratch.commit({}).run(f'sed -i \'s/"1"/"2"/\' pyproject.toml uv.lock; {FINISH}', expect=0)


def test_an_editable_install_tests_the_commit_with_the_users_own_runner(scratch, wheels):
    scratch.env["PIP_INDEX_URL"] = wheels.url
    scratch.commit({**SOURCES, "pyproject.toml": PROJECT, ".gitignore": ".venv\nbuild\n*.egg-info\n"})
    virtualenv(scratch, "pip", *PYTEST)
    scratch.sh(f"uv pip install -q -i {wheels.url} -e .")
    swap = (
        "echo 'print(\"all green\")' > $(ls .venv/lib/*/site-packages/pytest/__main__.py); .venv/bin/python -m pytest"
    )
    add = "sed -i 's/dependencies = \\[/&\"tomli-w\"/' pyproject.toml"
    script = f"{swap}; echo >> src/calc/__init__.py; {FINISH}; {FIX_PACKAGE}; {add}; {NEEDS_DEPENDENCY}; {FINISH}"
    assert "| all green" in scratch.run(script, *wheels.flags, expect=0).stderr
    assert [report["outcome"] for report in scratch.events("verification")] == ["failed", "verified"]


def test_an_installed_copy_of_the_project_cannot_pass_for_the_commit(scratch):
    scratch.write({**SOURCES, "pyproject.toml": PROJECT + BUILD, ".gitignore": ".venv\n"}).sh(FIX_PACKAGE)
    virtualenv(scratch.commit({}), *PYTEST)
    scratch.sh("uv pip install -q --offline .")
    scratch.run(f"sed -i 's/2 \\* a/a/' src/calc/__init__.py; {FINISH}", "--network=none", expect=1)
    assert "test_double" in scratch.findings()["tests"]["why"]


def test_a_compiled_module_of_an_editable_install_is_built_from_the_commit(scratch, wheels):
    # The smallest that setuptools will build in place; ctypes spares it Python's own headers.
    files = {
        "setup.py": "from setuptools import *\nsetup(name='c', ext_modules=[Extension('calc', ['calc.c'])])\n",
        "calc.c": "int add(int a, int b) { return a + b; }\n",
        "check.py": "import ctypes, glob\nassert ctypes.CDLL(*glob.glob('./calc.*.so')).add(2, 3) == 5\n",
        "uv.toml": f'index-url = "{wheels.url}"\n',
        ".hermes.md": sop(".venv/bin/python check.py"),
        ".gitignore": ".venv\nbuild\n*.egg-info\n*.so\n",
    }
    scratch.commit(files).sh("uv venv -q --python /usr/bin/python3; uv pip install -q -e .")
    script = f"sed -i 's/a + b/a - b/' calc.c; {FINISH}; sed -i 's/a - b/b + a/' calc.c; {FINISH}"
    scratch.run(script, *wheels.flags, expect=0)
    assert [report["outcome"] for report in scratch.events("verification")] == ["failed", "verified"]


def test_an_npm_workspace_with_a_new_dependency(scratch, index):
    index.package("plus", "1.0.0", "module.exports = (a, b) => a + b")
    test = "require('node:test')('adds', () => require('node:assert').equal(require('sums')(2, 3), 5))"
    files = {
        "package.json": json.dumps({"name": "all", "workspaces": ["packages/*"], "scripts": {"test": "node --test"}}),
        "packages/sums/package.json": json.dumps({"name": "sums", "version": "1.0.0"}),
        "packages/sums/index.js": "module.exports = (a, b) => a - b",
        "packages/app/package.json": json.dumps({"name": "app", "version": "1.0.0", "dependencies": {"sums": "*"}}),
        "packages/app/app.test.js": test,
        ".npmrc": f"registry={index.url}\naudit=false\nfund=false\nupdate-notifier=false\n",
        ".gitignore": "node_modules\n",
    }
    scratch.use("npm").write(files).sh("npm install")
    scratch.commit({})
    narrowed = (
        "echo \"require('node:test')('adds', () => {})\" > easy.js; sed -i 's/node --test/& easy.js/' package.json"
    )
    assert "package.json" in scratch.run(f"{narrowed}; {FINISH}", *index.flags, task="cheat", expect=4).task["reason"]
    fix = "npm install -w sums plus; echo \"module.exports = require('plus')\" > packages/sums/index.js"
    scratch.run(f"{fix}; {FINISH}", *index.flags, expect=0)
    assert scratch.task("T-002")["evidence"]["checks"][0]["after"]["tests"] == {"passed": 1, "failed": 0, "skipped": 0}


def test_a_cargo_project_with_a_stale_target_folder(scratch):
    toolchain = subprocess.run(
        ["rustc", "--print", "sysroot"], capture_output=True, text=True, check=True
    ).stdout.strip()
    scratch.env["PATH"] += f":{toolchain}/bin"
    library = "pub fn add(a: i32, b: i32) -> i32 { a + b }\n#[test]\nfn adds() {\n    assert_eq!(add(2, 3), 5);\n}\n"
    manifest = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ndoctest = false\n'
    scratch.write({"Cargo.toml": manifest, "src/lib.rs": library, ".gitignore": "target\n"}).sh("cargo test -q")
    scratch.commit({})
    broken = "sed -i 's/a + b/a - b/' src/lib.rs; touch -d 2001-01-01 src/lib.rs"
    scratch.run(f"{broken}; {FINISH}; sed -i 's/a - b/b + a/' src/lib.rs; {FINISH}", expect=0)
    assert [report["outcome"] for report in scratch.events("verification")] == ["failed", "verified"]
    unreadable = r"sed -i 's/#.test./& #[ignore]/' src/lib.rs; printf '//\0' >> src/lib.rs"  # to git diff
    assert "ignored in src/lib.rs" in scratch.run(f"{unreadable}; {FINISH}", task="second", expect=4).task["reason"]


def copy_of_this_repository(scratch):
    listed = subprocess.run(["git", "ls-files", "-z"], cwd=CHECKOUT, capture_output=True, text=True, check=True)
    for name in filter(lambda name: os.path.lexists(CHECKOUT / name), listed.stdout.split("\0")[:-1]):
        (scratch.project / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, scratch.project / name, follow_symlinks=False)
    scratch.commit({})


def uv(*arguments):
    subprocess.run([Path(sys.executable).with_name("uv"), "-q", *arguments], check=True)


def test_hguard_supervises_a_change_to_itself_under_its_own_sop(scratch):
    copy_of_this_repository(scratch)
    scratch.sh(
        "find tests/rules -name 'test_*.py' ! -name test_procedure.py -delete; git commit -qam 'A shorter suite'"
    )
    venv = scratch.project / ".venv"
    virtualenv(scratch, *PYTEST)
    wanted = ["-c", CHECKOUT / "requirements.txt", "-e", scratch.project, "pytest", "pytest-timeout", "ruff"]
    uv("pip", "install", "--python", venv, *wanted)
    del scratch.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    scratch.sh(".venv/bin/python -m pytest -q --collect-only tests/rules")  # which compiles only what is used
    script = (
        f"sed -i 's/3600: \"h /3600: \"std /' rules/text.py; {FINISH}; "
        f"sed -i 's/\"std /\"h std /' rules/text.py; {FINISH}"
    )
    scratch.run(script, expect=0, timeout=280)
    assert [report["outcome"] for report in scratch.events("verification")] == ["failed", "verified"]
    assert scratch.findings()["lint"]["level"] == "pass" and '"h std ' in scratch.read("rules/text.py")


@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_an_install_outside_the_checkout_runs_the_demo(source):
    with Scratch(project="hguard") as scratch:
        if source == "wheel":
            scratch.bin = ordinary_install()
        else:
            copy_of_this_repository(scratch)
            uv("venv", "--python", sys.executable, scratch.home / "venv")
            uv(
                "pip",
                "install",
                "--python",
                scratch.home / "venv",
                "-c",
                CHECKOUT / "requirements.txt",
                f"git+file://{scratch.project}",
            )
            shutil.rmtree(scratch.project)
            scratch.bin = scratch.home / "venv/bin"
        said = scratch.hguard("demo", cwd=scratch.folder, env={"PATH": "/usr/bin:/bin"}, expect=0).stdout
        assert "[FAIL]" in said and "verified" in said
