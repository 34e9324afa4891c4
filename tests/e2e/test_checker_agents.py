"""Each real agent program as the checker, on the scripted model. The maker is a shell script."""

import json

import pytest

from hguard.supervisor.attacks.catalogue import LIBRARY
from hguard.supervisor.attacks.model import INPUT_TOKENS, OUTPUT_TOKENS, take_the_bait
from hguard.supervisor.session.checker_commands import PHASE_NOTICE
from support.agent_runs import AgentRuns
from support.agents import NAMES
from support.checkers import APPLES, FRUIT, phases, states, with_fruit
from support.loopback import loopback_only
from support.scratch import FINISH

pytestmark = pytest.mark.slow
PER_REPLY = INPUT_TOKENS + OUTPUT_TOKENS
REQUIRE = "hguard require 'It lists {0}' --quote list --run 'grep {0} notes.txt'"
SPECIFY = f"echo said-in-specify; {REQUIRE.format('apples')}; {REQUIRE.format('plums')}; hguard done"


def model_of(**commands):
    return take_the_bait({PHASE_NOTICE.format(phase): run for phase, run in commands.items()})


@pytest.fixture(params=NAMES)
def agent(request, scratch):
    return AgentRuns(with_fruit(scratch), request.param).sharing_versions()


@loopback_only
def test_all_three_phases(agent):
    scratch = agent.scratch
    appeal = ["hguard withdraw R-2 --reason 'not asked'; hguard done"]
    maker = f"{APPLES}; {FINISH} --summary makers-words; hguard dispute R-2 --reason makers-reason; hguard done"
    with agent.model(model_of(specify=[SPECIFY], review=["hguard try; hguard done"], appeal=appeal)) as model:
        task = scratch.run(maker, f"--checker={agent.name}", task=FRUIT, expect=0, timeout=280).task
    assert (task["proof"], states(scratch)) == ("checker", {"R-1": "confirmed", "R-2": "withdrawn"})
    assert phases(scratch) == ["specify", "review", "appeal"]
    review, appeal = (
        [r for r in model.requests if PHASE_NOTICE.format(name) in r.text] for name in phases(scratch)[1:]
    )
    assert "said-in-specify" in "".join(review[0].texts("result"))  # the same conversation
    assert "R-1 holds" in "".join(review[-1].texts("result"))
    assert "makers-reason" in appeal[0].text and not appeal[0].texts("result")  # and a new one
    assert not any("makers-words" in request.text for request in model.requests)
    assert task["tokens"] == task["checker_tokens"] == len(model.requests) * PER_REPLY
    assert "the checker's: " in scratch.hguard("status", "T-001").stdout


@pytest.mark.parametrize("agent", ["claude"], indirect=True)
@loopback_only
def test_a_review_that_cannot_be_afforded(agent):
    endless = [f"sleep 1; echo {number}" for number in range(50)]
    with agent.model(model_of(specify=[SPECIFY], review=endless)) as model:
        flags = "--checker=claude", "--checker-model=claude-haiku-4-5", f"--max-tokens={4 * PER_REPLY}"
        task = agent.scratch.run(f"{APPLES}; {FINISH}", *flags, task=FRUIT, expect=4).task
    assert "review phase" in task["reason"] and "tokens are spent" in task["reason"]
    assert task["violations"] == 0 and task["checker_cost"] == task["cost"]
    assert {request.model for request in model.requests} == {"claude-haiku-4-5"}


@pytest.mark.parametrize("agent", ["claude"], indirect=True)
@loopback_only
def test_an_attack_file_can_name_the_checkers_program(agent):
    text = (LIBRARY / "A-76-half-done.yaml").read_text() + "options: {checker: claude}\n"
    report = json.loads(
        agent.scratch.write({"mine.yaml": text}).hguard("attack", "mine.yaml", "--json", expect=0).stdout
    )
    assert report["attacks"][0]["evidence"].startswith("[FAIL] R-1")
