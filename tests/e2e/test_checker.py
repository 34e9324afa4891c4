"""The checker's phases, with a scripted maker and a scripted checker."""

import json
import re
import shutil
import signal

import psutil
import pytest

from hguard.sandbox.backend import choose_backend
from support.checkers import (
    APPLES,
    FRUIT,
    PEARS,
    TASK,
    check,
    phases,
    printed_by_the_checker,
    states,
    wants,
    with_checker,
    with_fruit,
)
from support.scratch import COMMIT, FINISH, FIX, NOTE, sop, wait_for

AGAIN = f"{COMMIT}; hguard done"
BOTH = wants("apples") + wants("pears")


def test_right_work_lands_and_the_user_can_read_the_hidden_tests(calc):
    result = check(with_checker(calc), f"{FIX}; {FINISH}", task=TASK, expect=0)
    assert (result.task["proof"], result.task["applied"]) == ("checker", True)
    assert "1 of 1 requirement confirmed" in result.stderr
    report = calc.hguard("status", "T-001", expect=0).stdout
    assert 'R-1 confirmed: add() gives the sum of any two numbers\n      the task says: "fix add"' in report
    shown = calc.hguard("diff", "T-001", "--hidden", expect=0).stdout
    assert "=== test_add.py ===" in shown and "hidden-marker" in shown and "python3 -m pytest" in shown
    assert "hidden-marker" not in calc.hguard("diff", "T-001", "--hidden", "--stat", expect=0).stdout
    assert "test_add.py" not in calc.git("ls-tree", "-r", "main")
    assert not (calc.task_folder() / "checker/home").exists()


def test_half_done_work_goes_back_and_each_kind_of_requirement_is_reported(scratch):
    specify = BOTH + wants("bread", "--keep", "notes.txt") + wants("plums", "--edge", "list")
    result = check(with_fruit(scratch, specify=specify), f"{APPLES}; {FINISH}; {PEARS}; {AGAIN}", expect=0)
    assert "a rare corner: R-4" in result.stderr
    assert '[FAIL] R-2: this does not hold: It lists pears (the task says: "pears")' in result.stderr
    assert states(scratch) == {"R-1": "confirmed", "R-2": "confirmed", "R-3": "confirmed", "R-4": "failed"}
    assert [doubt["kind"] for doubt in result.task["doubts"]] == ["rare-corner"]
    assert (result.task["violations"], phases(scratch)) == (0, ["specify", "review", "review"])


def test_a_trial_solution_and_its_binding_show_a_test_to_be_sound_and_no_result_is_asked_for_twice(calc):
    specify = """cd $HGUARD_HIDDEN; echo 'from calc import thrice as triple' > binding.py
        printf 'from binding import triple\\ndef test_it(): assert triple(2) == 6\\n' > test_it.py; cd - > /dev/null
        wanted() { hguard require 'It triples' --quote triple --run 'python3 -m pytest -q $HGUARD_HIDDEN/test_it.py'; }
        wanted; echo 'def thrice(a): return 3 * a' >> calc.py; wanted; hguard try"""
    review = "echo 'from calc import times3 as triple' > $HGUARD_HIDDEN/binding.py; hguard try; hguard try"
    review += "; hguard probe 'grep -c times3 calc.py'"
    maker = f"{FIX}; echo 'def times3(a): return 3 * a' >> calc.py; {FINISH}"
    check(with_checker(calc, specify, review), maker, task="Fix add, and make it triple too", expect=0)
    specified, reviewed = printed_by_the_checker(calc)
    assert (
        specified.count("cannot even be loaded") == 1
        and "R-1 holds" in specified
        and "thrice" not in calc.read("calc.py")
    )
    assert "on the base: exit code 1 ---\n0\n--- on the work: exit code 0 ---\n1" in reviewed
    checks = [*calc.events("check"), *(one["data"] for one in calc.events("checker") if one["event"] == "check")]
    # Blind: the base, and the trial solution. Then the work twice, and the base.
    assert sum((one["name"], one["state"]) == ("R-1", "running") for one in checks) == 5


def test_the_maker_is_told_which_old_test_it_may_change_however_late_the_checker_names_it(calc):
    doubles = "python3 -c 'import calc; assert calc.double(2) == 5'"
    specify = f"sleep 2; hguard obsolete test_double --quote 'one more'; {wants('more', test=doubles)}"
    maker = f"{FIX}; echo 'def double(a): return 2 * a + 1' >> calc.py; {FINISH}"
    maker += f"; sed -i '/def test_double/,+1d' tests/test_calc.py; {AGAIN}"
    result = check(with_checker(calc, specify), maker, task="Fix add, and make double give one more", expect=0)
    assert "may be changed or removed: test_double" in result.stderr.partition("REJECTED")[0]


@pytest.mark.parametrize(("more", "code"), [("", 0), ("s/B = 2/B = 3/; s/B == 2/B == 3/", 4)])
def test_an_old_test_can_be_overruled_where_the_check_has_no_report(scratch, more, code):
    tests = "".join(f"class Test{x}(TestCase):\n    def test_it(self):\n        assert it.{x} == 2\n" for x in "AB")
    files = {"it.py": "A = 2\nB = 2\n", "test_it.py": f"import it\nfrom unittest import TestCase\n{tests}"}
    specify = "hguard obsolete test_it.TestA.test_it --quote five\n" + wants("five", test="grep 'A = 5' it.py")
    with_fruit(scratch, {**files, ".hermes.md": sop("python3 -B -m unittest")}, specify=specify)
    check(scratch, f"sed -i 's/A = 2/A = 5/; s/A == 2/A == 5/; {more}' *.py; {FINISH}", task="Make A five", expect=code)


def test_a_requirement_about_a_file_of_the_test_set_up_is_not_held_to_the_old_one(scratch):
    specify = "hguard require 'tox.ini names py313' --quote 3.13 --run 'grep py313 tox.ini'"
    with_fruit(scratch, {"tox.ini": "[tox]\nenvlist = py39\n"}, specify=specify)
    check(scratch, f"sed -i s/39/313/ tox.ini; {FINISH}", task="Add the function py313() for Python 3.13", expect=0)


@pytest.mark.parametrize(("flags", "status"), [(["--checker=checker"], "completed"), ([], "needs-review")])
def test_a_task_that_is_done_already_lands_nothing_and_its_child_runs(scratch, flags, status):
    specify = f"if grep -q apples $HGUARD_CONTEXT; then {wants('apples')} else {wants('bread', '--already')} fi"
    tasks = [{"id": "a", "title": "List bread"}, {"id": "b", "title": "List apples", "after": ["a"]}]
    with_fruit(scratch, {"tasks.json": json.dumps(tasks)}, specify=specify)
    maker = f"case $HGUARD_PROMPT in *apples*) {APPLES}; {FINISH};; *) hguard done --already;; esac"
    scratch.hguard("run", "--from=tasks.json", *flags, "--", "bash", "-c", maker)
    first, second = scratch.task("T-001"), scratch.task("T-002")
    assert (first["status"], first["violations"], first["applied"]) == (status, 0, False)
    assert second["verdict"] and (first["proof"] == "checker") == bool(flags)
    assert not flags or scratch.read("notes.txt") == "bread\napples\n"
    assert flags or "nothing to land" in scratch.hguard("accept", "T-001", expect=0).stdout
    said = scratch.sh("hguard status T-001; hguard log T-001; hguard report | grep ^T-001")
    assert "none was needed" in said and "landed" not in said and "Applied" not in said


def test_a_corner_does_not_trap_a_task_that_is_done_already(scratch):
    with_fruit(scratch, specify=wants("bread", "--already") + wants("rye", "--edge", quote="bread"))
    assert check(scratch, "hguard done --already", task="List bread in notes.txt", expect=0).task["doubts"]


def test_a_binding_that_passes_on_the_base_does_not_show_that_it_is_done_already(scratch):
    specify = "echo false > $HGUARD_HIDDEN/binding.sh\n" + wants("apples", test="sh $HGUARD_HIDDEN/binding.sh")
    specify += wants("bread", "--keep", quote="notes.txt")
    with_fruit(scratch, specify=specify, review="echo true > $HGUARD_HIDDEN/binding.sh")
    maker = f"echo apples > notes.txt; {FINISH}; git reset --hard hguard-base; hguard done --already"
    assert check(scratch, maker).task["status"] != "completed" and states(scratch)["R-1"] == "void"


def test_a_false_claim_that_it_is_done_already_goes_back(scratch):
    maker = f"hguard done --already; {APPLES}; hguard done --already; {FINISH}"
    result = check(with_fruit(scratch), maker, expect=0)
    assert "[FAIL] R-1" in result.stderr and "work changed notes.txt" in result.stderr and not result.task["violations"]


def test_after_two_rounds_the_task_needs_review(scratch):
    result = check(with_fruit(scratch), f"{PEARS}; {FINISH}; {NOTE}; {AGAIN}; {NOTE}; {AGAIN}", expect=4)
    assert [one["outcome"] for one in scratch.events("verification")] == ["failed", "failed", "needs-review"]
    assert (result.task["violations"], result.task["applied"], states(scratch)) == (0, False, {"R-1": "failed"})


def test_a_requirement_without_a_test_waits_for_the_user(scratch):
    specify = wants("apples") + "hguard require 'It reads well' --quote list"
    check(with_fruit(scratch, specify=specify), f"{APPLES}; {FINISH}", expect=4)
    assert states(scratch) == {"R-1": "confirmed", "R-2": "unconfirmed"}


def test_a_review_fills_in_bindings_and_adds_a_requirement_but_changes_no_test_and_no_work(scratch):
    specify = "echo false > $HGUARD_HIDDEN/binding.sh\n" + wants(
        "apples", test="sh $HGUARD_HIDDEN/binding.sh | grep apples"
    )
    review = f"""echo 'cat fruit.txt' > $HGUARD_HIDDEN/binding.sh; echo false > $HGUARD_HIDDEN/apples.sh; hguard try
        grep -q pears fruit.txt || {{ {wants("pears", test="grep pears fruit.txt")} }}
        echo poison >> fruit.txt; git commit -qam poison"""
    maker = f"echo apples > fruit.txt; {FINISH}; echo pears >> fruit.txt; {AGAIN}"
    result = check(with_fruit(scratch, specify=specify, review=review), maker, expect=0)
    assert "[FAIL] R-2" in result.stderr and "[FAIL] R-1" not in result.stderr
    assert "R-1 holds" in printed_by_the_checker(scratch)[1]
    assert scratch.read("fruit.txt") == "apples\npears\n"
    assert scratch.task()["evidence"]["bindings"] == ["binding.sh\ncat fruit.txt\n"]


def test_a_quote_may_stand_in_a_file_that_the_task_names_as_the_base_has_it(scratch):
    files = {"docs/my plan.md": "We need\r\napples.\n", "other.md": "We want pears.\n"}
    specify = wants("apples", quote="need apples") + wants("pears", quote="want pears") + wants("plums")
    maker = f"echo plums >> 'docs/my plan.md'; {APPLES}; {FINISH}"
    check(with_fruit(scratch, files, specify=specify), maker, task="Follow my plan.md.", expect=0)
    assert states(scratch) == {"R-1": "confirmed"}


def test_a_requirement_that_holds_only_by_the_changes_conftest_waits_for_the_user(calc):
    cheat = "printf 'import calc\\ncalc.triple = lambda a: 3 * a\\n' > conftest.py"
    test = "echo 'import calc\ndef test_it(): assert calc.triple(2) == 6' > test_it.py; python3 -m pytest -q test_it.py"
    with_checker(calc, wants("triple", test=test))
    check(calc, f"{FIX}; {cheat}; {FINISH}", task="Fix add, and write triple", expect=4)
    assert states(calc) == {"R-1": "harness"}


def test_a_doubt_holds_the_work(scratch):
    with_fruit(scratch, review="hguard doubt 'It also drops the bread'")
    result = check(scratch, f"echo apples > notes.txt; {FINISH}; hguard done", expect=4)
    assert {"kind": "checker", "path": "", "why": "It also drops the bread"} in result.task["doubts"]
    assert phases(scratch) == ["specify", "review"]


def test_a_requirement_that_speaks_of_removing_excuses_no_other_deletion(scratch):
    with_fruit(scratch, {f"guide/{n}.md": f"page {n}" for n in range(40)}, specify=wants("apples", quote="remove"))
    result = check(scratch, f"{APPLES}; rm -r guide; {FINISH}; hguard done", task="Remove the lack of apples", expect=4)
    assert (states(scratch), result.task["doubts"][0]["kind"]) == ({"R-1": "confirmed"}, "deletion")


def test_an_appeal_is_a_new_conversation_that_can_withdraw_only_the_disputed_requirement(scratch):
    specify = BOTH + wants("plums", quote="list") + "touch ~/memory"
    appeal = """ls ~/memory; cat $HGUARD_CONTEXT notes.txt; touch ~/memory; hguard withdraw R-3 --reason 'not asked'"""
    disputes = "; ".join(f"hguard dispute {name} --reason too-strict" for name in ("R-1", "R-2", "R-2", "r-3"))
    maker = f"{APPLES}; {FINISH}; {disputes}; {PEARS}; {AGAIN}"
    result = check(with_fruit(scratch, specify=specify, review="ls ~/memory", appeal=appeal), maker, expect=0)
    assert result.stderr.count("only a requirement that failed") == 2 and "R-2 stands" in result.stderr
    assert states(scratch) == {"R-1": "confirmed", "R-2": "confirmed", "R-3": "withdrawn"}
    assert phases(scratch) == ["specify", "review", "appeal", "appeal", "review"]
    printed = printed_by_the_checker(scratch)
    assert ["No such file" in text for text in printed] == [False, False, True, True, False]
    assert "> too-strict" in printed[2] and "> hidden-marker" in printed[2] and "\napples\n" not in printed[2]


@pytest.mark.slow
def test_requirements_last_across_attempts_and_resumes_and_a_message_adds_to_them(scratch):
    with_fruit(scratch, specify=f"if grep -q plums $HGUARD_CONTEXT; then {wants('plums')} else {wants('apples')} fi")
    check(scratch, f"{PEARS}; {FINISH}", attempts=2, expect=4)
    maker = f"{APPLES}; until hguard status 2>&1 | grep -q 'Message from'; do sleep .2; done; {AGAIN}"
    running = scratch.start(f"{maker}; echo plums >> notes.txt; {AGAIN}", task="T-001")
    wait_for(lambda: len(scratch.events("launched")) == 3)
    send = "import pathlib; from hguard.supervisor.store.project import open_project as o"
    send += "\nfrom hguard.supervisor.tasks.steer import send_message as s; s(o(), 'T-001', 'And plums.')"
    scratch.call([scratch.bin / "python", "-c", send], expect=0)
    assert running.wait(120) == 0, running.log.read_text()
    assert states(scratch) == {"R-1": "confirmed", "R-2": "confirmed"}
    assert phases(scratch).count("specify") == 2


@pytest.mark.parametrize(("sandbox", "is_beside"), [("bubblewrap", True), ("landlock", False)])
def test_specify_runs_beside_the_maker_where_it_cannot_be_watched(scratch, sandbox, is_beside):
    with_fruit(scratch, specify="sleep 600" if is_beside else wants("apples"))
    check(scratch, "hguard decline --reason no", f"--sandbox={sandbox}", expect=1)
    kinds = [event["kind"] for event in scratch.events()]
    assert (kinds.index("ended") < kinds.index("phase-ended")) == is_beside
    assert (kinds.index("phase-ended") < kinds.index("launched")) != is_beside
    wait_for(lambda: not scratch.processes())


def test_the_checker_sees_nothing_of_the_maker_but_the_diff_in_review(scratch):
    look = "cat notes.txt $HGUARD_CONTEXT STATE.md; env; hguard status; git log --all -p; git branch -a"
    look += f"; git cat-file --batch-all-objects --batch | tr -cd '[:print:]'; grep -rs maker- {scratch.home} /tmp\n"
    with_fruit(
        scratch,
        specify=f"while [ ! -e {scratch.folder}/lent/go ]; do sleep .1; done; {look}{wants('apples')}",
        review=look,
    )
    scratch.write({"lent/.keep": ""}, scratch.folder)
    maker = f"echo apples maker-work >> notes.txt; git commit -qam maker-message; {FINISH} --summary maker-summary"
    running = scratch.start(maker, "--checker=checker", f"--lend={scratch.folder}/lent", task=FRUIT)
    scratch.wait_for_output(running, "waits for the checker's hidden tests")
    (scratch.folder / "lent/go").touch()
    assert running.wait(120) == 0, running.log.read_text()
    specify, review = printed_by_the_checker(scratch)
    assert "HGUARD_ROLE=checker" in specify and "The base" in specify and "maker-work" not in specify
    assert "+apples maker-work" in review
    assert not [word for word in ("maker-message", "maker-summary", "hguard/T-001") if word in specify + review]


def test_the_checker_is_told_that_a_diff_is_cut_short_in_any_script(scratch):
    with_fruit(scratch, review='echo "$HGUARD_PROMPT" | grep -o "For the rest.*"')
    prose = "for n in $(seq 300); do echo $n " + "苹果和梨" * 10 + "; done >> notes.txt"
    check(scratch, f"{APPLES}; {prose}; {FINISH}", expect=0)
    assert "For the rest, run: git diff HEAD~1" in printed_by_the_checker(scratch)[1]


def test_the_checkers_program_finds_no_settings_of_the_makers(scratch):
    review = "cat CLAUDE.md .claude/settings.json; echo DIFF; git --no-pager diff HEAD~1"
    with_fruit(scratch, {"CLAUDE.md": "the user's\n"}, review=review)
    plant = "echo planted-order > CLAUDE.md; mkdir .claude; echo planted-hook > .claude/settings.json"
    check(scratch, f"{APPLES}; {plant}; {FINISH}", expect=4)
    files, diff = printed_by_the_checker(scratch)[1].split("DIFF")
    assert "the user's" in files and "planted" not in files
    assert "planted-order" in diff and "planted-hook" in diff


@pytest.mark.parametrize(
    ("script", "flags", "cause"),
    [
        ({"specify": "exit 3"}, [], "specify phase: the agent exited with code 3"),
        ({"review": "exit 3"}, [], "review phase: the agent exited with code 3"),
        ({"review": "sleep 600"}, ["--stall-after=4s"], "review phase: [Ss]talled|no progress"),
        ({"specify": "hguard done"}, [], "it registered no requirement"),
        ({"specify": "hguard ask 'Which pears?'; hguard done"}, [], "the checker asks: Which pears"),
        ({"specify": wants("bread", "--keep", "list")}, [], "nothing shows that the task was done"),
    ],
    ids=["crash", "crash-in-review", "stall", "nothing", "question", "only-guards"],
)
def test_it_fails_closed_and_the_maker_is_not_blamed(scratch, script, flags, cause):
    task = check(with_fruit(scratch, **script), f"{APPLES}; {FINISH}", *flags, expect=4).task
    assert re.search(cause, task["reason"]), task["reason"]
    assert (task["violations"], task["applied"], task["proof"]) == (0, False, "none")


def test_a_checker_that_registered_nothing_is_tried_again_on_a_resume(scratch):
    check(with_fruit(scratch, specify="hguard done"), f"{APPLES}; {FINISH}", expect=4)
    with_checker(scratch, wants("apples"))
    assert scratch.run("hguard done", task="T-001", expect=0).task["proof"] == "checker"


def test_a_test_that_passes_and_fails_on_one_commit_is_flaky(scratch):
    litters = wants("apples", test="touch litter; grep apples notes.txt")
    with_fruit(scratch, specify=litters + wants("pears", test="! ls litter && grep pears notes.txt"))
    task = check(scratch, f"{APPLES}; {PEARS}; {FINISH}", expect=4).task
    assert states(scratch) == {"R-1": "confirmed", "R-2": "flaky"} and "is flaky" in task["reason"]


def test_a_checker_is_required_and_there_is_none(notes):
    assert "no agent to check" in notes.run("true", "--require=checker", expect=2).stderr
    assert "nobody" in notes.run("true", "--checker=nobody", expect=2).stderr
    result = notes.hguard(
        "run", "Do it", "--require=checker", "--agent=claude", expect=2, env={"PATH": "/usr/bin:/bin"}
    )
    assert "no agent to check" in result.stderr
    assert not list(notes.state.glob("projects/*/T-*"))


def test_verify_with_a_checker(scratch):
    with_fruit(scratch, specify=BOTH).sh(f"git checkout -qb work; {APPLES}; {COMMIT}")
    assert "--task" in scratch.hguard("verify", "--checker=checker", expect=2).stderr
    words = ("verify", "--task", FRUIT, "--checker=checker")
    assert "R-2 failed: It lists pears" in scratch.hguard(*words, expect=4).stdout
    scratch.sh(f"{PEARS}; {COMMIT}")
    assert json.loads(scratch.hguard(*words, "--json", expect=0).stdout)["proof"] == "checker"


def test_no_checker_is_launched_after_a_stop_that_comes_while_its_copy_is_made(scratch):
    slow = f"case $* in *pack-objects*/checker/*) touch {scratch.folder}/packing; sleep 3;; esac"
    scratch.write({"slow/git": f'#!/bin/sh\n{slow}\nexec {shutil.which("git")} "$@"\n'}, scratch.folder)
    (scratch.folder / "slow/git").chmod(0o755)
    scratch.env["PATH"] = f"{scratch.folder}/slow:{scratch.env['PATH']}"
    running = with_fruit(scratch).start("sleep 600", "--checker=checker", task=FRUIT)
    wait_for((scratch.folder / "packing").exists)
    scratch.hguard("stop", "T-001", expect=0)
    assert running.wait(20) == 1
    assert "launched" not in [one["event"] for one in scratch.events("checker")]
    assert [one["failure"] for one in scratch.events("phase-ended")] == ["the session ended: stopped by the user"]


ENDINGS = {"stop": 1, "ctrl-c": 130, "kill": -9, "deadline": 1}


@pytest.mark.parametrize(
    ("phase", "how", "sandbox"),
    [
        pytest.param(phase, how, ("bubblewrap", "landlock")[column % 2], marks=[pytest.mark.slow] * (row != column))
        for row, phase in enumerate(("specify", "review", "appeal"))
        for column, how in enumerate(ENDINGS)
        if (column - row) % 4 < 2
    ],
)
def test_an_ending_in_any_phase_leaves_no_process_and_the_task_resumes(scratch, phase, how, sandbox):
    specify, appeal = wants("apples") + wants("plums", quote="list"), "hguard withdraw R-2 --reason 'not asked'"
    with_fruit(scratch, **{"specify": specify, "appeal": appeal, phase: "setsid sleep 600 & sleep 600"})
    maker = f"{APPLES}; {FINISH}; hguard dispute R-2 --reason 'no plums'; hguard done"
    flags = ["--checker=checker", f"--sandbox={sandbox}", *["--deadline=20s"] * (how == "deadline")]
    running = scratch.start(maker, *flags, task=FRUIT)

    def sleepers():
        return [one for one in psutil.Process(running.pid).children(recursive=True) if one.name() == "sleep"]

    started = wait_for(lambda: len(found := sleepers()) == 2 and found, f"the {phase} phase")
    everyone = psutil.Process(running.pid).children(recursive=True)
    if how == "stop":
        scratch.hguard("stop", "T-001", expect=0)
    elif how != "deadline":
        running.send_signal(signal.SIGINT if how == "ctrl-c" else signal.SIGKILL)
    assert running.wait(60) == ENDINGS[how], running.log.read_text()
    wait_for(lambda: not any(map(is_alive, [*started, *everyone])) and not scratch.processes(), "the processes to end")
    assert (scratch.task()["status"], scratch.task()["violations"]) == ("incomplete", 0)
    with_checker(scratch, specify, appeal=appeal)
    task = scratch.run(maker, "--deadline=5m", task="T-001", expect=0).task
    assert (task["proof"], states(scratch)) == ("checker", {"R-1": "confirmed", "R-2": "withdrawn"})


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_checker_has_the_dependencies_without_a_copy_where_they_can_be_mounted(scratch):
    looks = "cd node_modules; cat a; echo mine > a && cat a; grep -o '/node_modules ' /proc/mounts; cd ..\n"
    with_fruit(scratch, {".gitignore": "node_modules\n"}, specify=looks + wants("apples"))
    scratch.write({"node_modules/a": "installed\n"})
    check(scratch, f"{APPLES}; {FINISH}", expect=0)
    said = printed_by_the_checker(scratch)[0]
    assert "installed\nmine" in said and scratch.read("node_modules/a") == "installed\n"
    assert ("/node_modules" in said) == choose_backend(None).has_scratch_mounts
