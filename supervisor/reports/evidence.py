"""A task's evidence report: as data, as text, and as Markdown for a pull request."""

from __future__ import annotations

import re
from typing import Any

from ...rules.task import Task, timestamp
from ...rules.text import counted, one_line, plain
from ..store.project import Project
from .state import markdown_text
from .summary import headline, next_command, quoted, spending, where_the_work_is

_MOST_VIOLATIONS = 50


def evidence_data(project: Project, task_id: str) -> dict[str, Any]:
    report = project.ledger.last(project.id, task_id, "verification")
    started = project.ledger.last(project.id, task_id, "started")
    violations = project.ledger.events(project.id, task_id, ["violation"], latest=_MOST_VIOLATIONS)
    return {
        "outcome": None,
        "commit": None,
        "findings": [],
        "checks": [],
        "files": [],
        "file_count": 0,
        **(report.data if report else {}),
        "sandbox": started and started.data["sandbox"],
        "terms": started.data["terms"] if started else [],
        "violations": [{"time": timestamp(event.time), **event.data} for event in violations],
    }


def evidence_text(project: Project, task_id: str) -> str:
    task, data = project.task(task_id), evidence_data(project, task_id)
    facts = [*_facts(task, data), ("Work", where_the_work_is(project, task)), ("Next", next_command(task))]
    findings = []
    for finding in data["findings"]:
        findings.append(f"  [{finding['level'].upper()}] {one_line(finding['name'])}: {one_line(finding['why'], 2000)}")
        findings += [f"  {line}" for line in quoted(finding["output"])] if finding["output"] else []
    checks = [
        line
        for check in data["checks"]
        for line in (
            f"  {one_line(check['name'])}: {one_line(check['command'], 500)}",
            f"    before: {_counts(check['before'])}",
            f"    after:  {_counts(check['after'])}",
        )
    ]
    violations = [f"  {v['time']}  {v['violation']}: {one_line(v['detail'], 500)}" for v in data["violations"]]
    sections = {
        "Evidence": findings or ["  none: the agent has not asked for a verdict"],
        "Checks": checks,
        f"Files ({data['file_count']})": [f"  {line}" for line in _files(data)],
        f"Violations ({task.violations})": violations,
        "The agent's summary": quoted(task.summary) if task.summary else [],
    }
    lines = [headline(task), *(f"  {label:<9} {one_line(text, 2000)}" for label, text in facts)]
    return "\n".join(lines + [line for title, body in sections.items() if body for line in ("", title, *body)])


def evidence_markdown(project: Project, task_id: str) -> str:
    task, data, text = project.task(task_id), evidence_data(project, task_id), markdown_text
    findings = [f"| {text(f['name'])} | {f['level']} | {text(f['why'], 2000)} |" for f in data["findings"]]
    checks = [f"| {text(c['name'])} | {_counts(c['before'])} | {_counts(c['after'])} |" for c in data["checks"]]
    sections = {
        "Evidence": findings and ["| What | Result | Why |", "|---|---|---|", *findings],
        "Checks": checks and ["| Check | Before | After |", "|---|---|---|", *checks],
        f"Files ({data['file_count']})": _fenced("\n".join(_files(data))),
        f"Violations ({task.violations})": [
            f"- {v['violation']}: {text(v['detail'], 500)}" for v in data["violations"]
        ],
        "The agent's summary": _fenced(task.summary or ""),
    }
    lines = [f"## {text(headline(task), 300)}", "", *(f"- **{k}**: {text(v, 2000)}" for k, v in _facts(task, data))]
    return "\n".join(
        lines + [line for title, body in sections.items() if body for line in ("", f"### {title}", "", *body)]
    )


def _facts(task: Task, data: dict[str, Any]) -> list[tuple[str, str]]:
    def state(step: str) -> str:
        is_finished = step in task.advanced or (data["outcome"] in ("verified", "needs-review") and task.verdict)
        return "finished" if is_finished else "to do now" if step == task.step else "open"

    facts = {
        "Why": task.reason,
        "Steps": ", ".join(f"{step} ({state(step)})" for step in task.steps),
        "Agent": task.agent and f"{task.agent}, {counted(task.sessions, 'session')}, {data['sandbox']} sandbox",
        "Flags": " ".join(f"--{term.replace('_', '-')}" for term in data["terms"]),
        "Spent": spending(task) if task.tokens or task.cost else None,
        "Commit": task.commit and task.base and f"{task.commit[:12]}, on the base {task.base[:12]}",
        "Updated": task.last_update,
    }
    return [(label, text) for label, text in facts.items() if text]


def _counts(run: dict[str, Any]) -> str:
    if run["tests"] is None:
        return f"exit code {run['exit_code']}, no test report"
    return ", ".join(f"{number} {result}" for result, number in run["tests"].items())


def _files(data: dict[str, Any]) -> list[str]:
    more = data["file_count"] - len(data["files"])
    return [
        *(f"{file['status']} {one_line(file['path'])}" for file in data["files"]),
        *([f"and {more} more"] if more else []),
    ]


def _fenced(text: str) -> list[str]:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", plain(text)))])
    return [f"{fence}text", plain(text), fence] if text else []
