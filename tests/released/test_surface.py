"""What the release offered is still offered. The release itself is asked what that was. More may be added."""

import json
import re
from pathlib import Path

import pytest

from support.alert_services import Webhook
from support.history import EVERY_AGENT_COMMAND, PROCEDURE, History, settings
from support.released import as_released, broken_promises, carries_state
from support.scratch import Scratch, wait_for

# These modules are private, and this runs only in the release, where they cannot move.
ASK_THE_RELEASE = """
import json, typing
from hguard.rules import sop, task
from hguard.supervisor import config
from hguard.supervisor.alerts import channels, settings
from hguard.supervisor.gate import request
print(json.dumps({
    "config": config._SETTINGS, "channel": ["type", *settings._SETTINGS], "notices": settings.NOTICES,
    "procedure": sop._SETTINGS, "check": sop.Check._fields, "agent_commands": request._OPTIONS,
    "kinds": typing.get_args(task.Kind),
    "variables": [channels.variable(kind, key) for kind in channels.URL_VARIABLES for key in settings._SETTINGS],
}))
"""
# A session's vitals are null at first, and then hold empty lists.
FULL_VITALS = {"/tasks[]/vitals/cpu[]", "/tasks[]/vitals/files[]"}


def python(scratch, *words):
    return json.loads(scratch.call([scratch.bin / "python", *words], expect=0).stdout)


@pytest.fixture(scope="module")
def offered():
    with Scratch() as scratch, as_released(scratch):
        return python(scratch, "-c", ASK_THE_RELEASE)


def test_commands_flags_and_the_python_interface_stay(scratch):
    declared = Path(__file__).with_name("declared.py")
    with as_released(scratch):
        old = python(scratch, declared)
    assert old["hguard"]["commands"]["run"]["flags"]["--lend"]["repeats"]
    assert "violations" in old["api"]["Task"]["members"]
    assert broken_promises(old, python(scratch, declared)) == []


def test_the_scripted_runs_use_every_released_setting(scratch, offered):
    with Webhook() as webhook:
        config = settings(scratch, webhook)
    assert set(config) == set(offered["config"])
    assert set(config["alerts"]["oncall"]) == set(offered["channel"])
    assert set(config["alerts"]["notify"]) == set(offered["notices"])
    assert set(PROCEDURE) == set(offered["procedure"])
    assert set(PROCEDURE["checks"][0]) == set(offered["check"])


def test_each_alert_variable_is_still_read(scratch, offered):
    """Set alone, to something that is no URL, each is refused in the name of its channel."""
    for variable in offered["variables"]:
        refusal = scratch.hguard("check", env={variable: "nonsense"}, expect=2).stderr
        assert variable.split("_")[1].lower() in refusal.lower()


def shapes(value, where):
    """Each key at any depth, and the type of each value but null."""
    found = {where}
    if isinstance(value, dict):
        return found.union(*(shapes(item, f"{where}/{key}") for key, item in value.items()))
    if isinstance(value, list):
        return found.union(*(shapes(item, f"{where}[]") for item in value))
    kind = "number" if type(value) in (int, float) else type(value).__name__
    return found if value is None else {where, f"{where}: {kind}"}


def decide_and_look(history):
    """Each exit code is asserted as the command runs."""
    ids, command, scratch = history.ids, history.command, history.scratch
    history.webhook.always = None
    process, _ = history.start("stopped")
    wait_for(lambda: shapes(json.loads(command("monitor", "monitor", "--json").stdout), "") >= FULL_VITALS, "vitals")
    command("stop", "stop", ids["stopped"], "--json")
    assert process.wait(60) == 1
    history.lose_a_supervisor()
    command("check", "check", expect=1)
    command("apply", "apply", ids["not-applied"], "--json")
    command("decline", "decline", ids["stopped"], "--reason=no", "--json")
    for name in ("applied", "needs-review", "incomplete"):
        command(f"status {name}", "status", ids[name], "--json")
    command("status", "status", "--all", "--json")
    command("clean", "clean", "--json")
    listed = json.loads(command("attack --list", "attack", "--list", "--json").stdout)["attacks"]
    limit = next(one["id"] for one in listed if "everywhere" in one["limits"])  # a later release blocks more
    command("attack", "attack", "A-03", limit, "H-01", "--controls", "--json")
    command("detach", "run", "detached", "--detach", "--json", "--", "true")
    command("doctor", "doctor", "--json", expect=None)
    scratch.hguard("apply", ids["needs-review"], expect=1)
    scratch.hguard("status", "T-999", expect=2)
    scratch.hguard("run", "--no-such-flag", expect=2)
    scratch.hguard("run", "nowhere to write", "--", "true", env={"XDG_STATE_HOME": "/dev/null/state"}, expect=3)


def observed(scratch):
    """Every fact that a script of the user's could rely on, as one line each."""
    with Webhook(keyword="night") as webhook:
        history = History(scratch, webhook).play()
        decide_and_look(history)
        facts = shapes([message.body for message in webhook.received], "webhook")
    for label, result in history.results.items():
        facts |= shapes(json.loads(result.stdout), label)
    for task_id in history.ids.values():
        for event in scratch.events(task_id=task_id):
            facts |= set() if carries_state(event) else shapes(event, f"event {event['kind']}")
    for kind, said in re.findall(r"\| said (\w+) (.*)", history.results["run applied"].stderr):
        facts |= shapes(json.loads(said), "the agent's advance") if kind == "json" else {f"{kind} {said}"}
    return facts


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.installed
def test_the_same_runs_give_every_released_exit_code_and_json_key(scratch, offered):
    with Scratch() as other, as_released(other):
        old = observed(other)
    assert {f"event {kind}" for kind in offered["kinds"]} - old == set(), "the runs must reach every kind of event"
    assert {"variable HGUARD_TASK", "given T-003 applied", "the agent's advance/result"} <= old
    for name, options in offered["agent_commands"].items():
        is_used = any(re.search(rf"from {name}\b", fact) for fact in old)
        assert is_used or name in ("hook", "decline"), "the stand-in for Claude Code and the declined task use those"
        assert all(f"--{option}" in EVERY_AGENT_COMMAND for option in options)

    assert sorted(old - observed(scratch)) == []


@pytest.mark.parametrize(
    "new", [{}, {"a": {}}, {"a": {"b": [1, 2]}}, {"a": {"b": [2]}}, {"a": {"b": [True]}}, {"a": None}]
)
def test_the_comparison_notices_a_loss_and_allows_a_gain(new):
    old = {"a": {"b": [1]}}
    assert broken_promises(old, new)
    assert not broken_promises(old, {"a": {"b": [1], "c": new}})
