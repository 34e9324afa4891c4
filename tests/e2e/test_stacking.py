"""Work on a branch of its own: --onto, apply BRANCH, and undo."""

import pytest

from support.scratch import FINISH, FIX, NOTE, sop, wait_for

NO_X_WITH_Y = sop("! { test -e x && test -e y; }")


def stack(scratch, name, *flags, script=None, expect=0):
    return scratch.run(
        f"{script or f'echo {name} > {name}'}; {FINISH}", "--onto=night", *flags, task=name, expect=expect
    )


def files(scratch, branch):
    return set(scratch.git("ls-tree", "--name-only", branch).split()) - {".hermes.md", "notes.txt"}


def test_tasks_stack_on_the_branch_whatever_state_the_users_tree_is_in(notes):
    before = notes.git("rev-parse", "main")
    notes.write({"notes.txt": "half a thought\n", "draft": "mine"})
    stack(notes, "a")
    stack(notes, "b", script="cp a b; grep -x one notes.txt || exit")
    assert (files(notes, "night"), notes.git("rev-parse", "main")) == ({"a", "b"}, before)
    assert notes.read("notes.txt") == "half a thought\n" and not (notes.project / "a").exists()
    assert "2 tasks" in notes.hguard("apply", "night", expect=0).stdout
    assert (notes.read("b"), notes.read("notes.txt"), notes.read("draft")) == ("a\n", "half a thought\n", "mine")


def test_a_resume_keeps_the_branch(notes):
    notes.run("exit 1", "--onto=night", expect=1)
    notes.run(f"echo a > a; {FINISH}", task="T-001", expect=0)
    assert (files(notes, "night"), files(notes, "main")) == ({"a"}, set())


@pytest.mark.parametrize("name", ["a..b", "HEAD", "hguard", "hguard/T-001", "two words", "-f"])
def test_a_name_that_cannot_be_a_branch_is_refused_before_anything_runs(notes, name):
    assert "cannot name a branch" in notes.run(NOTE, f"--onto={name}", expect=2).stderr
    assert notes.tasks() == []


def test_a_branch_that_is_red_with_main_is_refused_unless_forced(scratch):
    stack(scratch.commit({"notes.txt": "", ".hermes.md": NO_X_WITH_Y}), "x")
    before = scratch.commit({"y": ""}).git("rev-parse", "main")
    assert "hguard apply night --force" in scratch.hguard("apply", "night", expect=1).stderr
    assert scratch.git("rev-parse", "main") == before
    scratch.hguard("apply", "night", "--force", expect=0)
    assert files(scratch, "main") == {"x", "y"}
    assert "neither a task nor a branch" in scratch.hguard("apply", "day", expect=2).stderr


def test_a_conflict_goes_back_to_the_agent_once(notes):
    first = "echo mine >> notes.txt; echo waiting; until [ -e $HOME/go ]; do sleep .1; done"
    again = "git merge hguard/T-001; printf 'one\\ntheirs\\nmine\\n' > notes.txt"
    script = f'if grep -q "could not land" <<< "$HGUARD_PROMPT"; then {again}; else {first}; fi; {FINISH}'
    process = notes.start(script, "--onto=night")
    notes.wait_for_output(process, "waiting")
    stack(notes, "other", script="echo theirs >> notes.txt")
    (notes.task_folder() / "home/go").touch()
    wait_for(lambda: process.poll() is not None)
    assert (process.returncode, notes.git("show", "night:notes.txt")) == (0, "one\ntheirs\nmine"), (
        process.log.read_text()
    )
    assert len(notes.events("conflicted")) == 1


def test_undo_adds_a_commit_and_apply_brings_the_work_back(calc):
    calc.run(f"{FIX}; {FINISH}", expect=0)
    landed = calc.git("rev-parse", "HEAD")
    calc.hguard("undo", "T-001", expect=0)
    assert "a - b" in calc.read("calc.py") and calc.git("rev-parse", "HEAD~1") == landed
    assert (calc.task()["undone"], calc.task()["applied"], calc.git("status", "--porcelain")) == (True, False, "")
    assert "undone already" in calc.hguard("undo", "T-001", expect=1).stderr
    calc.hguard("apply", "T-001", expect=0)
    assert "a + b" in calc.read("calc.py") and not calc.task()["undone"]


def test_undo_names_what_built_on_the_task_and_changes_nothing_on_a_conflict(notes):
    notes.run(f"echo two > notes.txt; {FINISH}", expect=0)
    notes.run(f"echo three > notes.txt; {FINISH}", task="another", expect=0)
    before = notes.git("rev-parse", "HEAD")
    assert "T-002 built on it" in notes.hguard("undo", "T-001", expect=1).stderr
    assert (notes.git("rev-parse", "HEAD"), notes.read("notes.txt")) == (before, "three\n")
    for task in ("T-002", "T-001"):
        notes.hguard("undo", task, expect=0)
    assert notes.read("notes.txt") == "one\n"


def test_undo_on_a_branch_leaves_the_other_tasks_and_the_users_tree(notes):
    for name in "ab":
        stack(notes, name)
    notes.hguard("undo", "T-001", expect=0)
    assert (files(notes, "night"), files(notes, "main")) == ({"b"}, set())
    notes.hguard("apply", "night", expect=0)
    notes.hguard("undo", "T-002", expect=0)  # it is in main by now
    assert files(notes, "main") == set()


def test_undo_keeps_the_users_uncommitted_work_and_restores_an_ignored_result(scratch):
    scratch.commit(
        {"notes.txt": "one\n", "other": "", ".gitignore": "out/\n", ".hermes.md": sop(None, "output_dir: out")}
    )
    scratch.write({"out/report": "the old one", "other": "mine"})
    scratch.run(f"{NOTE}; mkdir -p out; echo new > out/report; {FINISH}", expect=0)
    scratch.hguard("apply", expect=0)  # the tree is not clean
    assert (scratch.read("out/report"), scratch.read("notes.txt")) == ("new\n", "one\nmore\n")
    scratch.hguard("undo", "T-001", expect=0)
    assert [scratch.read(name) for name in ("out/report", "notes.txt", "other")] == ["the old one", "one\n", "mine"]


def test_a_branch_that_was_merged_or_deleted_by_hand(notes):
    for name in "ab":
        stack(notes, name)
    tip = notes.git("rev-parse", "night")
    notes.git("branch", "-D", "night")
    assert f"git branch night {tip[:12]}" in notes.hguard("apply", "night", expect=1).stderr
    notes.git("merge", "-q", tip)
    notes.hguard("undo", "T-001", expect=0)
    assert (files(notes, "main"), notes.git("branch", "--list", "night")) == ({"b"}, "")
    assert "holds the work" in notes.hguard("apply", "night", expect=0).stdout
    assert "hguard apply" not in notes.hguard("report", expect=0).stdout
