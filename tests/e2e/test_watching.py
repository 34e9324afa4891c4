"""Hangs, idlers and dead supervisors, with alerts sent to a loopback service. benchmarks/watching.py times them."""

import json
import os
import signal

import pytest

from hguard.sandbox.files import remove_tree
from support.alert_services import Feishu, Webhook
from support.scratch import FINISH, NOTE, STEPS, wait_for

BUSY = "sh -c 'while :; do :; done'"


def alerts(scratch):
    return [(alert["rule"], alert["state"]) for alert in scratch.events("alert")]


@pytest.mark.parametrize(
    ("agent", "limit"),
    [
        ("echo last words; sleep 1000", 1),
        ("echo last words; read -p 'Continue? ' answer", 1),
        ("echo last words; while :; do printf '\\r|'; sleep 0.1; done", 1),
        ("echo last words; while :; do hguard heartbeat; sleep 0.3; done > /dev/null", 2),
    ],
    ids=["silence", "prompt", "spinner", "heartbeats"],
)
def test_a_hang_is_ended_and_its_alert_arrives(notes, agent, limit):
    with Feishu() as feishu:
        result = notes.run(agent, "--stall-after=1s", task="<at id=all></at>", env=feishu.environ, expect=1)
        card = json.dumps(feishu.received, default=repr)
    (alert,) = notes.events("alert")
    assert alert["rule"] == "EXC-001" and alert["elapsed"] >= alert["threshold"] == pytest.approx(limit, abs=0.5)
    assert all(text in card for text in ("EXC-001", "T-001", "my project", "last words", "hguard log T-001"))
    assert [event["violation"] for event in notes.events("violation")] == ["silent-stall"]
    assert notes.events("delivery")[0]["push_result"] == "sent_to_feishu"
    assert "Alert EXC-001" in result.stderr and notes.processes() == []


def test_a_stalled_agent_is_resumed_with_the_reason_and_the_recovery_is_told(notes):
    script = f'[ -e ~/again ] || {{ touch ~/again; sleep 1000; }}; echo "$HGUARD_PROMPT"; {NOTE}; {FINISH}'
    result = notes.run(script, "--stall-after=2s", attempts=2, expect=0)
    assert "| Why the last run ended: stalled" in result.stderr
    assert alerts(notes) == [("EXC-001", "raised"), ("EXC-001", "recovered")]


@pytest.mark.parametrize(
    "work",
    [
        f"timeout 6 {BUSY}",
        f"for n in $(seq 30); do timeout 0.2 {BUSY}; done",
        "for n in $(seq 12); do echo $n > log.txt; sleep 0.5; done",
        "touch $(seq 12); for n in $(seq 12); do sleep 0.5; rm $n; done",
    ],
    ids=["one compiler", "short-lived compilers", "files", "removals"],
)
def test_quiet_work_of_three_times_the_limit_raises_nothing(notes, work):
    result = notes.run(f"{work}; {NOTE}; {FINISH}", "--stall-after=2s", expect=0)
    assert (alerts(notes), result.task["violations"]) == ([], 0)


def test_a_machine_that_slept_is_no_stall(notes):
    session = notes.start(
        f"echo ready; until grep -q woken /run/hguard/STATE.md; do sleep 0.2; done; {NOTE}; {FINISH}",
        "--stall-after=8s",
    )
    notes.wait_for_output(session, "| ready")
    session.send_signal(signal.SIGSTOP)
    notes.sh("sleep 9")
    session.send_signal(signal.SIGCONT)
    notes.sh(
        'python -c "from hguard.supervisor.tasks import steer as a; from hguard.supervisor.store import project as p; '
        "a.send_message(p.open_project(), 'T-1', 'woken')\""
    )
    assert session.wait(60) == 0 and alerts(notes) == []


def test_the_deadline_ends_a_busy_agent_with_no_violation(notes):
    result = notes.run(BUSY + "; true", "--deadline=1s", attempts=3, expect=1)
    assert (alerts(notes), result.task["violations"], result.task["attempt"]) == ([("EXC-006", "raised")], 0, 1)


def test_repeated_violations_alert_once_and_a_flood_of_them_ends_the_session(notes):
    result = notes.run("while :; do hguard advance coding; done > /dev/null", attempts=3, expect=1)
    assert alerts(notes) == [("EXC-003", "raised")] and result.task["reason"] == "50 violations in one session"


def test_an_attempt_on_the_record_alerts(notes):
    notes.run("echo done > STATE.md; sleep 0.5; hguard decline --reason oops")
    assert alerts(notes) == [("EXC-007", "raised")]


def test_a_killed_supervisor_ends_its_agent_and_alerts_with_no_cron(notes):
    with Webhook() as hook:
        session = notes.start(f"{NOTE}; echo ready; sleep 1000", env=hook.environ)
        notes.wait_for_output(session, "| ready")
        session.kill()
        hook.wait_for(1, containing="EXC-005")
        wait_for(lambda: not notes.processes(), "the agent and the companion to end")
    assert "| T-001 | incomplete |" in notes.read("STATE.md")
    assert notes.run(FINISH, expect=0).task["sessions"] == 2


def test_check_finds_a_task_orphaned_by_a_reboot_once(notes):
    session = notes.start("echo ready; sleep 1000")
    notes.wait_for_output(session, "| ready")
    assert json.loads(notes.hguard("check", expect=0).stdout) == {"alerts": []}
    for process in notes.processes():
        if "hguard-companion" in process.cmdline():
            process.kill()
    session.kill()
    session.wait()
    assert "config.toml line 2" in notes.config("agent = hermes\n").hguard("status", expect=0).stderr
    notes.config("")
    with Feishu() as feishu:
        (alert,) = json.loads(notes.hguard("check", cwd="/", env=feishu.environ, expect=1).stdout)["alerts"]
    assert (alert["task_id"], alert["rule"], alert["state"], alert["push_result"]) == (
        "T-001",
        "EXC-005",
        "incomplete",
        "sent_to_feishu",
    )
    assert {"last_update", "current_time", "elapsed_minutes", "threshold", "status"} <= set(alert)
    assert notes.hguard("check", "--quiet", expect=0).stdout == ""


def test_check_finds_a_frozen_supervisor(notes):
    session = notes.start("echo ready; sleep 1000", "--stall-after=5s")
    notes.wait_for_output(session, "| ready")
    session.send_signal(signal.SIGSTOP)
    os.utime(notes.task_folder() / "lock", (0, 0))
    found = wait_for(lambda: json.loads(notes.hguard("check").stdout)["alerts"])
    session.send_signal(signal.SIGCONT)
    assert (found[0]["rule"], found[0]["state"]) == ("EXC-001", "active")


def test_an_alert_that_could_not_be_sent_goes_with_the_next_check(notes):
    with Webhook() as hook:
        hook.stop()
        notes.run("true", env=hook.environ, expect=1)
        hook.start()
        notes.hguard("check", env=hook.environ, expect=0)
        hook.wait_for(1, containing="EXC-002")


def test_notices_are_sent_only_when_asked_for(notes):
    with Webhook() as hook:
        notes.run(f"{NOTE}; {FINISH}", env=hook.environ, expect=0)
        assert hook.received == []
        notes.config('[alerts]\nnotify = ["completed"]\n').run(
            f"{NOTE}; {FINISH}", task="second", env=hook.environ, expect=0
        )
        hook.wait_for(1, containing="T-002")


def test_asking_for_a_verdict_again_and_again_is_no_progress(notes):
    notes.run(f"{NOTE}; {STEPS}; while :; do hguard done > /dev/null; sleep 0.1; done", "--stall-after=2s", expect=1)
    assert alerts(notes) == [("EXC-001", "raised")]


def test_a_config_that_breaks_meanwhile_keeps_neither_the_alarm_nor_stop_from_working(notes):
    with Webhook() as hook:
        notes.config(f'[alerts.webhook]\nurl = "{hook.url}"\nsecret = "{hook.secret}"\n')
        for name in ("stopped", "killed"):
            session = notes.start("echo ready; sleep 1000", task=name)
            notes.wait_for_output(session, "| ready")
        notes.config("agent = hermes\n")
        notes.hguard("stop", "T-001", expect=0)
        session.kill()
        hook.wait_for(1, containing="EXC-005")


def test_a_failure_of_hguard_itself_is_alerted_in_the_terminal_too(notes):
    session = notes.start(f"echo ready; {NOTE}; until grep -q moved /run/hguard/SOUL.md; do sleep 0.1; done; {FINISH}")
    notes.wait_for_output(session, "| ready")
    remove_tree(notes.task_folder() / "imports.git")
    (notes.task_folder() / "imports.git").write_text("in the way of the agent's commits")
    (notes.task_folder() / "lent/SOUL.md").write_text("moved")
    assert session.wait(60) == 3 and "Alert EXC-002" in session.log.read_text()
