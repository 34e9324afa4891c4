"""How a run ends, in a few lines: verdict, evidence, where the work is, the next command."""

from __future__ import annotations

from ...rules.task import Task
from ...rules.text import counted, one_line, plain
from ..store.project import Project


def summary_lines(project: Project, task_id: str) -> list[str]:
    task = project.task(task_id)
    report = project.ledger.last(project.id, task_id, "verification")
    findings = report.data["findings"] if report else []
    wanted = ("pass", "note") if task.status == "completed" else ("fail", "review", "note")
    evidence = [f for f in findings if f["level"] in wanted and (f["level"] != "pass" or f["name"] not in _ROUTINE)]
    rows = [("Why", task.reason)] if task.reason and task.status != "needs-review" else []
    rows += [("" if row else "Evidence", f"{f['name']}: {f['why']}") for row, f in enumerate(evidence)]
    if task.violations:
        rows.append(("Record", counted(task.violations, "violation")))
    if task.tokens or task.cost:
        rows.append(("Spent", spending(task)))
    notes = project.ledger.events(project.id, task.id, ["note"], latest=1)
    kept = [("", note.data["kept"]) for note in notes if "kept" in note.data]
    rows += [("Work", where_the_work_is(project, task)), *kept, ("Next", next_command(task))]
    lines = [headline(task), *(f"  {label:<9} {one_line(text, 400)}" for label, text in rows)]
    if task.verdict and not task.commit and task.summary:
        lines += ["", *quoted(task.summary)]
    return lines


_ROUTINE = ("steps", "execution_log", "commit_hash")


def headline(task: Task) -> str:
    verdict = f" ({task.verdict})" if task.verdict and task.verdict != task.status else ""
    return f"{task.id} {task.status}{verdict}{': ' if task.title else ''}{one_line(task.title)}"


def spending(task: Task) -> str:
    return f"{task.tokens:,} tokens" + (f", ${task.cost:.2f}" if task.cost else "")


def quoted(text: str) -> list[str]:
    """Behind a mark, so that it cannot pass for hguard's own words or a CI command."""
    return [f"  | {line}".replace("##[", "# # [").replace("##vso[", "# # vso[") for line in plain(text).split("\n")]


def where_the_work_is(project: Project, task: Task) -> str:
    on_branch = f"on the branch {task.branch}" if task.branch and not project.repository.is_shadow else ""
    if task.applied:
        applied = project.ledger.last(project.id, task.id, "applied")
        return "; ".join(filter(None, [applied.data["how"] if applied else "", on_branch]))
    if task.status == "completed":
        notes = project.ledger.events(project.id, task.id, ["note"], latest=2)
        why = next((f": {note.data['unapplied']}" for note in notes if "unapplied" in note.data), "")
        return f"{on_branch or 'kept by hguard'}; not applied{why}" if task.commit else "delivered as its summary"
    return "kept by hguard; your project is unchanged" if task.worked else "none so far; your project is unchanged"


def next_command(task: Task) -> str:
    match task.status:
        case "completed" if task.commit and not task.applied:
            return f"hguard apply {task.id}"
        case "needs-review":
            return f"hguard diff {task.id}, then hguard accept {task.id} or hguard decline {task.id} --reason TEXT"
        case "incomplete":
            return f"hguard run {task.id} to resume, or hguard decline {task.id} --reason TEXT"
        case "active":
            return f"hguard log -f {task.id}"
    return f"hguard status {task.id}"
