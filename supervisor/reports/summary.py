"""How a run ends, in a few lines: verdict, evidence, where the work is, the next command."""

import shlex
from collections.abc import Sequence

from ...rules.delivery import is_waiting
from ...rules.events import Applied, Aside, Ended, Evidence, Kept, Network, Unapplied, Undone
from ...rules.findings import Doubt
from ...rules.task import Task
from ...rules.text import counted, listing, one_line, plain
from ..base.places import has_git
from ..store.project import Journal, Project
from .words import proof_words, waits_of

_MOST_REFUSALS = 5
_ROUTINE = ("steps", "execution_log", "commit_hash")


def summary_lines(project: Project, task_id: str) -> list[str]:
    journal = Journal(project, task_id)
    task, evidence = journal.task, own_evidence(journal)
    findings = evidence.findings if evidence else []
    wanted = ("pass", "note") if task.status == "completed" else ("fail", "review", "note")
    shown = [f for f in findings if f.level in wanted and (f.level != "pass" or f.name not in _ROUTINE)]
    repeated = ("doubt", "witness") if any(found.name == "proof" for found in shown) else ("doubt",)
    shown = [found for found in shown if found.name not in repeated]
    rows = [("Why", task.reason)] if task.reason and (task.verdict != "needs-review" or not shown) else []
    if task.verdict:
        rows.append(("Proof", f"{task.proof}: {proof_words(task, evidence)}"))
        rows += [("" if row else "Doubts", str(Doubt(**doubt))) for row, doubt in enumerate(task.doubts)]
    rows += [("" if row else "Evidence", f"{found.name}: {found.why}") for row, found in enumerate(shown)]
    if task.violations:
        rows.append(("Record", counted(task.violations, "violation")))
    rows += [(label, text) for label, text in usage_facts(journal, task).items() if text]
    rows += [("" if row else "Refused", why) for row, why in enumerate(few(refusals_of(journal)))]
    kept = [("", body.text) for event in journal.events(Ended, Kept, latest=1) if isinstance(body := event.body, Kept)]
    rows += [("Work", where_the_work_is(project, task)), *kept, *side_work_rows(journal)]
    rows += [*(("Now run", command) for command in to_run_after(journal)), ("Next", next_command(task))]
    lines = [headline(task), *(f"  {label:<9} {one_line(text, 400)}" for label, text in rows)]
    if task.verdict and not task.commit and task.summary:
        lines += ["", *quoted(task.summary)]
    return lines


def refusals_of(journal: Journal) -> list[str]:
    """For each host that the task never reached, why not, with the flag that allows it."""
    connections = journal.all(Network)
    reached = {(one.host, one.port) for one in connections if one.allowed}
    return list(dict.fromkeys(one.why for one in connections if (one.host, one.port) not in reached))


def few(refusals: Sequence[str]) -> Sequence[str]:
    if len(refusals) <= _MOST_REFUSALS:
        return refusals
    return [*refusals[:_MOST_REFUSALS], f"and {len(refusals) - _MOST_REFUSALS} more, which hguard log shows"]


def own_evidence(journal: Journal) -> Evidence | None:
    """The latest on the task's own commit, rather than on its combination with newer ones."""
    return next((evidence for evidence in reversed(journal.all(Evidence)) if not evidence.onto), None)


def side_work_rows(journal: Journal) -> list[tuple[str, str]]:
    names = listing(work.name for work in aside.work) if (aside := journal.last(Aside)) else ""
    return [("Aside", f"also kept until clean: {names}. See: hguard diff {journal.task_id}")] if names else []


def headline(task: Task) -> str:
    word = "unchecked" if task.verdict == "verified" and not task.commit else task.verdict
    verdict = f" ({word})" if word and word != task.status else ""
    return f"{task.id} {task.status}{verdict}{': ' if task.title else ''}{one_line(task.title)}"


def usage_facts(journal: Journal, task: Task) -> dict[str, str | None]:
    def amount(tokens: int, cost: float) -> str:
        return f"{tokens:,} tokens" + (f", ${cost:.2f}" if cost else "")

    checkers = f"; of that, the checker's: {amount(task.checker_tokens, task.checker_cost)}"
    spent = amount(task.tokens, task.cost) + (checkers if task.checker_tokens or task.checker_cost else "")
    return {
        "Spent": spent + without_price(task.unpriced) if task.tokens or task.cost else None,
        "Waits": "; ".join(waits_of(journal)),
        "Keys": holding(task.holds) if task.holds else None,
    }


def without_price(models: Sequence[str]) -> str:
    return f"; no price is known for {one_line(listing(models))}" if models else ""


def holding(credentials: Sequence[str]) -> str:
    return f"the agent could read {one_line(', '.join(credentials), 400)}"


def quoted(text: str) -> list[str]:
    """Behind a mark, so that it cannot pass for hguard's own words or a CI command."""
    return [f"  | {line}".replace("##[", "# # [").replace("##vso[", "# # vso[") for line in plain(text).split("\n")]


def where_the_work_is(project: Project, task: Task) -> str:
    journal = Journal(project, task.id)
    on_branch = f"on the branch {task.branch}" if task.branch and has_git(project.root) else ""
    last = next((event.body for event in journal.events(Applied, Undone, latest=1)), None)
    if task.applied and task.onto:
        state = f"landed on the branch {task.onto}, and not yet on yours"
    elif task.applied:
        state = last.how if isinstance(last, Applied) and last.in_files else "the project holds it"
    elif task.undone:
        state = "undone"
    elif task.status == "completed":
        why = f": {reason}" if (reason := why_not_landed(journal)) else ""
        return f"{on_branch or 'kept by hguard'}; not applied{why}" if task.commit else "delivered as its summary"
    else:
        return f"{'kept by hguard' if task.worked else 'none so far'}; your project is unchanged"
    return f"{state}; {on_branch}" if on_branch else state


def why_not_landed(journal: Journal) -> str | None:
    match [event.body for event in journal.events(Applied, Unapplied, latest=1)]:
        case [Unapplied(why)]:
            return why
        case [Applied(branch=branch)]:
            return f"it landed, but {branch or 'the project'} no longer holds it"
    return None


def to_run_after(journal: Journal) -> list[str]:
    applied = journal.last(Applied) if journal.task.applied else None
    return applied.to_run if applied else []


def next_command(task: Task, to_look: str = "status") -> str:
    match task.status:
        case "completed" if is_waiting(task):
            return f"hguard apply {task.id}"
        case "completed" if task.applied and task.onto:
            return f"hguard {to_look} {task.id}, and to bring the branch in: hguard apply {shlex.quote(task.onto)}"
        case "needs-review" if task.needs == "answer":
            return f'hguard answer {task.id} "TEXT"'
        case "needs-review" if not task.needs:
            return f"hguard run {task.id}"
        case "needs-review":
            return f"hguard diff {task.id}, then hguard accept {task.id} or hguard decline {task.id} --reason TEXT"
        case "incomplete":
            return f"hguard run {task.id} to resume, or hguard decline {task.id} --reason TEXT"
        case "active":
            return f"hguard log -f {task.id}"
    return f"hguard {to_look} {task.id}"
