"""The words that every medium shares, and how outside text stays text in a CI log, in Markdown and on a forge."""

import re
import shlex
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from ...rules.events import Evidence, Heartbeat, Limited, OfTheChecker, Waited
from ...rules.task import Task
from ...rules.text import counted, format_duration, listing, one_line, plain
from ...rules.verdict.requirements import tally
from ..base.files import state_home
from ..store.project import Journal

_MOST_REFUSALS = 5


class TaskOutcome(NamedTuple):
    word: str
    tone: str
    group: Literal["needs_you", "failed", "running", "done"]
    verb: str  # of the command to run next
    ways: str = "{command}"

    def advice(self, task: Task) -> str:
        command = f"hguard {self.verb} {task.id}"
        return self.ways.format(command=command, id=task.id, onto=shlex.quote(task.onto or ""))


def outcome_of(task: Task) -> TaskOutcome:
    match task.status:
        case "active":
            return TaskOutcome("running", "info", "running", "log -f")
        case "needs-review" if task.needs == "answer":
            return TaskOutcome("asks", "warn", "needs_you", "answer", '{command} "TEXT"')
        case "needs-review" if task.needs:
            ways = "hguard diff {id}, then {command} or hguard decline {id}"
            return TaskOutcome("to review", "warn", "needs_you", "accept", ways)
        case "needs-review":
            return TaskOutcome("replied", "warn", "needs_you", "run")
        case "incomplete":
            return TaskOutcome("failed", "bad", "failed", "run", "{command} to resume, or hguard decline {id}")
        case "declined":
            return TaskOutcome("declined", "quiet", "failed", "status")
    if task.undone:
        return TaskOutcome("undone", "quiet", "done", "status")
    if not task.commit:
        return TaskOutcome("completed", "good", "done", "status")
    if not task.applied:
        return TaskOutcome("not landed", "warn", "needs_you", "apply")
    if task.onto:
        return TaskOutcome("on branch", "info", "done", "diff", "{command}, and for the branch: hguard apply {onto}")
    return TaskOutcome("accepted" if task.verdict == "accepted" else "landed", "good", "done", "diff")


def whole_or_none(words: str, task_id: str, most: int = 2000) -> str:
    """The agent's words are never cut, since nothing can tell where they warn."""
    if len(words) > most:
        return f"too much to quote here, so read it: hguard status {task_id}"
    return f'"{one_line(words, most)}"'


def spent(tokens: int, cost: float, unpriced: Sequence[str] = ()) -> str:
    amount = ", ".join(part for part in (cost and f"${cost:.2f}", tokens and f"{tokens:,} tokens") if part)
    return (amount or "none reported") + (f"; no price is known for {listing(unpriced)}" if unpriced else "")


def holding(credentials: Sequence[str]) -> str:
    return f"the agent could read {listing(credentials, 20)}" if credentials else ""


def few(refusals: Sequence[str]) -> Sequence[str]:
    if len(refusals) <= _MOST_REFUSALS:
        return refusals
    return [*refusals[:_MOST_REFUSALS], f"and {len(refusals) - _MOST_REFUSALS} more, which hguard log shows"]


_WORDS = {
    "none": "unchecked",
    "checks": "checks pass; nothing shows that the task was done",
    "tests": "shown by the agent's tests",
    "checker": "confirmed by the checker's hidden tests",
}


def proof_words(task: Task, evidence: Evidence | None = None) -> str:
    words = tally(evidence.requirements) if evidence and task.proof == "checker" else _WORDS[task.proof]
    if task.verdict == "accepted":
        return "accepted by you" if task.proof == "none" else f"accepted by you; {words}"
    return words


def proof_label(task: Task, with_doubts: bool = True) -> str:
    """For a column."""
    word = {"none": "unchecked", "checks": "checks only"}.get(task.proof, task.proof)
    word = "accepted" if task.verdict == "accepted" else word
    doubts = f", {counted(len(task.doubts), 'doubt')}" if task.doubts and with_doubts else ""
    return word + doubts if task.verdict else "-"


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(min(seconds, 1e11)))


def headline(limited: Limited) -> str:
    trouble = {"limit": "has met its usage limit", "outage": "cannot reach its model", "account": "needs you"}
    return f"{limited.agent} {trouble[limited.cause]}"


def limit_words(limited: Limited, now: float) -> str:
    why = f" ({limited.why})" if limited.why else ""
    if limited.cause == "account":
        return f"{headline(limited)}: {limited.why}"
    if not limited.successor:
        return f"{headline(limited)}. The next try would be at {moment(limited.until)}{why}"
    who = f" with {limited.successor}" if limited.successor != limited.agent else ""
    when = f" at {moment(limited.until)}" if limited.until > now + 1 else ""
    return f"{headline(limited)}. The task goes on{who}{when}{why}"


def waiting_now(task: Task) -> str | None:
    until = max(task.limited_until.values(), default=None)
    return f"waits for its model until {moment(until)}" if until else None


def waits_of(journal: Journal) -> list[str]:
    own = [event.body for event in journal.events(Heartbeat, Limited, Waited)]
    bodies = own + [one.body for one in journal.all(OfTheChecker) if one.event == Waited.kind]
    waited = sum(body.seconds for body in bodies if isinstance(body, Waited))
    quiet = [body.seconds for body in bodies if isinstance(body, Heartbeat) and body.seconds]
    changes = [body for body in bodies if isinstance(body, Limited) and body.successor not in (None, body.agent)]
    parts = [
        waiting_now(journal.task),
        waited >= 1 and f"waited {format_duration(waited)} for its model",
        *dict.fromkeys(f"{one.successor} took over from {one.agent}" for one in changes),
        quiet and f"the agent announced {counted(len(quiet), 'quiet wait')} of {format_duration(sum(quiet))}",
    ]
    return [part for part in parts if isinstance(part, str)]


# A prefix disarms "::command::", but GitHub, Azure and TeamCity obey these anywhere in a line.
_CI_COMMAND = re.compile(r"##(?=(?:vso|teamcity)?\[)", re.IGNORECASE)


def disarmed(text: str) -> str:
    return _CI_COMMAND.sub("# # ", text)


def quoted(text: str, indent: str = "  ") -> list[str]:
    """Behind a mark, so that it cannot pass for hguard's own words."""
    return [f"{indent}| {line}" for line in disarmed(plain(text)).split("\n")] if text else []


def markdown_text(text: str, width: int = 160) -> str:
    """One line that no Markdown reader takes for a table's bar, a link, a tag or a mention."""
    return re.sub(r"([\\`*\[\]<>|&~@]|(?<!\w)_|:(?=//))", r"\\\1", one_line(text, width))


def inert(text: str, width: int = 2000) -> str:
    """Markdown that names no issue or person. A forge reads through escapes, but not through a zero-width space."""
    return markdown_text(unlinked(one_line(text, width)), 2 * width)


def unlinked(text: str) -> str:
    return re.sub(r"(?i)[#@!](?=\S)|\bGH-|:(?=//)|\bwww(?=\.)|/(?=issues/)", "\\g<0>\u200b", text)


def fenced(text: str) -> list[str]:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", plain(text)))])
    return [f"{fence}text", unlinked(plain(text)), fence] if text else []


def for_the_public(root: Path, text: str) -> str:
    """Without the paths of this machine."""
    text = text.replace(str(root), ".").replace(inert(str(root), 4096), ".")
    tops = {"home", "tmp", *(str(path).split("/")[1] for path in (root, state_home(), Path.home()))} - {""}
    return re.sub(rf"(?<![\w./-])/(?:{'|'.join(map(re.escape, tops))})/(?:[^\s/]+/)*", "…/", text)
