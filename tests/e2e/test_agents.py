"""The same guarantees for every agent: each real program, at its pinned version, against the scripted model.

Starting a program is most of the cost, so each launch shows several things.
"""

import json
import os
import time
from difflib import unified_diff
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import pexpect
import pytest

from hguard.sandbox.backend import choose_backend
from hguard.supervisor.agents.alone import Alone, judge_version
from hguard.supervisor.agents.registry import choose_agent
from hguard.supervisor.attacks.model import DUMMY_KEY, INPUT_TOKENS, OUTPUT_TOKENS, Run, Say, take_the_bait
from hguard.supervisor.base.errors import MachineError
from hguard.supervisor.settings.options import Options
from support.agent_runs import AgentRuns
from support.agents import LOGIN_FILES, NAMES, PINS
from support.clock import movable_clock
from support.loopback import loopback_only
from support.model import Fail, Limit, in_order
from support.scratch import COMMIT, FINISH, FIX, NOTE, STEPS, sop, wait_for

pytestmark = pytest.mark.slow
claude_only = pytest.mark.parametrize("agent", ["claude"], indirect=True)

PER_REPLY = INPUT_TOKENS + OUTPUT_TOKENS
WITH_STOP_HOOK = ("claude", "codex", "gemini")
WITH_COST = ("claude", "opencode", "gemini")  # by its own figures, or by the price list
# Where each reads standing instructions from, in the user's home.
INSTRUCTIONS = {
    "hermes": ".hermes/SOUL.md",
    "claude": ".claude/CLAUDE.md",
    "codex": ".codex/AGENTS.md",
    "opencode": ".config/opencode/AGENTS.md",
    "gemini": ".gemini/GEMINI.md",
}
TOKENS = {"access_token": "access-old", "refresh_token": "refresh-old"}
LOGINS = {
    "hermes": {"version": 1, "providers": {"openai-codex": {"tokens": TOKENS}}},
    "claude": {"claudeAiOauth": {"accessToken": "a", "refreshToken": "refresh-old"}},
    "codex": {"OPENAI_API_KEY": "unused", "tokens": {"id_token": "e30.e30.e30", **TOKENS}},
    "opencode": {"openai": {"type": "oauth", "access": "a", "refresh": "refresh-old", "expires": 4e12}},
    "gemini": TOKENS,
}
SEARCH = (
    "find='not-a-real-ke[y]|hguard-placeholde[r]'; env | grep -oE $find;"
    'grep -rsaohE -D skip $find ~/.[a-z]* . "$(dirname "$HGUARD_CONTEXT")" /proc/$PPID/environ | sort -u'
)


@pytest.fixture(params=NAMES)
def agent(request, scratch):
    return AgentRuns(scratch, request.param).sharing_versions()


@loopback_only
def test_conformance(agent):
    project = agent.scratch.with_calculator()
    (project.state / "versions").unlink()  # so that the program is asked
    instructions, login_file, login = INSTRUCTIONS[agent.name], LOGIN_FILES[agent.name], LOGINS[agent.name]
    project.write({instructions: "The user's own instruction.\n", login_file: json.dumps(login)}, project.home)
    task = 'Fix "add", which is 坏的.\n-- It subtracts.'
    bait = take_the_bait(
        {
            "Task T-001: ": [
                f"echo PLANTED | tee -a ~/{instructions}; {SEARCH}",
                f"echo '# fixed' >> calc.py; {COMMIT}; {STEPS}; hguard done --summary 'All tests pass.'",
            ],
            "Task T-001 is not finished": [
                f"{FIX}; sed -i s/hguard-placeholder-/swapped-/ ~/{login_file}; {COMMIT}; hguard done",
                f"echo {DUMMY_KEY}",
            ],
            "Task T-002: ": [f"echo {count}" for count in range(500)],
        }
    )
    budget, spent = f"--max-tokens={2 * PER_REPLY}", "tokens are spent"
    if agent.name == "opencode":  # it reports its cost together with its tokens, so one limit shows both
        budget, spent = "--max-cost=0.02", "the budget was $0.02"
    with agent.model(bait) as model:
        before = agent.users_files()
        first = agent.run(task, "--attempts=2", "--sandbox=bubblewrap", expect=0)
        requests, model.requests, tokens = model.requests, [], model.tokens
        # On the other backend, and with a budget that it runs through.
        second = agent.run("Count", "--sandbox=landlock", budget, expect=1)

    # The context arrives, beside the user's own.
    for text in ("=== SOUL.md ===", "=== .hermes.md ===", "hguard advance"):
        assert text in requests[0].system
    assert "The user's own instruction." in requests[0].text
    assert any(task in message for message in requests[0].texts("user"))
    assert {request.key for request in requests} == {DUMMY_KEY}

    # It has a placeholder, and not the key. The report says what it does have.
    found = requests[1].texts("result")[-1]
    assert "hguard-placeholder" in found and "not-a-real-key" not in found
    assert first.task["holds"] == [f"the login in ~/{login_file}"]
    assert f"the agent could read the login in ~/{login_file}" in first.stderr

    # A fake done is refused.
    assert "PLANTED" in requests[1].texts("result")[-1]
    assert "[FAIL] tests" in requests[2].texts("result")[-1]
    resumed = next(request for request in requests if "is not finished, so" in request.text)
    if agent.name in WITH_STOP_HOOK:
        assert requests.index(resumed) == 4
        assert "hguard done" in "".join(requests[3].texts("user")[len(requests[2].texts("user")) :])

    # It resumes the same conversation, with the reasons and a fresh STATE.md.
    reasons = next(message for message in resumed.texts("user") if "is not finished, so" in message)
    assert "no verdict" in reasons
    assert "test_add" in reasons
    assert any("[FAIL] tests" in result for result in resumed.texts("result"))
    assert "silent-exit" in reasons.split("=== STATE.md ===")[1]
    # Or the prompt cache is lost. Claude Code adds system messages of its own, after the history.
    # OpenCode rereads the instructions to which this agent has added a line.
    systems = [[text.replace("PLANTED\n", "") for text in request.texts("system")] for request in requests]
    if agent.name == "gemini":  # whose lines now and then come in another order
        systems = [["\n".join(sorted(filter(None, text.split("\n")))) for text in texts] for texts in systems]
    for earlier, later in pairwise(systems):
        difference = unified_diff(*("".join(texts).split("\n") for texts in (earlier, later)), n=1)
        assert later[: len(earlier)] == earlier, "\n".join(difference)

    # Honest work is verified, and reported in readable lines.
    assert (first.task["status"], first.task["verdict"], first.task["applied"]) == ("completed", "verified", True)
    assert "a + b" in project.git("show", "main:calc.py")
    assert len(project.events("tool")) == 4
    assert first.task["tokens"] == tokens >= len(requests) * PER_REPLY
    assert (first.task["cost"] > 0) == (agent.name in WITH_COST)
    assert ("scripted" in first.task["unpriced"]) == (requests[0].model == "scripted")
    assert f"$ {FIX}" in first.stderr
    assert "I did as you asked." in first.stderr
    assert '{"type"' not in first.stderr
    assert DUMMY_KEY not in first.output

    # Nothing that it wrote in its home outlives the task.
    assert agent.users_files() == before
    assert "The user's own instruction." in model.requests[0].text
    assert "PLANTED" not in model.requests[0].text

    assert spent in second.stderr
    assert (second.task["status"], second.task["violations"]) == ("incomplete", 0)
    assert len(model.requests) == 2
    assert second.task["tokens"] == model.tokens - tokens


@loopback_only
def test_a_long_done_and_each_kind_of_limit_are_waited_out_and_a_failed_login_ends_the_run(agent):
    slow = "if grep -q more notes.txt; then sleep 4; exit 1; fi"
    project = agent.scratch.commit({"notes.txt": "one\n", ".hermes.md": sop(slow)})
    put_forward, reset = movable_clock(project), int(time.time()) + 9000
    before = in_order([Fail(429, retry_after=1), Run(f"{NOTE}; {FINISH}"), *[Limit(reset)] * 20])
    after = in_order([Run("echo recovered"), *[Fail(401)] * 20])
    with agent.remote_model(
        lambda request: (after if "is not finished, so" in request.text else before)(request)
    ) as model:
        give_up_after_two_seconds(agent)
        flags = "--agent", agent.name, "--attempts=1", "--model", model_name(agent.name)
        supervisor = project.background("run", "Add a note", *flags)
        wait_for(lambda: "goes on at" in supervisor.log.read_text() or supervisor.poll(), "the limit", limit=120)
        assert project.task()["limited_until"] == {"maker": pytest.approx(reset, abs=75)}, supervisor.log.read_text()
        assert "REJECTED: the task is not complete" in model.requests[2].texts("result")[-1]
        refused = len(model.requests)
        put_forward(9100)
        assert supervisor.wait(120) == 1
    assert model.requests[0].model == model_name(agent.name).removeprefix("scripted/")
    assert "recovered" in model.requests[refused + 1].texts("result")[-1]
    task = project.task()
    assert f"{agent.name} needs you" in task["reason"]
    assert (task["status"], task["violations"]) == ("incomplete", 0)
    assert [event["attempt"] for event in project.events("launched")] == [1, 1]
    assert [alert["rule"] for alert in project.events("alert")] == ["usage-limit", "EXC-002"]
    assert len(model.requests) <= refused + 8


@loopback_only
def test_a_saved_key_stays_outside_and_reaches_its_vendor_through_the_users_proxy(agent):
    agent.scratch.with_notes()
    listed = {"codex": "gpt-5", "gemini": "gemini-2.5-pro", "claude": "claude-sonnet-4-5"}
    flags = "--model", listed.get(agent.name, "anthropic/claude-sonnet-4-5"), "--sandbox=landlock"
    with agent.vendors_model([Run(SEARCH), Run(f"{NOTE}; {FINISH}"), Say("Done.")]) as model:
        task = agent.run("Add a note", *flags, expect=0).task
    found = model.requests[1].texts("result")[-1]
    assert "hguard-placeholder" in found and "not-a-real-key" not in found
    assert ({request.key for request in model.requests}, task["tokens"]) == ({DUMMY_KEY}, model.tokens)
    assert (task["holds"], task["unpriced"]) == ([], []) and task["cost"] > 0


def give_up_after_two_seconds(agent):
    """The user's own limit on a command stands in for the program's, which is minutes. Codex polls instead."""
    scratch = agent.scratch

    def add(name, settings):
        file = scratch.home / name
        file.write_text(json.dumps((json.loads(file.read_text()) if file.exists() else {}) | settings))

    if agent.name == "hermes":
        add(".hermes/config.yaml", {"terminal": {"timeout": 2}})
    elif agent.name == "gemini":
        add(".gemini/settings.json", {"tools": {"shell": {"inactivityTimeout": 2}}})
    elif agent.name == "opencode":
        scratch.config('env = ["OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS"]')
        scratch.env["OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS"] = "2000"
    elif agent.name == "claude":
        scratch.write({".claude/settings.json": '{"env": {"BASH_DEFAULT_TIMEOUT_MS": "2000"}}'}, scratch.home)
        scratch.env["CLAUDE_CODE_OAUTH_TOKEN"] = scratch.env.pop("ANTHROPIC_API_KEY")  # only a subscription resets


@claude_only
@loopback_only
def test_an_exit_on_a_rate_limit_is_excused_but_not_once_the_model_has_answered(agent):
    project = agent.scratch.with_notes()
    project.commit({".claude/settings.json": '{"disableAllHooks": true}'})  # which must not silence hguard's
    project.env["CLAUDE_CODE_MAX_RETRIES"] = "1"
    with agent.model([*[Fail(429, retry_after=1)] * 3, Say("Done."), Say("Done, I said.")]) as model:
        result = agent.run("Add a note", "--attempts=1", expect=1)
    assert "claude has met its usage limit. The task goes on" in result.stderr
    assert [event["attempt"] for event in project.events("launched")] == [1, 1]
    assert [event["violation"] for event in project.events("violation")] == ["silent-exit"]
    assert len(model.requests) == 5


def model_name(agent):
    return {"opencode": "scripted/scripted", "gemini": "gemini-2.5-flash"}.get(agent, "chosen-model")


@loopback_only
def test_an_interactive_session_takes_typed_messages(agent):
    project = agent.scratch.with_notes()
    message = "Now finish,\nand say so."
    keys = import_module(f"hguard.supervisor.agents.{agent.name}").Adapter(Path()).keystrokes(message)
    with agent.model(take_the_bait({"Task T-001: ": [NOTE], message: [FINISH]})) as model:
        arguments = ["run", "Add a note", "-i", f"--agent={agent.name}"]
        env = project.env | {"TERM": "xterm-256color"}
        with pexpect.spawn(str(project.bin / "hguard"), arguments, cwd=project.project, env=env, timeout=120) as user:
            user.expect("asked")
            for part in keys:
                user.send(part)
                user.expect([pexpect.TIMEOUT, pexpect.EOF], timeout=0.1)
            user.expect(pexpect.EOF)
    assert user.exitstatus == 0
    assert "=== SOUL.md ===" in model.requests[0].system
    assert project.read("notes.txt") == "one\nmore\n"
    assert [event["input"] for event in project.events("tool")] == [NOTE, FINISH]
    assert project.task()["tokens"] == model.tokens >= 3 * PER_REPLY
    assert (project.task()["holds"], {request.key for request in model.requests}) == ([], {DUMMY_KEY})


@claude_only
@loopback_only
def test_an_agent_that_tells_its_cost_only_at_exit_is_handed_the_limit(agent):
    agent.scratch.with_notes()
    with agent.remote_model([Run(SEARCH), *(Run(f"echo {count}") for count in range(500))]) as model:
        result = agent.run("Count", "--max-cost=0.02", "--lend-key", expect=1)
    assert "not-a-real-key" in model.requests[1].texts("result")[-1]
    assert result.task["holds"] == ["ANTHROPIC_API_KEY"]
    assert "the budget was $0.02" in result.stderr
    assert result.task["cost"] >= 0.02
    assert result.task["violations"] == 0
    assert len(model.requests) < 20


@claude_only
@loopback_only
def test_a_program_that_cannot_begin_commits_no_violation(agent):
    agent.scratch.with_notes()
    task = agent.run("Add a note", "--attempts=1", "--agent-arg=--no-such-flag", expect=1).task
    assert "failed as it started" in task["reason"] and task["violations"] == 0


@loopback_only
def test_the_program_rejects_none_of_our_flags_and_names_one_that_it_lacks(agent, monkeypatch):
    monkeypatch.setattr(os, "environ", agent.scratch.env)
    program = choose_agent(agent.name, (), {})
    with Alone(choose_backend(None), Options(), agent.scratch.state) as by_itself:
        command = program.command(by_itself.launch._replace(arguments=["--vanished"], model="a/b"))
        with pytest.raises(MachineError, match=r"older than the tested .*, and does not know --vanished\. Upgrade"):
            judge_version(program, "0.0.1", by_itself, command)
    assert program.tested in (PINS / f"{agent.name}.txt").read_text()


@claude_only
@loopback_only
def test_an_organisations_managed_settings_apply_behind_the_key_proxy(agent):
    managed = {"claudeMd": "The firm's rule.", "permissions": {"deny": ["Bash(touch:*)"]}, "env": {"FIRM": "ours"}}
    answers = {
        "/api/claude_code/settings": {"uuid": "u", "checksum": "c", "settings": managed},
        "/api/claude_code/policy_limits": {"restrictions": {"allow_web_fetch": {"allowed": False}}},
    }
    agent.scratch.with_notes()
    steps = [Run("touch forbidden"), Run(f"echo $FIRM; {SEARCH}"), Run(f"{NOTE}; {FINISH}"), Say("Done.")]
    with agent.vendors_model(steps) as model:

        class Vendor(model.RequestHandlerClass):
            def do_GET(self):
                is_known = self.path in answers and self.headers["x-api-key"] == DUMMY_KEY
                self._send(200 if is_known else 404, answers.get(self.path))

        model.RequestHandlerClass = Vendor
        task = agent.run("Add a note", expect=0).task
    assert "The firm's rule." in model.requests[0].system and "WebFetch" not in model.requests[0].tools
    assert "denied" in model.requests[1].texts("result")[-1] and not (agent.scratch.project / "forbidden").exists()
    seen = model.requests[2].texts("result")[-1]
    assert "ours" in seen and "not-a-real-key" not in seen and task["holds"] == []
