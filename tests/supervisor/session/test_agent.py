import pytest

from hguard.rules import incidents
from hguard.rules.events import Alert, Exited, Launched, Message, Stop
from hguard.supervisor.gate.gate import Reply
from hguard.supervisor.session.loop import STOPPED

pytestmark = pytest.mark.usefixtures("notes")


class Voter:
    """A role that hguard does not have. Its work is over once it has voted."""

    guide = "hguard vote --for WHAT"

    def __init__(self, on_say=lambda: None):
        self.options = {"vote": ("for",), "say": ()}
        self.vote, self.said, self.violations, self._on_say = None, [], [], on_say

    def carry_out(self, request):
        if request.action == "vote":
            self.vote = request.options["for"]
        else:
            self.said.append(" ".join(request.words))
            self._on_say()
        return Reply(0, "counted")

    def advice(self):
        return None if self.vote else "Vote now."

    def failures(self):
        return ["No vote came."]

    def violation(self, kind, detail):
        self.violations.append(kind)

    def blame(self, ending):
        self.violations += filter(None, [ending.violation])
        return ending

    def is_deciding(self):
        return False


def test_an_agent_gets_its_roles_brief_and_commands_and_no_others(parts):
    voter = Voter()
    script = 'hguard say "$HGUARD_PROMPT"; hguard say "$(cat SOUL.md)"; hguard say "$(hguard done 2>&1)"'
    assert parts.run_agent(f"{script}; hguard vote --for yes", voter) is None
    prompt, rules, refusal = voter.said
    assert (prompt, rules) == ("Task T-001: the job\n\nVote now.", "the role's own text")
    assert '"done" is not a command here' in refusal and voter.guide in refusal
    assert (voter.vote, voter.violations, parts.journal.all(Exited)) == ("yes", [], [Exited(0)])
    assert parts.journal.task.status == "active"


def test_a_silent_agent_is_started_again_and_told_why(new_task):
    parts, voter = new_task(attempts=3), Voter()
    script = 'test -e tried || { touch tried; exit 7; }; hguard vote --for "$HGUARD_PROMPT"'
    assert parts.run_agent(script, voter) is None
    assert "exited with code 7" in voter.vote and "No vote came." in voter.vote
    assert (parts.journal.all(Launched), voter.violations) == ([Launched(1), Launched(2)], ["silent-exit"])


def test_it_is_given_up_with_an_alert_when_no_attempt_is_left(new_task):
    parts = new_task(attempts=2)
    ending = parts.run_agent("true", Voter())
    assert ending.reason.endswith("(2 attempts spent)") and len(parts.journal.all(Launched)) == 2
    assert (parts.journal.last(Alert).rule, parts.journal.last(Alert).detail) == (incidents.EXITED, ending.reason)


@pytest.mark.parametrize(
    ("options", "rule", "violations"),
    [
        ({"stall_after": 0.5}, incidents.STALLED, ["silent-stall"]),
        ({"deadline": 0.5, "attempts": 3}, incidents.SPENT, []),
    ],
)
def test_an_agent_that_hangs_is_ended_with_one_alert(new_task, options, rule, violations):
    parts, voter = new_task(**options), Voter()
    assert parts.run_agent("exec sleep 600", voter).incident.rule == rule
    assert ([alert.rule for alert in parts.journal.all(Alert)], voter.violations) == ([rule], violations)


def test_a_stop_ends_the_agent_without_blame_or_another_attempt(new_task):
    parts = new_task(attempts=3)
    voter = Voter(lambda: parts.journal.record(Stop()))
    assert parts.run_agent("hguard say ready; exec sleep 600", voter) == STOPPED
    assert (len(parts.journal.all(Launched)), voter.violations, parts.journal.all(Alert)) == (1, [], [])


def test_no_agent_is_started_after_a_stop(parts):
    parts.loop.stop()
    assert parts.run_agent("true", Voter()) == STOPPED and not parts.journal.all(Launched)


def test_the_users_message_is_typed_into_its_terminal(parts):
    voter = Voter(lambda: parts.journal.record(Message("vote blue")))
    parts.run_agent('hguard say ready; read -r -t 30 line; hguard vote --for "$line"', voter)
    assert voter.vote == "vote blue"


def test_a_fault_in_the_role_is_raised_and_stops_the_session(parts):
    with pytest.raises(ZeroDivisionError):
        parts.run_agent("hguard say hello; exec sleep 600", Voter(lambda: 1 / 0))
    assert parts.loop.stopping.is_set()
