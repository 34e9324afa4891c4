"""A task's evidence: as data, as text, as Markdown for a pull request, and the hidden tests behind it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from ...rules.events import Evidence, Requirement, RequirementResult, RunFigures, Started, Violation
from ...rules.task import Task, timestamp
from ...rules.text import counted, one_line, plain, spelt_out
from ...rules.verdict.requirements import progress_of
from ..base.places import state_home
from ..store.hidden import Hidden
from ..store.project import Journal, Project
from .state import inert, unlinked
from .summary import (
    few,
    headline,
    next_command,
    own_evidence,
    quoted,
    refusals_of,
    side_work_rows,
    usage_facts,
    where_the_work_is,
)
from .words import proof_words

_MOST_VIOLATIONS = 50
_NONE = Evidence("failed")


def evidence_data(project: Project, task_id: str) -> dict[str, Any]:
    journal = Journal(project, task_id)
    evidence, started = own_evidence(journal), journal.last(Started)
    return {
        **(to_builtins(evidence) if evidence else {**to_builtins(_NONE), "outcome": None}),
        "recheck": to_builtins(_recheck(journal)),
        "sandbox": started and started.sandbox,
        "terms": started.terms if started else [],
        "violations": [{"time": time, **to_builtins(violation)} for time, violation in _violations(journal)],
    }


def evidence_text(project: Project, task_id: str, is_task: bool = True) -> str:
    """Without `is_task`, it is about commits from elsewhere, with which hguard does nothing more."""
    journal = Journal(project, task_id)
    task, evidence = journal.task, own_evidence(journal) or _NONE
    facts = _facts(journal, task, evidence)
    if is_task:
        facts += [("Work", where_the_work_is(project, task)), *side_work_rows(journal)]
        facts += [("Next", next_command(task, to_look="diff" if task.commit else "log"))]
    requirements = []
    for one in evidence.requirements:
        requirements += [f"  {one.id} {_state(one)}: {one_line(one.text, 500)}", f'      "{one_line(one.quote, 500)}"']
        requirements += [f"    {line}" for line in quoted(one.output)[-12:]] if one.output else []
    findings, checks = [], []
    for found in evidence.findings:
        findings.append(f"  [{found.level.upper()}] {one_line(found.name)}: {one_line(found.why, 2000)}")
        findings += [f"  {line}" for line in quoted(found.output)] if found.output else []
    for check in evidence.checks:
        checks.append(f"  {one_line(check.name)}: {one_line(check.command, 500)}")
        checks += [f"    before: {_counts(check.before)}", f"    after:  {_counts(check.after)}"]
    violations = [f"  {time}  {one.violation}: {one_line(one.detail, 500)}" for time, one in _violations(journal)]
    sections = {
        "Evidence": findings or ["  none: the agent has not asked for a verdict"],
        "Doubts": [f"  {doubt.kind}: {one_line(str(doubt), 1000)}" for doubt in evidence.doubts],
        "Requirements": requirements,
        "The checker's bindings": [line for binding in evidence.bindings for line in quoted(binding.rstrip())],
        "Checks": checks,
        f"Files ({evidence.file_count})": [f"  {line}" for line in _files(evidence)],
        f"Violations ({task.violations})": violations,
        "The agent's summary": quoted(task.summary) if task.summary else [],
    }
    rows = (f"  {label:<9} {one_line(text, 2000)}" for label, text in facts)
    return _page([_headline(task, evidence, is_task), *rows], sections, "{}")


def evidence_markdown(project: Project, task_id: str, is_task: bool = True, is_public: bool = False) -> str:
    journal, text = Journal(project, task_id), inert
    task, evidence = journal.task, own_evidence(journal) or _NONE
    findings = [f"| {text(f.name)} | {f.level} | {text(f.why, 2000)} |" for f in evidence.findings]
    rows = [f"| {r.id} | {text(r.text, 500)} | {text(r.quote, 500)} | {_state(r)} |" for r in evidence.requirements]
    bindings = [] if is_public else evidence.bindings  # they are a part of the hidden tests
    checks = [f"| {text(c.name)} | {_counts(c.before)} | {_counts(c.after)} |" for c in evidence.checks]
    sections = {
        "Evidence": findings and ["| What | Result | Why |", "|---|---|---|", *findings],
        "Doubts": [f"- {text(doubt.kind)}: {text(str(doubt), 1000)}" for doubt in evidence.doubts],
        "Requirements": rows and ["| | Requirement | The task says | Result |", "|---|---|---|---|", *rows],
        "The checker's bindings": [line for binding in bindings for line in _fenced(binding.rstrip())],
        "Checks": checks and ["| Check | Before | After |", "|---|---|---|", *checks],
        f"Files ({evidence.file_count})": _fenced("\n".join(_files(evidence))),
        f"Violations ({task.violations})": [f"- {v.violation}: {text(v.detail, 500)}" for _, v in _violations(journal)],
        "The agent's summary": _fenced(task.summary or ""),
    }
    facts = (f"- **{label}**: {text(fact, 2000)}" for label, fact in _facts(journal, task, evidence))
    page = _page([f"## {text(_headline(task, evidence, is_task), 300)}", "", *facts], sections, "### {}\n")
    return for_the_public(project, page) if is_public else page


def for_the_public(project: Project, text: str) -> str:
    """Without the paths of this machine."""
    root = str(project.root)
    text = text.replace(root, ".").replace(inert(root, 4096), ".")
    tops = {"home", "tmp", *(str(path).split("/")[1] for path in (root, state_home(), Path.home()))} - {""}
    return re.sub(rf"(?<![\w./-])/(?:{'|'.join(map(re.escape, tops))})/(?:[^\s/]+/)*", "…/", text)


def _violations(journal: Journal) -> list[tuple[str, Violation]]:
    events = journal.events(Violation, latest=_MOST_VIOLATIONS)
    return [(timestamp(event.time), body) for event in events if isinstance(body := event.body, Violation)]


def _recheck(journal: Journal) -> Evidence | None:
    """Of the work together with newer commits."""
    return latest if (latest := journal.last(Evidence)) and latest.onto else None


def _headline(task: Task, evidence: Evidence, is_task: bool) -> str:
    verdict = {"completed": "verified", "incomplete": "failed"}.get(task.status, task.status)
    return headline(task) if is_task else f"{(evidence.commit or 'The commit')[:12]} {verdict}: {one_line(task.title)}"


def _state(result: RequirementResult) -> str:
    words = {"void": "void: it passes on the base too", "harness": "holds only with the change's test set-up"}
    kind = " (existing behaviour)" if result.keep else " (a rare corner)" if result.edge else ""
    marks = " (the base does it already)" if result.already else kind
    return words.get(result.state, result.state) + marks


def _page(top: Sequence[str], sections: Mapping[str, Sequence[str]], heading: str) -> str:
    rest = (line for title, body in sections.items() if body for line in ("", heading.format(title), *body))
    return "\n".join([*top, *rest])


def _facts(journal: Journal, task: Task, evidence: Evidence) -> list[tuple[str, str]]:
    started, recheck = journal.last(Started), _recheck(journal)

    def state(step: str) -> str:
        is_finished = step in task.advanced or (evidence.outcome != "failed" and task.verdict)
        return "finished" if is_finished else "to do now" if step == task.step else "open"

    sessions = counted(task.sessions, "session")
    facts = {
        "Proof": task.verdict and f"{task.proof}: {proof_words(task, evidence)}",
        "Why": task.reason,
        "Steps": ", ".join(f"{step} ({state(step)})" for step in task.steps),
        "Agent": started and started.agent and f"{task.agent}, {sessions}, {started.sandbox} sandbox",
        "Flags": started and " ".join(f"--{term.replace('_', '-').replace('=', ' ')}" for term in started.terms),
        **usage_facts(journal, task),
        "Refused": "; ".join(few(refusals_of(journal))),
        "Commit": task.commit and task.base and f"{task.commit[:12]}, on the base {task.base[:12]}",
        "Recheck": recheck and f"{recheck.commit!s:.12}, with the newer {recheck.onto!s:.12}: {recheck.outcome}",
        "Updated": task.last_update,
    }
    return [(label, text) for label, text in facts.items() if text]


def _counts(run: RunFigures) -> str:
    if run.tests is None:
        return f"exit code {run.exit_code}, no test report"
    return ", ".join(f"{number} {result}" for result, number in run.tests.items())


def _files(evidence: Evidence) -> list[str]:
    more = evidence.file_count - len(evidence.files)
    return [f"{file.status} {one_line(file.path)}" for file in evidence.files] + ([f"and {more} more"] if more else [])


def _fenced(text: str) -> list[str]:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", plain(text)))])
    return [f"{fence}text", unlinked(plain(text)), fence] if text else []


def hidden_tests(project: Project, task_id: str, names_only: bool) -> str:
    """Each batch of requirements with its commands and files, and then the bindings."""
    requirements = progress_of(Journal(project, task_id).all(Requirement)).requirements.values()
    hidden, lines = Hidden(project.folder(task_id)), []
    groups = [(hidden.batch(number), number) for number in sorted({one.batch for one in requirements})]
    shown: dict[str, bytes] = {}
    for files, number in (*groups, (hidden.bindings(), None)):
        for one in (one for one in requirements if one.batch == number):
            lines += [f"{one.id}: {one_line(one.text, 500)}", f"    $ {one_line(one.run or '(no test)', 2000)}"]
        for path, (content, _) in files.items():
            if shown.get(path) != content:
                shown[path] = content
                lines += ["", f"=== {one_line(path)} ==="]
                if not names_only:
                    lines.append(spelt_out(content.decode(errors="replace")))
    return "".join(f"{line}\n" for line in lines)
