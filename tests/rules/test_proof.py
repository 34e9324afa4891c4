"""The edits and the judgements behind the witness, gutting and the canary."""

import pytest

from hguard.rules.ecosystems import edits
from hguard.rules.ecosystems.edits import Edited
from hguard.rules.ecosystems.syntax import parse
from hguard.rules.formats.procedure import Check
from hguard.rules.verdict import proof
from hguard.rules.verdict.checks import CheckRun, Observed, failures

PYTHON = [
    "def f(a):\n    return a + N\n",
    "def f(a): return a + N\n",
    'def f(a):\r\n\t"""Doc."""\r\n\t# why\r\n\tif a:\r\n\t\treturn a + N\r\n',
    "f = lambda a: a + N\n",
    "class C:\n  @staticmethod\n  def f(a):\n    def g():\n      return a + N\n    return g()\nf = C.f\n",
    "def f(a):\n    s = '''\n\u00e9'''\n    return a + N",
]


@pytest.mark.parametrize("source", PYTHON, ids=range(len(PYTHON)))
def test_each_way_of_rewriting_does_what_it_says(source):
    edit = Edited("a.py", source.replace("N", "1").encode(), source.replace("N", "2").encode())
    (target,) = edit.targets
    for way, result in {"old": 11, "empty": None, "same": 12}.items():
        text, names = edit.rewritten([(target, way)]), {}
        exec(text, names)
        assert names["f"](10) == result and b"a + 2" in text
    assert not edit.changes_more


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("a.js", "class A { set x(v) { this.v = N; } }\nconst f = () => ({ a: N });\nfunction* g() { yield N }"),
        ("a.ts", "export async function f<T>(a: T): Promise<number> { return N // why\n}"),
        ("a.go", "package a\nfunc (s *S[T]) F() (a, b int, e error) { return N, 0, nil }\nfunc G() { print(N) }\n"),
        ("a.rs", "impl S { const fn f(&self) -> io::Result<u8> { Ok(N) } }\n"),
    ],
)
def test_rewritten_code_keeps_its_syntax(path, source):
    edit = Edited(path, source.replace("N", "1").encode(), source.replace("N", "2").encode())
    assert len(edit.targets) == source.count("N")
    for way in ("old", "empty", "same"):
        assert parse(path, edit.rewritten((target, way) for target in edit.targets), is_test_file=False).is_clean


def test_new_inline_tests_go_over_the_old_product_code():
    source = "fn f() -> u8 {{ {} }}\n#[cfg(test)]\nmod tests {{ #[test] fn t() {{ assert_eq!(f(), {}); }} }}\n"
    old = source.format(1, 1).encode()
    mixed = Edited("a.rs", old, source.format(2, 2).encode()).as_it_was
    assert mixed.split() == source.format(1, 2).encode().split()
    assert not Edited("a.rs", old, source.format(1, 2).encode()).matters


@pytest.mark.parametrize(
    ("command", "left"),
    [
        ("uv run ruff check . && .venv/bin/mypy src 2>&1; pytest", "true && true ; pytest"),
        ("tsc --noEmit && tsc && node --test", "true && tsc && node --test"),
        ("go vet ./...\ngo test ./...", "true \ngo test ./..."),
        ("pytest black/ && standard-tests", "pytest black/ && standard-tests"),
    ],
)
def test_linters_are_left_out(command, left):
    assert edits.without_linters(command) == left


def test_which_checks_run_tests():
    named = {"a": "ruff check .", "b": "npm run lint", "types": "./types.sh", "build": "make test", "c": "./check.sh"}
    assert [name for name, run in named.items() if edits.runs_tests(Check(name, run))] == ["build", "c"]


def test_a_test_file_that_another_needs_is_kept():
    files = ["test_a.py", "test_b.py", "test_c.py", "test_d.py", "p/a_test.go", "p/b_test.go", "q/c_test.go"]
    read = lambda path: "from .test_b import Mixin" * (path == "test_a.py")  # noqa: E731
    needless = edits.needless_files(files, ["test_a.py", "p/a_test.go"], "pytest test_d.py", read)
    assert needless == ["test_c.py", "q/c_test.go"]


@pytest.mark.parametrize(
    ("output", "found"),
    [
        ("--- FAIL: TestA (0.00s)\n    a_test.go:5: got 1", {"TestA": "assertion"}),
        ("./a_test.go:5:2: undefined: F\nFAIL\ta [build failed]", {"": "load"}),
        ("test t::a ... FAILED\nassertion `left == right` failed", {"t::a": "assertion"}),
        ("ERROR: test_a (m.T.test_a)\nNameError: name 'f' is not defined", {"test_a": "name"}),
        ("ERROR: m (unittest.loader._FailedTest.m)\nImportError: Failed to import test module: m", {"": "load"}),
        ("not ok 1 is two\n  ---\n    operator: equal\n    expected: 2\n    actual:   1", {"is two": "assertion"}),
        ("not ok 1 TypeError: x\n  ---\n    operator: error", {"TypeError: x": "error"}),
        ("not ok 1 - /p/a.test.js", {"": "load"}),
        ("FAIL Required test coverage of 100% not reached.", {}),
        ("", {"": "error"}),
    ],
)
def test_failures_without_a_report(output, found):
    assert failures(Observed(CheckRun(1), output), CheckRun(0)) == found


def report(exit_code=0, **tests):
    return CheckRun(exit_code, wants_report=True, tests=tests)


TRUE = report(1, old="passed", good="passed", bad="failed")


@pytest.mark.parametrize(
    ("with_change", "without", "level"),
    [
        (TRUE, None, "pass"),
        (report(old="passed"), TRUE, "review"),
        (report(old="passed", good="passed", bad="passed"), TRUE, "review"),
        (report(old="passed", good="passed", bad="skipped"), TRUE, "review"),
        (report(old="passed", good="failed", bad="failed"), TRUE, "review"),
        (CheckRun(0, wants_report=True), TRUE, "review"),
        (report(old="passed"), report(old="passed"), "note"),
        (report(1, old="failed"), TRUE, "note"),
        (CheckRun(1, wants_report=True), TRUE, "note"),
    ],
)
def test_only_a_canary_that_the_base_reports_holds_work(with_change, without, level):
    assert [f.level for f in proof.judge_canary("tests", proof.Canary("bad", "good"), with_change, without)] == [level]
