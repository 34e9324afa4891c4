"""The commands of the agent that checks the task, in one phase."""

import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ...rules import events
from ...rules.events import Body, Phase, Requirement
from ...rules.retry import Ending
from ...rules.task import ViolationKind
from ...rules.text import one_line
from ...rules.verdict import requirements as rules
from ...rules.verdict.checks import CheckRun
from ..store.hidden import Files, Hidden, is_binding, read_files
from ..store.journal import Journal
from .request import BadRequest, Request
from .server import Reply

_COMMANDS = {
    "require": (("quote", "run", "!keep", "!edge"), '"TEXT" --quote "WORDS" [--run COMMAND] [--keep] [--edge]'),
    "obsolete": (("quote",), 'TEST --quote "WORDS"'),
    "ask": ((), '"QUESTION"'),
    "try": ((), "[ID]..."),
    "doubt": ((), '"TEXT"'),
    "withdraw": (("reason",), "ID --reason TEXT"),
    "status": ((), ""),
    "heartbeat": (("for",), "[--for 40m] [NOTE]"),
    "done": (("summary",), ""),
}
_OWN: dict[Phase, tuple[str, ...]] = {
    "specify": ("require", "obsolete", "ask", "withdraw"),
    "review": ("require", "try", "doubt", "withdraw"),
    "appeal": ("withdraw",),
}
_LINES_SHOWN = 8
PHASE_NOTICE = "This is the {} phase. When it is finished, run: hguard done"
Trial = Callable[[Sequence[Requirement], Files], dict[str, CheckRun]]


class Bench(NamedTuple):
    """What one phase works with."""

    phase: Phase
    draft: Path  # the folder that the checker knows as HGUARD_HIDDEN
    hidden: Hidden
    may_quote: Sequence[str]
    on_base: Trial
    on_commit: Trial  # in a review
    disputed: str | None  # in an appeal


class CheckerCommands:
    """Nothing that is registered counts until `done` freezes it."""

    def __init__(self, journal: Journal, bench: Bench) -> None:
        names = (*_OWN[bench.phase], "status", "heartbeat", "done")
        self.guide = "\n".join(f"hguard {name} {_COMMANDS[name][1]}".strip() for name in names)
        self.options: Mapping[str, Sequence[str]] = {name: _COMMANDS[name][0] for name in names}
        self.is_done = False
        self._journal, self._bench, self._lock = journal, bench, threading.Lock()
        earlier, gone = journal.all(Requirement), {one.id for one in journal.all(events.Withdrawn)}
        self._standing = [one for one in earlier if one.id not in gone]
        self._batch = 1 + max((one.batch for one in earlier), default=0)
        self._new: dict[str, tuple[Requirement, Files]] = {}  # each with the files that it was tried with
        self._said: list[Body] = []
        self._last_number = max((int(one.id[2:]) for one in earlier), default=0)
        self._was_warned = False

    def carry_out(self, request: Request) -> Reply:
        if request.action == "status" and not self.is_done:  # also while a test runs
            return self._status()
        with self._lock:
            if self.is_done:
                return Reply(0 if request.action == "done" else 1, "This phase is over. Stop now.")
            try:
                reply: Reply = getattr(self, f"_{request.action}")(request)
            except ValueError as error:
                raise BadRequest(str(error)) from None
            return reply

    def advice(self) -> str | None:
        return None if self.is_done else PHASE_NOTICE.format(self._bench.phase)

    def failures(self) -> list[str]:
        return []

    def violation(self, kind: ViolationKind, detail: str) -> None:
        """The task's violations are the maker's."""

    def blame(self, ending: Ending) -> Ending:
        return ending

    def is_deciding(self) -> bool:
        return self._lock.locked()

    def _require(self, request: Request) -> Reply:
        text, command = self._text(request, 500), self._journal.mask(request.options.get("run", "")) or None
        keep, edge = "keep" in request.options, "edge" in request.options
        twin = next((one.id for one, _ in self._new.values() if one.text == text), None)
        one = Requirement(
            twin or f"R-{self._last_number + 1}", text, self._quote(request), command, keep, edge, self._batch
        )
        if len(self._standing) + len(self._new) >= rules.MAX_REQUIREMENTS and not twin:
            raise BadRequest(f"there can be {rules.MAX_REQUIREMENTS} requirements. Put several cases into one.")
        if not command and (self._bench.phase == "review" or "run" in request.options):
            raise BadRequest("this requirement needs --run with a command that tests it.")
        files = read_files(self._bench.draft)
        refusal, failure = self._trial(one, files)
        if refusal:
            return Reply(1, f"REJECTED: {refusal}.\n{failure}")
        self._new[one.id], self._last_number = (one, files), self._last_number + (not twin)
        last_lines = "\n".join(failure.splitlines()[-_LINES_SHOWN:])
        return Reply(0, one.id, last_lines and f"It fails now. See that this is for the right reason:\n{last_lines}")

    def _trial(self, one: Requirement, files: Files) -> tuple[str | None, str]:
        """Why the requirement is refused, if it is, and the output that shows it or the expected failure."""
        if not one.run:
            return None, ""
        run = self._bench.on_base([one], files)[one.id]
        if why := rules.refusal_on_base(one, run):
            return why, run.output
        if self._bench.phase == "review" and not (run := self._bench.on_commit([one], files)[one.id]).exit_code:
            return "its test passes on the commit, so it shows no fault", run.output
        return None, run.output if run.exit_code else ""

    def _obsolete(self, request: Request) -> Reply:
        self._said.append(events.Obsolete(self._text(request, 300), self._quote(request)))
        return Reply(0, "OK: the maker may change or remove that test.")

    def _ask(self, request: Request) -> Reply:
        self._journal.record(events.Asked(self._text(request, 2000)))
        return Reply(
            0, "OK: the user will be asked. Register all that does not depend on the answer, then: hguard done"
        )

    def _doubt(self, request: Request) -> Reply:
        self._said.append(events.Doubted(self._text(request, 500)))
        return Reply(0, "OK")

    def _withdraw(self, request: Request) -> Reply:
        name, reason = self._text(request, 20).upper(), one_line(request.options.get("reason", ""), 1000)
        if self._new.pop(name, None):
            return Reply(0, f"OK: {name} is taken back.")
        if name != self._bench.disputed or not reason:
            raise BadRequest(
                "only a requirement of this phase's, or the disputed one, can be withdrawn. Give --reason."
            )
        self._said.append(events.Withdrawn(name, reason))
        return Reply(0, f"OK: {name} is withdrawn. Now run: hguard done")

    def _try(self, request: Request) -> Reply:
        bindings = {path: file for path, file in read_files(self._bench.draft).items() if is_binding(path)}
        named, lines = [word.upper() for word in request.words], []
        wanted = [one for one in self._standing if one.id in named or not named]
        for batch in sorted({one.batch for one in wanted}):
            files = {**self._bench.hidden.batch(batch), **bindings}
            for name, run in self._bench.on_commit([one for one in wanted if one.batch == batch], files).items():
                lines.append(f"{name} fails:\n{run.stopped or run.output}" if run.exit_code else f"{name} holds")
        lines += [f"{name} fails: require saw to that" for name in self._new if name in named or not named]
        return Reply(0, "\n".join(lines) or "There is no such test.")

    def _status(self) -> Reply:
        listed = [rules.listed(one) for one in (*self._standing, *(one for one, _ in self._new.copy().values()))]
        listed += [f"obsolete: {one.test}" for one in self._said if isinstance(one, events.Obsolete)]
        return Reply(0, "\n".join([*listed, self.advice() or ""]))

    def _done(self, request: Request) -> Reply:
        bench, files = self._bench, read_files(self._bench.draft)
        if bench.phase == "specify" and not (self._new or self._standing or self._was_warned):
            self._was_warned = True
            return Reply(1, "REJECTED: nothing is registered. Use hguard require, or run done again to give up.")
        changed = [one for one, tried_with in self._new.values() if tried_with != files]
        for one in changed:
            refusal, output = self._trial(one, files)
            if refusal:
                why = f"with the files as they are now, {one.id} is refused: {refusal}"
                return Reply(1, f"REJECTED: {why}. To take it back, run: hguard withdraw {one.id}\n{output}")
            self._new[one.id] = one, files
        if self._new:
            bench.hidden.freeze(self._batch, files)
        if bench.phase != "appeal":
            bench.hidden.bind(files)
        with self._journal.transaction():
            for body in (*(one for one, _ in self._new.values()), *self._said):
                self._journal.record(body)
        self.is_done = True
        return Reply(0, f"OK: the {bench.phase} phase is over. You can stop now.")

    def _text(self, request: Request, width: int) -> str:
        if not (text := one_line(" ".join(request.words), width)):
            raise BadRequest(f"write it as: hguard {request.action} {_COMMANDS[request.action][1]}")
        return text

    def _quote(self, request: Request) -> str:
        quote = request.options.get("quote", "")
        if not rules.stands_in(quote, self._bench.may_quote):
            raise BadRequest("--quote must give words that stand in the task, or in a file that the task names.")
        return one_line(quote, 500)
