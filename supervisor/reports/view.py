"""All that is said of one task, in the user's words. Each medium only lays it out."""

import shlex
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from msgspec import to_builtins

from ...rules import events
from ...rules.delivery import is_waiting, last_failure
from ...rules.events import Applied, Evidence, LastChecks, Picture, RequirementResult, RunFigures, Started
from ...rules.findings import HOLDOUT, Finding
from ...rules.task import Task, timestamp
from ...rules.text import counted, listing, one_line
from ...rules.verdict.checks import complaint_in
from ..base.files import has_git
from ..store.project import Journal, Project
from ..store.recording import last_lines
from .words import few, holding, outcome_of, proof_label, proof_words, spent, waits_of, whole_or_none

_MOST_VIOLATIONS = 50
_LEVELS = {"confirmed": "pass", "failed": "fail", "withdrawn": "note"}
_STATES = {"void": "void: it passes on the base too", "harness": "holds only with the change's test set-up"}
Facts = list[tuple[str, str]]  # each with its label


class Entry(NamedTuple):
    name: str
    text: str
    level: str = ""  # as of a finding
    details: Sequence[str] = ()
    output: str = ""  # it may come from hidden tests, so it is never published


class Section(NamedTuple):
    title: str
    entries: Sequence[Entry] = ()
    quoted: str = ""
    is_private: bool = False


def own_evidence(journal: Journal) -> Evidence | None:
    """The latest on the task's own commit, rather than on its combination with newer ones."""
    return next((evidence for evidence in reversed(journal.all(Evidence)) if not evidence.onto), None)


class TaskView:
    def __init__(self, project: Project, task: Task) -> None:
        self.project, self.task, self._journal = project, task, Journal(project, task.id)
        self.evidence = own_evidence(self._journal) or Evidence("failed")
        self.outcome = outcome_of(task)
        self._held = held_back(project, task.onto) if task.postponed and task.onto and task.applied else None
        if self._held and self._held.culprit == task.id:
            self.outcome = self.outcome._replace(tone="warn", group="needs_you", verb="undo", ways="{command}")
        self.proof = proof_words(task, self.evidence)
        self.requirements = [_requirement(one) for one in self.evidence.requirements]
        self.command = f"hguard {self.outcome.verb} {task.id}"
        is_served = self.evidence.pictures or any(found.name == "app" for found in self.evidence.findings)
        self.preview = f"hguard preview {task.id}" if is_served and not task.undone else None
        # What was found in an earlier session says nothing of how this one ended.
        is_current = task.verdict or self._latest(Started, Evidence) == self.evidence
        self._current = self.evidence if is_current else Evidence("failed")
        self.doubts = [one_line(str(doubt), 1000) for doubt in self._current.doubts]

    def _latest(self, *kinds: type[events.Body]) -> events.Body | None:
        return next((event.body for event in self._journal.events(*kinds, latest=1)), None)

    @cached_property
    def reasons(self) -> list[str]:
        """Why it is not simply done."""
        task, findings = self.task, self._current.findings
        causes = [_cause(found) for found in findings if found.level == "fail"]
        match self.outcome.word, self._latest(Applied, events.Unapplied):
            case "to review", _:
                return [_cause(found) for found in findings if found.level == "review"] or [task.reason or ""]
            case "replied", _:
                return ["it has your reply, and waits for its next session"]
            case "failed", _:
                return [*causes, *filter(None, [task.reason])]
            case "declined", _:
                return [*causes, f'given up: "{task.reason}"']
            case "not landed", events.Unapplied(why):
                return [why]
            case "not landed", Applied(branch=branch):
                return [f"it landed, but {branch or 'the project'} no longer holds it"]
        return [self._held.why] if self._held and self._held.culprit == task.id else []

    @property
    def warnings(self) -> list[str]:
        """A doubt may be among the reasons too."""
        return list(dict.fromkeys([*self.reasons, *(f"doubt: {doubt}" for doubt in self.doubts)]))

    @cached_property
    def said(self) -> tuple[str, str]:
        """What kind of words of the agent's there are, and those, whole."""
        if self.outcome.word == "asks" and (asked := self._journal.last(events.Asked)):
            return "agent asks", asked.question
        if self.outcome.word == "failed" and not self._current.findings:
            return "its last output", "".join(last_lines(self.project.folder(self.task.id), 1))
        is_stale = self.outcome.word in ("running", "failed")
        return "agent says", "" if is_stale else self.task.summary or ""

    def quotation(self) -> str:
        """In one line, or empty."""
        kind, words = self.said
        return words and f"{kind}: {whole_or_none(words, self.task.id)}"

    @property
    def figures(self) -> list[str]:
        task, evidence = self.task, self.evidence
        lines = f" +{evidence.added} -{evidence.removed}" if evidence.added or evidence.removed else ""
        parts = [
            task.verdict and f"proof: {proof_label(task)}",
            evidence.file_count and counted(evidence.file_count, "file") + lines,
            f"${task.cost:.2f}" if task.cost else task.tokens and f"{task.tokens:,} tokens",
        ]
        return [*(part for part in parts if part), *waits_of(self._journal)]

    @cached_property
    def attached(self) -> list[events.Attached]:
        return list({one.name: one for one in self._journal.all(events.Attached)}.values())

    @property
    def sights(self) -> list[str]:
        """What there is to look at, in a line or two."""
        seen = listing((f"{one.page} {picture_state(one)}" for one in self.evidence.pictures), 100)
        attached = listing(one.name for one in self.attached)
        return [*filter(None, [seen and f"pictures: {seen}", attached and f"attached, unchecked: {attached}"])]

    @property
    def refusals(self) -> list[str]:
        """For each host that the task never reached, why not, with the flag that allows it."""
        connections = self._journal.all(events.Network)
        reached = {(one.host, one.port) for one in connections if one.allowed}
        return list(dict.fromkeys(one.why for one in connections if (one.host, one.port) not in reached))

    @property
    def to_run(self) -> list[str]:
        """Since it has landed."""
        applied = self._journal.last(Applied)
        return applied.to_run if applied and self.task.applied else []

    def facts(self) -> Facts:
        """How it went."""
        task = self.task
        share = f"; of that, the checker's: {spent(task.checker_tokens, task.checker_cost)}"
        share = share if task.checker_tokens or task.checker_cost else ""
        postponed = task.verdict and task.postponed and f"{listing(task.postponed)} has not run"
        waiting = self._held.why if self._held else postponed
        return _given(
            *(("Why", warning) for warning in self.reasons),
            ("Proof", task.verdict and f"{task.proof}: {self.proof}"),
            *(("Doubts", doubt) for doubt in self.doubts if f"doubt: {doubt}" not in self.reasons),
            ("Waiting", waiting not in self.reasons and waiting),
            ("Record", task.violations and counted(task.violations, "violation")),
            ("Spent", (task.tokens or task.cost) and spent(task.tokens, task.cost, task.unpriced) + share),
            ("Waits", "; ".join(waits_of(self._journal))),
            ("Keys", holding(task.holds)),
            *(("Refused", why) for why in few(self.refusals)),
        )

    def particulars(self) -> Facts:
        """How it was run."""
        task, started, recheck = self.task, self._journal.last(Started), self._recheck()
        sessions = counted(task.sessions, "session")
        return _given(
            ("Agent", started and started.agent and f"{task.agent}, {sessions}, {started.sandbox} sandbox"),
            ("Flags", started and " ".join(f"--{term.replace('_', '-').replace('=', ' ')}" for term in started.terms)),
            ("Commit", task.commit and task.base and f"{task.commit[:12]}, on the base {task.base[:12]}"),
            ("Recheck", recheck and f"{recheck.commit!s:.12}, with the newer {recheck.onto!s:.12}: {recheck.outcome}"),
            ("Updated", task.last_update),
        )

    def ways_on(self) -> Facts:
        """Where the work is, and what to run."""
        kept, aside = self._latest(events.Ended, events.Kept), self._journal.last(events.Aside)
        names = listing(work.name for work in aside.work) if aside else ""
        return _given(
            ("Work", self._where()),
            ("Work", isinstance(kept, events.Kept) and kept.text),
            ("Aside", names and f"also kept until clean: {names}. See: hguard diff {self.task.id}"),
            *(("Now run", command) for command in self.to_run),
            ("Try it", self.preview),
            ("Next", self.outcome.advice(self.task)),
        )

    def _where(self) -> str:
        task, last = self.task, self._latest(Applied, events.Undone)
        on_branch = f"on the branch {task.branch}" if task.branch and has_git(self.project.root) else ""
        if task.status != "completed":
            return f"{'kept by hguard' if task.worked else 'none so far'}; your project is unchanged"
        if not task.commit:
            return "none was needed" if self.evidence.commit else "delivered as its summary"
        if is_waiting(task):
            return f"{on_branch or 'kept by hguard'}; not applied"
        if task.undone:
            state = "undone"
        elif task.onto:
            state = f"landed on the branch {task.onto}, and not yet on yours"
        else:
            state = last.how if isinstance(last, Applied) and last.in_files else "the project holds it"
        return f"{state}; {on_branch}" if on_branch else state

    def every_section(self, words: str) -> list[Section]:
        """Those that are not empty, and first these words of the agent's."""
        pictures = [Entry(one.page, picture_state(one), "", _files_of(one)) for one in self.evidence.pictures]
        attached = [Entry(one.name, f"{one.size:,} bytes", "", [one.path]) for one in self.attached]
        first = [Section(self.said[0].capitalize(), quoted=words), Section("Requirements", self.requirements)]
        sights = [Section("Pictures", pictures), Section("Attached by the agent, unchecked", attached)]
        return [section for section in (*first, *sights, *self.sections()) if section.entries or section.quoted]

    def sections(self) -> list[Section]:
        """Its evidence, but for the requirements and the pictures. Some may be empty."""
        evidence = self.evidence
        findings = [Entry(found.label, found.why, found.level, output=found.output) for found in evidence.findings]
        checks = [
            Entry(check.name, check.command, "", [f"before: {_counts(check.before)}", f"after: {_counts(check.after)}"])
            for check in evidence.checks
        ]
        files = [f"{file.status} {one_line(file.path)}" for file in evidence.files]
        if more := evidence.file_count - len(files):
            files.append(f"and {more} more")
        violations = [Entry(f"{one['time']} {one['violation']}", one["detail"]) for one in self._violations()]
        return [
            Section("Evidence", findings or [Entry("none", "the agent has not asked for a verdict")]),
            Section("The checker's bindings", quoted="\n".join(evidence.bindings).rstrip(), is_private=True),
            Section("Checks", checks),
            Section(f"Files ({evidence.file_count})", quoted="\n".join(files)),
            Section(f"Violations ({self.task.violations})", violations),
        ]

    def headline(self, is_task: bool = True) -> str:
        """Without `is_task`, it is about commits from elsewhere, with which hguard does nothing more."""
        task, title = self.task, one_line(self.task.title)
        if not is_task:
            verdict = {"completed": "verified", "incomplete": "failed"}.get(task.status, task.status)
            return f"{(self.evidence.commit or 'The commit')[:12]} {verdict}: {title}"
        word = "unchecked" if task.verdict == "verified" and task.proof == "none" and not task.commit else task.verdict
        verdict = f" ({word})" if word and word != task.status else ""
        return f"{task.id} {task.status}{verdict}{title and ': '}{title}"

    def as_json(self) -> dict[str, Any]:
        """For `status`."""
        started = self._journal.last(Started)
        evidence = to_builtins(self.evidence) | {
            "outcome": self.evidence.outcome if own_evidence(self._journal) else None,
            "recheck": to_builtins(self._recheck()),
            "sandbox": started and started.sandbox,
            "terms": started.terms if started else [],
            "violations": self._violations(),
            "attached": to_builtins(self.attached),
        }
        return {**vars(self.task), "evidence": evidence, "preview": self.preview}

    def as_row(self) -> dict[str, Any]:
        """The JSON for `report`."""
        task, evidence = self.task, self.evidence
        return {
            **{name: getattr(task, name) for name in ("id", "title", "onto", "tokens", "cost", "unpriced", "holds")},
            "group": self.outcome.group,
            "outcome": self.outcome.word,
            "proof": proof_label(task, with_doubts=False) if task.verdict else None,
            "doubts": self.doubts,
            "files": evidence.file_count if evidence.commit else None,
            "added": evidence.added,
            "removed": evidence.removed,
            "why": "; ".join(self.reasons) or None,
            "agent_says": self.said[1] or None,
            "command": self.command,
            "waits": waits_of(self._journal),
            "to_run": self.to_run,
            "refused": self.refusals,
            "pictures": to_builtins(evidence.pictures),
            "attached": to_builtins(self.attached),
            "preview": self.preview,
        }

    def _violations(self) -> list[dict[str, Any]]:
        latest = self._journal.events(events.Violation, latest=_MOST_VIOLATIONS)
        return [{"time": timestamp(event.time), **event.data} for event in latest]

    def _recheck(self) -> Evidence | None:
        """Of the work together with newer commits."""
        return latest if (latest := self._journal.last(Evidence)) and latest.onto else None


def picture_state(picture: Picture) -> str:
    if picture.errors or not picture.after:
        return "broken" if picture.errors else "not pictured"
    return "unchanged" if picture.before == picture.after else "changed" if picture.before else "new"


def _files_of(picture: Picture) -> list[str]:
    sides = {"before": picture.before != picture.after and picture.before, "after": picture.after}
    return [*picture.errors, *(f"{side}: {path}" for side, path in sides.items() if path)]


def _given(*facts: tuple[str, object]) -> Facts:
    return [(label, text) for label, text in facts if text and isinstance(text, str)]


def _cause(found: Finding) -> str:
    """With the line in which the check complained, unless that is of tests which are to stay unseen."""
    complaint = "" if found.name == HOLDOUT else complaint_in(found.output)
    return f"{found.label}: {found.why}" + ("" if complaint in found.why else f" ({complaint})")


def _requirement(one: RequirementResult) -> Entry:
    kind = " (existing behaviour)" if one.keep else " (a rare corner)" if one.edge else ""
    name = f"{one.id} {_STATES.get(one.state, one.state)}{' (the base does it already)' if one.already else kind}"
    output = "\n".join(one.output.split("\n")[-12:])
    return Entry(name, one.text, _LEVELS.get(one.state, "review"), [f'the task says: "{one.quote}"'], output)


def _counts(run: RunFigures) -> str:
    if run.tests is None:
        return f"exit code {run.exit_code}, no test report"
    return ", ".join(f"{number} {result}" for result, number in run.tests.items())


class HeldBack(NamedTuple):
    why: str
    command: str
    culprit: str | None = None  # the task with which it began to fail


def held_back(project: Project, branch: str) -> HeldBack | None:
    tasks = [task for task in project.ledger.tasks(project.id, ["completed"]) if task.applied and task.onto == branch]
    if not (names := [*dict.fromkeys(name for task in tasks for name in task.postponed)]):
        return None
    apply, ids = f"hguard apply {shlex.quote(branch)}", {task.id for task in tasks}
    # What was found with other tasks on the branch no longer holds.
    runs = [run for run in Journal(project, tasks[-1].id).all(LastChecks) if set(run.tasks) == ids and run.failure]
    if not runs:
        return HeldBack(f"{listing(names)} has not passed there yet, and runs before the work reaches you", apply)
    run = runs[-1]
    command = f"hguard undo {run.culprit}" if run.culprit else f"{apply} --force" if run.is_old else apply
    return HeldBack(last_failure(run), command, run.culprit)
