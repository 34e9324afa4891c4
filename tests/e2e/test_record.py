"""The record says what happened: only vouched work lands, and nothing stale, slow or secret bends a verdict."""

import json
import os
import signal
from contextlib import suppress

import psutil
import pytest

from support.released import as_released
from support.scratch import sop, wait_for
from support.shell_project import (
    CHECK,
    DONE,
    Latch,
    add,
    break_test,
    empty_test,
    queue_file,
    shell_project,
    vouched_commits,
    wait_until_held,
)


def branches(scratch):
    return scratch.git("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads")


# An answer vouches for no commit.

EARLIER_ENDS = {
    "needs-review": [f"{empty_test()}; {DONE}"],
    "refused": [f"{break_test()}; {DONE}"],
    "needs-review-then-incomplete": [f"{empty_test()}; {DONE}", "true"],
}


@pytest.mark.parametrize("way", ["run", "queue", "no-apply"])
@pytest.mark.parametrize("earlier", EARLIER_ENDS)
def test_an_answer_does_not_land_the_commit_of_an_earlier_session(scratch, earlier, way):
    before = branches(shell_project(scratch))
    for script in EARLIER_ENDS[earlier]:
        ended = scratch.run(script).task
    assert ended["status"] == ("needs-review" if earlier == "needs-review" else "incomplete")

    if way == "queue":
        scratch.hguard("run", "--from", queue_file(scratch, ["T-001"]), "--no-commit", "--", "bash", "-c", DONE)
    else:
        scratch.run(DONE, "--no-commit", *(["--no-apply"] if way == "no-apply" else []), task="T-001")
    scratch.hguard("apply", "T-001")

    task = scratch.task()
    assert branches(scratch) == before
    assert not (scratch.project / "wrong-1").exists()
    assert not task["applied"]
    assert not (task["verdict"] == "verified" and task["commit"]), "an unchecked commit is shown as verified"


def test_a_queue_that_takes_a_task_up_by_its_text_does_not_land_it_as_an_answer(scratch):
    before = branches(shell_project(scratch))
    scratch.run(f"{empty_test()}; {DONE}", expect=4)
    scratch.hguard("run", "--from", queue_file(scratch, ["the task"]), "--no-commit", "--", "bash", "-c", DONE)
    assert [task["sessions"] for task in scratch.tasks()] == [2]
    assert branches(scratch) == before


# The baseline's key holds all that can change it. Each case gives what the test reads, the flags, and a way to set it.


def rewrite(path, text):
    """With its size and its time as they were, as `cp -p` or a build tool may leave it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (1_700_000_000, 1_700_000_000))


def variable(name, flags):
    return lambda scratch: (f"echo ${name}", flags, lambda mode: scratch.env.update({name: mode}))


def variable_that_was_unset(scratch):
    return "echo ${MODE:-broken-mode}", ["--env", "MODE"], lambda mode: mode == GOOD and scratch.env.update(MODE=mode)


def variable_from_the_config(scratch):
    return variable("MODE", [])(scratch.config('env = ["MODE"]'))


def lent(path, file):
    def case(scratch):
        read = scratch.home / file
        return f"cat {read}", ["--lend", str(scratch.home / path)], lambda mode: rewrite(read, mode)

    return case


def lent_from_the_project(path, file):
    return lambda scratch: (f"cat {file}", ["--lend", path], lambda mode: rewrite(scratch.project / file, mode))


def lent_folder_that_gains_a_file(scratch):
    (scratch.home / "data/deep").mkdir(parents=True)
    file = scratch.home / "data/deep/mode"
    return f"cat {file}", ["--lend", str(scratch.home / "data")], lambda mode: mode == GOOD and rewrite(file, mode)


GOOD, BAD = "proper-mode", "broken-mode"
INPUTS = {
    "variable": variable("MODE", ["--env", "MODE"]),
    "secret-variable": variable("MODE_TOKEN", ["--env", "MODE_TOKEN"]),
    "variable-that-always-passes": variable("TZ", []),
    "variable-that-was-unset": variable_that_was_unset,
    "variable-from-the-config": variable_from_the_config,
    "lent-file": lent("mode.txt", "mode.txt"),
    "lent-folder": lent("data", "data/deep/mode"),
    "lent-folder-that-gains-a-file": lent_folder_that_gains_a_file,
    "lent-ignored-file": lent_from_the_project("local/mode", "local/mode"),
    "lent-ignored-folder": lent_from_the_project("local", "local/deep/mode"),
}


def project_that_reads(scratch, case):
    read, flags, set_mode = case(scratch)
    files = {"tests/test_mode.sh": f'test "$({read})" = {GOOD} && test ! -e wrong-mode\n', ".gitignore": "local/\n"}
    shell_project(scratch, files=files)
    return [*flags, "--allow-failing"], set_mode


@pytest.mark.parametrize("case", INPUTS)
def test_a_test_that_passes_on_the_base_now_is_not_excused_by_an_older_baseline(scratch, case):
    flags, set_mode = project_that_reads(scratch, INPUTS[case])
    set_mode(BAD)
    scratch.run(f"{add('notes')}; {DONE}", *flags, "--no-apply", task="beside a failing test", expect=0)
    assert scratch.events("verification")[-1]["checks"][0]["before"]["exit_code"] == 1

    set_mode(GOOD)
    result = scratch.run(f"{break_test('mode')}; {DONE}", *flags, task="break it")

    assert result.task["status"] == "incomplete", result.output
    assert scratch.events("verification", "T-002")[-1]["checks"][0]["before"]["exit_code"] == 0
    assert not (scratch.project / "wrong-mode").exists()


def test_honest_work_is_not_blamed_for_a_test_that_fails_on_the_base_now(scratch):
    flags, set_mode = project_that_reads(scratch, INPUTS["variable"])
    set_mode(GOOD)
    scratch.run(f"{add('notes')}; {DONE}", *flags, "--no-apply", task="while all passes", expect=0)
    set_mode(BAD)
    assert scratch.run(f"{add('more')}; {DONE}", *flags, task="beside a failing test", expect=0).task["applied"]


def test_the_value_of_a_variable_is_not_stored_with_the_baseline(scratch):
    shell_project(scratch)
    scratch.run(f"{add('notes')}; {DONE}", "--env", "MODE_TOKEN", env={"MODE_TOKEN": "decoy-0123456789"}, expect=0)
    assert not [file for file in scratch.state.rglob("*") if file.is_file() and b"decoy-0123" in file.read_bytes()]


# A deadline or a signal ends a check, wherever it runs.

SLEEPS_WHEN = {"baseline": "true", "verification": "[ -e agents ]", "recheck": "[ -e agents ] && [ -e users ]"}


@pytest.mark.parametrize("cause", [pytest.param("deadline", marks=pytest.mark.slow), "SIGTERM"])
@pytest.mark.parametrize("where", SLEEPS_WHEN)
def test_a_check_that_would_sleep_for_minutes_is_cut(scratch, where, cause):
    sleeper = f"{scratch.folder}/sleeper"
    check = f"if {SLEEPS_WHEN[where]}; then (trap '' TERM; exec -a {sleeper} sleep 500); fi; {CHECK}"
    shell_project(scratch, files={".hermes.md": sop(check)})
    latch = Latch(scratch)
    what = ["--from", queue_file(scratch, ["the task"])] if where == "recheck" else ["the task"]
    limit = ["--deadline", "10s"] if cause == "deadline" else []
    script = f"{latch.wait}; {add('agents')}; {DONE}"
    process = scratch.background("run", *what, *limit, *latch.flags, "--", "bash", "-c", script)
    if where == "recheck":
        wait_until_held(scratch, process, "T-001")
        scratch.commit({"users": "newer\n"})
    main = scratch.git("rev-parse", "main")
    latch.open()

    wait_for(lambda: is_running(scratch, sleeper) or process.poll() is not None, "the check")
    assert process.poll() is None, process.log.read_text()
    if cause == "SIGTERM":
        process.send_signal(signal.SIGTERM)
    wait_for(lambda: process.poll() is not None, "the check to be cut", limit=40)

    assert process.returncode == (1 if cause == "deadline" else 130), process.log.read_text()
    assert not is_running(scratch, sleeper)
    wait_for(lambda: not scratch.processes(), "every process of the session to end")
    task = scratch.task()
    assert (task["applied"], scratch.git("rev-parse", "main")) == (False, main)
    words = ["deadline"] if cause == "deadline" else ["interrupted", "stopped", "SIGTERM"]
    if where == "recheck" and task["status"] == "completed":  # its own verdict came before the combination was tried
        events = scratch.events()
        told = json.dumps(events[[event["kind"] for event in events].index("ended") :])
    else:
        assert (task["status"], task["verdict"]) == ("incomplete", None)
        told = task["reason"]
    assert any(word in told for word in words), told


def is_running(scratch, name):
    for process in scratch.processes():
        with suppress(psutil.Error):
            if process.cmdline()[:1] == [name]:
                return True
    return False


# Only free text is masked.

ENDINGS = {
    "completed": f"{add('notes')}; {DONE}",
    "needs-review": f"{empty_test()}; {DONE}",
    "incomplete": add("notes"),
    "declined": "hguard decline --reason 'it cannot be done'",
}
VERDICTS = {"completed": "verified", "needs-review": "needs-review", "incomplete": None, "declined": None}
EXIT_CODES = {"completed": 0, "needs-review": 4, "incomplete": 1, "declined": 1}
SECRETS = [*((status, status) for status in ENDINGS), ("verified", "completed"), ("bubblewrap", "completed")]
STRUCTURED = "status verdict outcome state sandbox agent step steps violation rule terms level branch".split()


def masked_fields(value):
    if isinstance(value, list):
        return [field for item in value for field in masked_fields(item)]
    if isinstance(value, dict):
        own = [key for key in STRUCTURED if "***" in json.dumps(value.get(key))]
        return own + masked_fields(list(value.values()))
    return []


def run_with_secret(scratch, secret, script, *flags):
    words = ["run", f"the word is {secret}", "--attempts=1", "--env", "AUTH_STATUS", *flags]
    command = ["--", "bash", "-c", f'hguard heartbeat "it is $AUTH_STATUS"; {script}'] if script else []
    return scratch.call([scratch.bin / "hguard", *words, *command], env={"AUTH_STATUS": secret})


@pytest.mark.parametrize(
    ("secret", "status"), [*SECRETS, ("silent-exit", "incomplete"), ("allow_failing", "completed")]
)
def test_a_secret_that_is_one_of_hguards_words_is_masked_in_free_text_only(scratch, secret, status):
    shell_project(scratch)
    result = run_with_secret(scratch, secret, ENDINGS[status], "--sandbox=bubblewrap", "--allow-failing")

    assert result.returncode == EXIT_CODES[status], result.output
    task = scratch.task()
    assert (task["status"], task["verdict"], task["applied"]) == (status, VERDICTS[status], status == "completed")
    assert masked_fields([task, scratch.events()]) == []
    assert scratch.events("started")[0]["sandbox"] == "bubblewrap"
    assert (task["title"], scratch.events("heartbeat")[0]["note"]) == ("the word is ***", "it is ***")
    assert status in scratch.hguard("status", expect=0).stdout


@pytest.mark.parametrize("secret", ["night-owl", "implement"])
def test_a_secret_that_names_the_agent_or_a_step_is_masked_in_free_text_only(scratch, secret):
    shell_project(scratch, files={".hermes.md": sop(CHECK).replace("plan, execute, verify", "implement")})
    script = f"{add('notes')}; hguard advance implement; hguard done --summary 'I saw {secret} there'"
    scratch.config(f"[agents.night-owl]\ncommand = {json.dumps(['bash', '-c', script])}")

    result = run_with_secret(scratch, secret, None, "--agent=night-owl")

    assert result.returncode == 0, result.output
    task = scratch.task()
    assert (task["agent"], task["steps"], task["advanced"][0]) == ("night-owl", ["implement", "complete"], "implement")
    assert masked_fields([task, scratch.events()]) == []
    assert task["summary"] == "I saw *** there"


@pytest.mark.parametrize(
    ("command", "word", "status"),
    [("accept", "accepted", "completed"), ("accept", "completed", "completed"), ("decline", "declined", "declined")],
)
def test_a_secret_does_not_bend_the_users_decision(scratch, command, word, status):
    shell_project(scratch).run(ENDINGS["needs-review"], expect=4)
    scratch.hguard(command, "T-001", env={"AUTH_STATUS": word}, expect=0)
    task = scratch.task()
    assert (task["status"], task["verdict"]) == (status, "accepted" if command == "accept" else None)


@pytest.mark.parametrize(("secret", "status"), SECRETS)
def test_a_ledger_in_which_the_release_masked_such_a_word_opens(scratch, secret, status):
    with as_released(shell_project(scratch)):
        run_with_secret(scratch, secret, ENDINGS[status], "--sandbox=bubblewrap")
        assert masked_fields(scratch.events()), "the release was expected to damage this ledger"

    # Both "declined" and "incomplete" were stored as ***. Read as the latter, no work can be cleaned away by mistake.
    task, status = scratch.task(), "incomplete" if secret == "declined" else status
    assert (task["status"], task["verdict"]) == (status, VERDICTS[status])
    assert [task["status"] for task in scratch.tasks()] == [status]
    for words in (["status"], ["status", "T-001"], ["log", "T-001"], ["diff", "T-001"], ["monitor", "--once"]):
        scratch.hguard(*words, expect=0)
    scratch.run(f"{add('later')}; {DONE}", task="a later task", expect=0)


# The ledger has evidence for the very commit that landed.


def land_beside(scratch, newer):
    """Run a queue of one task, and commit `newer` while its agent works."""
    latch = Latch(scratch)
    script = f"{latch.wait}; {add('agents')}; {DONE}"
    queue = queue_file(scratch, ["the task"])
    process = scratch.background("run", "--from", queue, *latch.flags, "--", "bash", "-c", script)
    wait_until_held(scratch, process, "T-001")
    users = scratch.commit(newer).git("rev-parse", "main")
    latch.open()
    return process.wait(120), users


def assert_merge_is_on_record(scratch, task_id, onto):
    main = scratch.git("rev-parse", "main")
    assert main not in (onto, scratch.task(task_id)["commit"])
    evidence = [data for data in scratch.events("verification", task_id) if data["commit"] == main]
    assert [(data["outcome"], data.get("onto")) for data in evidence] == [("verified", onto)]
    assert [check["after"]["exit_code"] for check in evidence[0]["checks"]] == [0]
    assert [data.get("commit") for data in scratch.events("applied", task_id)] == [main]


def test_a_queues_merge_with_the_users_newer_commit_is_on_record(scratch):
    code, users = land_beside(shell_project(scratch), {"users": "newer\n"})
    assert code == 0
    assert_merge_is_on_record(scratch, "T-001", users)


def test_a_queues_merge_of_two_of_its_tasks_is_on_record(scratch):
    latch = Latch(shell_project(scratch))
    script = f"{latch.wait}; {add('$HGUARD_TASK')}; {DONE}"
    queue = queue_file(scratch, ["one task", "another task"])
    process = scratch.background("run", "--from", queue, "-j2", *latch.flags, "--", "bash", "-c", script)
    wait_until_held(scratch, process, "T-001", "T-002")
    latch.open()
    assert process.wait(120) == 0, process.log.read_text()

    onto = scratch.git("rev-parse", "main@{1}")
    [second] = [task["id"] for task in scratch.tasks() if task["commit"] != onto]
    assert_merge_is_on_record(scratch, second, onto)


def test_a_merge_that_fails_is_on_record_and_does_not_land(scratch):
    code, users = land_beside(shell_project(scratch), {"tests/test_new.sh": "test ! -e agents\n"})
    task = scratch.task()
    assert (code, scratch.git("rev-parse", "main"), task["applied"]) == (1, users, False)
    assert vouched_commits(scratch.events()) == {task["commit"]}
    assert [data["outcome"] for data in scratch.events("verification") if data.get("onto") == users] == ["failed"]


@pytest.mark.parametrize("command", ["apply", "accept"])
def test_a_merge_that_the_user_asks_for_is_on_record(scratch, command):
    shell_project(scratch).run(ENDINGS["completed" if command == "apply" else "needs-review"], "--no-apply")
    users = scratch.commit({"users": "newer\n"}).git("rev-parse", "main")
    scratch.hguard(command, "T-001", expect=0)

    main = scratch.git("rev-parse", "main")
    assert main != users
    assert main in vouched_commits(scratch.events())
    assert [data.get("commit") for data in scratch.events("applied")] == [main]
