"""`hguard status`."""

import json
import shutil
from itertools import chain, islice
from typing import TYPE_CHECKING

import click

from ...rules.formats.units import format_size
from ...rules.task import UNFINISHED, Task, task_number
from ...rules.text import counted, one_line, plain
from ..base.errors import HguardError, UsageError, explained
from ..base.files import disk_use
from ..delivery.intent import recover
from ..delivery.landed import ask_what_has_landed
from ..delivery.state_file import import_kept_state
from ..reports.evidence import evidence_data, evidence_markdown, evidence_text
from ..reports.outcome import outcome_of
from ..reports.proof import proof_label
from ..reports.waits import waiting_now
from ..store.journal import Journal
from ..store.locks import is_held
from ..store.paths import project_folder
from ..store.project import Project
from ..tasks.stack import Stack, named
from ..workspace.environments import Environments
from .shared import complete_task_id, current_project, json_flag, print_json, styled

if TYPE_CHECKING:
    from ..reports.pending import Pending

_MOST_UNFINISHED, _MOST_RECENT = 50, 20
_MOST_MEASURED, _WORTH_CLEANING = 5000, 10 * 1024**2  # files; bytes
_COLOURS = {"completed": "green", "needs-review": "yellow", "incomplete": "red", "active": "cyan", "declined": "white"}


@click.command()
@click.argument("task_id", metavar="[ID | BRANCH]", required=False, shell_complete=complete_task_id)
@click.option("--all", "everything", is_flag=True, help="List every task, not only the unfinished and the latest.")
@click.option("--markdown", is_flag=True, help="The evidence report as Markdown, for a pull request.")
@json_flag
def status(task_id: str | None, everything: bool, markdown: bool, as_json: bool) -> None:
    """List this project's tasks, or those of a branch, or show one's evidence.

    \b
    Examples:
      hguard status
      hguard status T-001
      hguard status T-001 --markdown | gh pr comment --body-file -
    """
    if markdown and as_json:
        raise UsageError("Choose --markdown or --json.")
    project = up_to_date_project()
    if task_id or markdown:
        _show_named(project, task_id, markdown, as_json)
    elif as_json:
        pending = json.dumps([one._asdict() for one in _pending(project)])
        for piece in chain(['{"tasks": '], project.ledger.tasks_json(project.id), [f', "pending": {pending}}}\n']):
            click.echo(piece, nl=False, color=True)  # which spares it a search for colours
    else:
        _list_tasks(project, everything)
        _list_pending(project, everything)
        _say_what_clean_frees(project)


def _show_named(project: Project, name: str | None, markdown: bool, as_json: bool) -> None:
    found = named(project, name)
    if as_json:
        tasks = found.tasks if isinstance(found, Stack) else [found]
        print_json({"tasks": [{**vars(task), "evidence": evidence_data(project, task.id)} for task in tasks]})
    elif isinstance(found, Stack):
        from ..reports.night import night_of
        from ..reports.night_text import night_markdown, night_text

        night = night_of(project, found.tasks, [], project.root)
        click.echo(night_markdown(night) if markdown else night_text(night, report_width(), styled))
    else:
        click.echo((evidence_markdown if markdown else evidence_text)(project, found.id))


def report_width() -> int:
    return max(shutil.get_terminal_size((100, 24)).columns, 60)


def recovered_project() -> Project:
    """With no landing half done, or else a word on why that could not be mended."""
    project = current_project()
    try:
        with explained():
            said = recover(project)
    except HguardError as error:
        said = f"A landing was cut off, and could not be put right yet: {error}"
    if said:
        click.echo(plain(said), err=True)
    return project


def up_to_date_project() -> Project:
    project = recovered_project()
    if imported := import_kept_state(project):
        click.echo(imported, err=True)
    if not all(is_held(project.folder(task).lock) for task in project.ledger.task_ids(project.id, ["active"])):
        from ..tasks.orphans import sweep

        try:
            with explained():
                sweep(project)
        except UsageError as error:
            click.echo(
                f"A task has lost its supervisor, and is shown as active until this is mended: {error}", err=True
            )
    try:
        with explained():
            ask_what_has_landed(project)
    except HguardError as error:
        click.echo(
            plain(f"The project could not be asked what has landed, so that may be out of date: {error}"), err=True
        )
    return project


def _list_tasks(project: Project, everything: bool) -> None:
    ledger = project.ledger
    tasks = ledger.tasks(project.id, latest=-1 if everything else _MOST_RECENT)
    tasks += [] if everything else ledger.tasks(project.id, UNFINISHED, latest=_MOST_UNFINISHED)
    shown = sorted({task.id: task for task in tasks}.values(), key=lambda task: task_number(task.id) or 0)
    if not shown:
        click.echo(f'No task yet in {project.root}. Start one: hguard run "TASK"')
        return
    step_width = max(4, *(len(task.step or "") for task in shown))
    proof_width = max(5, *(len(proof_label(task)) for task in shown))
    lines = [
        f"{'TASK':<8} {'STATUS':<13} {'STEP':<{step_width}}  {'UPDATED (UTC)':<16}  VIOLATIONS  "
        f"{'PROOF':<{proof_width}}  TITLE"
    ]
    lines += [_row(task, step_width, proof_width) for task in shown]
    if more := ledger.count(project.id) - len(shown):
        unfinished = ledger.count(project.id, UNFINISHED) - sum(task.status in UNFINISHED for task in shown)
        lines.append(f"Not shown: {counted(more, 'older task')}, {unfinished} of them unfinished. Add --all.")
    click.echo("\n".join(lines))


def _pending(project: Project) -> list["Pending"]:
    from ..reports.pending import pending_tasks  # the readers of queue files are slow to load

    return pending_tasks(project)


def _list_pending(project: Project, everything: bool) -> None:
    pending = _pending(project)
    shown = pending if everything else pending[:_MOST_RECENT]
    lines = [f"  {one_line(one.queue)} line {one.line}: {one_line(one.title, 60)} ({one.why})" for one in shown]
    lines += [f"Not shown: {len(pending) - len(shown)} more. Add --all."] * (len(pending) > len(shown))
    if lines:
        click.echo("\n".join(["", "Pending", *lines]))


def _say_what_clean_frees(project: Project) -> None:
    """Only so many files are looked at, the latest tasks' first."""
    sizes, left, folder = dict[str, int](), _MOST_MEASURED, project_folder(project.id)
    for task in reversed(project.ledger.task_ids(project.id, ["completed", "declined"])):
        each = list(islice(disk_use(folder / task), left))
        sizes[task] = sum(each)
        if (left := left - len(each) - 1) <= 0:
            break
    total = Environments(project.folder("").environments).size()
    if total + sum(sizes.values()) < _WORTH_CLEANING:
        return
    from ..tasks.clean import why_kept

    committed = ask_what_has_landed(project)
    large = [task for task, size in sizes.items() if size > 64 * 1024]
    total += sum(sizes[task] for task in large if not why_kept(project, Journal(project, task), committed))
    if total >= _WORTH_CLEANING:
        click.echo(f"\nhguard clean would free {'at least ' if left <= 0 else ''}{format_size(total)}.")


def _row(task: Task, step_width: int, proof_width: int) -> str:
    notes = {"not landed": "not applied", "on branch": f"on the branch {task.onto}"}
    word = outcome_of(task).word
    waits = f" ({notes.get(word, word)})" if word in (*notes, "undone", "asks", "replied") else ""
    waits += f" ({limit})" if (limit := waiting_now(task)) else ""
    step = (task.step if task.status in UNFINISHED else None) or "-"
    return (
        f"{task.id:<8} {styled(f'{task.status:<13}', _COLOURS[task.status])} {step:<{step_width}}  "
        f"{task.last_update.replace('T', ' ')[:16]}  {task.violations:<10}  "
        f"{proof_label(task):<{proof_width}}  {one_line(task.title, 60)}{waits}"
    )
