"""What an alert says, whichever channel carries it."""

import os
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import asdict

from ...rules.events import Alert
from ...rules.stored import Event
from ...rules.task import timestamp
from ...rules.text import format_duration, one_line, plain
from ..base.masking import Masker
from ..store.ledger import Ledger

QUEUE_RULE = "queue"  # its card is about all of a queue's tasks, with a line for each
WAIT_RULES = {"limit": "usage-limit", "outage": "outage"}  # notices that are sent unasked, since silence follows them


class Card(NamedTuple):
    """Every text in it is masked and free of control characters, but may still look like a service's markup."""

    id: int  # of the alert's event
    time: str
    host: str
    project: str
    task_id: str
    task_title: str
    rule: str
    title: str
    state: str
    detail: str
    elapsed: float | None = None
    threshold: float | None = None
    last_lines: tuple[str, ...] = ()
    command: str = ""
    keyword: str = ""  # a word that the receiving bot demands

    def headline(self) -> str:
        what = self.title if self.state == "notice" else f"{self.title} ({self.rule})"
        words = "hguard:", self.task_id, "recovered:" if self.state == "recovered" else "", what
        return " ".join(filter(None, words))

    def sections(self) -> list[str]:
        how_long = "" if self.elapsed is None else format_duration(self.elapsed)
        limit = "" if self.threshold is None else format_duration(self.threshold)
        facts = {
            "Project": self.project,
            "Machine": self.host,
            "Task": f"{self.task_id} {self.task_title}".strip(),
            "What": self.detail,
            "For": how_long and (f"{how_long} (limit {limit})" if limit else how_long),
            "Limit": "" if how_long else limit,
            "When": self.time,
            "Keyword": self.keyword,
        }
        listed = "\n".join(f"{label}: {value}" for label, value in facts.items() if value)
        # The bar keeps an agent from passing off a line of its own as the command to run.
        quoted = "".join(f"\n| {line}" for line in self.last_lines)
        label = "Tasks" if self.rule == QUEUE_RULE else "Last lines"
        parts = listed, quoted and f"{label}:{quoted}", self.command and f"Run: {self.command}"
        return [part for part in parts if part]

    def text(self) -> str:
        return "\n\n".join([self.headline(), *self.sections()])

    def fitted(self, render: Callable[["Card"], str], most_bytes: int) -> str:
        """Rendered within a service's size limit. The oldest lines go first, and the command is cut last."""
        card, width = self, 512
        while len(render(card).encode()) > most_bytes and width > 16:
            if len(card.last_lines) > (1 if width > 64 else 0):
                kept = card.last_lines[:-1] if card.rule == QUEUE_RULE else card.last_lines[1:]
                card = card._replace(last_lines=kept)
                continue
            width //= 2
            card = card._replace(
                project=one_line(card.project, width),
                task_title=one_line(card.task_title, width),
                title=one_line(card.title, width),
                detail=one_line(card.detail, width),
                last_lines=tuple(one_line(line, width) for line in card.last_lines),
                command=card.command if width > 16 else one_line(card.command, 100),
            )
        return render(card)


def card_of(alert: Alert, when: float, id: int = 0, project: str = "", task_id: str = "", task_title: str = "") -> Card:
    fields = {**asdict(alert), "last_lines": tuple(alert.last_lines)}
    return Card(id, timestamp(when), os.uname().nodename, project, task_id, task_title, **fields)


def card_for(ledger: Ledger, alert: Event, masker: Masker) -> Card:
    assert isinstance(alert.body, Alert)
    task = None if alert.body.rule == QUEUE_RULE else ledger.task(alert.project, alert.task)
    project = safe_line(str(ledger.projects().get(alert.project, alert.project)), masker, 300)
    about = (task.id, safe_line(task.title, masker, 200)) if task else ()
    return card_of(alert.body, alert.time, alert.id, project, *about)


def safe_line(text: str, masker: Masker, width: int) -> str:
    """Masked once the escape codes that could split a secret are gone, and before a cut could halve one."""
    line = " ".join(masker.text(plain(text)).replace("\t", " ").split("\n")).rstrip()
    return line if len(line) <= width else line[: width - 1] + "…"
