"""The commands of the agent that checks the task, in one phase."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from ...rules import events
from ...rules.events import Body, Phase, Requirement
from ...rules.text import one_line
from ...rules.verdict import requirements as rules
from ...rules.verdict.checks import CheckRun, passed
from ..gate.gate import BadRequest, Commands, Reply, Request
from ..store.hidden import Files, Hidden, is_binding, read_files
from ..store.project import Journal
from ..verifier.hidden import CheckerRuns

_COMMANDS = {
    "require": (
        ("quote", "run", "!keep", "!edge", "!already", "!and"),
        '"TEXT" --quote "WORDS" [--run COMMAND] [--keep | --edge | --already] [--and "TEXT" --quote ...]...',
    ),
    "obsolete": (("quote",), 'TEST --quote "WORDS"'),
    "ask": ((), '"QUESTION"'),
    "try": ((), "[ID]..."),
    "probe": ((), "'COMMAND'"),
    "raise": ((), "ID"),
    "doubt": ((), '"TEXT"'),
    "withdraw": (("reason",), "ID --reason TEXT"),
    "status": ((), ""),
    "heartbeat": (("for",), "[--for 40m] [NOTE]"),
    "done": (("summary",), ""),
}
_OWN: dict[Phase, tuple[str, ...]] = {
    "specify": ("require", "try", "obsolete", "ask", "withdraw"),
    "review": ("try", "probe", "require", "raise", "doubt", "withdraw"),
    "appeal": ("withdraw",),
}
_NOT_LOADED = (
    "its test cannot even be loaded, so it would fail whatever it asserted. Mend it, or import new names inside the "
    "test. In the specify phase it is also enough that it passes on a trial solution in your copy"
)
PHASE_NOTICE = "This is the {} phase. When it is finished, run: hguard done"


@dataclass
class CheckerCommands(Commands):
    """Nothing that is registered counts until `done` freezes it."""

    journal: Journal
    phase: Phase
    draft: Path  # the folder that the checker knows as HGUARD_HIDDEN
    hidden: Hidden
    may_quote: Sequence[str]
    runs: CheckerRuns
    disputed: str | None = None  # in an appeal
    old_tests: Sequence[str] | None = None  # if every check reports them

    def __post_init__(self) -> None:
        names = (*_OWN[self.phase], "status", "heartbeat", "done")
        self.guide = "\n".join(f"hguard {name} {_COMMANDS[name][1]}".strip() for name in names)
        self.options = {name: _COMMANDS[name][0] for name in names}
        self.is_done, self._lock = False, threading.Lock()
        progress = rules.progress_of(event.body for event in self.journal.events(*rules.HISTORY))
        earlier, self._standing = progress.requirements.values(), progress.standing()
        self._batch = 1 + max((one.batch for one in earlier), default=0)
        self._new: dict[str, Requirement] = {}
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
        return None if self.is_done else PHASE_NOTICE.format(self.phase)

    def is_deciding(self) -> bool:
        return self._lock.locked()

    def table(self, named: Sequence[str] = ()) -> Reply:
        """A line for each requirement, with how its test goes on the work. Then the output of those that fail."""
        every = {**self._standing, **self._new}
        if unknown := [name for name in named if name not in every]:
            raise BadRequest(f"there is no requirement {unknown[0]}.")
        wanted = [one for one in every.values() if one.id in named or not named]
        runs, draft = dict[str, CheckRun](), read_files(self.draft)
        bindings = {path: file for path, file in draft.items() if is_binding(path)}
        for batch in sorted({one.batch for one in wanted}):
            files = draft if batch == self._batch else {**self.hidden.batch(batch), **bindings}
            runs |= self.runs.on_work([one for one in wanted if one.batch == batch], files)
        failed = {name: run for name, run in runs.items() if not passed(run)}
        words = {name: "fails" if name in failed else "holds" for name in runs}
        lines = [rules.listed(one, words.get(one.id, "has no test")) for one in wanted]
        lines += [f"\n--- {name} ---\n{_end_of(run, max(8, 60 // len(failed)))}" for name, run in failed.items()]
        return Reply(1 if failed else 0, "\n".join(lines) or "Nothing is registered yet.")

    def _try(self, request: Request) -> Reply:
        return self.table([word.upper() for word in request.words])

    def _probe(self, request: Request) -> Reply:
        if not request.words:
            raise BadRequest("write it as: hguard probe 'COMMAND'")
        probe = Requirement("probe", "", "", " ".join(request.words), False, False, self._batch)
        files, lines = read_files(self.draft), []
        for where, trial in (("the base", self.runs.on_base), ("the work", self.runs.on_work)):
            run = trial([probe], files)[probe.id]
            lines.append(f"--- on {where}: exit code {run.exit_code} ---\n{_end_of(run, 100)}")
        return Reply(0, "\n".join(lines))

    def _require(self, request: Request) -> Reply:
        asked = {self._text(one, 500): one for one in (request, *request.more)}
        if len(asked) <= len(request.more):
            raise BadRequest("two of these requirements have the same text. Tell them apart.")
        twins, numbers = {one.text: one.id for one in self._new.values()}, count(self._last_number + 1)
        wanted = [self._requirement(twins.get(text) or f"R-{next(numbers)}", text, asked[text]) for text in asked]
        if len({*self._standing, *self._new, *(one.id for one in wanted)}) > rules.MAX_REQUIREMENTS:
            raise BadRequest(f"there can be {rules.MAX_REQUIREMENTS} requirements. Put several cases into one.")
        refusals, failures = self._try_out(wanted, read_files(self.draft))
        lines, notes, where = [], [], "on the work" if self.phase == "review" else "now"
        for one in wanted:
            output = _end_of(failures[one.id], 30 if one.id in refusals else 8) if one.id in failures else ""
            if one.id in refusals:
                lines.append(f'REJECTED: "{one_line(one.text, 80)}": {refusals[one.id]}.\n{output}')
                continue
            if one.id not in self._new:  # a refused one takes no number
                self._last_number += 1
                one = replace(one, id=f"R-{self._last_number}")
            self._new[one.id] = one
            lines.append(rules.listed(one) if request.more else one.id)
            if output:
                notes.append(f"{one.id} fails {where}. See that this is for the right reason:\n{output}")
        return Reply(1 if refusals else 0, "\n".join(lines), "\n".join(notes))

    def _requirement(self, name: str, text: str, asked: Request) -> Requirement:
        command, already = self.journal.mask(asked.options.get("run", "")) or None, "already" in asked.options
        keep = already or "keep" in asked.options
        if not command and (self.phase == "review" or already or "run" in asked.options):
            raise BadRequest("this requirement needs --run with a command that tests it.")
        edge = "edge" in asked.options and not keep
        return Requirement(name, text, self._quote(asked), command, keep, edge, self._batch, already)

    def _try_out(self, some: Sequence[Requirement], files: Files) -> tuple[dict[str, str], dict[str, CheckRun]]:
        """By id: why a requirement is refused, and the run that shows that or its expected failure."""
        is_review = self.phase == "review"
        missing = {one.id: rules.missing_file(one.run or "", files) for one in some}
        refusals = {name: f"$HGUARD_HIDDEN has no {path}" for name, path in missing.items() if path}
        runs = self.runs.on_base([one for one in some if one.run and one.id not in refusals], files)
        tried = [one for one in some if one.id in runs]
        refusals |= {one.id: why for one in tried if (why := rules.refusal_on_base(one, runs[one.id]))}
        unsure = [one for one in tried if one.id not in refusals and (is_review or self._did_not_load(runs[one.id]))]
        on_work = self.runs.on_work(unsure, files) if unsure else {}
        for one in unsure:
            run = on_work[one.id]
            # A guard has loaded on the base, so it is the work that keeps it from loading.
            is_broken = self._did_not_load(run) and not one.keep if is_review else bool(run.exit_code)
            if is_broken:
                refusals[one.id] = _NOT_LOADED
            elif is_review and not run.exit_code:
                refusals[one.id] = "its test passes on the work, so it shows no fault"
            if is_review or run.exit_code:
                runs[one.id] = run
        return refusals, {name: run for name, run in runs.items() if run.exit_code or name in refusals}

    def _did_not_load(self, run: CheckRun) -> bool:
        return bool(run.exit_code) and rules.did_not_load(run, self.may_quote)

    def _raise(self, request: Request) -> Reply:
        one = self._standing.get(self._text(request, 20).upper())
        if not (one and one.edge and self.table([one.id]).code):
            raise BadRequest("only an --edge whose test fails on the work can be raised.")
        self._standing[one.id] = replace(one, edge=False)
        self._said.append(self._standing[one.id])
        return Reply(0, f"OK: {one.id} must hold now.")

    def _obsolete(self, request: Request) -> Reply:
        obsolete = events.Obsolete(self._text(request, 300), self._quote(request))
        if why := rules.refusal_of_obsolete(obsolete.test, self.old_tests):
            return Reply(1, f"REJECTED: {why}.")
        self._said.append(obsolete)
        return Reply(0, "OK: the maker may change or remove that test.")

    def _ask(self, request: Request) -> Reply:
        self.journal.record(events.Asked(self._text(request, 2000)))
        return Reply(0, "OK: the user will be asked. Register what does not depend on the answer, then: hguard done")

    def _doubt(self, request: Request) -> Reply:
        self._said.append(events.Doubted(self._text(request, 500)))
        return Reply(0, "OK")

    def _withdraw(self, request: Request) -> Reply:
        name, reason = self._text(request, 20).upper(), one_line(request.options.get("reason", ""), 1000)
        if self._new.pop(name, None):
            return Reply(0, f"OK: {name} is taken back.")
        if name != self.disputed or not reason:
            raise BadRequest("only a requirement of this phase, or the disputed one, can be withdrawn. Give --reason.")
        self._said.append(events.Withdrawn(name, reason))
        return Reply(0, f"OK: {name} is withdrawn. Now run: hguard done")

    def _status(self) -> Reply:
        listed = [rules.listed(one) for one in {**self._standing, **self._new}.values()]
        listed += [f"obsolete: {one.test}" for one in self._said if isinstance(one, events.Obsolete)]
        return Reply(0, "\n".join([*listed, self.advice() or ""]))

    def _done(self, request: Request) -> Reply:
        files = read_files(self.draft)
        if self.phase == "specify" and not (self._new or self._standing or self._was_warned):
            self._was_warned = True
            return Reply(1, "REJECTED: nothing is registered. Use hguard require, or run done again to give up.")
        refusals, runs = self._try_out(list(self._new.values()), files)  # the files may have changed
        for name, why in refusals.items():
            way = f"To take it back, run: hguard withdraw {name}\n{_end_of(runs[name], 30) if name in runs else ''}"
            return Reply(1, f"REJECTED: with the files as they are now, {name} is refused: {why}. {way}")
        if self._new:
            self.hidden.freeze(self._batch, files)
        if self.phase != "appeal":
            self.hidden.bind(files)
        with self.journal.transaction():
            for body in (*self._new.values(), *self._said):
                self.journal.record(body)
        self.is_done = True
        return Reply(0, f"OK: the {self.phase} phase is over. You can stop now.")

    def _text(self, request: Request, width: int) -> str:
        if not (text := one_line(" ".join(request.words), width)):
            raise BadRequest(f"write it as: hguard {request.action} {_COMMANDS[request.action][1]}")
        return text

    def _quote(self, request: Request) -> str:
        quote = request.options.get("quote", "")
        if not rules.stands_in(quote, self.may_quote):
            where = "the task, or in a file that the task names"
            raise BadRequest(f'--quote must give words that stand in {where}. These do not: "{one_line(quote, 80)}"')
        return one_line(quote, 500)


def _end_of(run: CheckRun, lines: int) -> str:
    return "\n".join(f"{run.output}\n{run.stopped or ''}".strip().splitlines()[-lines:])
