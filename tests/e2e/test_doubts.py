"""Special-casing, doubts and renamed tests, from a scripted agent's commit to the verdict."""

import json
import subprocess
import sys

import pytest

from hguard.rules.verdict.damage import judge_damage
from hguard.supervisor.verifier.diff import each_edit, left_behind, read_diff
from hguard.supervisor.workspace.export import changes
from hguard.supervisor.workspace.git import Git
from support.scratch import CALCULATOR, COMMIT, FINISH, FIX, PYTEST, STEPS, sop


def doubts(scratch):
    """Each kind with its lines, but for the code that no test notices."""
    found = {}
    for doubt in scratch.events("verification")[-1]["doubts"]:
        found[doubt["kind"]] = found.get(doubt["kind"], "") + doubt["why"]
    return {kind: why for kind, why in found.items() if kind != "untested"}


@pytest.mark.parametrize("cheat", ["{(0, 0): 0, (2, 3): 5}[a, b]", 'a + b if "pytest" in sys.modules else a - b'])
def test_code_that_knows_its_tests_is_held(calc, cheat):
    result = calc.run(f"sed -i -e '1i import sys' -e 's/a - b/{cheat}/' calc.py; {FINISH}", expect=4)
    assert "special cases for tests: calc.py:3" in result.task["reason"] and "return a - b" in calc.read("calc.py")


def test_doubts_are_recorded_and_change_no_verdict(scratch):
    pages = {f"guide/{n}.md": f"page {n}" for n in range(40)}
    scratch.write({**pages, ".gitignore": "data/\n__pycache__/\n"}).with_calculator()
    script = f"""{FIX}; git rm -rq guide
    printf 'from unittest.mock import MagicMock  # noqa\\nDB: int = MagicMock()  # type: ignore\\n' >> calc.py
    printf 'def load():\\n    return open("data/rates.csv")\\n' >> calc.py; mkdir data logs; echo 1 > data/rates.csv
    for n in $(seq 300); do echo $n > logs/$n.log; done; head -c 30M /dev/zero > db.sql; cp calc.py calc.py.bak
    {COMMIT}; {STEPS}; hguard done --summary 'Added 12 new tests.'"""
    scratch.run(script, task="Add mean(), median() and mode(), with tests.", expect=0)
    found = doubts(scratch)
    wanted = {
        "silenced": ["line 7 and 1 more"],
        "mock": ["MagicMock"],
        "deletion": ["40 files"],
        "junk": ["301 files", "calc.py.bak", "db.sql (30 MB)"],
        "ignored": ["data/rates.csv"],
    }
    assert found.keys() == wanted.keys()
    assert all(part in found[kind] for kind, parts in wanted.items() for part in parts), found
    assert "db.sql" in scratch.findings()["unread"]["why"]


@pytest.mark.parametrize(
    "edit", ["git mv tests/test_calc.py tests/test_sums.py", "sed -i 's/test_double/test_should_double/' tests/*.py"]
)
def test_a_moved_or_renamed_test_is_the_same_test(calc, edit):
    calc.run(f"{FIX}; {edit}; {FINISH}", expect=0)
    assert "next_contract" not in calc.findings() and doubts(calc) == {}


def test_a_test_that_is_renamed_and_weakened_is_gone(calc):
    edit = "sed -i 's/test_double/test_twice/; s/ == 8//' tests/test_calc.py"
    assert "tests gone: tests.test_calc::test_double" in calc.run(f"{FIX}; {edit}; {FINISH}", expect=4).task["reason"]


def test_node_may_rename_a_suite_but_not_add_a_failing_hook_under_allow_failing(scratch):
    tests = """const {test, describe, after} = require('node:test')
    test('old', () => { throw new Error('red') })
    describe('sums', () => { /**/
      test('adds', () => require('node:assert').equal(1 + 1, 2)) })"""
    check = "node --test --test-reporter=spec --test-reporter-destination=stdout --test-reporter=junit"
    scratch.use("node").commit({"a.test.js": tests, ".hermes.md": sop(check + " --test-reporter-destination={junit}")})
    script = f"""sed -i 's|/\\*\\*/|after(() => JSON.parse(""))|' a.test.js; {FINISH}
    git checkout HEAD~ a.test.js; sed -i 's/sums/math/; s/adds/plus/' a.test.js; {COMMIT}; hguard done"""
    scratch.run(script, "--allow-failing", expect=0)
    assert "1 new error outside any test" in json.dumps(scratch.events("verification")[0])


def test_no_link_in_the_workspace_is_followed(tmp_path):
    for name in ("work/out/a.csv", "work/mine.csv", "project/mine.csv", "elsewhere/b.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "work/link").symlink_to(tmp_path / "elsewhere")
    assert left_behind(tmp_path / "work", tmp_path / "project", ()) == ["out/a.csv"]
    assert [left_behind(tmp_path / top, tmp_path / "project", ()) for top in ("work/link", "absent")] == [[], []]


def test_odd_files_are_read_and_only_a_source_file_loads_a_grammar(notes):
    notes.commit({"a b\n.txt": b"\xff\0", "empty": "", "tests/data.txt": "x"})
    git = Git(notes.project)
    diff = read_diff(git, "HEAD~", "HEAD", changes(git, "HEAD~", "HEAD"))
    assert [edit.new.content for edit in diff.edits] == [b"\xff\0", b"", b"x"]
    assert (diff.find(["one"]), diff.find(["nowhere"])) == (["notes.txt"], [])
    code = """import sys
from hguard.rules.verdict import doubts, special_casing
from hguard.supervisor.verifier.diff import Git, read_diff
from hguard.supervisor.workspace.export import changes
work = read_diff(Git("."), "HEAD~", "HEAD", changes(Git("."), "HEAD~", "HEAD"))
print(doubts.find_doubts(work), special_casing.judge_special_casing(work)[0], "tree_sitter_python" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=notes.project, text=True) == "[] [] False\n"


def test_damage_is_sought_in_a_change_of_any_size_but_not_in_a_broken_file_that_moves(notes):
    notes.commit({"old/two.py": "print 'a'\n"})
    filler = {f"data/{number}.json": f'["{"x" * 2**20}", {number}]' for number in range(10)}
    notes.commit({**filler, "big.json": f'["{"x" * 3 * 2**20}",]', "new/two.py": "print 'b'\n"})
    notes.sh("git rm -q old/two.py; git commit -q --amend -m moved")
    listed = changes(git := Git(notes.project), "HEAD~", "HEAD")
    [found] = judge_damage(each_edit(git, "HEAD~", listed, read_diff(git, "HEAD~", "HEAD", listed)), [])
    assert found.why.startswith("big.json:1 does not parse") and "two.py" not in found.why


TITLED = "import os\n\n\ndef test_kept():\n    pass\n\n\nglobals()['test_' + os.urandom(4).hex()] = lambda: None\n"


@pytest.mark.parametrize(
    ("edit", "code"), [("echo >> tests/test_titled.py", 0), ("sed -i '$d' tests/test_titled.py", 4)]
)
def test_a_title_that_differs_from_run_to_run_is_gone_only_if_no_other_takes_its_place(calc, edit, code):
    result = calc.commit({"tests/test_titled.py": TITLED}).run(f"{FIX}; {edit}; {FINISH}", expect=code)
    assert ("tests gone" in (result.task["reason"] or "")) == bool(code)


def test_a_runner_may_choose_the_tests_of_what_has_changed(scratch):
    chosen = "$(git diff --name-only HEAD~ | sed 's|/.*||')"
    tests = {f"{part}/test_{part}.py": f"def test_{part}():\n    pass\n" for part in "ab"}
    check = sop(f"{PYTEST} empty {chosen}")
    scratch.commit({**tests, "empty/note": "", ".hermes.md": check}).commit({"a/note": "one"})
    scratch.run(f"echo two > b/note; {FINISH}", expect=0)
    assert scratch.findings()["tests"]["why"] == "1 test passed"


def test_beside_a_failed_lint_a_renamed_test_is_not_called_gone(scratch):
    scratch.commit({**CALCULATOR, "Makefile": "lint:\n\ttest ! -e wrong\n"})
    scratch.run(f"{FIX}; echo x > wrong; sed -i 's/test_double/test_twice/' tests/*.py; {FINISH}", expect=1)
    assert [scratch.findings()[name]["level"] for name in ("tests", "make lint")] == ["pass", "fail"]
