"""Usage limits, long verifications and announced waits. A shell script stands in for Codex, and for its model."""

import json
from datetime import datetime, timedelta

import pytest

from support.alert_services import Slack
from support.clock import movable_clock, skipping_waits
from support.scratch import COMMIT, FINISH, NOTE, STEPS, sop, wait_for


@pytest.fixture
def slack():
    with Slack() as service:
        yield service


def error(message):
    return f"echo '{json.dumps({'type': 'error', 'message': message})}'"


LIMIT = error("You have hit your usage limit. Try again in 5 hours.")
TOOL = """echo '{"hook_event_name": "PreToolUse", "tool_name": "Bash"}' | hguard hook"""


def codex(scratch, script):
    """`$n` counts its launches in one task."""
    counting = "[ $1 = --version ] && exit; echo >> ~/launches; n=$(wc -l < ~/launches)"
    scratch.write({"agents/codex": f"#!/bin/bash\n{counting}\n{script}\n"}, scratch.folder)
    scratch.env["PATH"] = f"{scratch.folder / 'agents'}:{scratch.env['PATH']}"
    scratch.with_notes()
    return movable_clock(scratch)


@pytest.mark.slow
def test_a_limit_is_waited_out_beyond_the_deadline_and_shows_everywhere(scratch, slack):
    put_forward = codex(scratch, f"[ $n = 1 ] && {LIMIT} && exit 1; {NOTE}; {FINISH}")
    flags = "--agent=codex", "--attempts=1", "--deadline=8s", "--stall-after=4s"
    run = scratch.background("run", "Note", *flags, env=slack.environ)
    scratch.wait_for_output(run, "The task goes on at")
    later = datetime.now() + timedelta(seconds=8)
    for view in (["status"], ["status", "T-001"], ["report"]):
        assert "waits for its model until" in scratch.hguard(*view).stdout
    assert '"limited"' in scratch.hguard("monitor", "--json").stdout
    wait_for(lambda: datetime.now() > later, "the deadline")
    put_forward(5 * 3600)
    assert run.wait(60) == 0, run.log.read_text()
    assert [alert["rule"] for alert in scratch.events("alert")] == ["usage-limit"]
    assert len(slack.requests) == 1
    assert (scratch.task()["violations"], scratch.task()["limited_until"]) == (0, {})
    assert "waited 5h for its model" in scratch.hguard("report").stdout


def test_made_up_limits_share_one_allowance_and_the_agent_does_not_run_meanwhile(scratch):
    put_forward = codex(scratch, f"{LIMIT}; [ $n = 1 ] && sleep 100")
    run = scratch.background("run", "Note", "--agent=codex", "--limit-wait=8h")
    scratch.wait_for_output(run, "The task goes on at")
    assert len(scratch.events("exited")) == 1
    put_forward(5 * 3600)
    assert run.wait(60) == 1
    assert "8h of --limit-wait" in scratch.task()["reason"] and len(scratch.events("launched")) == 2


def test_the_fallback_carries_on_without_the_first_agents_model(scratch):
    codex(scratch, f"{NOTE}; {LIMIT}")
    scratch.config(f"[agents.spare]\ncommand = {json.dumps(['bash', '-c', FINISH])}")
    scratch.hguard("run", "Note", "--agent=codex", "--model=m", "--attempts=1", "--fallback-agent=spare", expect=0)
    assert (scratch.read("notes.txt"), scratch.task()["agent"]) == ("one\nmore\n", "spare")
    assert "spare took over from codex" in scratch.hguard("status", "T-001").stdout
    assert "Unknown agent" in scratch.hguard("run", "More", "--agent=codex", "--fallback-agent=nobody", expect=2).stderr


def test_a_fallback_that_cannot_log_in_is_left_out_and_the_first_agent_is_waited_for(scratch):
    codex(scratch, f"[ $n = 1 ] && {{ {LIMIT}; exit 1; }}; {NOTE}; {FINISH}")
    scratch.write({"agents/claude": "#!/bin/sh\necho Not logged in; exit 1\n"}, scratch.folder)
    with skipping_waits(scratch):
        scratch.hguard("run", "Note", "--agent=codex", "--attempts=1", "--fallback-agent=claude", expect=0)
    assert [one["successor"] for one in scratch.events("limited")] == ["claude", "codex"]


def test_the_pauses_start_again_after_a_success(scratch):
    codex(scratch, f"{TOOL}; [ $n -le 2 ] && {error('Overloaded')} && exit 1; {NOTE}; {FINISH}")
    scratch.hguard("run", "Note", "--agent=codex", "--attempts=1", expect=0)
    assert [round(wait["seconds"]) for wait in scratch.events("waited")] == [2, 2] and not scratch.events("alert")


@pytest.mark.slow
def test_a_limit_holds_the_queue_and_the_wait_can_be_stopped(scratch):
    waits = "until [ -e ~/go ]; do sleep 0.1; done"
    codex(scratch, f'case "$*" in *": Limited"*) {LIMIT};; *) {waits}; hguard decline --reason no;; esac')
    scratch.commit({"tasks.md": "- Limited\n- Second\n- Third\n"})
    queue = scratch.background("run", "--from=tasks.md", "--agent=codex", "-j2")
    wait_for(lambda: sum(bool(task["limited_until"]) or task["attempt"] for task in scratch.tasks()) == 2, "both")
    wait_for(lambda: any(task["limited_until"] for task in scratch.tasks()), "the limit")
    ids = {task["title"]: task["id"] for task in scratch.tasks()}
    (scratch.task_folder(ids["Second"]) / "home/go").touch()
    wait_for(lambda: scratch.events("cleaned", ids["Second"]), "the second task")
    later = datetime.now() + timedelta(seconds=3)
    wait_for(lambda: datetime.now() > later, "a third to start")
    scratch.hguard("run", "--from=tasks.md", "--stop", expect=0)
    queue.wait(60)
    assert len(scratch.tasks()) == 2 and "while it waited for its model" in scratch.task(ids["Limited"])["reason"]


def test_a_queue_ends_at_a_limit_that_lasts_too_long(scratch):
    codex(scratch, LIMIT)
    scratch.commit({"tasks.md": "- First\n- Second\n"})
    soon = f"{datetime.now() + timedelta(hours=2):%H:%M}"
    for flag, why in ((f"--until={soon}", "past the time given by --until"), ("--limit-wait=1h", "too long to wait")):
        result = scratch.hguard("run", "--from=tasks.md", "--agent=codex", flag)
        assert why in result.output and len(scratch.tasks()) == 1


@pytest.mark.slow
def test_what_is_unknown_is_waited_for_only_so_long_and_tasks_side_by_side_raise_one_alert(scratch, slack):
    codex(scratch, f"{error('Something new')}; exit 1")
    scratch.commit({"tasks.md": "- First\n- Second\n- Third\n"})
    with skipping_waits(scratch):
        scratch.hguard("run", "--from=tasks.md", "--agent=codex", "-j2", env=slack.environ, expect=1)
    assert ["does not know this error" in task["reason"] for task in scratch.tasks()] == [True, True]
    alerts = [alert["rule"] for task_id in ("T-001", "T-002") for alert in scratch.events("alert", task_id)]
    assert sorted(alerts) == ["EXC-002", "outage", "queue"] and len(slack.requests) == 3


def test_a_refusal_of_the_checkers_account_stops_the_maker_and_the_queue(scratch):
    codex(scratch, f"{error('unexpected status 401 Unauthorized')}; exit 1")
    scratch.commit({"tasks.md": "- First\n- Second\n"})
    scratch.hguard("run", "--from=tasks.md", "--checker=codex", "--require=checker", "--", "sleep", "100", expect=1)
    [task], [alert] = scratch.tasks(), scratch.events("alert")
    assert alert["title"] == "codex needs you"
    assert (task["status"], task["violations"]) == ("incomplete", 0)
    assert "the checker: codex needs you" in task["reason"]


def test_an_agent_that_leaves_during_its_verification_is_resumed_with_the_result(scratch):
    scratch.commit({"notes.txt": "one\n", ".hermes.md": sop("if grep -q more notes.txt; then sleep 3; exit 1; fi")})
    script = f"""
        if [[ $HGUARD_PROMPT == *"This is its answer"*"[FAIL] tests"* ]]; then
            echo two > notes.txt; {COMMIT}; hguard done; exit
        fi
        {NOTE}; {COMMIT}; {STEPS}; hguard done &
        until hguard status | grep "hguard done is still running"; do sleep 0.1; done
    """
    task = scratch.run(script, "--deadline=60s", expect=0).task
    assert (task["violations"], task["attempt"]) == (0, 1) and not scratch.events("alert")


def test_an_announced_wait_is_no_stall_and_must_fit_the_deadline(scratch):
    scratch.with_notes()
    refused = "hguard heartbeat --for 2h; hguard heartbeat --for 40"
    script = f"{refused}; hguard heartbeat --for 40m remote build; sleep 5; {NOTE}; {FINISH}"
    result = scratch.run(script, "--stall-after=2s", "--deadline=1h", expect=0)
    assert "must end before the deadline" in result.stderr and "not a duration" in result.stderr
    assert "announced 1 quiet wait of 40m" in scratch.hguard("report").stdout
