import pytest

from hguard.rules.ecosystems.base import Needs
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


def test_no_installer_gets_a_source_that_the_work_names():
    before = base({"Pipfile": b'[packages]\na = "*"\n'})
    pipfile = b'[[source]]\nurl = "http://x"\n[packages]\na = {git = "x"}\nb = "*"\nc = {file = "x"}\n'
    after = {"Pipfile": pipfile, "dev-requirements.txt": b"b\nc @ http://x\n"}
    back = ["Pipfile.lock", "pdm.lock", "bun.lock", "poetry.toml", "pdm.toml"]
    merged = {"Pipfile": b'[packages]\na = "*"\nb = "*"\n', "dev-requirements.txt": b"b\n"}
    changes = [Change(path, "M") for path in [*back, *after]]
    assert what_to_put_back(changes, before, after.get) == dict.fromkeys(back) | merged


@pytest.mark.parametrize("line", [b"-r deps/more.list\n", b"-r pins.in  # the rest\n"])
@pytest.mark.parametrize("is_old", [False, True])
def test_a_list_that_another_brings_in_gets_no_source_either_whatever_its_name(line, is_old):
    before = base({"requirements.txt": line if is_old else b"a\n"})
    honest = {"pins.in": b"-r deps/more.list\n", "deps/more.list": b"b==1\n", "notes.txt": b"http://x\n"}
    honest |= {} if is_old else {"requirements.txt": b"a\n" + line}
    changes = [Change(path, "M") for path in honest]
    assert what_to_put_back(changes, before, honest.get) == {}
    after = honest | {"deps/more.list": b"b==1\nc @ http://x\n--index-url http://x\n"}
    assert what_to_put_back(changes, before, after.get) == {"deps/more.list": b"b==1\n"}


def test_a_change_brings_the_bases_version_of_each_manifest_that_it_touches():
    before = base({"requirements.txt": b"a\n"})
    needs = needs_of(["requirements.txt", "web/yarn.lock", "tests/requirements.txt", "notes.txt"], before)
    assert needs == Needs((("requirements.txt", b"a\n"), ("web/yarn.lock", None))) and has_stale_lock(needs, [])
    assert not has_stale_lock(needs_of(["notes.txt"], before), []) and has_stale_lock(Needs(), ["a/Cargo.lock"])
