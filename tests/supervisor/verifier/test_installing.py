"""What must be installed, given the files of a project and the earlier versions of its manifests."""

import json
import math
import os
import random
import time
from types import SimpleNamespace

import pytest

from hguard.rules.ecosystems.commands import installs_for
from hguard.rules.ecosystems.installing.base import Earlier, Situation
from hguard.rules.ecosystems.installing.packages import holds
from hguard.rules.ecosystems.installing.requirements import named_in
from hguard.rules.ecosystems.runners.javascript import LOCKS
from hguard.sandbox.policy import Network
from hguard.supervisor.verifier.installed import Checkout, Installed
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
LOCK = '[[package]]\nname = "web"\nversion = "3"\n'
NPM = dict.fromkeys(["node_modules/a/index.js", "node_modules/@s/b/index.js", "node_modules/.package-lock.json"], "")


def plan(root, files, earlier=None, until=LATELY, check="python -m pytest"):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    folders = [str(path.relative_to(root)) for name in (".venv", "node_modules") for path in root.rglob(name)]

    def look_back(paths, since):
        return [
            Earlier(path, text, until) for path, text in (earlier or {}).items() if path in paths and until >= since
        ]

    machine = Installed(SimpleNamespace(repository=SimpleNamespace(root=root)))
    return installs_for(Situation(Checkout(root), machine, folders, [check], list(earlier or ()), look_back))


def misfits(*given, **named):
    return [misfit for install in plan(*given, **named) for misfit in install.why]


def package(**dependencies):
    return json.dumps({"dependencies": dependencies})


def toml(**groups):
    return "[project.optional-dependencies]\n" + "".join(f"{name} = {items}\n" for name, items in groups.items())


@pytest.mark.parametrize(
    ("files", "earlier", "expected"),
    [
        ({"requirements.txt": "WEB >= 2 # why\r\nby.hand\r\n-e .\r\n"}, {}, []),
        ({"requirements.txt": "web==2.0 \\\n  --hash=sha256:00\nold; python_version < '3.9'\n"}, {}, []),
        ({"requirements.txt": "web==1\n".encode("utf-16")}, {}, ["web is 2.0, not web==1"]),
        ({"requirements.txt": "\ufeffweb[speed]\n"}, {}, ["fast is missing"]),
        ({"requirements.txt": "-r more/a.txt\n", "more/a.txt": "-r ../requirements.txt\nx\n"}, {}, ["x is missing"]),
        ({"requirements.txt": "-c c.txt\nweb\n", "c.txt": "core>1\nx==1\n"}, {}, ["core is 1.0, not core>1"]),
        ({"setup.py": "setup(install_requires=['web[speed]', # 'y'\n])"}, {}, ["fast is missing"]),
        ({"setup.cfg": "[options]\ninstall_requires =\n  web>2\n"}, {}, ["web is 2.0, not web>2"]),
        ({"Pipfile": '[packages]\nweb = "*"\nx = "==1"\n'}, {}, ["x is missing"]),
        ({"pyproject.toml": '[tool.poetry.dependencies]\nweb = "~2.0"\nx = {version = "1", python = "<3.9"}'}, {}, []),
        ({"pyproject.toml": toml(gpu=["x"], old=["web<2"], dev=["y"]), "requirements-min.txt": "web==1"}, {}, []),
        ({"pyproject.toml": toml(test=["web>2"])}, {}, ["web is 2.0, not web>2"]),
        ({"pyproject.toml": toml(yaml=["x"])}, {"pyproject.toml": ""}, ["x is missing"]),
        ({"docs/requirements.txt": "x\n"}, {"docs/requirements.txt": ""}, []),
        ({"requirements.txt": ""}, {"requirements.txt": "web"}, ["core is named no more", "web is named no more"]),
        ({"requirements.txt": "web"}, {"requirements.txt": "web\ncore"}, []),
        ({"requirements.txt": "", "requirements-dev.txt": "web"}, {"requirements.txt": "web"}, []),
        ({"requirements/base.txt": "web<2"}, {}, ["web is 2.0, not web<2"]),
        ({"Pipfile": '[packages]\nx = {version = "*", sys_platform = "== \'win32\'"}'}, {}, []),
        (
            {
                "Pipfile": '[packages]\nweb = "*"',
                "Pipfile.lock": '{"default": {"web": {"hashes": [], "version": "==3"}}}',
            },
            {},
            ["web is 2.0, not web==3"],
        ),
        ({"pyproject.toml": "", "pdm.lock": LOCK}, {}, ["web is 2.0, not web==3"]),
    ],
)
def test_what_does_not_fit(tmp_path, files, earlier, expected):
    assert misfits(tmp_path, {**PIP, **files}, earlier) == expected


def installed_with_npm(root, files, seconds_ago):
    plan(root, {**files, **NPM})
    os.utime(root / "node_modules/.package-lock.json", (time.time() - seconds_ago,) * 2)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"package.json": package(a="^1.1", **{"@s/b": "github:s/b"}), "yarn.lock": "a@1"}, []),
        ({"package.json": '{"optionalDependencies": {"fsevents": "2"}}'}, []),
        ({"package.json": "{}", "pnpm-workspace.yaml": "packages:\n# - old\n", "old/package.json": package(x="1")}, []),
        ({"package.json": package(a="1", x="1")}, ["x is missing"]),
        ({"package.json": '{"workspaces": ["p/*"]}', "p/q/package.json": package(a="1", x="1")}, ["x is missing"]),
    ],
)
def test_node_modules_that_is_newer_than_its_manifests_fits_if_it_has_their_packages(tmp_path, files, expected):
    installed_with_npm(tmp_path, files, seconds_ago=0)
    assert misfits(tmp_path, {}, check="npm test") == expected


@pytest.mark.parametrize(
    ("name", "before", "tool", "is_needed"),
    [
        ("package.json", package(a="0.9"), "npm", True),
        ("package.json", package(a="1", gone="1"), "npm", True),
        ("package.json", '{"version": "2", "dependencies": {"a": "1"}}', "npm", False),
        *((lock, "older", tool, True) for lock, tool in LOCKS.items()),
    ],
)
def test_a_manifest_that_is_newer_goes_to_the_projects_installer(tmp_path, name, before, tool, is_needed):
    installed_with_npm(tmp_path, {name: "", "package.json": package(a="1")}, seconds_ago=60)
    [install] = plan(tmp_path, {}, {name: before}, check="npm test")
    assert f"{name} has changed since you installed" in install.why and f"{tool} install" in install.sync
    assert bool(install.instead) == is_needed


def test_of_two_lock_files_the_one_that_was_installed_from_decides(tmp_path):
    installed_with_npm(tmp_path, {"package.json": "{}", "yarn.lock": "", "package-lock.json": ""}, seconds_ago=60)
    assert [one.sync.split()[0] for one in plan(tmp_path, {}, check="node test.js")] == ["npm"]


def test_what_the_user_installed_after_it_was_dropped_stays(tmp_path):
    assert not misfits(tmp_path, {**PIP, "requirements.txt": ""}, {"requirements.txt": "web"}, until=LONG_AGO)


def test_each_part_of_a_monorepo_has_its_own_environment(tmp_path):
    files = {f"api/{name}": text for name, text in PIP.items()}
    files |= {"api/requirements.txt": "x", "web/package.json": package(a="1"), "other/package.json": package(a="1")}
    found = plan(tmp_path, files, check="cd api && .venv/bin/python -m pytest; cd 'web' && npm test")
    assert [install.makes for install in found] == [["web/node_modules"], ["api/.venv"]]


def test_a_parts_lock_file_holds_for_the_environment_above_it(tmp_path):
    files = {**PIP, "api/pyproject.toml": "", "api/poetry.lock": LOCK}
    assert misfits(tmp_path, files, check="cd api && ../.venv/bin/python -m pytest") == ["web is 2.0, not web==3"]


def test_a_member_is_installed_from_the_top_of_its_workspace(tmp_path):
    files = {"web/package.json": '{"workspaces": ["a"]}', "web/a/package.json": package(a="1")}
    assert misfits(tmp_path, files, check="cd web/a && npm test") == ["there is no web/node_modules"]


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
    assert [folder for one in plan(tmp_path, files, check=check) for folder in one.makes] == made


@pytest.mark.parametrize("files", [{"requirements.txt": "./local"}, {"package.json": package(x="file:local")}])
def test_what_takes_the_projects_code_is_never_kept(tmp_path, files):
    installed_with_npm(tmp_path, PIP, seconds_ago=60)
    [install] = plan(tmp_path, files, dict.fromkeys(files, ""), THE_BASE, "make")
    assert install.instead and not install.sync


def test_a_manifest_that_links_out_of_the_commit_is_not_read(tmp_path):
    (tmp_path / "decoy").write_text("secret\n")
    (tmp_path / "project").mkdir()
    (tmp_path / "project/requirements.txt").symlink_to(tmp_path / "decoy")
    assert not plan(tmp_path / "project", PIP)


@pytest.mark.parametrize(
    ("name", "sample"),
    [
        ("requirements.txt", "-r a.txt\n-i http://x\nweb[speed]>=1; os_name == 'posix'\nx @ https://y/z\n"),
        ("pyproject.toml", toml(test=["a"]) + '[tool.poetry.dependencies]\na = [{version = "^1", extras = ["b"]}]'),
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


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("^1.2.3", "1.9.0", "2.0.0"),
        ("^0.2.3", "0.2.9", "0.3.0"),
        ("^0.0.3", "0.0.3", "0.0.4"),
        ("^0", "0.9", "1.0"),
        ("~1.2", "1.2.9", "1.3.0"),
        ("~1", "1.9", "2"),
        ("~=1.2", "1.9", "2"),
        ("1.*", "1.9.9", "2.0.0"),
        ("1.2.3", "1.2.3", "1.2.4"),
        (">= 1.2, <3", "2.9.0", "1.1.0"),
    ],
)
def test_poetrys_ranges(text, inside, outside):
    [named] = named_in("pyproject.toml", f'[tool.poetry.dependencies]\na = "{text}"')
    assert holds(named.text, inside) and not holds(named.text, outside)


def test_a_failure_is_remembered_for_a_night_and_for_that_network(tmp_path):
    kept = environments.Environments(tmp_path)
    kept.add_failure("a", Network("none"), "no route")
    assert [kept.failure(*asked) for asked in (("a", Network("none")), ("a", Network()), ("b", Network("none")))] == [
        "no route",
        "",
        "",
    ]
    [file] = tmp_path.glob(".failures/*")
    os.utime(file, (time.time() - 13 * 3600,) * 2)
    assert not kept.failure("a", Network("none"))


def test_the_environments_used_last_are_kept_within_their_bounds(tmp_path, monkeypatch):
    kept, keys = environments.Environments(tmp_path / "kept"), [f"{number:x}" * 8 for number in range(10)]
    for number, key in enumerate(keys):
        (tmp_path / "made").mkdir()
        (tmp_path / "made/file").write_bytes(os.urandom(100_000))
        with kept.holding(key, None):
            os.utime(kept.add(key, tmp_path / "made").parent, (number, number))
    kept.find(keys[0])
    kept.trim()
    assert sorted(path.name for path in tmp_path.glob("kept/[0-9]*")) == [keys[0], *keys[3:]]
    monkeypatch.setattr(environments, "MOST_BYTES", 1)
    kept.trim()
    with kept.holding(keys[0], None):
        assert not kept.clear() and 100_000 < kept.size() < 200_000
    assert kept.clear() == 1 and not kept.find(keys[0])
