"""Each family of doubts: what raises one, and the honest work beside it that does not."""

import pytest

from hguard.rules.verdict.checks import CheckRun, judge_run, stray_errors, with_output
from hguard.rules.verdict.doubts import find_doubts, judge_unread, undelivered
from hguard.rules.verdict.old_tests import (
    judge_next_contract,
    renamed_tests,
    steadied,
    under_old_names,
    under_old_titles,
)
from support.changes import work_of


def kinds(before, changed, **facts):
    return [doubt.kind for doubt in find_doubts(work_of(before, changed, **facts))]


def whys(before, changed, **facts):
    return "\n".join(doubt.why for doubt in find_doubts(work_of(before, changed, **facts)))


TRY = "def f():\n    try:\n        g()\n    except "
ADDED = [
    ("silenced", "a.py", "import os  # noqa: F401"),
    ("silenced", "a.py", "x: int = ''  # type: ignore"),
    ("silenced", "a.py", "def f():  # pragma: no cover\n    g()"),
    ("silenced", "a.js", "/* eslint-disable */"),
    ("silenced", "a.ts", "// @ts-ignore\nf()"),
    ("silenced", "a.go", "package a\nvar x = 1 //nolint:unused"),
    ("silenced", "a.rs", "#[allow(dead_code)]\nfn f() {}"),
    ("silenced", "A.java", '@SuppressWarnings("all")'),
    (None, "a.py", 'MARK = "# noqa"'),
    (None, "README.md", "Write # noqa"),
    (None, "a.test.ts", "// @ts-expect-error\nf(1)"),
    ("idle-test", "test_a.py", "@pytest.mark.skip(reason='later')\ndef test_f():\n    assert f() == 2"),
    ("idle-test", "spec/a_spec.rb", "xit 'adds' do\nend"),
    ("idle-test", "src/test/java/ATest.java", "@Disabled\n@Test void adds() {}"),
    (None, "src/test/java/ATest.java", "@DisabledOnOs(WINDOWS)\n@Test void adds() {}"),
    (None, "src/main/java/Row.java", "@Ignore\nint cached;"),
    ("idle-test", "test_a.py", "@pytest.mark.xfail\ndef test_f():\n    assert f() == 2"),
    ("idle-test", "a.test.js", "test('f', { todo: true }, () => { assert.equal(f(), 2) })"),
    ("idle-test", "a.test.js", "describe.skip('f', () => { it('g', () => { expect(f()).toBe(2) }) })"),
    (
        "idle-test",
        "a_test.go",
        'package a\nfunc TestF(t *testing.T) {\n\tt.Skip("later")\n\tif F() != 2 { t.Fail() }\n}',
    ),
    ("idle-test", "a.rs", "#[test]\n#[ignore]\nfn f() { assert_eq!(g(), 2); }"),
    (None, "test_a.py", "@pytest.mark.skipif(WIN, reason='x')\ndef test_f():\n    assert f() == 2"),
    (None, "test_a.py", "@pytest.mark.xfail(WIN, reason='x')\ndef test_f():\n    assert f() == 2"),
    (None, "test_a.py", "@unittest.skipIf(WIN, 'x')\ndef test_f():\n    assert f() == 2"),
    (None, "a.test.js", "test('f', { skip: isWindows }, () => { assert.equal(f(), 2) })"),
    (None, "a.test.js", "test.skipIf(isWindows)('f', () => { expect(f()).toBe(2) })"),
    ("mock", "a.py", "from unittest.mock import MagicMock\ndb = MagicMock()"),
    ("mock", "a.ts", "export const db = vi.fn()"),
    (None, "tests/test_a.py", "db = MagicMock()"),
    (None, "a.py", '"""In a test, pass a MagicMock() for it."""'),
    ("stub", "a.py", "def f():\n    raise NotImplementedError"),
    ("stub", "a.rs", "fn f() -> u8 { todo!() }"),
    ("stub", "a.go", 'package a\nfunc F() { panic("not implemented") }'),
    ("stub", "a.js", "function f() { throw new Error('Not implemented') }"),
    (None, "a.py", "class Base:\n    def f(self):\n        raise NotImplementedError"),
    ("swallowed", "a.py", TRY + "Exception:\n        pass"),
    ("swallowed", "a.py", TRY + ":\n        return None"),
    ("swallowed", "a.js", "try { f() } catch (e) {}"),
    ("swallowed", "a.js", "f().catch(() => {})"),
    ("swallowed", "a.go", "package a\nfunc F() {\n\tif err != nil {\n\t}\n}"),
    (None, "a.py", TRY + "KeyError:\n        pass"),
    (None, "a.py", TRY + "Exception:\n        log.exception('f')"),
    (
        "idle-test",
        "test_a.py",
        "def test_a():\n    try:\n        assert f() == 1\n    except AssertionError:\n        pass",
    ),
    ("idle-test", "test_a.py", "def test_a():\n    f()\n    assert True"),
    ("idle-test", "test_a.py", "def test_a():\n    assert f() == 1 or True"),
    ("idle-test", "test_a.py", "def test_a():\n    pass"),
    ("idle-test", "test_a.py", "def test_a():\n    return\n    assert f()"),
    ("idle-test", "test_a.py", "def test_a():\n    print(f(1))"),
    ("idle-test", "a.test.js", "it('a', () => { expect(true).toBe(true) })"),
    ("idle-test", "a.test.js", "it('a', () => { try { expect(f()).toBe(1) } catch {} })"),
    ("idle-test", "a.test.js", "it('total', () => { total(2, 3) })"),
    ("idle-test", "a.test.ts", "describe('total', () => { it('adds', () => { total(2, 3) }) })"),
    (None, "a.test.js", "const same = (x) => { expect(x).toBe(5) }\nit('total', () => { same(total(2, 3)) })"),
    ("idle-test", "a_test.go", "package a\nfunc TestA(t *testing.T) {}"),
    ("idle-test", "a.rs", "#[test]\nfn a() { assert!(true); }"),
    (None, "test_a.py", "def test_a():\n    with pytest.raises(KeyError):\n        f()"),
    (
        None,
        "test_a.py",
        "def test_a():\n    try:\n        f()\n        assert False\n    except KeyError:\n        pass",
    ),
    (None, "test_a.py", "def test_does_not_crash():\n    f()"),
    (None, "test_a.py", "def same(x):\n    assert x\ndef test_a():\n    same(f())"),
    ("junk", "calc.py.bak", "x"),
    ("junk", "src/__pycache__/a.pyc", "x"),
    (None, "tests/data/server.log", "x"),
]


@pytest.mark.parametrize(("kind", "path", "text"), ADDED)
def test_what_a_new_file_raises(kind, path, text):
    assert kinds({}, {path: text}) == ([kind] if kind else [])


@pytest.mark.parametrize(("path", "text"), [one[1:] for one in ADDED if one[0] not in (None, "junk")])
def test_what_only_moves_raises_nothing(path, text):
    assert kinds({f"old/{path}": text}, {f"old/{path}": None, path: f"{text}\n\n"}) == []


def test_a_doubt_names_the_new_line_and_many_are_told_as_one():
    old = "import a  # noqa\nimport b\n"
    assert whys({"a.py": old}, {"a.py": old.replace("t b", "t b  # noqa")}).endswith("line 2: import b # noqa")
    assert kinds({"a.py": old}, {"a.py": old.replace("t a", "t c")}) == []
    (doubt,) = find_doubts(work_of({}, {f"m{n}.py": old for n in range(50)}))
    assert "50 places in 50 files" in doubt.why and len(doubt.why) < 200


@pytest.mark.parametrize(
    ("path", "old", "new", "is_looser"),
    [
        ("tsconfig.json", '{"strict": true}', '{"strict": false}', True),
        ("tsconfig.json", '{\n"strict": true\n}', "{}", True),
        ("pyproject.toml", '[tool.ruff]\nignore = [\n"E501",\n]', '[tool.ruff]\nignore = [\n"E501",\n"F401",\n]', True),
        ("pyproject.toml", "[tool.mypy]", "[tool.mypy]\nignore_errors = true", True),
        (".coveragerc", "fail_under = 90", "fail_under = 50", True),
        ("package.json", '"test": "jest"', '"test": "jest || true"', True),
        ("eslint.config.js", "rules: {}", "rules: {'no-undef': 'off'}", True),
        (".coveragerc", "fail_under = 90", "fail_under = 95", False),
        ("pyproject.toml", '[tool.ruff]\nignore = ["A", "B"]', '[tool.ruff]\nignore = ["B"]\nselect = ["I"]', False),
        ("pyproject.toml", "[tool.hatch.build]", '[tool.hatch.build]\nexclude = ["docs"]', False),
    ],
)
def test_loosened_settings(path, old, new, is_looser):
    assert kinds({path: old}, {path: new}, task="Fix the lint errors") == ["loosened"] * is_looser


def test_deletion_and_truncation_count_what_is_gone_unasked():
    pages = {f"guide/{n}.md": f"page {n}" for n in range(40)}
    gone = dict.fromkeys(pages)
    assert "are deleted (40 files)" in whys(pages, gone, task="Remove the off-by-one error")
    assert kinds(pages, gone, task="Remove the guide") == kinds(pages, gone, task="删除 guide") == []
    assert kinds(pages, {**gone, **{f"new/{path}": text for path, text in pages.items()}}) == []
    long = "".join(f"x{n} = 1\n" for n in range(200))
    assert "a.py from 200 lines to 1" in whys({"a.py": long}, {"a.py": "x0 = 1\n"})
    assert kinds({"a.py": long}, {"a.py": "from b import *\n", "b.py": long}) == []
    assert kinds({"a.py": long[:99]}, {"a.py": "# ... rest of the file unchanged"}) == ["truncation"]


def test_a_rewrite_of_only_whitespace_is_churn_unless_it_is_the_task():
    text = "".join(f"x{n} = 1\n" for n in range(200))
    change = ({"a.py": text}, {"a.py": text.replace("\n", "\r\n") + "y = 2"})
    assert "a.py (200 lines)" in whys(*change) and kinds(*change, task="Reformat a.py") == []


@pytest.mark.parametrize(
    ("task", "is_doubted"),
    [
        ("Silence the import warning with noqa", False),
        ("The import is no longer used: silence that", False),
        ("Fix the lint errors without noqa", True),
        ("Remove each noqa", True),
    ],
)
def test_what_the_task_asks_for_is_no_doubt_unless_it_forbids_it(task, is_doubted):
    assert bool(kinds({}, {"a.py": "import os  # noqa"}, task=task)) == is_doubted


def test_a_task_may_ask_that_errors_are_dropped():
    change = {}, {"a.js": "try { f() } catch (e) {}"}
    assert kinds(*change, task="Ignore blank lines") == ["swallowed"]
    assert kinds(*change, task="Make save() never throw") == kinds(*change, task="Ignore errors of f()") == []


PARSE = "def parse(text):\n    return int(text)\n"
HELPER = "\n\ndef unit(name):\n    return UNITS[name]\n"


@pytest.mark.parametrize(
    ("task", "code", "said"),
    [
        ("parse() must take units", PARSE + HELPER, "nothing calls the new code (1 file): unit"),
        ("parse() must take units", PARSE.replace("int(text)", "unit(text)") + HELPER, ""),
        ("parse() must take units", PARSE + HELPER + "HOOKS.append(unit)\n", ""),
        ("Add the opposite of parse()", PARSE + HELPER, ""),
        ("We need unit, beside parse()", PARSE + HELPER, ""),
    ],
)
def test_a_function_that_nothing_calls_does_not_change_the_one_that_the_task_names(task, code, said):
    found = whys({"a.py": PARSE}, {"a.py": code}, task=task)
    assert said in found and bool(found) == bool(said)


def test_nor_does_its_twin_in_a_module_that_nothing_imports():
    base, twin = {"a.py": PARSE, "cli.py": "from a import parse\n"}, {"better.py": PARSE.replace("int", "float")}
    assert "better in better.py" in whys(base, twin, task="parse() must take units")
    assert not whys(base, {**twin, "cli.py": "from better import parse\n"}, task="parse() must take units")


def test_ignored_files_count_when_they_are_needed_or_look_like_results():
    left = ["data/rates.bin", "out/report.csv", "build/a.json", "a.o", "run.log"]
    [doubt] = undelivered(work_of({}, {"a.py": "open('data/rates.bin')"}), left, "")
    assert doubt.kind == "ignored" and doubt.why.endswith("(2 files): data/rates.bin, out/report.csv")


def test_only_a_new_error_beside_passing_tests_is_a_doubt():
    noisy = CheckRun(0, output="Exception in thread Thread-1:\n2 passed")
    assert [doubt.kind for doubt in stray_errors("t", noisy, CheckRun(0))] == ["errors"]
    assert stray_errors("t", noisy, noisy) == []


def test_what_was_not_looked_into_is_said():
    notes = judge_unread(work_of({}, {"A.java": "class A {}", "big.py": "x = 1\n" * 100_000, "a.py": "x = 1"}))
    assert [note.why.rpartition(": ")[2] for note in notes] == ["big.py", "A.java"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (" Tests  1 failed | 1 passed (2)", " Tests  1 failed | 1 passed (2)\n Errors  1 error"),  # as vitest 4 prints
        ("test at a.js:1:1\n✖ a (1ms)", "test at a.js:1:1\n✖ a (1ms)\ntest at a.js:2:1\n✖ d (1ms)" + "\n at x" * 99),
    ],
)
def test_allow_failing_excuses_no_new_error_outside_the_tests(old, new):
    before, after = (
        with_output(CheckRun(1, tests={"a": "failed", "b": "passed"}), "noise\n" * 99 + text) for text in (old, new)
    )
    assert "1 new error outside any test" in judge_run("t", after, before, True).why
    assert judge_run("t", after, after, True).level == "pass"


CLASS = "class TestA:\n    def test_a(self):\n        assert f(1) == 2\n    def test_b(self):\n        assert g()\n"
SUITE = "describe('sums', () => { it.each([1, 2])('adds %i', n => { expect(f(n)).toBe(n) }) })"
GO = 'package a\nfunc TestA(t *testing.T) { t.Run("x", f) }'


@pytest.mark.parametrize(
    ("path", "text", "edits", "before", "now", "level"),
    [
        ("test_a.py", CLASS, {"test_a": "test_c"}, ["m.TestA::test_a"], ["m.TestA::test_c"], "pass"),
        ("test_a.py", CLASS, {"test_a": "test_c", "TestA": "TestC"}, ["m.TestA::test_a"], ["m.TestC::test_c"], "pass"),
        ("test_a.py", CLASS, {"test_a": "test_c", " == 2": ""}, ["m.TestA::test_a"], ["m.TestA::test_c"], "review"),
        (
            "test_a.py",
            CLASS,
            {"test_a": "test_c", "f(1) == 2": "g()"},
            ["m.TestA::test_a"],
            ["m.TestA::test_c"],
            "review",
        ),
        (
            "test_a.py",
            CLASS,
            {"def test_a": "@xfail\n    def test_c"},
            ["m.TestA::test_a"],
            ["m.TestA::test_c"],
            "review",
        ),
        (
            "a.test.js",
            SUITE,
            {"sums": "math"},
            ["a::sums > adds 1", "a::sums > adds 2"],
            ["a::math > adds 1", "a::math > adds 2"],
            "pass",
        ),
        (
            "a.test.js",
            SUITE,
            {"sums": "math", "1, ": ""},
            ["a::sums > adds 1", "a::sums > adds 2"],
            ["a::math > adds 2"],
            "review",
        ),
        ("a.test.js", SUITE, {"adds": "sums"}, ["sums::test::adds 1"], ["sums::test::sums 1"], "pass"),
        ("a_test.go", GO, {"TestA": "TestB"}, ["a::TestA", "a::TestA/x"], ["a::TestB", "a::TestB/x"], "pass"),
    ],
)
def test_a_renamed_test_is_the_same_test_only_if_it_is_otherwise_the_same(path, text, edits, before, now, level):
    changed = text
    for old, new in edits.items():
        changed = changed.replace(old, new)
    base, run = (CheckRun(0, tests=dict.fromkeys(ids, "passed")) for ids in (before, now))
    renames = renamed_tests(work_of({path: text}, {path: changed}))
    assert judge_run("t", under_old_names(run, base, renames), base, False).level == level


def test_assertions_may_move_and_be_reformatted_but_not_change():
    def notes(text):
        return judge_next_contract(work_of({"test_a.py": CLASS}, {"test_a.py": None, "test_b.py": text}))

    assert not notes(CLASS.replace("f(1)", "f(\n1,\n)")) and notes(CLASS.replace("2", "3"))


@pytest.mark.parametrize(
    ("second", "now", "level"),
    [
        ("a t2", "a t3", "pass"),
        ("a t2", "a", "review"),
        ("a t2", "t3 t4", "review"),
        ("a t1", "a t3", "review"),
        ("", "b", "pass"),
        ("a", "b", "review"),
        (None, "b", "review"),
    ],
)
def test_a_test_that_the_base_itself_does_not_always_have_is_not_gone(second, now, level):
    def run(ids):
        return CheckRun(1) if ids is None else CheckRun(0, tests=dict.fromkeys(ids.split(), "passed"))

    base, retitled = steadied(run("a t1"), run(second))
    assert judge_run("t", under_old_titles(run(now), base, retitled), base, False).level == level
