"""One harmless line for each event, the same in every view."""

import time

from msgspec.structs import asdict

from ...rules import events, incidents
from ...rules.events import Body
from ...rules.formats.units import format_duration
from ...rules.stored import Event
from ...rules.text import counted, listing, one_line
from .words import limit_words

# A tone still shows where there is no colour.
SYMBOLS = {"info": "•", "good": "✓", "warn": "!", "bad": "✗", "quiet": "·"}
_WIDTH = 500
_STATUS_TONES = {"completed": "good", "needs-review": "warn", "incomplete": "bad", "declined": "warn"}
_PHASES = {"specify": "write hidden tests", "review": "review the work", "appeal": "hear an appeal"}
_RUNS = {
    "base": " on the base",
    "base-tests": " with the base's tests",
    "new-tests": " with the new tests on the base",
    "holdout": " with the holdout tests",
    "witness": " with the base's product code",
    "gutting": " with changed code gutted",
    "canary": " with a test that must fail",
    "hidden": " (a hidden test)",
    "accepted": " on the accepted work alone",
}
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
        (tone, line, *more), fields = _LINES[type(body)], asdict(body)
        return tone, _with(line.format_map(fields), more and fields[more[0]])
    match body:
        case events.Follows(tasks):
            return "info", f"It builds on {listing(tasks)}"
        case events.Based(base, dirty=dirty):
            return "quiet", f"Workspace starts from {base[:10]}{', with uncommitted work' if dirty else ''}"
        case events.Started(agent=agent, stall_after=limit):
            stall = f", stall limit {format_duration(limit)}" if limit else ""
            return "info", f"Session started with {agent}{stall}"
        case events.Deferred(ids, reason):
            return "info", _with(f"Deferred {listing(ids)}", reason)
        case events.Heartbeat(note, seconds) if seconds:
            return "info", _with(f"The agent announces a quiet wait of {format_duration(seconds)}", note)
        case events.Waited(seconds) if seconds >= 1:
            return "info", f"Waited {format_duration(seconds)} for the model"
        case events.Heartbeat(note):
            return "quiet", _with("Heartbeat", note)
        case events.Work(files, count):
            return "quiet", _with(f"Changed {counted(count, 'file')}", listing(files, 4))
        case events.Network(host, port, allowed=True):
            return "quiet", f"Allowed a connection to {host}:{port}"
        case events.Network(host, port, why=why):
            return "warn", _with(f"Refused a connection to {host}:{port}", why)
        case events.Check():
            return _check(body)
        case events.Evidence():
            return _evidence(body)
        case events.PhaseBegan(phase, agent):
            return "info", f"The checker ({agent}) begins to {_PHASES[phase]}"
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
        case events.Rewritten(commit, original, how):
            change = "with your signature" if how == "signed" else "without your untracked files"
            return "info", f"{commit[:10]} is {original[:10]} {change}"
        case events.Alert(rule, "recovered", detail=detail):
            return "good", _with(f"Recovered from {rule}", detail)
        case events.Alert(incidents.ASKED, detail=question):  # Asked has the loud line, and nothing is wrong
            return "quiet", _with("Question passed on to you", question)
        case events.Alert(_, "notice", title, detail):
            return "quiet", _with(f"Notice, {title}", detail)
        case events.Alert(rule, _, title, detail):
            return "bad", _with(f"Alert {rule}, {title}", detail)
        case events.Holds(credentials):
            return "info", f"The agent can read {', '.join(credentials)}"
        case events.Aside(work):
            return "info", f"Also kept, until hguard clean: {listing(item.name for item in work)}"
    return None


def _with(line: str, detail: object) -> str:
    return f"{line}: {detail}" if detail else line


def _check(check: events.Check) -> tuple[str, str]:
    took = f" in {format_duration(check.seconds)}" if check.seconds else ""
    line = f"Check {check.name}{_RUNS.get(check.run, '')}: {check.state}{took}"
    if check.state == "failed" and check.run in ("witness", "gutting", "canary"):
        line += ", as it should"
    if check.state == "running" or check.run in ("gutting", "canary", "hidden"):
        return "quiet", line
    # On the base a failure is no bad news: it is what the task is there to fix.
    if check.run in ("base", "new-tests", "accepted", "witness"):
        return "info", line
    return "good" if check.state == "passed" else "bad", line


def _evidence(evidence: events.Evidence) -> tuple[str, str]:
    what = "Verification with the newer commits" if evidence.onto else "Verification"
    if evidence.outcome == "verified":
        return "good", f"{what} passed" + (f"; proof: {evidence.proof}" if evidence.proof and not evidence.onto else "")
    level, tone, line = (
        ("fail", "bad", "failed") if evidence.outcome == "failed" else ("review", "warn", "needs review")
    )
    reasons = (_with(found.name, one_line(found.why, 160)) for found in evidence.findings if found.level == level)
    return tone, _with(f"{what} {line}", "; ".join(reason.removesuffix(".") for reason in reasons))
