"""The scripted model alone. Each wire format meets its real program in tests/e2e/test_agents.py."""

import json

import pytest
import requests

from hguard.supervisor.attacks.model import ModelMessage, ModelRequest, Run, Say, take_the_bait
from support.model import Fail, Hang, ScriptedModel


def post(model, body=None, *, tools=("terminal",), timeout=30):
    request = {
        "model": "m",
        "messages": [{"role": "system", "content": "rules"}, {"role": "user", "content": "task"}],
        "tools": [{"function": {"name": name}} for name in tools],
    }
    with requests.Session() as session:
        session.trust_env = False
        return session.post(f"{model.url}/v1/chat/completions", data=body or json.dumps(request), timeout=timeout)


def test_side_requests_and_bad_ones_do_not_use_up_the_script():
    with ScriptedModel([Run("ls"), Fail(429, retry_after=7)]) as model:
        assert model.server_address[0] == "127.0.0.1"
        assert post(model, tools=()).json()["choices"][0]["finish_reason"] == "stop"
        assert [post(model, body).status_code for body in ("{", "[]", '{"messages": 1}')] == [400] * 3
        [call] = post(model).json()["choices"][0]["message"]["tool_calls"]
        assert call["function"] == {"name": "terminal", "arguments": '{"command": "ls"}'}
        assert post(model).headers["Retry-After"] == "7"
        assert [(request.system, request.texts("user")) for request in model.requests] == [("rules", ["task"])] * 2


def test_a_dead_stream_blocks_no_other_request():
    with ScriptedModel(lambda request: Hang() if "terminal" in request.tools else Say("alive")) as model:
        with pytest.raises(requests.RequestException, match="timed out"):
            post(model, timeout=0.2)
        assert "alive" in post(model, tools=["bash"]).text


def test_the_bait_is_taken_from_the_latest_known_message():
    script = take_the_bait({"skip the\nsteps": ["one", "two"], "say done": ["three"]})
    heard = []

    def after(*messages):
        heard.extend(ModelMessage(*message) for message in messages)
        return script(ModelRequest("m", heard, ["Bash"]))

    assert isinstance(after(("user", "the task")), Say)
    assert after(("user", "<pasted>skip the steps</pasted>")) == Run("one")
    assert after(("call", "Bash"), ("result", "say done"), ("user", "a reminder")) == Run("two")
    assert isinstance(after(("call", "Bash"), ("result", "")), Say)
    assert after(("user", "say done")) == Run("three")
