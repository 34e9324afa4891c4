"""The ledger as text: a task or a night on a terminal and as Markdown, the hidden tests, and STATE.md."""

import shutil
from collections.abc import Iterable, Iterator

from ...rules.events import Message, Requirement, Violation
from ...rules.task import UNFINISHED, Task
from ...rules.text import counted, one_line, spelt_out, unformatted
from ...rules.verdict.requirements import progress_of
from ..store.hidden import Hidden
from ..store.project import STATE_MARK, Journal, Project
from .night import Night
from .view import Facts, TaskView
from .words import disarmed, fenced, for_the_public, inert, markdown_text, proof_label, quoted

_ROUTINE = ("steps", "execution_log", "commit_hash")


def summary_text(view: TaskView) -> str:
    task = view.task
    levels = ("pass", "note") if task.status == "completed" else ("note",)
    found = (one for one in view.evidence.findings if one.level in levels and one.name not in _ROUTINE)
    shown = [("Evidence", f"{one.label}: {one.why}") for one in found if one.why not in "".join(view.reasons)]
    is_the_answer = task.verdict and not task.commit
    more = [("To see", line) for line in view.sights] + ([] if is_the_answer else [("", view.quotation())])
    lines = [view.headline(), *_aligned([*view.facts(), *shown, *more, *view.ways_on()])]
    return disarmed("\n".join([*lines, "", *quoted(task.summary or "")] if is_the_answer else lines))


def evidence_text(view: TaskView, is_task: bool = True) -> str:
    facts = [*view.facts(), *view.particulars(), *(view.ways_on() if is_task else ())]
    lines = [view.headline(is_task), *_aligned(facts)]
    for section in view.every_section(view.said[1]):
        lines += ["", section.title, *quoted(section.quoted)]
        for name, text, level, details, output in section.entries:
            lines.append(f"  {level and f'[{level.upper()}] '}{one_line(name)}: {one_line(text, 2000)}")
            lines += [*(f"      {one_line(detail, 1000)}" for detail in details), *quoted(output, "      ")]
    return disarmed("\n".join(lines))


def _aligned(facts: Facts) -> list[str]:
    return [f"  {label:<9} {one_line(text, 3000)}" for label, text in facts if text]


_INDENT = " " * 6
_OTHER_WAYS = 'Before you accept: hguard diff ID. Or: hguard run ID --feedback "TEXT", hguard decline ID'


def night_text(night: Night, width: int | None = None) -> str:
    """A command follows `$`, at the end of a line that holds no word of an agent's."""
    from rich.cells import cell_len, set_cell_size  # a run that prints plain lines should not wait for Rich

    columns = width or max(shutil.get_terminal_size((100, 24)).columns, 60)

    def with_command(left: str, command: str) -> str:
        room, left = max(columns - max(cell_len(command), 20) - 4, 30), disarmed(left)
        left = left if cell_len(left) <= room else set_cell_size(left, room - 1).rstrip() + "…"
        return f"{set_cell_size(left, room)}  $ {command}"

    def below(*texts: str | None) -> Iterator[str]:
        """Wrapped and never cut, since the warning may come last."""
        for text in filter(None, texts):
            first, *rest = wrapped(disarmed(one_line(text, 3000)), columns - len(_INDENT) - 2)
            yield from (_INDENT + first, *(f"{_INDENT}| {line}" for line in rest))

    lines = [night.tally()]
    for group in night.groups():
        lines += ["", group.title]
        for view in group.views:
            head = f"{view.task.id} {view.outcome.word:<10}  {one_line(view.task.title)}"
            lines.append(with_command(head, view.command))
            lines += below(" · ".join(view.figures), *view.warnings, *view.sights, view.quotation())
            if view.preview:
                lines.append(with_command(f"{_INDENT}To try it", view.preview))
        if any(view.outcome.word == "to review" for view in group.views):
            lines.append(_OTHER_WAYS)
        for command, waiting in group.queues.items():
            lines += below(*(f"not started: {one.title} ({one.why})" for one in waiting))
            lines.append(with_command(f"{_INDENT}To go on with the queue", command))
    if notes := night.footnotes():
        lines += ["", *(disarmed(one_line(note, 500)) for note in notes)]
    for branch in night.branches:
        lines += [with_command(one_line(str(branch)), branch.command), *below(branch.held_back)]
        if branch.preview:
            lines.append(with_command(f"{_INDENT}To try them together", branch.preview))
    return "\n".join(lines)


def wrapped(text: str, width: int) -> list[str]:
    """Broken at spaces where it can be."""
    from rich.console import Console
    from rich.text import Text

    if width < 2 or Text(text).cell_len <= width:
        return [text]
    return [line.plain.rstrip() for line in Text(text).wrap(Console(), width, overflow="fold")]


_LONGEST_SUMMARY = 20_000  # a forge would cut a longer one, or the evidence behind it


def evidence_markdown(view: TaskView, is_task: bool = True, is_public: bool = False) -> str:
    words, is_mine = view.said[1], is_task and not is_public
    facts = [*view.facts(), *view.particulars(), *([("Try it", view.preview)] if view.preview and is_mine else [])]
    lines = [f"## {inert(view.headline(is_task))}", "", *(f"- **{label}**: {inert(text)}" for label, text in facts)]
    for section in view.every_section(words if len(words) <= _LONGEST_SUMMARY else view.quotation()):
        if not (is_public and section.is_private):
            lines += ["", f"### {section.title}", "", *fenced(section.quoted)]
            for name, text, level, details, _ in section.entries:
                lines += _item(f"{level and f'`{level}` '}**{inert(name)}**: {inert(text)}", details)
    return for_the_public(view.project.root, "\n".join(lines)) if is_public else "\n".join(lines)


def night_markdown(night: Night, is_public: bool = False) -> str:
    def run(label: str, command: str | None) -> list[str]:
        if is_public or not command:
            return []
        return [f"  - {label}: `` {command} ``" if "`" in command else f"  - {label}: `{command}`"]

    lines = [f"## {night.tally()}"]
    for group in night.groups():
        lines += ["", f"### {group.title}", ""]
        for view in group.views:
            details = [" · ".join(view.figures), *view.warnings, *view.sights, view.quotation()]
            lines += _item(f"**{view.task.id} {view.outcome.word}**: {inert(view.task.title)}", details)
            lines += [*run("Try it", view.preview), *run("Next", view.command)]
        for command, waiting in group.queues.items():
            lines += [f"- Not started: {inert(one.title)} ({inert(one.why)})" for one in waiting]
            lines += run("Next", command)
    for note in night.footnotes():
        lines += ["", f"{inert(note, 500)}."]
    for branch in () if is_public else night.branches:
        lines += ["", *_item(inert(str(branch)), [branch.held_back])]
        lines += [*run("Try it", branch.preview), *run("Next", branch.command)]
    return for_the_public(night.project.root, "\n".join(lines)) if is_public else "\n".join(lines)


def _item(head: str, details: Iterable[str | None]) -> list[str]:
    return [f"- {head}", *(f"  - {inert(detail, 3000)}" for detail in details if detail)]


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


_MOST_UNFINISHED, _MOST_FINISHED, _MOST_VIOLATIONS = 20, 10, 3


def render_state(project: Project, current: str | None = None) -> str:
    """Bounded in size, whatever the ledger holds. What is left out is counted."""
    ledger = project.ledger
    unfinished = ledger.tasks(project.id, UNFINISHED, latest=_MOST_UNFINISHED)
    if current and all(task.id != current for task in unfinished):
        unfinished.append(project.task(current))
    finished = [task for task in ledger.tasks(project.id, latest=_MOST_FINISHED) if task not in unfinished]
    lines = ["# STATE.md", ""]
    lines += ["| Task | Status | Last update | Violations | Title | Proof |", "|---|---|---|---|---|---|"]
    lines += [_row(task, task.id == current) for task in (*unfinished, *finished)]
    if (more := ledger.count(project.id, UNFINISHED) - len(unfinished)) > 0:
        lines += ["", f"Not shown: {counted(more, 'older unfinished task')}. `hguard status --all` lists every one."]
    for task in unfinished:
        if details := _details(project, task, task.id == current):
            lines += ["", f"## {task.id}", "", *details]
    return "\n".join(lines) + "\n"


def as_file(project: Project, state: str) -> str:
    return f"{STATE_MARK.format(project.id)}\n{unformatted(state)}"


def _row(task: Task, is_current: bool) -> str:
    status = f"{task.status} (this task)" if is_current else task.status
    updated = task.last_update.replace("T", " ")[:16]
    cells = task.id, status, f"{updated} UTC", str(task.violations), markdown_text(task.title, 80), proof_label(task)
    return f"| {' | '.join(cells)} |"


def _details(project: Project, task: Task, is_current: bool) -> list[str]:
    lines = []
    if is_current and task.step:
        lines.append(f"- Step to do now: {task.step}. Finished: {', '.join(task.advanced) or 'none'}.")
    if task.reason:
        lines.append(f"- Ended: {markdown_text(task.reason)}")
    if task.violations:
        violations = project.ledger.bodies(project.id, task.id, Violation, latest=_MOST_VIOLATIONS)
        lines += [f"- Violation {one.violation}: {markdown_text(one.detail)}" for one in violations]
    if is_current:
        messages = project.ledger.bodies(project.id, task.id, Message, latest=3)
        lines += [f"- From the user: {markdown_text(message.text, 1000)}" for message in messages]
    return lines
