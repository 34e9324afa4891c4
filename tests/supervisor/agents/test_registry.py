import re

import pytest

from hguard.supervisor.agents.registry import check_custom_agents, choose_agent, installed_agents
from hguard.supervisor.base.errors import MachineError, UsageError


def test_an_agent_on_path_comes_before_one_in_an_installers_folder(install, put):
    hermes, codex = put(".local/bin/hermes", "", 0o755), install("codex")
    assert list(installed_agents().items()) == [("codex", codex), ("hermes", hermes)]


def test_detection_prefers_hermes(install):
    codex = install("codex")
    assert choose_agent(None, [], {}).name == "codex"
    hermes = install("hermes")
    assert choose_agent(None, [], {}).name == "hermes"
    assert installed_agents() == {"hermes": hermes, "codex": codex}


@pytest.mark.parametrize(
    ("name", "command", "error", "advice"),
    [
        (None, [], MachineError, "install.sh | bash"),
        ("codex", [], MachineError, "npm install -g @openai/codex"),
        ("cluade", [], UsageError, 'Did you mean "claude"?'),
        (None, ["no-such-program"], MachineError, '"no-such-program" was not found'),
    ],
)
def test_a_missing_agent_says_what_to_do(user, name, command, error, advice):
    with pytest.raises(error, match=re.escape(advice)):
        choose_agent(name, command, {})


@pytest.mark.parametrize(
    ("custom", "problem"),
    [
        ({"a": "a --yes"}, "must be a table"),
        ({"a": {}}, "needs a command"),
        ({"a": {"command": "a --yes"}}, "must be a list of strings"),
        ({"a": {"comand": ["a"]}}, 'Did you mean "command"'),
        ({"a": {"command": ["a"], "endpoint": "localhost:1"}}, "must be a URL"),
        ({"a": {"command": ["a"], "folders": ["~"]}}, "not inside your home"),
        ({"a": {"command": ["a"], "folders": ["../other"]}}, "not inside your home"),
        ({"a": {"command": ["a"], "folders": ["~/.local"]}}, "files of hguard itself"),
        ({"claude": {"command": ["a"]}}, "is built in"),
    ],
)
def test_a_bad_custom_agent_is_explained(user, custom, problem):
    with pytest.raises(UsageError, match=problem):
        check_custom_agents(custom)


def test_a_custom_agent_gets_what_its_table_names(install, put, launch):
    program = install("aider")
    put(".aider/settings", "mine")
    put(".other/settings", "not lent")
    table = {
        "command": ["aider", "--model={model}", "{prompt}"],
        "env": ["AIDER_*"],
        "folders": ["~/.aider"],
        "endpoint": "http://localhost:11434",
    }
    agent = choose_agent("aider", [], {"aider": table})
    command = agent.command(launch._replace(model="m", prompt="Print {model}", arguments=["--yes"]))
    assert command.argv == ["aider", "--model=m", "THE RULES\n\nPrint {model}", "--yes"]
    assert (command.programs, command.pass_env, command.endpoints) == ([program], ["AIDER_*"], [table["endpoint"]])
    assert (launch.home / ".aider/settings").read_text() == "mine"
    assert not (launch.home / ".other").exists()


def test_a_prompt_too_long_for_an_argument_matters_only_if_it_is_one(install, launch):
    install("agent")
    launch = launch._replace(prompt="é" * 70_000)
    assert choose_agent(None, ["agent"], {}).command(launch).argv == ["agent"]
    with pytest.raises(UsageError, match="128 KiB"):
        choose_agent(None, ["agent", "{prompt}"], {}).command(launch)


def test_a_model_is_never_silently_ignored(install, launch):
    install("agent")
    with pytest.raises(UsageError, match="--model"):
        choose_agent(None, ["agent"], {}).command(launch._replace(model="m"))
