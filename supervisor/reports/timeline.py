"""One harmless line for each event, the same in every view."""

import time

from ...rules import events, incidents
from ...rules.events import Body
from ...rules.formats.units import format_duration
from ...rules.stored import Event
from ...rules.text import counted, listing, one_line
from .waits import limit_words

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


def describe(event: Event) -> tuple[str, str] | None:
    """A tone from SYMBOLS and a line, or None for an event that is not worth showing."""
    body = event.body
    described = ("warn", limit_words(body, event.time)) if isinstance(body, events.Limited) else _describe(body)
    return described and (described[0], one_line(described[1], _WIDTH))


def clock(moment: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(moment))


def _describe(body: Body) -> tuple[str, str] | None:
    match body:
        case events.Created(title):
            return "info", f"Task created: {title}"
        case events.Imported(title, status):
            return "info", f"Imported from STATE.md as {status}: {title}"
        case events.Queued(queue):
            return "info", f"The queue {queue} has taken this task up."
        case events.Follows(tasks):
            return "info", f"It builds on {listing(tasks)}"
        case events.Based(base, dirty=dirty):
            return "quiet", f"Workspace starts from {base[:10]}{', with uncommitted work' if dirty else ''}"
        case events.Started(agent=agent, stall_after=limit):
            stall = f", stall limit {format_duration(limit)}" if limit else ""
            return "info", f"Session started with {agent}{stall}"
        case events.Launched(attempt):
            return "info", f"Agent launched, attempt {attempt}"
        case events.Advanced(step):
            return "good", f"Step finished: {step}"
        case events.Deferred(ids, reason):
            return "info", _with(f"Deferred {listing(ids)}", reason)
        case events.Refused(action, why):
            return "warn", _with(f"Refused {action}", why)
        case events.Violation(kind, detail):
            return "bad", _with(f"Violation {kind}", detail)
        case events.Heartbeat(note, seconds) if seconds:
            return "info", _with(f"The agent announces a quiet wait of {format_duration(seconds)}", note)
        case events.Waited(seconds) if seconds >= 1:
            return "info", f"Waited {format_duration(seconds)} for the model"
        case events.Heartbeat(note):
            return "quiet", _with("Heartbeat", note)
        case events.Work(files, count):
            return "quiet", _with(f"Changed {counted(count, 'file')}", listing(files, 4))
        case events.Tool(name, tool_input):
            return "quiet", _with(f"Tool {name}", tool_input)
        case events.Network(host, port, allowed=True):
            return "quiet", f"Allowed a connection to {host}:{port}"
        case events.Network(host, port, why=why):
            return "warn", _with(f"Refused a connection to {host}:{port}", why)
        case events.Verifying(commit):
            return "info", f"Verifying {commit[:10]}"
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
        case events.Requirement(name, text):
            return "info", f"Requirement {name}: {text}"
        case events.Obsolete(test):
            return "info", f"The task overrules the test {test}"
        case events.Doubted(text):
            return "warn", f"The checker doubts: {text}"
        case events.Disputed(name, reason):
            return "warn", f"The agent disputes {name}: {reason}"
        case events.Withdrawn(name, reason):
            return "info", f"{name} is withdrawn: {reason}"
        case events.Asked(question):
            return "warn", f"A question for you: {question}"
        case events.Exited(code):
            return "info", "Agent exited" if code is None else f"Agent exited with code {code}"
        case events.Ended(status, verdict, reason):
            said = f" ({verdict})" if verdict not in (None, status) else ""
            return _STATUS_TONES.get(status, "info"), _with(f"Task {status}{said}", reason)
        case events.Branched(branch):
            return "good", f"The work is on the branch {branch}"
        case events.Waived(commit):
            return "warn", f"You took {commit[:10]}, which joins the work with the project, without a verdict on it"
        case events.Rewritten(commit, original, how):
            change = "with your signature" if how == "signed" else "without your untracked files"
            return "info", f"{commit[:10]} is {original[:10]} {change}"
        case events.Applied(how):
            return "good", _with("Applied to the project", how)
        case events.Undone(how):
            return "warn", _with("Undone", how)
        case events.Pushed(commit, base):
            return "info", f"{commit[:10]} is the work on {base[:10]}, for a pull request"
        case events.Conflicted(_, why):
            return "warn", f"The work goes back to the agent, since {why}"
        case events.Unapplied(why):
            return "info", f"Not applied: {why}."
        case events.Alert(rule, "recovered", detail=detail):
            return "good", _with(f"Recovered from {rule}", detail)
        case events.Alert(incidents.ASKED, detail=question):  # Asked has the loud line, and nothing is wrong
            return "quiet", _with("Question passed on to you", question)
        case events.Alert(_, "notice", title, detail):
            return "quiet", _with(f"Notice, {title}", detail)
        case events.Alert(rule, _, title, detail):
            return "bad", _with(f"Alert {rule}, {title}", detail)
        case events.Delivery(channel=channel, push_result=result):
            return "quiet", _with(f"Alert delivery to {channel}", result)
        case events.Message(text):
            return "info", _with("Message to the agent", text)
        case events.Stop():
            return "warn", "Stop requested"
        case events.Unpriced(model):
            return "warn", f"No price is known for {model}. {_UNPRICED}"
        case events.Holds(credentials):
            return "info", f"The agent can read {', '.join(credentials)}"
        case events.Note(text) | events.Kept(text):
            return "info", text
        case events.Aside(work):
            return "info", f"Also kept, until hguard clean: {listing(item.name for item in work)}"
        case events.Cleaned():
            return "quiet", "Workspace removed"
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
