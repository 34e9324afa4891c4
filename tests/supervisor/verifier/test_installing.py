"""What the project's installer is asked, given its files and the earlier versions of its manifests."""

import json
import math
import os
import random
import re
import shlex
import time

import pytest

from hguard.rules.ecosystems.base import Needs, Situation
from hguard.rules.ecosystems.commands import installs_for, rebuild_command, setup_command
from hguard.rules.ecosystems.javascript import LOCKS
from hguard.supervisor.settings.rulebook import Folder
from hguard.supervisor.verifier.installer import CommitFiles
from hguard.supervisor.workspace import environments
from support.mutations import mutations

SITE = ".venv/lib/python3.9/site-packages"
LONG_AGO, LATELY, THE_BASE = 1, 2**40, math.inf
PIP = {".venv/pyvenv.cfg": "version = 3.9.2\n", ".venv/bin/pip": ""} | {
    f"{SITE}/{name}.dist-info/METADATA": requires
    for name, requires in {
        "web-2.0": 'Requires-Dist: core\nRequires-Dist: shared\nRequires-Dist: fast ; extra == "speed"\n',
        "core-1.0": "",
        "shared-1.0": "",
        "By_Hand-1.0": "Requires-Dist: shared\n",
    }.items()
}
NPM = dict.fromkeys(["node_modules/a/index.js", "node_modules/@s/b/index.js", "node_modules/.package-lock.json"], "")


class Project(Folder):
    def has_program(self, name):
        return True


def situation(root, files, earlier=None, until=LATELY, check="python -m pytest", setup=None, needs=None):
    """`earlier` are manifests as they were `until` then."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    ignored = [str(path.relative_to(root)) for name in (".venv", "node_modules", "*.so") for path in root.rglob(name)]
    checkout = CommitFiles(root)

    def edits(paths, since):
        return [(until, old, checkout.text(p)) for p, old in (earlier or {}).items() if p in paths and until >= since]

    return Situation(checkout, Project(root), ignored, [check], setup, needs or Needs(), edits)


def plan(*given, **named):
    return installs_for(situation(*given, **named))


def asked_of_pip(*given, **named):
    calls = (re.findall(r"(?:&&|=1) pip ((?:un)?install .*?)(?= &&|$)", one.alone) for one in plan(*given, **named))
    return [" ".join(shlex.split(call)) for each in calls for call in each]


def package(**dependencies):
    return json.dumps({"dependencies": dependencies})


def toml(**groups):
    return "[project.optional-dependencies]\n" + "".join(f"{name} = {items}\n" for name, items in groups.items())


LIST = "install -r requirements.txt"


@pytest.mark.parametrize(
    ("files", "earlier", "expected"),
    [
        ({"requirements.txt": "web==1\n".encode("utf-16")}, {}, [LIST]),
        ({"requirements.txt": "# none\n-e .\n"}, {}, []),
        ({"requirements/base.txt": "web<2"}, {}, ["install -r requirements/base.txt"]),
        ({"setup.py": "setup(install_requires=['web[speed]', # 'y'\n])"}, {}, ["install web[speed]"]),
        ({"setup.cfg": "[options]\ninstall_requires =\n  web>2\n"}, {}, ["install web>2"]),
        ({"pyproject.toml": '\ufeff[project]\ndependencies = ["x", "--pre", "y @ git+ssh://h/y"]'}, {}, ["install x"]),
        ({"requirements.txt": "a==1 \\\n --hash=sha256:0", "setup.cfg": "install_requires=b"}, {}, ["install b", LIST]),
        # Of optional groups, only what has come since the install.
        ({"pyproject.toml": toml(gpu=["x"], dev=["y"]), "requirements-min.txt": "web==1"}, {}, []),
        ({"pyproject.toml": toml(yaml=["x", "y"])}, {"pyproject.toml": toml(yaml=["y"])}, ["install x"]),
        ({"requirements-dev.txt": "x\nweb==3 # why\n"}, {"requirements-dev.txt": "x\nweb==2"}, ["install web==3"]),
        ({"pyproject.toml": toml(docs=["x"])}, {"pyproject.toml": ""}, []),
        ({"pyproject.toml": '[project]\nname = "a"\n' + toml(all=["a[b]"])}, {"pyproject.toml": ""}, []),
        # What is named no more goes, unless something else needs it.
        ({"requirements.txt": ""}, {"requirements.txt": "WEB >= 2\ncore"}, ["uninstall core web", LIST]),
        ({"requirements.txt": "web"}, {"requirements.txt": "web\ncore\nshared"}, [LIST]),
        (
            {"requirements.txt": "", "requirements-dev.txt": "web"},
            {"requirements.txt": "web"},
            ["install web -r requirements.txt"],
        ),
    ],
)
def test_what_pip_is_asked(tmp_path, files, earlier, expected):
    assert asked_of_pip(tmp_path, {**PIP, **files}, earlier) == expected


def test_what_the_user_installed_after_it_was_dropped_stays(tmp_path):
    assert not plan(tmp_path, {**PIP, "requirements.txt": ""}, {"requirements.txt": "web"}, until=LONG_AGO)


def test_pip_gets_the_lists_that_take_each_other_in_and_none_of_the_code(tmp_path):
    files = {"requirements.txt": "-e .\r\n-r more/a.txt\r\n-c c.txt", "more/a.txt": "-r ../requirements.txt\nx\n./y"}
    [install] = plan(tmp_path, {**PIP, **files, "c.txt": "x<2", "setup.py": "", "other.txt": "z"})
    assert install.manifests == {
        "requirements.txt": b"-r more/a.txt\n-c c.txt",
        "more/a.txt": b"-r ../requirements.txt\nx",
        "c.txt": b"x<2",
    }


@pytest.mark.parametrize("tool", ["uv", "poetry", "pdm", "pipenv"])
def test_a_lock_file_goes_to_its_own_tool_once_it_is_newer_than_the_virtualenv(tmp_path, tool):
    lock = "Pipfile.lock" if tool == "pipenv" else f"{tool}.lock"
    assert not plan(tmp_path, {**PIP, "pyproject.toml": "", lock: ""})
    os.utime(tmp_path / lock, (time.time() + 60,) * 2)
    [install] = plan(tmp_path, {})
    assert re.search(f"{tool} (install|sync)", install.alone) and set(install.manifests) == {lock, "pyproject.toml"}


@pytest.mark.parametrize(("before", "is_needed"), [('["a"]\nlint = "old"', False), ('[]\nlint = "new"', True)])
def test_only_a_new_requirement_makes_a_failed_install_stop_the_checks(tmp_path, before, is_needed):
    start = "[project]\ndependencies = "
    plan(tmp_path, {**PIP, "poetry.lock": "", "pyproject.toml": start + '["a"]\nlint = "new"'})
    os.utime(tmp_path / "pyproject.toml", (time.time() + 60,) * 2)
    assert [one.is_needed for one in plan(tmp_path, {}, {"pyproject.toml": start + before})] == [is_needed]


def installed_with_npm(root, files, seconds_ago):
    plan(root, {**files, **NPM})
    os.utime(root / "node_modules/.package-lock.json", (time.time() - seconds_ago,) * 2)


@pytest.mark.parametrize(
    ("files", "fits"),
    [
        ({"package.json": package(a="^1.1", **{"@s/b": "github:s/b"}), "yarn.lock": "a@1"}, True),
        ({"package.json": '{"optionalDependencies": {"fsevents": "2"}}'}, True),
        ({"package.json": "{}", "pnpm-workspace.yaml": "packages:\n# - b\n", "b/package.json": package(x="1")}, True),
        ({"package.json": package(a="1", x="1")}, False),
        ({"package.json": '{"workspaces": ["p/*"]}', "p/q/package.json": package(a="1", x="1")}, False),
    ],
)
def test_node_modules_that_is_newer_than_its_manifests_fits_if_it_has_their_packages(tmp_path, files, fits):
    installed_with_npm(tmp_path, files, seconds_ago=0)
    assert (not plan(tmp_path, {}, check="npm test")) == fits


@pytest.mark.parametrize(
    ("name", "before", "tool", "is_needed"),
    [
        ("package.json", package(a="0.9"), "npm", True),
        ("package.json", package(a="1", gone="1"), "npm", False),
        ("package.json", '{"version": "2", "dependencies": {"a": "1"}}', "npm", False),
        *((lock, "older", tool, True) for lock, tool in LOCKS.items()),
    ],
)
def test_a_manifest_that_is_newer_goes_to_the_projects_installer(tmp_path, name, before, tool, is_needed):
    installed_with_npm(tmp_path, {name: "", "package.json": package(a="1")}, seconds_ago=60)
    [install] = plan(tmp_path, {}, {name: before}, check="npm test")
    assert f"{tool} install" in install.alone and install.is_needed == is_needed


def test_of_two_lock_files_the_one_that_was_installed_from_decides(tmp_path):
    installed_with_npm(tmp_path, {"package.json": "{}", "yarn.lock": "", "package-lock.json": ""}, seconds_ago=60)
    assert [one.alone.split()[0] for one in plan(tmp_path, {}, check="node test.js")] == ["npm"]


def test_each_part_of_a_monorepo_has_its_own_environment(tmp_path):
    files = {f"api/{name}": text for name, text in PIP.items()}
    files |= {"api/requirements.txt": "x", "web/package.json": package(a="1"), "other/package.json": package(a="1")}
    found = plan(tmp_path, files, check="cd api && .venv/bin/python -m pytest; cd 'web' && npm test")
    assert [install.folders for install in found] == [["web/node_modules"], ["api/.venv"]]


def test_a_member_is_installed_from_the_top_of_its_workspace(tmp_path):
    files = {"web/package.json": '{"workspaces": ["a"]}', "web/a/package.json": package(a="1")}
    assert [one.folders for one in plan(tmp_path, files, check="cd web/a && npm test")] == [
        ["web/node_modules", "web/a/node_modules"]
    ]


@pytest.mark.parametrize(
    ("check", "files", "made"),
    [
        (".venv/bin/python manage.py test", {}, [".venv"]),
        (".venv/bin/python manage.py test", NPM, [".venv"]),
        ("python -m pytest tests/test_node.py --no-npm", {}, [".venv"]),
        ("go test ./...", NPM, []),
        ("npm test", {}, ["node_modules"]),
        ("npm test", {"package.json": '{"scripts": {"test": "pytest"}}'}, [".venv"]),
        ("make test", {"Makefile": "test:\n\tpytest"}, [".venv"]),
        ("make test", {"Makefile": "test:\n\tnpx jest"}, ["node_modules", ".venv"]),
        ("sh ci/all.sh", {"ci/all.sh": "yarn test"}, ["node_modules", ".venv"]),
        ("task test", NPM, ["node_modules", ".venv"]),
    ],
)
def test_nothing_is_installed_for_a_language_that_no_check_uses(tmp_path, check, files, made):
    files = {**PIP, "requirements.txt": "x", "package.json": package(x="1"), **files}
    assert [folder for one in plan(tmp_path, files, check=check) for folder in one.folders] == made


@pytest.mark.parametrize("files", [{"requirements.txt": "./local"}, {"package.json": package(x="file:local")}])
def test_what_takes_the_projects_code_is_never_kept(tmp_path, files):
    installed_with_npm(tmp_path, PIP, seconds_ago=60)
    [install] = plan(tmp_path, files, dict.fromkeys(files, ""), THE_BASE, "make")
    assert install.is_needed and install.in_checkout and not install.alone


def test_a_manifest_that_links_out_of_the_commit_is_not_read(tmp_path):
    (tmp_path / "decoy").write_text("secret\n")
    (tmp_path / "project").mkdir()
    (tmp_path / "project/requirements.txt").symlink_to(tmp_path / "decoy")
    assert not plan(tmp_path / "project", PIP)


@pytest.mark.parametrize(
    ("name", "sample"),
    [
        ("requirements.txt", "-r a.txt\n-i http://x\nweb[speed]>=1; os_name == 'posix'\nx @ https://y/z\n"),
        ("pyproject.toml", '[project]\nname = "b"\ndependencies = ["c>1"]\n' + toml(test=["a", "b[x]"])),
        ("package.json", '{"workspaces": ["p/*", "!p/x"], "dependencies": {"a": ">=1 <2 || ^3.x"}, "scripts": {}}'),
    ],
)
def test_a_damaged_manifest_is_no_crash(tmp_path, name, sample):
    plan(tmp_path, {**PIP, **NPM})
    found = [
        plan(tmp_path, {name: data}, {name: sample}, check="make")
        for data in mutations(sample.encode(), random.Random(1), 150)
    ]
    assert any(found)


def built(url, **info):
    return {**PIP, f"{SITE}/a-1.dist-info/direct_url.json": json.dumps({"url": url, "dir_info": info}), "ext/a.so": ""}


@pytest.mark.parametrize(
    ("url", "editable", "rebuilt"),
    [("", False, ["./."]), ("/ext", True, ["-e ./ext"]), ("/pure", True, []), ("2", False, [])],
)
def test_what_was_installed_from_the_project_is_built_again(tmp_path, url, editable, rebuilt):
    root = tmp_path / "my project"
    command = rebuild_command(situation(root, built(root.as_uri() + url, editable=editable)))
    assert re.findall(r"--force-reinstall (.*)\)", command) == rebuilt


CHANGED = (("package.json", b""),)


@pytest.mark.parametrize(
    ("setup", "needs", "command"),
    [
        (None, Needs(), "pnpm install"),
        ("make", Needs(CHANGED), "(make\n)"),
        ("make", Needs(CHANGED, stale_lock=True), "cargo update --workspace && pnpm install && (make\n)"),
        ("make", Needs(stale_lock=True), "cargo update --workspace && (make\n)"),
    ],
)
def test_what_is_run_before_the_checks(tmp_path, setup, needs, command):
    given = situation(tmp_path, {"Cargo.lock": ""}, check="cargo test --locked", setup=setup, needs=needs)
    assert setup_command(given, ["pnpm install"]) == command


def test_a_failure_is_remembered_for_a_night(tmp_path):
    kept = environments.Environments(tmp_path)
    kept.add_failure("a", "no route")
    assert kept.failures() == {"a": "no route"}
    os.utime(tmp_path / ".failures/a", (time.time() - 13 * 3600,) * 2)
    assert not kept.failures()


def test_the_environments_used_last_are_kept_within_their_bounds(tmp_path, monkeypatch):
    kept, keys = environments.Environments(tmp_path / "kept"), [f"{number:x}" * 8 for number in range(10)]
    for number, key in enumerate(keys):
        (tmp_path / "made").mkdir()
        (tmp_path / "made/file").write_bytes(os.urandom(100_000))
        with kept.holding(key, None):
            kept.add(key, tmp_path / "made")
        os.utime(tmp_path / "kept" / key, (number, number))
    kept.find(keys[0])
    kept.trim()
    assert sorted(path.name for path in tmp_path.glob("kept/[0-9]*")) == [keys[0], *keys[3:]]
    monkeypatch.setattr(environments, "MOST_BYTES", 1)
    kept.trim()
    with kept.holding(keys[0], None):
        assert not kept.clear() and 100_000 < kept.size() < 200_000
    assert kept.clear() == 1 and not kept.find(keys[0])
