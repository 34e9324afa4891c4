"""One harmless line for each event, the same in every view."""

import time

from msgspec.structs import asdict

from ...rules import events, incidents
from ...rules.events import Body
from ...rules.findings import reasons
from ...rules.stored import Event
from ...rules.text import format_duration, listing, one_line
from .words import limit_words

# A tone still shows where there is no colour.
SYMBOLS = {"info": "•", "good": "✓", "warn": "!", "bad": "✗", "quiet": "·"}
_WIDTH = 500
_STATUS_TONES = {"completed": "good", "needs-review": "warn", "incomplete": "bad", "declined": "warn"}
_PHASES = {"specify": "write hidden tests", "review": "review the work", "appeal": "hear an appeal"}
_RUNS = {
    "base": " on the base",
    "base-tests": " with the base's tests",
    "new-tests": " with new tests on the base",
    "holdout": " with held-out tests",
    "witness": " on the old code",
    "gutting": " with code emptied",
    "canary": " with a planted test",
    "hidden": " (a hidden test)",
    "accepted": " on the accepted work",
}
_SHOULD_FAIL = ("witness", "gutting", "canary", "new-tests")  # to show that the tests can
_UNPRICED = "The cost may be too low. Add it under [prices] in config.toml."
# A tone, a line of the event's fields, and perhaps one more field, which follows a colon unless it is empty.
_LINES: dict[type[Body], tuple[str, ...]] = {
    events.Created: ("info", "Task created: {title}"),
    events.Imported: ("info", "Imported from STATE.md as {status}: {title}"),
    events.Queued: ("info", "The queue {queue} has taken this task up."),
    events.Launched: ("info", "Agent launched, attempt {attempt}"),
    events.Advanced: ("good", "Step finished: {step}"),
    events.Refused: ("warn", "Refused {action}", "why"),
    events.Violation: ("bad", "Violation {violation}", "detail"),
    events.Tool: ("quiet", "Tool {name}", "input"),
    events.Attached: ("info", "The agent attached {name}, which nothing has checked"),
    events.PageAdded: ("info", "The agent added the page {page}"),
    events.Verifying: ("info", "Verifying {commit:.10}"),
    events.Requirement: ("info", "Requirement {id}: {text}"),
    events.Obsolete: ("info", "The task overrules the test {test}"),
    events.Doubted: ("warn", "The checker doubts: {text}"),
    events.Disputed: ("warn", "The agent disputes {id}: {reason}"),
    events.Withdrawn: ("info", "{id} is withdrawn: {reason}"),
    events.Asked: ("warn", "A question for you: {question}"),
    events.Branched: ("good", "The work is on the branch {branch}"),
    events.Waived: ("warn", "You took {commit:.10}, which joins the work with the project, without a verdict on it"),
    events.Applied: ("good", "Applied to the project", "how"),
    events.Undone: ("warn", "Undone", "how"),
    events.Pushed: ("info", "{commit:.10} is the work on {base:.10}, for a pull request"),
    events.Conflicted: ("warn", "The work goes back to the agent, since {why}"),
    events.Unapplied: ("info", "Not applied: {why}."),
    events.Delivery: ("quiet", "Alert delivery to {channel}", "push_result"),
    events.Message: ("info", "Message to the agent", "text"),
    events.Deferred: ("info", "Deferred {ids}", "reason"),
    events.Follows: ("info", "It builds on {tasks}"),
    events.Holds: ("info", "The agent can read {credentials}"),
    events.LastChecks: ("quiet", "Run last, on the finished branch: {checks}", "failure"),
    events.Based: ("quiet", "Workspace starts from {base:.10}"),
    events.Started: ("info", "Session started with {agent}"),
    events.Worked: ("quiet", "Files changed: {count}", "files"),
    events.Rewritten: ("info", "{commit:.10} is {original:.10}, {how}"),
    events.Aside: ("info", "The agent's other branches and stashes are kept, until hguard clean"),
    events.Stop: ("warn", "Stop requested"),
    events.Unpriced: ("warn", "No price is known for {model}. " + _UNPRICED),
    events.Note: ("info", "{text}"),
    events.Kept: ("info", "{text}"),
    events.Cleaned: ("quiet", "Workspace removed"),
}


def describe(event: Event) -> tuple[str, str] | None:
    """A tone from SYMBOLS and a line, or None for an event that is not worth showing."""
    body = event.body
    described = ("warn", limit_words(body, event.time)) if isinstance(body, events.Limited) else _describe(body)
    return described and (described[0], one_line(described[1], _WIDTH))


def clock(moment: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(moment))


def _describe(body: Body) -> tuple[str, str] | None:
    if type(body) in _LINES:
        tone, line, *more = _LINES[type(body)]
        fields = {
            name: listing(map(str, value)) if isinstance(value, list) else value for name, value in asdict(body).items()
        }
        return tone, _with(line.format_map(fields), more and fields[more[0]])
    match body:
        case events.Heartbeat(note, seconds) if seconds:
            return "info", _with(f"The agent announces a quiet wait of {format_duration(seconds)}", note)
        case events.Waited(seconds) if seconds >= 1:
            return "info", f"Waited {format_duration(seconds)} for the model"
        case events.Heartbeat(note):
            return "quiet", _with("Heartbeat", note)
        case events.Network(host, port, allowed=True):
            return "quiet", f"Allowed a connection to {host}:{port}"
        case events.Network(host, port, why=why):
            return "warn", _with(f"Refused a connection to {host}:{port}", why)
        case events.Check(_, run, state, seconds):
            tone, what = check_words(body)
            took = f" in {format_duration(seconds)}" if seconds else ""
            line = f"Check {what}: {state}{took}{', as it should' if (tone, state) == ('good', 'failed') else ''}"
            return "quiet" if state == "running" or run in ("gutting", "canary", "hidden") else tone, line
        case events.Evidence():
            return _evidence(body)
        case events.PhaseBegan(phase, agent):
            return "info", f"The checker ({agent}) begins to {_PHASES[phase]}"
        case events.PhaseEnded(_, failure, commit=None) if failure:
            return "info", f"The checker was stopped: {failure}"
        case events.PhaseEnded(phase, failure) if failure:
            return "warn", f"The checker could not {_PHASES[phase]}: {failure}"
        case events.PhaseEnded():
            return "info", "The checker has finished"
        case events.OfTheChecker():
            return (described := _describe(body.body)) and ("quiet", f"Checker: {described[1]}")
        case events.Exited(code):
            return "info", "Agent exited" if code is None else f"Agent exited with code {code}"
        case events.Ended(status, verdict, reason):
            said = f" ({verdict})" if verdict not in (None, status) else ""
            return _STATUS_TONES.get(status, "info"), _with(f"Task {status}{said}", reason)
        case events.Alert(rule, "recovered", detail=detail):
            return "good", _with(f"Recovered from {rule}, {incidents.TITLES.get(rule, 'an alert')}", detail)
        case events.Alert(incidents.ASKED, detail=question):  # Asked has the loud line, and nothing is wrong
            return "quiet", _with("Question passed on to you", question)
        case events.Alert(_, "notice", title, detail):
            return "quiet", _with(f"Notice, {title}", detail)
        case events.Alert(rule, _, title, detail):
            return "bad", _with(f"Alert {rule}, {title}", detail)
    return None


def _with(line: str, detail: object) -> str:
    return f"{line}: {detail}" if detail else line


def check_words(check: events.Check) -> tuple[str, str]:
    """Its tone, and what is run. A failure on the base is no fault: the task is there to mend that."""
    tone = "bad" if check.state == "failed" and check.run in ("change", "base-tests", "holdout") else "info"
    is_good = check.state == ("failed" if check.run in _SHOULD_FAIL else "passed")
    return "good" if is_good else tone, check.name + _RUNS.get(check.run, "")


def _evidence(evidence: events.Evidence) -> tuple[str, str]:
    what = "Verification with the newer commits" if evidence.onto else "Verification"
    if evidence.outcome == "verified":
        return "good", f"{what} passed" + (f"; proof: {evidence.proof}" if evidence.proof and not evidence.onto else "")
    if evidence.outcome == "failed":
        return "bad", f"{what} failed: {reasons(evidence.findings, 'fail')}"
    return "warn", f"{what} needs review: {reasons(evidence.findings, 'review')}"
