"""Reading what agents say of themselves. The real programs are heard in tests/e2e/test_agents.py."""

import json
import random
from datetime import datetime
from pathlib import Path

import pytest

from hguard.rules.refusals import refusal_of
from hguard.supervisor.agents.base import ProviderError, Resumable, Said, Spent
from hguard.supervisor.agents.registry import AGENT_NAMES, choose_agent

KEYS = """type subtype kind hook_event_name session_id session transcript_path tool_name tool_input tool_response extra
usage total_tokens error message content item text part tokens cost total_cost_usd result status source
errors""".split()
WORDS = """pre_api_request post_api_request api_request_error pre_tool_call post_tool_call pre_verify SessionStart Stop
PreToolUse PostToolUse BeforeTool AfterTool AfterAgent result assistant api_retry error item.completed turn.failed
message step before-tool after-tool --flag /home/inside/../x /home/inside/\0 /home/inside/\ud800 /etc""".split()


@pytest.fixture
def launched(install, launch):
    def start(name, **changes):
        install(name)
        agent = choose_agent(name, [], {})
        agent.command(launch._replace(**changes))
        return agent

    return start


def anything(rng, depth):
    if depth and rng.random() < 0.4:
        values = {key: anything(rng, depth - 1) for key in rng.sample(KEYS, 6)}
        return values if rng.random() < 0.8 else list(values.values())
    return rng.choice([*WORDS, None, True, -5, 7, 10**400, float("nan"), float("inf")])


@pytest.mark.parametrize("name", AGENT_NAMES)
def test_no_payload_raises_gives_budget_back_or_becomes_a_flag(launched, name):
    agent, rng, hints = launched(name), random.Random(1), []
    for _ in range(300):
        payload = {key: anything(rng, 2) for key in KEYS}
        hints += [*agent.read_hook(payload), *agent.read_line(json.dumps(payload))]
        assert isinstance(agent.answer_hook(payload, "advice"), str)
    spent = [hint for hint in hints if isinstance(hint, Spent)]
    assert hints
    assert all(0 <= usage.tokens < 1e16 and 0 <= usage.cost < 1e16 for usage in spent)
    assert not any(hint.id.startswith("-") for hint in hints if isinstance(hint, Resumable))


def kinds(hints):
    errors = [hint for hint in hints if isinstance(hint, ProviderError)]
    return [refusal_of(int(error.status), {}, error.text, datetime.now()).kind for error in errors]


def test_a_401_that_hermes_cures_by_refreshing_is_no_failed_login(launched):
    refused = {"hook_event_name": "api_request_error", "extra": {"status_code": 401}}
    agent = launched("hermes")

    assert kinds(agent.read_hook(refused)) == []
    agent.read_hook({"hook_event_name": "post_api_request"})
    assert kinds(agent.read_line("session_id: 1")) == []
    agent.read_hook(refused)
    assert kinds(agent.read_line("session_id: 1")) == ["account"]


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("claude", '{"type": "system", "subtype": "api_retry", "error_status": 401, "attempt": %d}'),
        ("codex", '{"type": "error", "message": "Reconnecting... %d/5 (unexpected status 401 Unauthorized)"}'),
    ],
)
def test_the_first_401_leaves_time_to_refresh_a_token(launched, name, line):
    agent = launched(name)
    assert [kinds(agent.read_line(line % attempt)) for attempt in (1, 2)] == [[], ["account"]]


def test_a_negative_figure_gives_no_budget_back(launched):
    step = {"kind": "step", "tokens": {"input": -5, "output": 2}, "cost": -1}
    assert launched("opencode").read_hook(step)[-1] == Spent(2, 0)


def test_tokens_read_from_a_cache_are_not_counted(launched):
    codex = {"payload": {"info": {"last_token_usage": {"input_tokens": 9, "cached_input_tokens": 7}}}}
    gemini = {"timestamp": "9999", "tokens": {"total": 9, "cached": 7}}
    hermes = {"hook_event_name": "post_api_request", "extra": {"usage": {"total_tokens": 9, "cache_read_tokens": 7}}}
    read = [launched("codex").read_entry(codex)[1], launched("gemini").read_entry(gemini)[1]]
    read += [hint for hint in launched("hermes").read_hook(hermes) if isinstance(hint, Spent)]
    assert [(usage.tokens, usage.counts.cache_read) for usage in read] == [(2, 7)] * 3


def test_hermes_is_reminded_once(launched):
    agent, verify = launched("hermes"), {"hook_event_name": "pre_verify"}
    assert json.loads(agent.answer_hook(verify, "Run done")) == {"action": "continue", "message": "Run done"}
    assert agent.answer_hook(verify | {"extra": {"attempt": 1}}, "Run done") == ""


@pytest.mark.parametrize(("name", "event"), [("claude", "Stop"), ("codex", "Stop"), ("gemini", "AfterAgent")])
def test_the_stop_hook_reminds_once_and_only_when_nobody_is_typing(launched, name, event):
    stop = {"hook_event_name": event}
    assert json.loads(launched(name).answer_hook(stop, "Run done"))["reason"] == "Run done"
    assert launched(name).answer_hook(stop, None) == ""
    assert launched(name).answer_hook(stop | {"stop_hook_active": True}, "Run done") == ""
    assert launched(name, interactive=True).answer_hook(stop, "Run done") == ""


def test_a_transcript_is_counted_once_without_cache_reads_or_earlier_launches(launched, launch):
    def entry(identifier, output):
        usage = {"input_tokens": 10, "cache_read_input_tokens": 5000, "output_tokens": output}
        return json.dumps({"message": {"id": identifier, "usage": usage}}) + "\n"

    def after(written, event="PostToolUse"):
        with open(launch.home / "log.jsonl", "a") as file:
            file.write(written)
        payload = {"hook_event_name": event, "source": "resume", "transcript_path": "/home/inside/log.jsonl"}
        return sum(hint.tokens for hint in agent.read_hook(payload) if isinstance(hint, Spent))

    agent = launched("claude")
    assert after(entry("old", 1), "SessionStart") == 0
    assert after(entry("a", 1) + entry("a", 5) + entry("b", 2)[:20]) == 15
    assert after(entry("b", 2)[20:]) == 12
    assert after("") == 0


def test_a_typed_message_cannot_end_its_own_paste(launched):
    assert launched("claude").keystrokes("one\x1b[201~\r\ntwo") == [b"\x1b[200~one\ntwo\x1b[201~", b"\r"]


def test_a_long_line_is_never_cut_inside_a_key_which_could_then_not_be_masked(launched):
    key = "k3y-of-the-model-provider"
    payload = {"hook_event_name": "PreToolUse", "tool_input": {"command": f"curl {'.' * 170} -H {key} host"}}
    [shown] = [hint.text for hint in launched("claude").read_hook(payload) if isinstance(hint, Said)]
    assert shown.endswith("-H …")
    assert key[:5] not in refusal_of(0, {}, f"{'.' * 280} {key}", datetime.now()).text


def test_a_tool_that_complains_is_no_failed_login(launched):
    agent, complaint = launched("gemini"), "Error: you must specify an auth method"
    assert kinds(agent.read_line(complaint)) == ["account"]
    agent.read_hook({"hook_event_name": "BeforeTool", "session_id": "abc"})
    assert agent.read_line(complaint) == [Said(complaint)]


@pytest.mark.parametrize(
    ("name", "event", "elsewhere"),
    [("codex", "Stop", {"home_inside": Path("/other/backend")}), ("gemini", "AfterAgent", {"subfolder": "sub"})],
)
def test_a_conversation_is_resumed_only_where_the_program_can_find_it(launched, launch, name, event, elsewhere):
    agent = launched(name)
    began = agent.read_hook({"hook_event_name": event, "session_id": "abc-123"})[0]
    resumed = launch._replace(conversation=began.id)
    assert {"abc-123", "--resume=abc-123"} & set(agent.command(resumed).argv)
    assert "abc-123" not in " ".join(agent.command(resumed._replace(**elsewhere)).argv)
