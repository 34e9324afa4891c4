"""Nothing is lost by any order of landings, and "landed" is what the project says."""

import json
import re

import pytest

from support.scratch import COMMIT, FINISH, NOTE, Scratch, sop
from support.shell_project import DONE, Latch, add, shell_project, wait_until_held

WITH_RESULTS = {"notes.txt": "one\n", ".gitignore": "out/\n", ".hermes.md": sop(None, "output_dir: out")}
EVERY_TEST = sop('for test in test-*; do sh "$test"; done')


def stack(scratch, name, script=None):
    return scratch.run(f"{script or f'echo {name} > {name}'}; {FINISH}", "--onto=night", task=name, expect=0)


def result(text):
    return f"mkdir -p out; echo {text} >> out/r; echo {text} > {text}"


def outcomes(scratch):
    rows = json.loads(scratch.hguard("report", "--json", expect=0).stdout)["tasks"]
    return [row["outcome"] for row in sorted(rows, key=lambda row: row["id"])]


def present(scratch, *names):
    return [name for name in names if (scratch.project / name).exists()]


@pytest.mark.parametrize("is_dirty", [False, True])
def test_undoing_a_nights_last_task_leaves_the_others(notes, is_dirty):
    for name in "ab":
        stack(notes, name)
    notes.write({"notes.txt": "mine\n"} if is_dirty else {}).hguard("apply", "night", expect=0)
    notes.hguard("undo", "T-002", expect=0)
    assert (present(notes, "a", "b"), outcomes(notes)) == (["a"], ["landed", "undone"])
    stack(notes, "c")
    assert "with 1 task" in notes.hguard("apply", "night", expect=0).stdout
    assert (present(notes, *"abc"), outcomes(notes)) == (["a", "c"], ["landed", "undone", "landed"])


def test_results_and_edits_to_untracked_files_come_back_after_an_undo(scratch):
    scratch.commit(WITH_RESULTS).write({"draft": "mine\n"}).run(
        f"{result('a')}; echo more >> draft; {FINISH}", expect=0
    )
    scratch.sh("hguard apply T-001; hguard undo T-001; hguard clean")
    assert (present(scratch, "a", "out/r"), scratch.read("draft")) == ([], "mine\n")
    scratch.hguard("apply", "T-001", expect=0)
    assert [scratch.read(name) for name in ("a", "out/r", "draft")] == ["a\n", "a\n", "mine\nmore\n"]


def test_results_wait_on_a_branch_through_a_clean_and_arrive_whole(scratch):
    for name in "ab":
        stack(scratch.commit(WITH_RESULTS) if name == "a" else scratch, name, result(name))
    assert "T-001 is on branch" in scratch.hguard("clean", expect=0).stderr
    before = scratch.write({"out/r": "mine"}).git("rev-parse", "main")
    assert "would overwrite out/r" in scratch.hguard("apply", "night", expect=1).stderr
    assert (scratch.git("rev-parse", "main"), present(scratch, "a", "b")) == (before, [])
    scratch.sh("rm out/r; hguard apply night")
    assert (scratch.read("out/r"), outcomes(scratch)) == ("a\nb\n", ["landed", "landed"])
    assert "T-001 keeps the only copy of its out/r" in scratch.hguard("clean", expect=0).stderr


def test_of_two_tasks_that_write_a_result_side_by_side_the_later_stands_and_both_are_kept(scratch):
    scratch.commit(WITH_RESULTS).run(f"{result('a')}; {FINISH}", "--onto=night", "--no-apply", task="a", expect=0)
    stack(scratch, "b", result("b"))
    scratch.hguard("apply", "T-001", expect=0)
    assert "out/r of T-001 takes the place" in scratch.hguard("apply", "night", expect=0).stdout
    assert scratch.sh("hguard undo T-001 > /dev/null; cat out/r") == "b"
    assert scratch.sh("hguard apply T-001 > /dev/null; cat out/r; hguard diff T-002 | grep -c '^+b'") == "a\n2"


def test_a_branch_that_was_merged_by_hand_still_delivers_its_results(scratch):
    stack(scratch.commit(WITH_RESULTS), "a", result("a"))
    scratch.git("merge", "-q", "night")
    assert "hguard apply night" in scratch.hguard("undo", "T-001", expect=1).stderr
    assert outcomes(scratch) == ["on branch"] and "written to" in scratch.hguard("apply", "night", expect=0).stdout
    assert (scratch.read("out/r"), outcomes(scratch)) == ("a\n", ["landed"])


def test_work_that_goes_back_for_a_conflict_keeps_its_results(scratch):
    latch = Latch(scratch.commit(WITH_RESULTS), "go")
    first = f"echo mine >> notes.txt; {result('a')}; echo waiting; {latch.wait}"
    again = "git merge hguard/T-001; echo both > notes.txt"
    script = f'if grep -q "could not land" <<< "$HGUARD_PROMPT"; then {again}; else {first}; fi; {FINISH}'
    scratch.wait_for_output(process := scratch.start(script, "--onto=night", *latch.flags), "waiting")
    stack(scratch, "other", "echo theirs >> notes.txt; mkdir out; echo x > out/other")
    latch.open()
    assert process.wait(120) == 0, process.log.read_text()
    scratch.sh("hguard apply night; hguard clean")
    assert (scratch.read("out/r"), scratch.read("notes.txt")) == ("a\n", "both\n")
    assert scratch.git("branch", "--list", "hguard/*") == "" and outcomes(scratch) == ["landed", "landed"]


@pytest.mark.parametrize("other", ["release", "v1"])
def test_a_queue_keeps_its_branch_whatever_is_checked_out(notes, other):
    notes.write({"tasks.md": "- a\n- b\n"}, notes.home).sh("git branch release; git tag v1")
    latch, start = Latch(notes, "go"), notes.git("rev-parse", "HEAD")
    script = f"{latch.wait}; {add('$HGUARD_TASK')}; {DONE}"
    queue = notes.background("run", "--from", notes.home / "tasks.md", *latch.flags, "--", "bash", "-c", script)
    wait_until_held(notes, queue, "T-001")
    notes.git("checkout", "-q", other)
    latch.open()
    assert queue.wait(120) == 0, queue.log.read_text()
    assert (notes.git("rev-parse", "HEAD"), outcomes(notes)) == (start, ["landed", "landed"])
    assert {"T-001", "T-002"} < set(notes.git("ls-tree", "--name-only", "main").split())


def test_a_branch_in_a_paused_rebase_is_not_moved_and_one_made_anew_holds_nothing(notes):
    stack(notes, "a")
    tip = notes.sh(
        "git -c sequence.editor='sed -i 1s/pick/edit/' rebase -qi main night > /dev/null; git rev-parse night"
    )
    assert "a git rebase is under way" in stack(notes, "b").stderr and notes.git("rev-parse", "night") == tip
    notes.sh("git rebase --abort; git checkout -q main; git branch -qD night; git branch night")
    assert outcomes(notes) == ["not landed", "not landed"]
    assert "does not hold the work of" in notes.hguard("apply", "night", expect=1).stderr
    notes.sh("hguard apply T-001; hguard apply T-002; hguard apply night")
    assert present(notes, "a", "b") == ["a", "b"]


def test_what_the_user_does_by_hand_shows_in_the_report(notes):
    for name in "ab":
        stack(notes, name, f"echo {name} >> notes.txt")
    stack(notes, "c", "sed -i s/a/c/ notes.txt")
    for step, outcome in {
        "git merge -q --squash night; git commit -qm squashed": "landed",
        "echo rewritten > notes.txt; git commit -qam later": "landed",
        "git reset -q --hard HEAD~2": "on branch",
        "git commit -qm other --allow-empty; git cherry-pick ..night; git branch -qD night": "landed",
    }.items():
        notes.sh(step)
        assert outcomes(notes) == [outcome] * 3, step
    notes.sh("git branch mine hguard/T-001; hguard clean; git gc -q --prune=now")
    assert (notes.git("branch", "--format=%(refname:short)"), outcomes(notes)) == ("main\nmine", ["landed"] * 3)


def test_a_branch_that_was_tried_elsewhere_can_still_be_brought_in(notes):
    stack(notes, "a")
    notes.sh("git checkout -qb trial; hguard apply night; git checkout -q main")
    assert "fast-forwarded main" in notes.hguard("apply", "night", expect=0).stdout and present(notes, "a")


def test_undo_takes_the_work_out_or_says_why_not(scratch):
    scratch.commit(WITH_RESULTS).git("branch", "before")
    scratch.run(f"{result('a')}; {FINISH}", expect=0)
    scratch.sh("hguard clean; git checkout -q before")
    assert "it landed on main" in scratch.hguard("undo", "T-001", expect=1).stderr and scratch.task()["applied"]
    scratch.sh("git checkout -q main; echo mine >> notes.txt")
    assert "the only copy of out/r" in scratch.hguard("undo", "T-001", expect=1).stderr
    scratch.sh("mv out/r ~; hguard undo T-001")
    assert (present(scratch, "a", "out/r"), outcomes(scratch)) == ([], ["undone"])
    scratch.hguard("apply", "T-001", expect=0)
    assert present(scratch, "a") and scratch.read("notes.txt") == "one\nmine\n"


def test_an_undo_that_would_break_a_later_task_needs_force(scratch):
    scratch.commit({".hermes.md": EVERY_TEST, "test-0": "true"}).run(f"{add('module')}; {DONE}", expect=0)
    scratch.run(f"echo cat module > test-1; {FINISH}", task="second", expect=0)
    assert "hguard undo T-001 --force" in scratch.hguard("undo", "T-001", expect=1).stderr and present(
        scratch, "module"
    )
    scratch.hguard("undo", "T-001", "--force", expect=0)
    assert not present(scratch, "module")


def test_no_branch_of_a_follow_up_holds_an_untracked_file(notes):
    notes.write({"diary": "private\n"}).run(f"echo more >> diary; git add -f diary; {NOTE}; {FINISH}", expect=0)
    again = f"grep more diary && {NOTE}; {FINISH}"
    notes.hguard("run", "T-001", "--feedback", "once more", "--", "bash", "-c", again, expect=0)
    assert notes.git("show", "hguard/T-002:notes.txt") == "one\nmore\nmore"
    assert "diary" not in notes.git("log", "--all", "--format=", "--name-only")


def test_work_that_mends_one_test_and_breaks_an_uncommitted_one_is_refused_by_name(scratch):
    shell_project(scratch, 2, {"wrong-1": "x"}).run(f"rm wrong-1; {add('new')}; {DONE}", "--no-apply", expect=0)
    scratch.write({"tests/test_mine.sh": "test ! -e new\n"})
    assert re.search(r"\(\S*test_mine\S* would fail", scratch.hguard("apply", expect=1).stderr)
    assert not present(scratch, "new")


def test_a_ticked_box_is_merged_with_an_uncommitted_line(notes):
    notes.commit({"tasks.md": "- [ ] a\n"}).write({"tasks.md": "- [ ] a\n- [x] mine\n"})
    notes.hguard("run", "--from=tasks.md", "--", "bash", "-c", f"echo '- [x] a' > tasks.md; {FINISH}", expect=0)
    assert (notes.read("tasks.md"), notes.git("show", "main:tasks.md")) == ("- [x] a\n- [x] mine\n", "- [x] a")


def test_an_untracked_file_that_cannot_be_read_is_no_obstacle():
    with Scratch("ordinary") as project:
        project.with_notes().sh("echo x > locked; chmod 0 locked")
        assert project.run(f"{NOTE}; {FINISH}", expect=0).task["applied"]


def test_the_same_words_say_that_they_resume_and_where_the_work_will_land(notes):
    notes.run("exit 1", "--onto=night", expect=1)
    assert re.search("resumes T-001.*on the branch night", notes.run(f"{NOTE}; {FINISH}", expect=0).stderr)


def test_merges_follow_the_projects_attributes_and_run_no_driver(notes):
    notes.commit({".gitattributes": "log merge=union\nnotes.txt merge=own\n", "log": "start\n"})
    notes.git("config", "merge.own.driver", f"touch {notes.home}/ran")
    for name in "ab":
        notes.run(f"echo {name} >> log; {FINISH}", "--no-apply", task=name, expect=0)
    assert notes.sh("(hguard apply T-001; hguard apply T-002) > /dev/null; cat log") == "start\na\nb"
    assert notes.sh("(hguard apply T-001; hguard undo T-001) > /dev/null; cat log") == "start\nb"
    notes.run(f"{NOTE}; {FINISH}", "--no-apply", task="c", expect=0)
    assert "conflicts" in notes.commit({"notes.txt": "mine\n"}).hguard("apply", "T-003", expect=1).stderr
    assert not (notes.home / "ran").exists()


def test_a_branch_can_be_named_wherever_a_task_can(notes):
    for name in "ab":
        stack(notes, name)
    assert re.findall(r"(?m)^\+(\w)$", notes.hguard("diff", "night", expect=0).stdout) == ["a", "b"]
    assert "2 tasks are on the branch night" in notes.hguard("status", "night", expect=0).stdout
    assert len(json.loads(notes.hguard("status", "night", "--json", expect=0).stdout)["tasks"]) == 2
    notes.hguard("checkout", "night", expect=0)
    assert notes.read("../my project-night/b") == "b\n"
    assert "neither a task nor a branch" in notes.hguard("diff", "day", expect=2).stderr


def test_a_landing_says_what_to_run(notes):
    notes.commit({"manage.py": "", "web/package.json": "{}", "web/package-lock.json": "{}"})
    stack(
        notes,
        "a",
        "mkdir -p shop/migrations; echo x = 1 > shop/migrations/0001_a.py; echo '{ }' > web/package-lock.json",
    )
    said = notes.hguard("apply", "night", expect=0).stdout
    assert "Now run: (cd web && npm install)\nNow run: python manage.py migrate" in said
    assert "Since T-001 landed, run once: python manage.py migrate" in notes.hguard("report", expect=0).stdout


def test_a_lent_file_is_no_work(notes):
    result = notes.commit({".gitignore": ".env\n"}).write({".env": "A=b\n"}).run("sleep 1.5", "--lend=.env", expect=1)
    assert not result.task["worked"] and "Changed" not in result.stderr


def test_a_pull_request_holds_its_task_alone_or_names_what_that_began_from(scratch):
    scratch.commit({".hermes.md": EVERY_TEST, "test-0": "true"})
    scratch.sh("git init -q --bare ~/remote.git; git remote add origin ~/remote.git; git push -q origin main")
    for name, script in {"a": None, "b": None, "c": "echo cat b > test-c", "d": None}.items():
        stack(scratch, name, script)
    scratch.sh(f"echo unpushed > mine; {COMMIT}")
    said = scratch.hguard("pr", "T-003", expect=1).stderr
    assert "began from T-001, T-002, " in said and "hguard pr night" in said
    scratch.write({"bin/gh": "#!/bin/sh\n"}, scratch.home)
    for _ in range(2):
        scratch.hguard("pr", "T-004", expect=0, env={"PATH": f"{scratch.home}/bin:{scratch.env['PATH']}"})
    assert scratch.sh("cd ~/remote.git; git diff --name-only main hguard/T-004; git branch | wc -l") == "d\n2"
    assert "1 task" in next(scratch.state.glob("projects/*/pull-request.md")).read_text()


def test_an_undo_leaves_what_the_user_or_another_task_has_added_too(notes):
    for name in "ab":
        notes.run(f"touch both; {NOTE}; echo {name} > {name}; {FINISH}", "--no-apply", task=name, expect=0)
    notes.sh("echo more >> notes.txt; hguard apply T-001; hguard apply T-002; hguard undo T-001")
    assert (present(notes, "a", "b", "both"), outcomes(notes)) == (["b", "both"], ["undone", "landed"])
    notes.sh("hguard undo T-002")
    assert (present(notes, "a", "b"), notes.read("notes.txt")) == ([], "one\nmore\n")


def test_work_from_a_merged_branch_is_undone_on_the_trunk(notes):
    notes.sh("git checkout -qb feature")
    notes.run(f"{NOTE}; {FINISH}", expect=0)
    notes.sh("git checkout -q main; git merge -q feature; hguard undo T-001")
    assert (notes.read("notes.txt"), outcomes(notes)) == ("one\n", ["undone"])


def test_a_nights_work_that_the_user_reverts_is_undone_and_can_be_applied_again(notes):
    notes.run(f"{NOTE}; {FINISH}", "--onto=night", expect=0)
    notes.sh("hguard apply night; git revert --no-edit HEAD")
    assert outcomes(notes) == ["undone"]
    notes.sh("hguard apply T-001; grep more notes.txt")


def test_a_branchs_pull_request_names_all_that_it_holds_and_a_failed_push_waives_nothing(scratch):
    scratch.commit({".hermes.md": EVERY_TEST, "test-0": "true"})
    scratch.sh("git init -q --bare ~/remote.git; git remote add origin ~/remote.git; git push -q origin main")
    scratch.run(f"echo a > a; {FINISH}", task="a", expect=0)
    stack(scratch, "b", "echo cat a > test-b")
    in_one_second = "export GIT_AUTHOR_DATE='@1700000000 +0000' GIT_COMMITTER_DATE='@1700000000 +0000'"
    scratch.write({"bin/git": f'#!/bin/sh\n{in_one_second}\nexec /usr/bin/git "$@"\n'}, scratch.home)
    scratch.env["PATH"] = f"{scratch.home}/bin:{scratch.env['PATH']}"
    scratch.sh("mv ~/remote.git ~/away; ! hguard pr T-002 --force; mv ~/away ~/remote.git")
    assert "began from T-001" in scratch.hguard("pr", "T-002", expect=1).stderr
    scratch.hguard("pr", "night")
    assert "2 tasks" in next(scratch.state.glob("projects/*/pull-request.md")).read_text()
    scratch.hguard("undo", "T-001", expect=0)
    assert "still holds T-001" in scratch.hguard("pr", "night", expect=1).stderr
