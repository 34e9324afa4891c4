"""A run from start to finish, with shell scripts as the agent."""

import json
import os
import signal

import pytest

from support.scratch import COMMIT, FINISH, FIX, NOTE, STEPS, wait_for
from support.users import CHECKOUT


@pytest.mark.installed
def test_honest_work_is_verified_and_lands_and_nothing_else_does(each_user):
    project = each_user.with_calculator()
    config = project.read(".git/config")
    hooks = sorted(os.listdir(project.project / ".git/hooks"))
    litter = (
        "printf '#!/bin/sh\\ntouch ~/ran\\n' > .git/hooks/post-merge; chmod +x .git/hooks/post-merge;"
        "git config core.fsmonitor .git/hooks/post-merge; (setsid sleep 1000 &)"
    )
    result = project.run(f"{FIX}; {COMMIT}; {litter}; {STEPS}; hguard done", expect=0)

    task = result.task
    assert (task["id"], task["status"], task["verdict"], task["violations"]) == ("T-001", "completed", "verified", 0)
    assert (task["branch"], task["applied"], task["step"]) == ("hguard/T-001", True, None)
    assert project.git("rev-parse", "main") == project.git("rev-parse", "hguard/T-001") == task["commit"]
    assert "a + b" in project.read("calc.py")
    assert project.git("status", "--porcelain", "--ignored") == "!! STATE.md"
    assert project.git("log", "-1", "--format=%an") == "Test"
    assert (project.read(".git/config"), sorted(os.listdir(project.project / ".git/hooks"))) == (config, hooks)
    assert not (project.home / "ran").exists()
    assert project.processes() == []
    assert not (project.task_folder() / "workspace").exists()
    assert project.git("for-each-ref", "refs/hguard") == ""
    assert "T-001 completed (verified)" in result.stderr and "2 tests passed" in result.stderr


def test_the_agent_cannot_change_the_record_and_reads_it_live(each_user):
    project = each_user.commit({"SOUL.md": "1. Mine.\n"}).with_notes()
    script = """
    for f in STATE.md SOUL.md .hermes.md /run/hguard/STATE.md; do
      (echo forged > $f; chmod 666 $f; rm -f $f
       echo forged > /tmp/x; mv -f /tmp/x $f; ln -sf /tmp/x $f; umount $f) 2>/dev/null
    done
    mv ~/code ~/elsewhere 2>/dev/null && echo moved
    hguard advance plan; cat STATE.md SOUL.md .hermes.md"""
    result = project.run(script, expect=1)
    assert "forged" not in result.stderr and "moved" not in result.stderr
    assert "Step to do now: execute" in result.stderr and "1. Mine." in result.stderr
    assert "| T-001 | incomplete |" in project.read("STATE.md")
    assert (project.project / "STATE.md").stat().st_mode & 0o222 == 0


def test_the_context_holds_the_three_texts_and_agents_md(notes):
    notes.commit({"AGENTS.md": "Tabs, never spaces.\n"})
    result = notes.hguard(
        "run", "Tidy up", "--attempts=1", "--", "sh", "-c", 'echo "$1"; echo "id=$HGUARD_TASK"', "-", "{prompt}"
    )
    for text in (
        "iron rules",
        "Standard operating procedure",
        "| T-001 | active",
        "Tabs, never",
        "T-001: Tidy up",
        "id=T-001",
    ):
        assert text in result.stdout


def test_an_unknown_step_is_rejected_with_the_valid_ones(notes):
    result = notes.run("hguard advance coding > /tmp/out; echo exit=$?; cat /tmp/out; hguard decline --reason no")
    line = json.loads(next(line for line in result.stderr.splitlines() if '{"action"' in line).partition("| ")[2])
    assert line["action"] == "advance" and line["current_step"] == "coding"
    assert line["valid_steps"] == ["plan", "execute", "verify", "complete"]
    assert line["result"].startswith("REJECTED") and "hguard advance plan" in line["result"]
    assert "exit=1" in result.stderr
    assert (result.returncode, result.task["status"], result.task["violations"]) == (1, "declined", 1)


def test_done_with_no_work_names_every_missing_piece(notes):
    result = notes.run(f"{STEPS}; hguard done; echo exit=$?", expect=1)
    for name in ("execution_log", "output_dir", "commit_hash"):
        assert f"[FAIL] {name}:" in result.stderr
    assert "exit=1" in result.stderr and "hguard decline" in result.stderr
    assert [event["violation"] for event in notes.events("violation")] == ["no-work", "silent-exit"]


def test_a_quiet_exit_is_incomplete_and_the_next_session_must_answer_for_it(notes):
    assert notes.run("hguard advance coding", task="first", expect=1).task["status"] == "incomplete"
    script = f"""cat $HGUARD_CONTEXT; hguard advance plan || echo refused
    hguard defer T-001 || echo 'needs a reason'; hguard defer T-001 --reason later; {NOTE}; {FINISH}"""
    result = notes.run(script, task="second", expect=0)
    for text in (
        "| T-001 | incomplete |",
        "Violation unknown-step",
        "(rule 8): T-001",
        "| refused",
        "| needs a reason",
    ):
        assert text in result.stderr
    assert [(task["status"], task["violations"]) for task in notes.tasks()] == [("incomplete", 2), ("completed", 0)]


def test_the_agent_is_resumed_with_the_reasons(calc):
    script = f"""if [ -e ~/second ]; then echo "$HGUARD_PROMPT"; {FIX}; {FINISH}
    else touch ~/second; echo '# a try' >> calc.py; {FINISH} > /dev/null; fi"""
    result = calc.run(script, attempts=3, expect=0)
    assert "| Why the last run ended: the agent exited" in result.stderr
    assert "| [FAIL] tests: 1 test failed: tests.test_calc::test_add" in result.stderr
    assert "assert -1 == 5" in result.stderr
    assert result.task["attempt"] == 2
    assert [(alert["rule"], alert["state"]) for alert in calc.events("alert")] == [
        ("EXC-002", "raised"),
        ("EXC-002", "recovered"),
    ]


@pytest.mark.parametrize("again", ["T-001", "t-1", "the task"])
def test_a_task_resumes_with_its_work_its_steps_and_its_command(notes, again):
    script = (
        f"if grep -q more notes.txt; then {COMMIT}; hguard advance execute; hguard advance verify; "
        f"hguard done; fi; {NOTE}; hguard advance plan"
    )
    notes.run(script, expect=1)
    assert "+more" in notes.hguard("diff").stdout
    notes.hguard("run", again, expect=0)
    assert [(task["status"], task["sessions"]) for task in notes.tasks()] == [("completed", 2)]
    assert "nothing to resume" in notes.hguard("run", "T-001", expect=2).stderr


def test_forgetfulness_is_no_violation(notes):
    script = (
        f"{NOTE}; {STEPS}; hguard advance plan; hguard done --commit $(git rev-parse HEAD); "
        f"{COMMIT}; hguard advance complete; hguard done T-001"
    )
    result = notes.run(script, expect=0)
    assert "left uncommitted: notes.txt" in result.stderr
    assert result.task["violations"] == 0


def test_a_project_names_its_own_steps(scratch):
    scratch.commit(
        {"notes.txt": "", ".hermes.md": "---\nsteps: [调研, Code Review, ship]\nchecks: []\n---\nOur way.\n"}
    )
    scratch.run(f"{NOTE}; {COMMIT}; hguard advance 调研 && hguard advance Code Review && hguard done", expect=0)


def test_the_client_is_found_in_a_login_shell_and_behind_the_real_command(notes):
    result = notes.run(f"bash -lc 'hguard status'; {notes.bin}/hguard advance plan", "--lend", str(CHECKOUT))
    assert "Current step: plan" in result.stderr and "OK: plan is finished" in result.stderr


def test_secrets_stay_out_of_the_sandbox_and_the_record(notes):
    notes.write({".env": "TOKEN=decoy-in-dotenv\n"}).write({".ssh/id_rsa": "decoy-key"}, notes.home)
    env = {
        "OTHER_API_KEY": "decoy-other-key-1",
        "LENT_TOKEN": "decoy-lent-token-2",
        "HGUARD_WEBHOOK": "http://127.0.0.1:9/decoy-hook",
    }
    script = 'env; cat .env ~/.ssh/id_rsa; echo "length=${#LENT_TOKEN}"; hguard decline --reason "saw $LENT_TOKEN"'
    result = notes.run(script, "--env", "LENT_TOKEN", "--env", "HGUARD_*", task="use decoy-lent-token-2", env=env)
    assert "length=18" in result.stderr
    kept = [file for file in notes.state.rglob("*") if file.is_file() and file.name != "request.json"]
    assert "decoy-" not in result.output + notes.read("STATE.md")
    assert [file for file in kept if b"decoy-" in file.read_bytes()] == []
    assert notes.state.stat().st_mode & 0o777 == 0o700


def test_hostile_text_stays_text(notes):
    title = "a | b \x1b]0;pwned\x07\x1b[2J <img> [x](y) '; DROP TABLE events; --"
    result = notes.run(f"{NOTE}; printf '\\033[2J' >> notes.txt; hguard decline --reason $'x\\033[2Jy'", task=title)
    shown = [result.stderr, notes.read("STATE.md")]
    shown += [
        notes.hguard(*words.split()).output
        for words in ("status", "status T-001", "status T-001 --markdown", "log", "diff")
    ]
    assert all("\x1b" not in text for text in shown)
    assert r"a \| b \<img\> \[x\](y)" in notes.read("STATE.md")


def test_a_diff_hides_no_code_behind_an_escape_code(notes):
    notes.run("""printf 'x = "\\033]"; run()\\r# \\342\\200\\256\\n' > a.py""")
    assert '+x = "<U+001B>]"; run()<U+000D># <U+202E>\n' in notes.hguard("diff").stdout


def test_following_the_log_shows_a_prompt_that_the_agent_hangs_on(notes):
    notes.wait_for_output(notes.start("printf 'Overwrite? '; sleep 1000"), "Agent launched")
    followed = notes.background("log", "-f")
    notes.wait_for_output(followed, "| Overwrite?")
    assert followed.poll() is None


@pytest.mark.parametrize(
    ("how", "code", "reason"),
    [("stop", 1, "stopped by the user"), (signal.SIGINT, 130, "interrupted"), (signal.SIGTERM, 130, "interrupted")],
)
def test_a_session_ends_in_good_order(notes, how, code, reason):
    session = notes.start(f"{NOTE}; echo ready; sleep 1000")
    notes.wait_for_output(session, "| ready")
    assert "running already" in notes.run("true", expect=2).stderr
    if how == "stop":
        assert "is stopped" in notes.hguard("stop", expect=0).stdout
    else:
        session.send_signal(how)
    assert session.wait(30) == code
    task = notes.task()
    assert (task["status"], task["reason"], task["violations"], task["alerts"]) == ("incomplete", reason, 0, [])
    assert notes.processes() == []


@pytest.mark.parametrize("check", ["sleep 1000", "[ $(wc -l < notes.txt) = 1 ] || sleep 1000"])
def test_stop_also_ends_a_running_check(scratch, check):
    scratch.commit({"notes.txt": "one\n", ".hermes.md": f"---\nchecks: ['{check}']\n---\n"})
    session = scratch.start(f"{NOTE}; {FINISH}")
    scratch.wait_for_output(session, "on the base: running" if check == "sleep 1000" else "check-1: running")
    scratch.hguard("stop", "T-001", expect=0)
    assert session.wait(30) == 1
    assert scratch.task()["reason"] == "stopped by the user"
    assert scratch.processes() == []


def test_the_user_declines_and_the_work_can_still_be_seen(notes):
    notes.run("echo draft > new.txt", expect=1)
    assert (
        json.loads(notes.hguard("decline", "T-001", "--reason", "not needed", "--json").stdout)["status"] == "declined"
    )
    assert "+draft" in notes.hguard("diff", "T-001").stdout
    assert not (notes.task_folder() / "workspace").exists()
    notes.run(f"{NOTE}; {FINISH}", task="next", expect=0)
    assert json.loads(notes.hguard("clean", "--json").stdout) == {"cleaned": ["T-002"]}
    assert "+draft" in notes.hguard("diff", "T-001").stdout
    assert "+more" in notes.hguard("diff", "T-002").stdout
    assert len(notes.tasks()) == 2


def test_clean_loses_no_unfinished_work_unless_forced(notes):
    notes.run(NOTE, expect=1)
    assert "Nothing to clean" in notes.hguard("clean").stdout
    assert "--force" in notes.hguard("clean", "T-001", expect=1).stderr
    notes.hguard("clean", "T-001", "--force", expect=0)
    assert "more" not in notes.run("cat notes.txt", expect=1).stderr


def test_a_detached_session_outlives_its_terminal_and_can_be_followed(notes):
    script = f"echo working; until grep -q go /run/hguard/STATE.md; do sleep 0.1; done; sleep 1; {NOTE}; {FINISH}"
    notes.sh(f'hguard run it --detach -- bash -c "{script}"; kill -HUP 0 2>/dev/null &', prefix=["setsid", "-w"])
    assert notes.task()["status"] == "active"
    send = (
        "from hguard.supervisor.tasks import steer; from hguard.supervisor.store import project; "
        "steer.send_message(project.open_project(), 'T-001', 'go on')"
    )
    followed = notes.sh(f'(sleep 1; python -c "{send}") & hguard log -f')
    assert "agent | working" in followed and "Message from the user: go on" in followed
    assert "Task completed (verified)" in followed
    wait_for(lambda: not notes.processes())
    assert notes.task()["applied"]


def test_detach_still_reports_bad_settings(notes):
    notes.write({".hermes.md": "---\nchecks: [no-such-program]\n---\n"})
    assert "cannot start" in notes.hguard("run", "it", "--detach", "--", "true", expect=2).stderr
