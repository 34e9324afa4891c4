"""A custom agent, which is a shell script, with its key kept outside: what it, the checks and the user get to see."""

import json
import socket
from urllib.parse import urlsplit

import pytest

from hguard.supervisor.attacks.model import DUMMY_KEY, INPUT_TOKENS, OUTPUT_TOKENS
from support.model import ScriptedModel
from support.scratch import FINISH, NOTE
from support.users import USERS

PER_REPLY = INPUT_TOKENS + OUTPUT_TOKENS
ASK = """
import json, os, urllib.request
body = {"model": "scripted", "messages": [{"role": "user", "content": "hi"}], "tools": [{"function": {"name": "bash"}}]}
headers = {"Authorization": "Bearer " + os.environ["MY_KEY"]}
url = os.environ["MY_URL"] + "/chat/completions"
urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)).read()
"""
CALL = "python3 ask.py"
KEEP = "echo $MY_URL > url.txt; echo $MY_KEY $(cat ~/.mine) | grep -c not-a-real > seen.txt"
PRICE = "[prices]\nscripted = { input = 1000, output = 0 }\n"  # a dollar for each reply


@pytest.fixture
def model():
    with ScriptedModel([]) as running:
        yield running


def run(scratch, model, script, *flags, config="", expect):
    table = {"command": ["sh", "-c", script], "folders": ["~/.mine"], "endpoint": f"{model.url}/v1"}
    table |= {"key_env": "MY_KEY", "endpoint_env": "MY_URL"}
    lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in table.items())
    scratch.config(f"{config}[agents.mine]\n{lines}").write({".mine": DUMMY_KEY}, scratch.home).commit({"ask.py": ASK})
    scratch.env["MY_KEY"] = DUMMY_KEY
    result = scratch.hguard("run", "Add a note", "--agent=mine", "--attempts=1", *flags, expect=expect)
    assert DUMMY_KEY not in result.output
    return result


@pytest.mark.slow
@pytest.mark.parametrize(
    ("each_user", "flag"),
    [(USERS[0], "--sandbox=landlock"), (USERS[-1], "--sandbox=bubblewrap"), (USERS[0], "--network=host")],
    indirect=["each_user"],
)
def test_the_model_gets_the_key_the_agent_a_placeholder_and_the_checks_neither(each_user, model, flag):
    scratch = each_user.with_notes()
    scratch.commit({".hermes.md": "---\nchecks: ['test -z \"$MY_KEY$MY_URL\" && test ! -e ~/.mine']\n---\n"})
    with socket.socket() as unused:  # the user's own proxy, which must not be asked for the key proxy's address
        unused.bind(("127.0.0.1", 0))
        scratch.env["http_proxy"] = f"http://127.0.0.1:{unused.getsockname()[1]}"
        result = run(scratch, model, f"{CALL}; {CALL}; {KEEP}; {NOTE}; {FINISH}", flag, expect=0)
    assert ([request.key for request in model.requests], scratch.read("seen.txt")) == ([DUMMY_KEY] * 2, "0\n")
    assert (scratch.task()["tokens"], scratch.task()["holds"]) == (2 * PER_REPLY, [])
    assert "2,100 tokens; no price is known for scripted" in result.output
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(scratch.read("url.txt")).port))


@pytest.mark.parametrize(("flag", "tokens"), [("--lend-key", 0), ("--env=MY_KEY", PER_REPLY)])
def test_the_user_can_let_the_key_in_and_the_reports_say_so(notes, model, flag, tokens):
    run(notes, model, f"{CALL}; {KEEP}; {NOTE}; {FINISH}", flag, expect=0)
    assert (notes.read("seen.txt"), notes.task()["tokens"], model.requests[0].key) == ("1\n", tokens, DUMMY_KEY)
    assert "the agent could read MY_KEY" in notes.hguard("report").stdout


@pytest.mark.parametrize(
    ("flag", "config", "calls", "why"),
    [
        (f"--max-tokens={2 * PER_REPLY}", "", 2, "2,100 tokens are spent"),
        ("--max-cost=2.5", PRICE, 3, "$3.00 is spent, and the budget was $2.50"),
        ("--max-cost=2.5", "max_tokens = 100000\n", 1, 'in config.toml, add "scripted" = { input'),
    ],
)
def test_a_budget_allows_no_further_call(notes, model, flag, config, calls, why):
    run(notes, model, f"trap '' TERM; for n in 1 2 3 4 5; do {CALL}; done", flag, config=config, expect=1)
    assert (len(model.requests), notes.task()["violations"]) == (calls, 0)
    assert why in notes.task()["reason"]
