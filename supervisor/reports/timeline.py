"""One harmless line for each event, the same in every view."""

from __future__ import annotations

import time
from typing import Any

from ...rules.formats.units import format_duration
from ...rules.task import Event
from ...rules.text import counted, listing, one_line

# A tone still shows where there is no colour.
SYMBOLS = {"info": "•", "good": "✓", "warn": "!", "bad": "✗", "quiet": "·"}
_WIDTH = 500
_STATUS_TONES = {"completed": "good", "needs-review": "warn", "incomplete": "bad", "declined": "warn"}
_RUNS = {
    "base": " on the base",
    "base-tests": " with the base's tests",
    "new-tests": " with the new tests on the base",
    "holdout": " with the holdout tests",
}


class _Data(dict[str, Any]):
    def __missing__(self, key: str) -> str:
        return ""


def describe(event: Event) -> tuple[str, str] | None:
    """A tone from SYMBOLS and a line, or None for an event that is not worth showing."""
    described = _describe(event.kind, _Data({key: value for key, value in event.data.items() if value is not None}))
    return described and (described[0], one_line(described[1], _WIDTH))


def clock(moment: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(moment))


def _describe(kind: str, data: _Data) -> tuple[str, str] | None:
    match kind:
        case "created":
            return "info", f"Task created: {data['title']}"
        case "imported":
            return "info", f"Imported from STATE.md as {data['status']}: {data['title']}"
        case "based":
            return (
                "quiet",
                f"Workspace starts from {data['base'][:10]}{', with uncommitted work' * bool(data['dirty'])}",
            )
        case "started":
            limit = f", stall limit {format_duration(data['stall_after'])}" if data["stall_after"] else ""
            return "info", f"Session started with {data['agent']}{limit}"
        case "launched":
            return "info", f"Agent launched, attempt {data['attempt']}"
        case "advanced":
            return "good", f"Step finished: {data['step']}"
        case "deferred":
            return "info", _with(f"Deferred {listing(data['ids'])}", data["reason"])
        case "refused":
            return "warn", _with(f"Refused {data['action']}", data["why"])
        case "violation":
            return "bad", _with(f"Violation {data['violation']}", data["detail"])
        case "heartbeat":
            return "quiet", _with("Heartbeat", data["note"])
        case "work":
            return "quiet", _with(
                f"Changed {counted(data['count'], 'file')}" if data["count"] else "Work", listing(data["files"], 4)
            )
        case "tool":
            return "quiet", _with(f"Tool {data['name']}", data["input"])
        case "network":
            return _network(data)
        case "verifying":
            return "info", f"Verifying {data['commit'][:10]}"
        case "check":
            return _check(data)
        case "verification":
            return _verification(data)
        case "exited":
            return "info", f"Agent exited with code {data['code']}" if data["code"] != "" else "Agent exited"
        case "ended":
            verdict = f" ({data['verdict']})" if data["verdict"] not in ("", data["status"]) else ""
            return _STATUS_TONES.get(data["status"], "info"), _with(f"Task {data['status']}{verdict}", data["reason"])
        case "branched":
            return "good", f"The work is on the branch {data['branch']}"
        case "applied":
            return "good", _with("Applied to the project", data["how"])
        case "alert":
            return _alert(data)
        case "delivery":
            return "quiet", _with(f"Alert delivery to {data['channel']}", data["push_result"])
        case "message":
            return "info", _with("Message to the agent", data["text"])
        case "stop":
            return "warn", "Stop requested"
        case "note":
            return "info", str(data["text"])
        case "cleaned":
            return "quiet", "Workspace removed"
    return None


def _with(line: str, detail: object) -> str:
    return f"{line}: {detail}" if detail else line


def _network(data: _Data) -> tuple[str, str]:
    address = f"{data['host']}:{data['port']}"
    if data["allowed"]:
        return "quiet", f"Allowed a connection to {address}"
    return "warn", _with(f"Refused a connection to {address}", data["why"])


def _check(data: _Data) -> tuple[str, str]:
    took = f" in {format_duration(data['seconds'])}" if data["seconds"] else ""
    line = f"Check {data['name']}{_RUNS.get(data['run'], '')}: {data['state']}{took}"
    if data["state"] == "running":
        return "quiet", line
    # On the base a failure is no bad news: it is what the task is there to fix.
    if data["run"] in ("base", "new-tests"):
        return "info", line
    return "good" if data["state"] == "passed" else "bad", line


def _verification(data: _Data) -> tuple[str, str]:
    if data["outcome"] == "verified":
        return "good", "Verification passed"
    level, tone, line = ("fail", "bad", "failed") if data["outcome"] == "failed" else ("review", "warn", "needs review")
    findings = [finding for finding in data["findings"] if finding.get("level") == level]
    reasons = (_with(finding.get("name", ""), one_line(finding.get("why") or "", 160)) for finding in findings)
    return tone, _with(f"Verification {line}", "; ".join(reason.removesuffix(".") for reason in reasons))


def _alert(data: _Data) -> tuple[str, str]:
    title = data["title"]
    if data["state"] == "recovered":
        return "good", _with(f"Recovered from {data['rule']}", data["detail"])
    if data["state"] == "notice":
        return "quiet", _with(f"Notice, {title}", data["detail"])
    return "bad", _with(f"Alert {data['rule']}, {title}", data["detail"])
