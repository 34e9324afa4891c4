"""Checks and workspaces get what the commit's manifests name: real installers, and a registry on loopback."""

import json

import pytest

from support.checkers import APPLES, check, printed_by_the_checker, wants, with_fruit
from support.registry import Registry, installers, poetry, virtualenv
from support.scratch import FINISH, NOTE, sop

pytestmark = pytest.mark.slow
# The product says which versions it is written for, and 0 for a package that must not be there.
CHECK_PY = """import importlib, importlib.util
for name, version in map(str.split, open("wanted.txt")):
    found = importlib.import_module(name).VERSION if importlib.util.find_spec(name) else "0"
    assert found == version, (name, found)
"""
CHECK_JS = """for (const line of require("fs").readFileSync("wanted.txt", "utf8").trim().split("\\n")) {
  const [name, version] = line.split(" ")
  let found = "0"
  try { found = require(name)[0] } catch {}
  require("assert").equal(found, version, name)
}
"""
BEFORE, AFTER = "up 1\ndown 2\ngone 1\nnew 0\n", "up 2\ndown 1\ngone 0\nnew 1\n"
REWRITE = f"printf '{AFTER}' > wanted.txt"
PROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = %s\n'
VENV = "uv venv -q --python /usr/bin/python3"


@pytest.fixture
def registry(tmp_path):
    with Registry(tmp_path) as made:
        yield made


def publish(add, suffix=""):
    for name in ("up", "down", "gone", "new"):
        for version in "12":
            add(name, version + suffix)


def own_files(scratch, folder):
    return scratch.sh(f"find {folder} -name __pycache__ -prune -o -type f -print0 | sort -z | xargs -0 cksum")


def installs(scratch, task):
    return {event["run"] for event in scratch.events("check", task) if event["name"] == "setup"}


def change_and_carry_on(scratch, registry, check, change, folder, *flags):
    """One task adds, upgrades, downgrades and removes. The next builds on that, with the registry out of reach."""
    scratch.commit({"wanted.txt": BEFORE, ".hermes.md": sop(check), ".gitignore": ".venv\nnode_modules\n"})
    own = own_files(scratch, folder)
    scratch.run(f"{check} || exit; {change}; {REWRITE}; {FINISH}", *registry.flags, *flags, task="change", expect=0)
    assert "change" in installs(scratch, "T-001")
    kept = [path for path in scratch.state.glob("projects/*/environments/*/files") if any(path.iterdir())]
    assert 1 <= len(kept) <= 2  # with the work's lock file and with the base's; none for what the user has
    scratch.run(f"{check} && {NOTE}; {FINISH}", "--network=none", *flags, task="carry on", expect=0)
    assert not installs(scratch, "T-002") and own_files(scratch, folder) == own


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_a_requirements_file(scratch, registry, sandbox):
    publish(registry.wheel)
    registry.wheel("byhand", "1")
    scratch.env |= registry.env
    scratch.write({"requirements.txt": "up==1\ndown>=1\ngone==1\n", "check.py": f"import byhand\n{CHECK_PY}"})
    virtualenv(scratch, *(["pip"] if sandbox == "bubblewrap" else []))
    scratch.sh("uv pip install -q byhand -r requirements.txt")
    change = r"printf 'up>=2\ndown<2\nnew==1\n' > requirements.txt"
    change_and_carry_on(scratch, registry, ".venv/bin/python check.py", change, ".venv", f"--sandbox={sandbox}")


def test_a_uv_lock_file(scratch, registry):
    publish(registry.wheel)
    scratch.env |= registry.env
    scratch.write({"pyproject.toml": PROJECT % '["up==1", "down", "gone==1"]', "check.py": CHECK_PY})
    scratch.sh("uv sync -q --python /usr/bin/python3")
    change = "uv remove -q gone; uv add -q up==2 new==1 'down<2'"
    change_and_carry_on(scratch, registry, "uv run -q --no-sync python check.py", change, ".venv")


def test_a_poetry_lock_file(scratch, registry):
    publish(registry.wheel)
    scratch.env["PATH"] += f":{poetry()}"
    manifest = f"""[tool.poetry]\npackage-mode = false\nsource = [{{name = "own", url = "{registry.url}"}}]
[tool.poetry.dependencies]\npython = "^3.9"\nup = "^1"\ndown = "*"\ngone = "1"\n"""
    scratch.write({"pyproject.toml": manifest, "check.py": CHECK_PY}).sh(f"{VENV}; poetry install -q")
    # With the base's lock file put back, the manifest alone must do.
    change = """sed -i 's/"^1"/"^2"/; s/"[*]"/"<2"/; s/gone/new/' pyproject.toml; poetry lock"""
    change_and_carry_on(scratch, registry, ".venv/bin/python check.py", change, ".venv")


@pytest.mark.parametrize("tool", ["npm", "pnpm", "yarn"])
def test_a_package_json(scratch, registry, tool):
    publish(registry.package, ".0.0")
    scratch.use("npm").env["PATH"] += f":{installers()}"
    wanted = {"name": "app", "dependencies": {"up": "^1.0.0", "down": "^2", "gone": "~1.0"}}
    settings = f"registry={registry.url}\naudit=false\nfund=false\nupdate-notifier=false\n"
    files = {"package.json": json.dumps(wanted), ".npmrc": settings, ".yarnrc": f'registry "{registry.url}"\n'}
    scratch.write({**files, "check.js": CHECK_JS}).sh(f"{tool} install")
    edit = "sed -i 's/\\^1.0.0/2.x/; s/\\^2/<2/; s/gone/new/' package.json"
    change_and_carry_on(
        scratch,
        registry,
        "node check.js",
        f"{edit}; CI=1 {tool} install {'--no-frozen-lockfile' * (tool == 'pnpm')}",
        "node_modules",
    )


@pytest.mark.parametrize("python", ["python3", "/usr/bin/python3"])
def test_a_queue_for_a_python_outside_the_project(scratch, registry, python):
    """The first is in a virtualenv, and the second is the system's."""
    registry.wheel("new", "1")
    scratch.env |= registry.env
    files = {
        "requirements.txt": "",
        "check.py": CHECK_PY,
        "wanted.txt": "new 0\n",
        ".hermes.md": sop(f"{python} check.py"),
    }
    scratch.commit({**files, "tasks.md": "- [ ] Add a dependency\n- [ ] Add a README\n"})
    add = "echo new > requirements.txt; echo new 1 > wanted.txt"
    script = f"if [ -s requirements.txt ]; then {python} check.py && echo > README.md; else {add}; fi; {FINISH}"
    scratch.hguard("run", "--from=tasks.md", "--attempts=1", *registry.flags, "--", "bash", "-c", script, expect=0)
    assert [task["verdict"] for task in scratch.tasks()] == ["verified"] * 2 and scratch.read("README.md")
    assert scratch.call([python, "-c", "import new"]).returncode


def test_neither_an_agent_nor_its_code_can_change_what_a_later_check_gets(each_user, registry):
    scratch = each_user.use("npm")
    registry.package("new", "1.0.0")
    scratch.env |= registry.env
    spoil = "echo 'module.exports = \"9\"' > node_modules/new/index.js"
    manifest = json.dumps({"dependencies": {"new": "1"}, "scripts": {"postinstall": "sh hook.sh"}})
    files = {"package.json": manifest, "hook.sh": "", "check.js": CHECK_JS, "wanted.txt": "new 1\n", "app.js": ""}
    scratch.commit({**files, ".hermes.md": sop("node app.js && node check.js")})
    # The manifests are the same in both tasks, so the second gets what was kept in the first.
    script = f"set -e; node check.js; {spoil}; echo {spoil!r} > hook.sh; {FINISH}"
    scratch.run(script, *registry.flags, task="spoil", expect=1)
    scratch.hguard("decline", "T-001", "--reason=spoilt", expect=0)
    registry.requests.clear()
    scratch.run(f"node check.js && {NOTE}; {FINISH}", *registry.flags, expect=0)
    assert not [path for path in registry.requests if path.endswith(".tgz")]
    assert "node_modules" not in scratch.git("ls-files") and not (scratch.project / "node_modules").exists()
    assert "1 installed environment" in scratch.hguard("clean", expect=0).output
    assert not list(scratch.state.glob("projects/*/environments/[0-9a-f]*"))


def test_an_install_that_fails_stops_the_run_only_if_the_manifest_is_newer_than_the_environment(scratch, registry):
    registry.wheel("up", "1")
    scratch.env |= registry.env
    files = {"requirements.txt": "up==7\n", "check.py": CHECK_PY, "wanted.txt": "up 1\n", ".gitignore": ".venv\n"}
    scratch.commit({**files, ".hermes.md": sop(".venv/bin/python check.py")}).sh(f"{VENV}; uv pip install -q up")
    said = scratch.run(f"{NOTE}; {FINISH}", *registry.flags, expect=0).stderr
    assert (
        said.count("Installing the dependencies in requirements.txt failed") == 1 and "what you have installed" in said
    )
    assert "up==7" in scratch.hguard("doctor", "--json", *registry.flags).stdout
    scratch.commit({"requirements.txt": "up==8\n"})
    assert "up==8" in scratch.run("true", *registry.flags, task="second", expect=2).stderr


def test_verify_and_a_recheck_at_landing_use_the_commits_manifests(scratch, registry):
    publish(registry.wheel)
    scratch.env |= registry.env
    files = {"requirements.txt": "up==1\n", "check.py": CHECK_PY, "wanted.txt": "up 1\n", ".gitignore": ".venv\n"}
    scratch.commit({**files, ".hermes.md": sop(".venv/bin/python check.py")}).sh(f"{VENV}; uv pip install -q up==1")
    scratch.run(f"{NOTE}; {FINISH}", *registry.flags, "--no-apply", expect=0)
    scratch.commit({"requirements.txt": "up==2\n", "wanted.txt": "up 2\n"})
    scratch.hguard("apply", "T-001", expect=0)
    assert scratch.events("verification")[-1]["outcome"] == "verified" and scratch.read("notes.txt")
    scratch.commit({"requirements.txt": ""})
    before = set(scratch.state.glob("projects/*/environments/[0-9a-f]*"))
    assert "('up', '0')" in scratch.hguard("verify", "--base=HEAD^", *registry.flags, expect=1).output
    assert set(scratch.state.glob("projects/*/environments/[0-9a-f]*")) > before


def test_the_checkers_workspace_has_those_of_the_base_and_then_of_the_work(scratch, registry):
    publish(registry.wheel)
    scratch.env |= registry.env
    show = ".venv/bin/python -c 'import up; print(\"has\", up.VERSION)'\n"
    files = {"requirements.txt": "up==2\n", ".gitignore": ".venv\n"}
    with_fruit(scratch, files, specify=show + wants("apples"), review=show).sh(f"{VENV}; uv pip install -q up==1")
    registry.wheel("up", "3")
    check(scratch, f"{APPLES}; echo up==3 > requirements.txt; {FINISH}", *registry.flags, expect=0)
    specify, review = printed_by_the_checker(scratch)
    assert "has 2" in specify and "has 3" in review


@pytest.mark.parametrize(("wanted", "found", "tasks"), [("2", "2", 8), ("7", "1", 3)])
def test_a_night_has_one_baseline_and_one_install_whether_or_not_that_works(scratch, registry, wanted, found, tasks):
    """The installer reads the packages from a folder, since a baseline that may reach a service is never kept."""
    publish(registry.wheel)
    scratch.env |= dict.fromkeys(("PIP_FIND_LINKS", "UV_FIND_LINKS"), str(registry.folder / "up"))
    scratch.env |= {"PIP_NO_INDEX": "1", "UV_OFFLINE": "1"}
    check = f".venv/bin/python -c 'import up; assert up.VERSION == \"{found}\"'"
    files = {"requirements.txt": f"up=={wanted}\n", ".gitignore": ".venv\n", ".hermes.md": sop(check)}
    scratch.commit({**files, "tasks.md": "".join(f"- Note {n}\n" for n in range(tasks))})
    scratch.sh(f"{VENV}; uv pip install -q up==1")
    script = f"echo 1 > $HGUARD_TASK.txt; {FINISH}"
    scratch.hguard("run", "--from=tasks.md", "--network=none", "--", "bash", "-c", script, expect=0)
    runs = [one for task in scratch.tasks() for one in scratch.events("check", task["id"]) if one["state"] == "running"]
    assert [one["name"] for one in runs if one["run"] == "base" or one["name"] == "setup"] == ["setup", "tests"]


def test_django_beside_a_package_json_waits_for_no_npm(scratch, registry):
    scratch.use("npm").env.update(registry.env)
    files = {"package.json": '{"devDependencies": {"qunit": "2"}}', "manage.py": "# django\n"}
    with_fruit(scratch, files, specify=wants("apples")).commit({".hermes.md": sop("python3 manage.py test")})
    check(scratch, f"{APPLES}; sed -i s/2/3/ package.json; {FINISH}", *registry.flags, expect=0)
    assert not installs(scratch, "T-001") and not registry.requests


def test_uv_builds_the_project_before_the_network_is_closed_for_hidden_tests(scratch, registry):
    """Its build needs a package from the registry, and uv builds it anew in each checkout."""
    backend = """import zipfile
def build_editable(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/app-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("app-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: app\\nVersion: 1\\n")
        wheel.writestr("app-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("app-1.dist-info/RECORD", "")
    return "app-1-py3-none-any.whl"
"""
    registry.wheel("up", "1")
    scratch.env |= registry.env
    build = '[build-system]\nrequires = ["up"]\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    files = {"pyproject.toml": PROJECT % "[]" + build, "backend.py": backend, ".gitignore": ".venv\n__pycache__\n"}
    files[".hermes.md"] = sop("uv run true")
    hidden = wants("apples", test="uv run --no-cache true && grep apples notes.txt")
    with_fruit(scratch, files, specify=hidden).sh("uv sync -q --python /usr/bin/python3")
    check(scratch.commit({}), f"{APPLES}; {FINISH}", *registry.flags, expect=0)
