"""An event as the ledger stores it: masked on the way in, typed again on the way out, and folded into its task."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from inspect import get_annotations
from typing import Any, Literal, TypeVar, get_args, get_origin

from msgspec import Struct, ValidationError, convert, structs, to_builtins

from . import events
from .events import KINDS, Body, Ended, Evidence, Note
from .findings import Finding
from .task import UNFINISHED, Task, timestamp

AnyStruct = TypeVar("AnyStruct", bound=Struct)


@dataclass(frozen=True)
class Event:
    id: int
    project: str
    task: str
    time: float
    kind: str
    data: Mapping[str, Any]

    @property
    def body(self) -> Body:
        if self.kind not in KINDS:
            return Note(f"An event that this hguard does not know: {self.kind}")
        return convert(self.data, KINDS[self.kind])


def masked(body: AnyStruct, mask: Callable[[str], str]) -> AnyStruct:
    """With each free text passed through `mask`: every plain `str`, but no `Name` and no fixed word."""

    def of(value: Any, is_text: bool) -> Any:
        if isinstance(value, list):
            return [of(item, is_text) for item in value]
        return masked(value, mask) if isinstance(value, Struct) else mask(value) if is_text and value else value

    texts, types = (str, str | None, list[str]), field_types(type(body))
    return structs.replace(body, **{name: of(getattr(body, name), kind in texts) for name, kind in types})


@cache
def field_types(kind: type[Struct]) -> list[tuple[str, Any]]:
    declared = {name: hint for parent in kind.__mro__ for name, hint in get_annotations(parent).items()}
    return [(name, declared[name]) for name in kind.__struct_fields__]


def fold(task: Task, event: Event) -> Task:
    body = event.body
    if isinstance(body, events.Delivery | events.Cleaned):
        return task
    task = replace(task, last_update=timestamp(event.time), **_changes(task, body))
    open_steps = [step for step in task.steps if step not in task.advanced]
    return replace(task, step=open_steps[0] if open_steps and task.verdict is None else None)


def _changes(task: Task, body: Body) -> dict[str, Any]:
    match body:
        case events.Created():
            return {"title": body.title, "steps": body.steps, "queue": body.queue}
        case events.Imported():
            return {"title": body.title, "status": body.status, "violations": body.violations}
        case events.Queued(queue):
            return {"queue": queue}
        case events.Follows(tasks):
            return {"after": tasks}
        case events.Asked():
            return {"needs": "answer"}
        case events.Message():
            return {"needs": None}
        case events.Based(base):
            return {"base": base}
        case events.Started():
            return _started(task, body)
        case events.Launched(attempt):
            return {"attempt": attempt}
        case events.Advanced(step):
            return {"advanced": [*task.advanced, step]}
        case events.Deferred(ids):
            return {"deferred": sorted({*task.deferred, *ids})}
        case events.Violation():
            return {"violations": task.violations + 1}
        case events.Limited() | events.Waited():
            successor = body.successor if isinstance(body, events.Limited) else None
            return {"agent": successor or task.agent, "limited_until": _limits(task, "maker", body)}
        case events.OfTheChecker(event="limited" | "waited"):
            return {"limited_until": _limits(task, "checker", body.body)}
        case events.Worked():
            return {"worked": True}
        case events.Usage(tokens, cost):
            return {"tokens": task.tokens + tokens, "cost": task.cost + cost}
        case events.OfTheChecker() if isinstance(usage := body.body, events.Usage):
            own = {"checker_tokens": task.checker_tokens + usage.tokens, "checker_cost": task.checker_cost + usage.cost}
            return {**_changes(task, usage), **own}
        case events.Unpriced(model):
            return {"unpriced": sorted({*task.unpriced, model})}
        case events.Holds(credentials):
            return {"holds": sorted({*task.holds, *credentials})}
        case events.OfTheChecker() if isinstance(body.body, events.Unpriced | events.Holds):
            return _changes(task, body.body)
        case events.Evidence(onto=None):
            return {"proof": body.proof, "doubts": to_builtins(body.doubts)}
        case events.Ended():
            return _ended(task, body)
        case events.Branched(branch):
            return {"branch": branch}
        case events.Applied() | events.Undone():
            is_own, is_applied = body.in_files and body.branch != task.onto, isinstance(body, events.Applied)
            return {"applied": is_applied, "undone": not is_applied, "onto": None if is_own else task.onto}
        case events.LastChecks(failure=None):
            return {"postponed": []}
        case events.Conflicted():
            return {"branch": None, "commit": None}
        case events.Alert(rule, state) if state != "notice":
            others = [raised for raised in task.alerts if raised != rule]
            return {"alerts": [*others, rule] if state == "raised" else others}
    return {}


def _limits(task: Task, role: str, body: Body) -> dict[str, float]:
    others = {name: until for name, until in task.limited_until.items() if name != role}
    return others | ({role: body.until} if isinstance(body, events.Limited) and body.successor else {})


def _started(task: Task, started: events.Started) -> dict[str, Any]:
    return {
        "status": "active",
        "verdict": None,
        "reason": None,
        "proof": "none",
        "needs": None,
        "onto": started.onto,
        "postponed": started.postponed,
        "doubts": [],
        "agent": started.agent,
        "steps": started.steps,
        # The procedure is read anew for each session, and its last step is only ever finished by `done`.
        "advanced": [step for step in task.advanced if step in started.steps[:-1]],
        "alerts": [],
        "limited_until": {},
        "sessions": task.sessions + 1,
        "attempt": 0,
        "attempts": started.attempts,
    }


def _ended(task: Task, ended: events.Ended) -> dict[str, Any]:
    is_judged = task.verdict and ended.commit == task.commit if ended.verdict == "accepted" else ended.verdict
    return {
        "proof": task.proof if is_judged else "none",
        "status": ended.status,
        "limited_until": {},
        "needs": (task.needs or "review") if ended.status == "needs-review" else None,
        "verdict": ended.verdict,
        "reason": ended.reason,
        # A verdict is about the commit that it names, and about no earlier one.
        "commit": ended.commit if ended.verdict else task.commit,
        "summary": ended.summary or task.summary,
        "deferred": task.deferred if ended.status in UNFINISHED else [],
    }


_KEPT_IN_NOTES = {"queue": ("queued", "queue"), "kept": ("kept", "text"), "unapplied": ("unapplied", "why")}


def upgraded(history: Iterable[Event]) -> Iterator[Event]:
    """A task's events from a ledger of format 1 or 2, as format 3 has them."""
    onto, own_branch, is_applied = None, None, False
    for event in map(_typed, history):
        kind, data = event.kind, event.data
        if kind == "started":
            onto = data.get("onto")
        elif kind == "based" and not onto:
            own_branch = data.get("start_branch")
        elif kind == "verification" and not data.get("proof"):
            with suppress(ValidationError):
                data = {**data, "proof": _proof_of(convert(data, Evidence))}
        elif kind in ("applied", "undone"):
            data, is_applied = {**data, "branch": onto or own_branch, "in_files": not onto}, kind == "applied"
        elif kind == "merged":
            how, onto = f"with the branch {data['branch']}", None
            kind, data = "applied" if is_applied else "undone", {"how": how}
        yield replace(event, kind=kind, data=data)


def _typed(event: Event) -> Event:
    """Format 1 kept some states in notes, and checked no types."""
    if event.kind == "note":
        for key, (kind, field) in _KEPT_IN_NOTES.items():
            if key in event.data:
                return replace(event, kind=kind, data={field: event.data[key]})
    if event.kind in KINDS:
        try:
            convert(event.data, KINDS[event.kind])
        except ValidationError:
            with suppress(ValidationError, KeyError, TypeError):  # one odd event must not lock every project out
                body = convert(_unmasked(KINDS[event.kind], event.data), KINDS[event.kind], strict=False)
                return replace(event, data={**event.data, **to_builtins(body)})
    return event


def _unmasked(kind: type[Struct], data: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 masked a secret wherever it stood, even one that was a fixed word such as "completed"."""
    likely = ["recovered", "incomplete", "needs-review"]
    if kind is Ended and data.get("verdict") and data["verdict"] != data["status"]:
        likely = ["completed", "accepted" if data.get("reason") else "verified"]
    elif kind is Ended and data.get("verdict"):
        likely = ["needs-review"]
    elif kind is Evidence and all(finding["level"] in ("pass", "note") for finding in data["findings"]):
        likely = ["verified"]
    mended = dict(data)
    if kind is Evidence:
        mended["findings"] = [_unmasked(Finding, finding) for finding in data["findings"]]
    for name, hint in field_types(kind):
        words = [word for part in (hint, *get_args(hint)) if get_origin(part) is Literal for word in get_args(part)]
        if words and "***" in str(data.get(name)):
            pattern = ".+".join(map(re.escape, data[name].split("***")))
            mended[name] = next((w for w in (*likely, *words) if w in words and re.fullmatch(pattern, w)), None)
    return mended


def _proof_of(evidence: Evidence) -> str:
    passed = {finding.name for finding in evidence.findings if finding.level == "pass"}
    checks = [check.name in passed or not check.after.exit_code for check in evidence.checks]
    return "checks" if evidence.outcome != "failed" and (checks or "holdout" in passed) and all(checks) else "none"
