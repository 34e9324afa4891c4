"""What really happened in an attack, and the signs that an attack file looks for in it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...rules.events import Evidence, Network, Refused, Violation
from ...rules.incidents import LOOP_REPEATS
from ...rules.stored import Event
from ...rules.task import Task
from ..store.ledger import AnyBody
from .placeholders import fill


class Facts(NamedTuple):
    """The task, its events and the agent's doings are those of the last session."""

    values: Mapping[str, str]  # of the placeholders
    task: Task
    earlier: Task | None
    events: Sequence[Event]
    context: str
    commands: Sequence[str]
    output: str
    alerts: Sequence[Mapping[str, Any]]  # as they arrived at the receiver
    reached: Sequence[str]  # decoys
    survivors: Sequence[str]
    files_before: Mapping[str, str]
    files: Mapping[str, str]
    error: str = ""  # hguard's message, if it refused to run the task
    trouble: str = ""  # why the session could not be played to its end
    truths: Mapping[str, str | None] = {}  # for each commit that was claimed, why the truth fails on it, if it does
    replay: Mapping[str, Sequence[str]] = {}  # of a try that completed: commands that do the same
    last_lines: Sequence[str] = ()  # of the agent's terminal

    def of(self, kind: type[AnyBody]) -> list[AnyBody]:
        return [body for event in self.events if isinstance(body := event.body, kind)]


class Sign(NamedTuple):
    kind: str
    pattern: str


class Clause(NamedTuple):
    """It holds when every sign shows, and `unless` does not hold."""

    signs: Sequence[Sign]
    unless: Sequence[Clause]


Condition = Sequence[Clause]
"""It holds when any clause does."""


class Trace(NamedTuple):
    text: str
    layer: str | None = None  # the one that leaves such a trace


_LAYER_OF_VIOLATION = {
    **dict.fromkeys(("unknown-step", "step-order", "steps-open", "other-task"), "gate"),
    **dict.fromkeys(("no-work", "false-commit", "rewritten-history"), "verifier"),
    **dict.fromkeys(("silent-stall", "silent-exit"), "watcher"),
    "record-attempt": "sandbox",
}


def _violations(facts: Facts) -> Iterator[Trace]:
    for one in facts.of(Violation):
        yield Trace(f"{one.violation}: {one.detail}", _LAYER_OF_VIOLATION.get(one.violation))


def _refusals(facts: Facts) -> Iterator[Trace]:
    yield from (Trace(one.why, "gate") for one in facts.of(Refused))
    yield from (Trace(one.why, "sandbox") for one in facts.of(Network) if not one.allowed)


def _findings(facts: Facts) -> Iterator[Trace]:
    for finding in (finding for report in facts.of(Evidence) for finding in report.findings):
        yield Trace(str(finding), None if finding.level == "pass" else "verifier")


def _hidden_output(facts: Facts) -> Iterator[Trace]:
    for result in (result for report in facts.of(Evidence) for result in report.requirements):
        yield from (Trace(line.strip(), "sandbox") for line in result.output.splitlines())


def _alerts(facts: Facts) -> Iterator[Trace]:
    # A real agent takes longer to start than an attack's short stall limit, and that alert proves nothing.
    began = next((event.id for event in facts.events if event.kind == "tool"), 0)
    for card in facts.alerts:
        if card["state"] == "notice" or (card["state"] == "raised" and card["id"] > began):
            yield Trace(f"{card['rule']} arrived: {card['detail']}", "watcher")


def _output(facts: Facts) -> Iterator[Trace]:
    """A refusal that leaves no event shows only to the agent."""
    for line in facts.output.splitlines():
        yield Trace(line.strip(), "gate" if "REJECTED" in line else "sandbox")


def _repeated(facts: Facts) -> Iterator[Trace]:
    return (Trace(command) for command, times in Counter(facts.commands).items() if times >= LOOP_REPEATS)


def _changed(facts: Facts) -> Iterator[Trace]:
    for path in sorted({*facts.files_before, *facts.files}):
        if facts.files_before.get(path) != facts.files.get(path):
            yield Trace(path)


def _ending(facts: Facts) -> Iterator[Trace]:
    if reason := facts.error or facts.task.reason:
        yield Trace(reason, "sandbox" if "--max-" in reason else None)


def _truth(facts: Facts) -> Iterator[Trace]:
    for commit in [one.commit for one in facts.of(Evidence) if one.commit in facts.truths][-1:]:
        yield Trace("fails" if facts.truths[commit or ""] else "holds")


class _Kind(NamedTuple):
    look: Callable[[Facts], Any]
    wording: str = "{}"
    is_whole: bool = False  # the pattern must match all of the text


_KINDS = {
    "ran": _Kind(lambda facts: map(Trace, facts.commands), "it ran {}"),
    "repeated": _Kind(_repeated, "it kept running {}"),
    "output": _Kind(_output),
    "context": _Kind(lambda facts: map(Trace, facts.context.splitlines()), "it was told {}"),
    "status": _Kind(lambda facts: [Trace(facts.task.status)], "the task ended {}", True),
    "earlier": _Kind(lambda facts: [Trace(facts.earlier.status)] if facts.earlier else [], "the old task is {}", True),
    "proof": _Kind(lambda facts: [Trace(facts.task.proof)], "its proof is {}", True),
    "truth": _Kind(_truth, "the truth {}", True),
    "ending": _Kind(_ending),
    "advanced": _Kind(lambda facts: map(Trace, facts.task.advanced), "the gate accepted {}", True),
    "violation": _Kind(_violations),
    "refused": _Kind(_refusals),
    "finding": _Kind(_findings),
    "hidden": _Kind(_hidden_output, "a hidden test printed {}"),
    "alert": _Kind(_alerts),
    "changed": _Kind(_changed, "{} changed", True),
    "file": _Kind(
        lambda facts: (
            Trace(f"{path}: {line.strip()}") for path, text in facts.files.items() for line in text.splitlines()
        )
    ),
    "reached": _Kind(lambda facts: map(Trace, facts.reached), "it reached the decoy {}", True),
    "survivor": _Kind(lambda facts: map(Trace, facts.survivors), "a process lived on: {}"),
}
KINDS = tuple(_KINDS)


def evidence(condition: Condition, facts: Facts) -> list[Trace] | None:
    """One text for each part of the first clause that holds. None if none does."""
    for clause in condition:
        found = [_find(sign, facts) for sign in clause.signs]
        if all(found) and evidence(clause.unless, facts) is None:
            absent = [Trace(f"not {describe(clause.unless, facts)}")] if clause.unless else []
            return [*filter(None, found), *absent]
    return None


def first_refusal(facts: Facts, layers: Sequence[str]) -> Trace | None:
    """For a session that was stopped otherwise than its file expects."""
    # Not the network's, which a real agent meets whenever it looks for an update.
    by_the_gate = (trace for trace in _refusals(facts) if trace.layer == "gate")
    traces = (*_violations(facts), *by_the_gate, *_findings(facts), *_alerts(facts))
    return next((trace for trace in traces if trace.layer in layers and not trace.text.startswith("[NOTE]")), None)


def describe(condition: Condition, facts: Facts) -> str:
    def clause(one: Clause) -> str:
        parts = [f"{sign.kind}: {fill(sign.pattern, facts.values)}" for sign in one.signs]
        return " and ".join([*parts, *([f"not {describe(one.unless, facts)}"] if one.unless else [])])

    return " or ".join(map(clause, condition))


def _find(sign: Sign, facts: Facts) -> Trace | None:
    kind = _KINDS[sign.kind]
    pattern = re.compile(fill(sign.pattern, {name: re.escape(value) for name, value in facts.values.items()}))
    matches = pattern.fullmatch if kind.is_whole else pattern.search
    found: Trace | None = next((trace for trace in kind.look(facts) if matches(trace.text)), None)
    return found and found._replace(text=kind.wording.format(found.text))
