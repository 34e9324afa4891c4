import json
from fnmatch import fnmatch

import pytest

from hguard.rules.ecosystems.base import Needs, Setup
from hguard.rules.ecosystems.commands import setup_command
from hguard.rules.verdict.claim import Change
from hguard.rules.verdict.contract import Base, binds, has_stale_lock, needs_of, what_to_put_back


def base(files, **more):
    return Base(files, files.get, **more)


def test_tests_harness_scripts_and_shadows_are_put_back_and_the_product_is_not():
    before = base({"requirements.txt": b"a\n", "go.sh": b""}, scripts={"go.sh"}, links={"conftest.py": "shared.py"})
    back = ["tests/a.py", "Makefile", "go.sh", "shared.py", "pytest.py", "gone/package.json", "new/go.mod"]
    after = {"requirements.txt": b"a\nb\n./fake\n", "constraints.txt": b"b<2\n", "new/go.mod": b"module a"}
    changes = [Change(path, "M") for path in [*back, *after, "calc.py"]] + [Change("tests", "A", "120000", link="x")]
    expected = {**dict.fromkeys([*back, "tests"]), "requirements.txt": b"a\nb\n"}
    assert what_to_put_back(changes, before, after.get) == expected


@pytest.mark.parametrize(
    ("paths", "put_back", "outputs", "expected"),
    [
        (["tests/a.py"], ["tests/b.py"], [], True),
        (["tests/a.py"], [], ["out/conftest.py"], True),
        (["package.json"], ["a.test.js"], [], True),
        (["uv.lock"], ["uv.lock"], [], True),
        (["tests/a.py"], [], [], False),
        (["calc.py", "uv.lock"], ["tests/b.py"], [], False),
    ],
)
def test_the_base_binds_if_it_has_something_to_hold_the_change_to(paths, put_back, outputs, expected):
    assert binds(put_back, outputs, base(dict.fromkeys(paths))) == expected


def test_a_change_brings_the_bases_version_of_each_manifest_that_it_touches():
    before = base({"requirements.txt": b"a\n"})
    needs = needs_of(["requirements.txt", "web/yarn.lock", "tests/requirements.txt", "notes.txt"], before)
    assert needs == Needs((("requirements.txt", b"a\n"), ("web/yarn.lock", None))) and has_stale_lock(needs, [])
    assert not has_stale_lock(needs_of(["notes.txt"], before), []) and has_stale_lock(Needs(), ["a/Cargo.lock"])


class Files(dict):
    location = "/my project"
    exists = dict.__contains__

    def is_link(self, path):
        return False

    def text(self, path):
        return self.get(path, "")

    def glob(self, pattern, folder=""):
        return [path for path in self if fnmatch(path, f"{folder}/{pattern}".lstrip("/"))]

    def has_program(self, name):
        return False


def venv(url, **info):
    record = json.dumps({"url": url, "dir_info": info})
    return {"v/pyvenv.cfg": "", "v/bin/pip": "", "v/lib/3/site-packages/a.dist-info/direct_url.json": record}


REBUILD = "v/bin/python -I -m pip install --no-deps --force-reinstall"
CHANGED = (("package.json", b""),)


@pytest.mark.parametrize(
    ("files", "named", "needs", "installing", "command"),
    [
        ({}, None, Needs(), ["pnpm install", "", "uv sync"], "pnpm install && uv sync"),
        ({}, "make", Needs(CHANGED), ["pnpm install"], "make"),
        ({}, "make", Needs(CHANGED, stale_lock=True), ["pnpm install"], "pnpm install && (make\n)"),
        ({"Cargo.lock": ""}, "make", Needs(stale_lock=True), [], "cargo update --workspace && (make\n)"),
        (venv("file:///my%20project"), None, Needs(), [], f"{REBUILD} ./."),
        (venv("file:///my%20project/ext", editable=True), None, Needs(), [], f"{REBUILD} -e ./ext"),
        (venv("file:///my%20project/pure", editable=True), None, Needs(), [], ""),
        (venv("file:///my%20project2"), None, Needs(), [], ""),
    ],
)
def test_what_is_run_before_the_checks(files, named, needs, installing, command):
    setup = Setup(Files(files), Files(files), ["v", "ext/a.so"], named, needs, ["cargo test --locked"])
    assert setup_command(setup, installing) == command
