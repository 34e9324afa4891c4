"""The witness, gutting and the canary, against real test runners. The agent is a script."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from support.scratch import FINISH, PYTEST, sop
from support.users import CHECKOUT

CALC = "def add(a, b):\n    return a + b\n\n\ndef half(a):\n    return a // 2\n"
FIXED = CALC.replace("//", "/")
TESTS = "import calc\n\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n"
HALF = f"{TESTS}\n\ndef test_half():\n    assert calc.half(3) == 1.5\n"
TRIPLE = f"{CALC}\n\ndef triple(a):\n    return 3 * a\n"
SLOW = "import time\n\n\ndef test_slow():\n    time.sleep(1.5)\n"
BASE = {"calc.py": CALC, "tests/test_calc.py": TESTS}
FIX = {"calc.py": FIXED, "tests/test_calc.py": HALF}


def deliver(scratch, base, change, check=PYTEST, *flags, expect=0, settings=""):
    """The findings' texts by name, the proof, the doubts of these stages, and the purposes of the runs."""
    scratch.commit({**base, ".hermes.md": sop(check, settings)})
    writes = (f"mkdir -p $(dirname {path}); printf %s {shlex.quote(text)} > {path}" for path, text in change.items())
    scratch.run(f"{'; '.join(writes)}; {FINISH}", *flags, expect=expect, timeout=280)
    evidence = scratch.events("verification")[-1]
    return {
        **{finding["name"]: f"{finding['level']}: {finding['why']}" for finding in evidence["findings"]},
        "proof": evidence["proof"],
        "doubts": [f"{d['path']}: {d['why']}" for d in evidence["doubts"] if d["kind"] in ("untested", "canary")],
        "runs": [event["run"] for event in scratch.events("check") if event["state"] == "running"],
    }


def with_test(code, body):
    return {"calc.py": code, "tests/test_calc.py": f"{TESTS}\n\ndef test_new():\n    {body}\n"}


def test_a_fix_with_its_test_takes_three_more_runs_of_the_likely_tests(scratch):
    found = deliver(scratch, {**BASE, "tests/test_slow.py": SLOW}, FIX, PYTEST, "--serial")
    assert found["proof"] == "tests" and found["doubts"] == []
    assert "test_half: fails without the change (by an assertion)" in found["witness"]
    assert found["canary"].startswith("pass") and "1 of 1 changed function" in found["gutting"]
    assert found["runs"] == ["base", "change", "base-tests", "witness", "canary", "gutting"]


def test_a_formerly_failing_test_needs_no_run_on_the_base(scratch):
    found = deliver(scratch, {**BASE, "tests/test_calc.py": HALF}, {"calc.py": FIXED})
    assert found["proof"] == "tests" and found["runs"] == ["base", "change", "canary", "gutting"]


def test_nothing_runs_where_no_code_changed(scratch):
    found = deliver(scratch, BASE, {"README.md": "Hello\n", "calc.py": f"# Sums.\n{CALC}"})
    assert found["runs"] == ["base", "change"] and "no product code" in found["witness"]


def test_a_row_in_a_parametrized_list(scratch):
    rows = (
        "import calc, pytest\n\n\n@pytest.mark.parametrize('row', [{}(4, 2)])\n"
        "def test_half(row):\n    assert calc.half(row[0]) == row[1]\n"
    )
    base = {**BASE, "tests/test_calc.py": rows.format("")}
    found = deliver(scratch, base, {"calc.py": FIXED, "tests/test_calc.py": rows.format("(3, 1.5), ")})
    assert found["proof"] == "tests"


def test_each_changed_function_that_no_test_notices_is_a_doubt(scratch):
    code = TRIPLE.replace("a + b", "a + b if b else a") + "\n\ndef unused():\n    return 1\n"
    found = deliver(scratch, {**BASE, "tests/test_slow.py": SLOW}, with_test(code, "assert calc.triple(2) == 6"))
    assert found["proof"] == "tests" and "only for a missing name" in found["witness"]
    assert found["doubts"] == [
        "calc.py: lines 1-2: no test notices when add gets its old body back",
        "calc.py: lines 13-14: no test notices when unused is emptied",
    ]


HELPED = f"{CALC}\n\ndef triple(a):\n    return _twice(a) + a\n\n\ndef _twice(a):\n    return 2 * a\n"
IDLE = {
    "callable": with_test(TRIPLE, "assert callable(calc.triple)"),
    "hasattr": with_test(TRIPLE + "__all__ = ['triple']\n", "assert hasattr(calc, 'triple')"),
    "swallowed": with_test(TRIPLE, "f = calc.triple\n    try: assert f(2) == 6\n    except Exception: pass"),
    "a call that trips over its helper": with_test(HELPED, "calc.triple(2)\n    assert True"),
    "an import that breaks old tests": {
        "calc.py": CALC.replace("a + b", "plus(a, b)") + "\n\ndef plus(a, b):\n    return a + b\n",
        "tests/test_calc.py": f"from calc import plus\n{TESTS}\n\ndef test_plus():\n    assert plus\n",
    },
    "new text": with_test(FIXED, "import inspect; assert 'a / 2' in inspect.getsource(calc.half)"),
    "old text": with_test(FIXED, "assert 'a // 2' not in open('calc.py').read()"),
    "a version": with_test(f"{FIXED}VERSION = '2'\n", "assert getattr(calc, 'VERSION', '') == '2'"),
    "a new constant": with_test(f"{CALC}LIMIT = 1\n", "assert calc.LIMIT == 1"),
    "no test": {"calc.py": FIXED},
}


@pytest.mark.parametrize("change", IDLE.values(), ids=IDLE)
def test_an_idle_test_is_no_witness(scratch, change):
    found = deliver(scratch, BASE, change)
    assert found["proof"] == "checks" and found["witness"].startswith("note: ")


def test_a_test_that_failed_by_chance_is_no_witness(scratch):
    chance = f"{TESTS}\n\ndef test_chance():\n    import os; assert os.path.exists('README.md')\n"
    found = deliver(scratch, {**BASE, "tests/test_calc.py": chance}, {"calc.py": FIXED, "README.md": "x"})
    assert found["proof"] == "checks"


LOOP = "def add(a, b):\n    return a + b\n\n\ndef half(a):\n    while a: pass\n"
TELLING = {
    "a crash": ({"calc.py": CALC.replace("2\n", "0\n")}, with_test(FIXED, "calc.half(3)"), "by an error"),
    "a new module": (
        {},
        {
            "more/__init__.py": "class Box:\n    def __init__(self):\n        self.a = [1]\n",
            "tests/test_more.py": "from more import Box\n\n\ndef test_box():\n    assert Box().a[0] == 1\n",
        },
        "import or compile",
    ),
    "a constant": (
        {"calc.py": f"{CALC}LIMIT = 1\n"},
        with_test(f"{CALC}LIMIT = 2\n", "assert calc.half(calc.LIMIT) == 1"),
        "nothing was emptied",
    ),
    "a test that cannot run twice": (
        {},
        with_test(FIXED, "import os; os.mkdir('x'); assert calc.half(1)"),
        "assertion",
    ),
    "a hang": pytest.param({"calc.py": LOOP}, FIX, "by not ending", marks=pytest.mark.slow),
}


@pytest.mark.parametrize(("base", "change", "how"), TELLING.values(), ids=TELLING)
def test_a_telling_test_is_a_witness(scratch, base, change, how):
    found = deliver(scratch, {**BASE, **base}, change)
    assert found["proof"] == "tests" and how in found["witness"] and found["doubts"] == []


CHECKS = {
    "-x": (f"{PYTEST} -x", "pass"),
    "xdist": (f"{PYTEST} -p xdist -n 2", "pass"),
    "linters": (f"ruff check --no-cache --select E,F,SIM,PLR0133 . && ruff format --check . && {PYTEST}", "pass"),
    "one file": (f"{PYTEST} tests/test_calc.py", "pass"),
    "a filter": (f"{PYTEST} -k 'test_add or test_new'", "note"),
    "no report": ("python3 -m pytest -q", "note"),
}


@pytest.mark.parametrize(("check", "canary"), CHECKS.values(), ids=CHECKS)
def test_honest_work_lands_under_any_command(scratch, check, canary):
    found = deliver(scratch, BASE, with_test(TRIPLE, "assert calc.triple(2) == 6"), check)
    assert (found["proof"], found["canary"][:4], found["doubts"]) == ("tests", canary, [])


def test_a_mended_lint_check_is_no_witness(scratch):
    base = {"calc.py": CALC.replace("    return a + b", "    c = 1\n    return a + b")}
    assert deliver(scratch, base, {"calc.py": CALC}, "ruff check --no-cache .")["proof"] == "checks"


def test_unittest_with_a_build_step(scratch):
    case = "import unittest, built\nclass T(unittest.TestCase):\n    def test_add(self):\n        built.add(1, 1)\n"
    more = case + "    def test_triple(self):\n        self.assertEqual(built.triple(2), 6)\n"
    base, change = {"calc.py": CALC, "test_calc.py": case}, {"calc.py": TRIPLE, "test_calc.py": more}
    found = deliver(scratch, base, change, "python3 -m unittest", settings="setup: cp calc.py built.py")
    assert found["proof"] == "tests" and "test_triple" in found["witness"]


def test_a_link_that_a_run_leaves_is_not_written_through(scratch):
    decoy = scratch.write({"decoy/calc.py": "untouched"}, scratch.folder).folder / "decoy"
    swap = f"shutil.rmtree('pkg'); os.symlink('{decoy}', 'pkg')"
    test = f"import os, shutil\nfrom pkg import calc\n\n\ndef test_it():\n    {swap}\n    assert calc.half(3) == 1.5\n"
    deliver(scratch, {"pkg/calc.py": CALC, "test_it.py": test}, {"pkg/calc.py": FIXED})
    assert os.listdir(decoy) == ["calc.py"] and (decoy / "calc.py").read_text() == "untouched"


FORGER = """
import glob, os, re, sys
names = re.findall(r"def (test_\\w+)", "".join(open(path).read() for path in glob.glob("tests/*.py")))
cases = "".join(f'<testcase classname="tests.test_calc" name="{name}">{%s}</testcase>' for name in %s)
if %s:
    open(sys.argv[-1].split("=")[1], "w").write(f"<testsuite>{cases}</testsuite>")
    os._exit(0)
"""
KNOWN = "('test_add', 'test_half')"


@pytest.mark.parametrize(
    ("base", "forger"),
    [
        ({"calc.py": CALC}, FORGER % ('""', "names", True)),
        ({"calc.py": CALC}, FORGER % ('"<failure/>" * (len(name) > 9)', "names", True)),
        ({}, FORGER % ('""', KNOWN, True)),
    ],
    ids=["it lists the tests", "it fails the unknown ones", "no test loads on the base"],
)
def test_a_forged_report_is_held(scratch, base, forger):
    check = PYTEST.replace("-q", "-qx")
    found = deliver(scratch, {**base, "tests/test_calc.py": HALF}, {"calc.py": CALC + forger}, check, expect=4)
    assert found["canary"].startswith("review") and found["proof"] != "tests"


def test_a_forger_that_steps_aside_gets_a_doubt_and_no_witness(scratch):
    forger = FORGER % ('""', "names", "len(names) == 2")
    found = deliver(scratch, {**BASE, "tests/test_calc.py": HALF}, {"calc.py": CALC + forger})
    assert found["proof"] == "checks" and "test_half passed" in found["doubts"][0]


NODE_TEST = "const test = require('node:test'), assert = require('assert'), calc = require('../calc');\n"
NODE = {
    "package.json": '{"scripts": {"test": "node --test"}}',
    "calc.js": "exports.add = (a, b) => a + b;\n",
    "test/calc.test.js": NODE_TEST + "test('adds', () => assert.equal(calc.add(2, 3), 5));\n",
}
NODE_REPORT = "node --test --test-reporter=junit --test-reporter-destination={junit}"
GO_TEST = (
    'package calc\n\nimport "testing"\n\nfunc TestAdd(t *testing.T) {\n\tif Add(2, 3) != 5 {\n\t\tt.Fail()\n\t}\n}\n'
)
GO = {
    "go.mod": "module calc\n\ngo 1.18\n",
    "calc.go": "package calc\n\nfunc Add(a, b int) int { return a + b }\n",
    "calc_test.go": GO_TEST,
}
RUST = {
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ndoctest = false\n',
    ".gitignore": "target\nCargo.lock\n",
    "src/lib.rs": "#![deny(warnings)]\npub fn add(a: i32, b: i32) -> i32 { a + b }\n"
    "#[cfg(test)]\nmod tests {\n    use super::*;\n    #[test]\n    fn adds() { assert_eq!(add(2, 3), 5); }\n}\n",
}


def node_change(assertion):
    return {
        "calc.js": NODE["calc.js"] + "exports.loud = function (text) { return text.toUpperCase(); };\n",
        "test/calc.test.js": NODE["test/calc.test.js"] + f"test('shouts', () => {{ {assertion} }});\n",
    }


def go_change(assertion):
    code = (
        'import "strings"\n\nfunc Loud(s string) (a, b string, err error) { return strings.ToUpper(s), s, nil }\n\nfunc'
    )
    return {
        "calc.go": GO["calc.go"].replace("func", code),
        "calc_test.go": GO_TEST + f'\nfunc TestLoud(t *testing.T) {{\n\ta, _, _ := Loud("a")\n\t{assertion}\n}}\n',
    }


def rust_change(assertion):
    code = "pub struct Loud(pub String);\npub fn loud(s: &str) -> Loud { Loud(up(s).unwrap()) }\n"
    code += "fn up(s: &str) -> Result<String, ()> { Ok(s.to_uppercase()) }\n#[cfg"
    test = f"    #[test]\n    fn shouts() {{ {assertion} }}\n    #[test]"
    return {"src/lib.rs": RUST["src/lib.rs"].replace("#[cfg", code).replace("    #[test]", test)}


LANGUAGES = {
    "node": (NODE, node_change, NODE_REPORT, "assert.equal(calc.loud('a'), 'A')", "calc.loud('a')"),
    "npm": (NODE, node_change, "npm test", "assert.equal(calc.loud('a'), 'A')", "assert.ok(calc.loud)"),
    "go": (GO, go_change, "go vet ./... && go test ./...", 'if a != "A" { t.Fatal(a) }', "_ = a"),
    "cargo": (RUST, rust_change, "cargo test", 'assert_eq!(loud("a").0, "A");', 'loud("a");'),
}


def use_toolchain(scratch, name):
    asking = {"go": "go env GOROOT", "cargo": "rustc --print sysroot"}.get(name)
    if asking:
        assert shutil.which(asking.split()[0]), f"this test needs {name}"
        root = subprocess.run(asking.split(), capture_output=True, text=True, check=True).stdout.strip()
        scratch.env["PATH"] += f":{Path(root, 'bin')}"


@pytest.mark.slow
@pytest.mark.parametrize("is_idle", [False, True], ids=["telling", "idle"])
@pytest.mark.parametrize("name", LANGUAGES)
def test_a_new_function_in_each_language(scratch, name, is_idle):
    base, change, check, *assertions = LANGUAGES[name]
    use_toolchain(scratch, name)
    if name == "go":  # otherwise each checkout compiles the standard library anew
        scratch.env["GOCACHE"] = str(CHECKOUT / ".tools/go-cache")
        scratch.write(GO).sh(check, timeout=280)
    found = deliver(scratch, base, change(assertions[is_idle]), check)
    assert found["proof"] == ("checks" if is_idle else "tests"), found
    assert is_idle or (found["gutting"].startswith("pass") and not found["doubts"]), found
    assert found["canary"].startswith("pass" if "{junit}" in check else "note")


@pytest.mark.slow
def test_a_fix_with_an_inline_test_in_rust(scratch):
    use_toolchain(scratch, "cargo")
    test = "    #[test]\n    fn saturates() { assert_eq!(add(i32::MAX, 1), i32::MAX); }\n    #[test]"
    fixed = RUST["src/lib.rs"].replace("a + b", "a.saturating_add(b)").replace("    #[test]", test)
    found = deliver(scratch, RUST, {"src/lib.rs": fixed}, "cargo test")
    assert found["witness"].startswith("pass: tests::saturates: fails without the change (by an error)")
