"""The events of a ledger of format 1 or 2, as format 3 has them. They are converted once, when it is opened."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, get_args, get_origin

from msgspec import Struct, ValidationError, convert, to_builtins

from .events import KINDS, Ended, Evidence
from .findings import Finding
from .stored import Event, field_types

_KEPT_IN_NOTES = {"queue": ("queued", "queue"), "kept": ("kept", "text"), "unapplied": ("unapplied", "why")}


def upgraded(history: Iterable[Event]) -> Iterator[Event]:
    """Of one task."""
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
