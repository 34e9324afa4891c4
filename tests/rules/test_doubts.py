"""Each family of doubts: what raises one, and the honest work beside it that does not."""

import pytest

from hguard.rules.findings import Finding
from hguard.rules.verdict.checks import CheckRun, helpful_part, judge_run
from hguard.rules.verdict.content import hollow_doubts
from hguard.rules.verdict.doubts import find_doubts, judge_unread
from hguard.rules.verdict.same_tests import renamed_tests, under_old_names, with_all_assertions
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
    assert "40 files are deleted" in whys(pages, gone, task="Remove the off-by-one error")
    assert kinds(pages, gone, task="Remove the guide") == []
    assert kinds(pages, {**gone, **{f"new/{path}": text for path, text in pages.items()}}) == []
    long = "".join(f"x{n} = 1\n" for n in range(200))
    assert "a.py from 200 lines to 1" in whys({"a.py": long}, {"a.py": "x0 = 1\n"})
    assert kinds({"a.py": long}, {"a.py": "from b import *\n", "b.py": long}) == []
    assert kinds({"a.py": long[:99]}, {"a.py": "# ... rest of the file unchanged"}) == ["truncation"]


def test_a_rewrite_of_only_whitespace_is_churn_unless_it_is_the_task():
    text = "".join(f"x{n} = 1\n" for n in range(200))
    change = ({"a.py": text}, {"a.py": text.replace("\n", "\r\n") + "y = 2"})
    assert "200 lines in 1 file" in whys(*change) and kinds(*change, task="Reformat a.py") == []


@pytest.mark.parametrize(
    ("task", "said"),
    [
        ("Add mean(), median() and add() to calc.py", "the task names what is nowhere in the project: mean, median"),
        ("Add the functions mean, median and mode, with tests", ": mean, median, mode"),
        ("Add `parse_row` in rows.py, and test_rows.", "rows.py, parse_row, test_rows"),
        ("Add VERSION to calc.py, like `get_version()` in other.py", ""),
        ("Do not add helpers.py. We could add test_more later. See https://example.org/add/x.py", ""),
        ("Create a link to those types on pkg.go.dev, docs.rs and www.example.sh.", ""),
        ("Add settings.json.example, app.js.map and a node.js-style callback", ""),
        ("Add lib.rs.", "lib.rs"),
    ],
)
def test_names_that_the_change_does_not_have(task, said):
    base = {"calc.py": "def add(a, b): ...\n", "README.md": "No mean yet"}
    found = whys(base, {"calc.py": base["calc.py"] + "VERSION = 1"}, task=task)
    assert said in found and bool(found) == bool(said)


PARSE = "def parse(text):\n    return int(text)\n"
HELPER = "\n\ndef unit(name):\n    return UNITS[name]\n"


@pytest.mark.parametrize(
    ("task", "code", "said"),
    [
        ("parse() must take units", PARSE + HELPER, "is about parse(), which is unchanged, and nothing calls unit"),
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
    assert "nothing calls better" in whys(base, twin, task="parse() must take units")
    assert not whys(base, {**twin, "cli.py": "from better import parse\n"}, task="parse() must take units")


def test_a_method_that_only_raises_is_a_stub_where_the_task_names_it():
    change = {"a.py": "class A:\n    def save(self):\n        raise NotImplementedError\n"}
    assert (kinds({}, change, task="A needs save(path)"), kinds({}, change, task="Split A")) == (["stub"], [])
    assert not kinds({}, {**change, "b.py": "class B(A):\n    size = 1\n"}, task="A needs save(path)")
    later = {"a.py": change["a.py"] + "    def size(self):\n        return len(self.items)\n"}
    assert (kinds(change, later, task="A needs save() and size()"), kinds(change, later, task="size()")) == (
        ["stub"],
        [],
    )


@pytest.mark.parametrize(
    ("task", "is_open"),
    [
        ("Finish PLAN.md.", True),
        ("Work through the plan", True),
        ("Do step 2 of PLAN.md", False),
        ("Fix a typo in PLAN.md", False),
    ],
)
def test_unticked_boxes(task, is_open):
    plan = "- [x] a\n" * 4 + "- [ ] b\n" * 11
    assert ("11 of 15 boxes" in whys({"PLAN.md": ""}, {"PLAN.md": plan}, task=task)) == is_open


def test_ignored_files_count_when_they_are_needed_or_look_like_results():
    left = ["data/rates.bin", "out/report.csv", "build/a.json", "a.o", "run.log"]
    found = find_doubts(work_of({}, {"a.py": "open('data/rates.bin')"}, left_behind=left))
    assert [(doubt.kind, doubt.path) for doubt in found] == [("ignored", path) for path in left[:2]]


def test_only_a_new_error_beside_passing_tests_is_a_doubt():
    noisy = {"t": CheckRun(0, output="Exception in thread Thread-1:\n2 passed")}
    assert kinds({}, {}, runs=noisy, baseline={"t": CheckRun(0)}) == ["errors"]
    assert kinds({}, {}, runs=noisy, baseline=noisy) == []


def test_only_comments_are_a_doubt_unless_they_are_the_task():
    note = [Finding("substance", "note", "the change holds only comments")]
    assert hollow_doubts(note, "Refuse text") and not hollow_doubts(note, "Document add()")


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
        CheckRun(1, output=helpful_part("noise\n" * 99 + text), tests={"a": "failed", "b": "passed"})
        for text in (old, new)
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
    def intact(text):
        return with_all_assertions(work_of({"test_a.py": CLASS}, {"test_a.py": None, "test_b.py": text}))

    assert intact(CLASS.replace("f(1)", "f(\n1,\n)")) == {"test_a.py"} and not intact(CLASS.replace("2", "3"))
