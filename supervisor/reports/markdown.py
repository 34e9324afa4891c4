"""A task and a night as Markdown. What is public has no path of this machine, no command and no hidden test."""

from collections.abc import Iterable

from .harmless import fenced, for_the_public, inert
from .night import Night
from .view import Section, TaskView

_LONGEST_SUMMARY = 20_000  # a forge would cut a longer one, or the evidence behind it


def evidence_markdown(view: TaskView, is_task: bool = True, is_public: bool = False) -> str:
    (kind, words), is_mine = view.said, is_task and not is_public
    facts = [*view.facts(), *view.particulars(), *([("Try it", view.preview)] if view.preview and is_mine else [])]
    lines = [f"## {inert(view.headline(is_task))}", "", *(f"- **{label}**: {inert(text)}" for label, text in facts)]
    said = Section(kind.capitalize(), quoted=words if len(words) <= _LONGEST_SUMMARY else view.quotation())
    for section in (said, Section("Requirements", view.requirements), *view.sights_in_full(), *view.sections()):
        if (section.entries or section.quoted) and not (is_public and section.is_private):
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
            lines += [
                *(f"- Not started: {inert(one.title)} ({inert(one.why)})" for one in waiting),
                *run("Next", command),
            ]
    for note in night.footnotes():
        lines += ["", f"{inert(note, 500)}."]
    for branch in () if is_public else night.branches:
        lines += ["", *_item(inert(str(branch)), [branch.held_back])]
        lines += [*run("Try it", branch.preview), *run("Next", branch.command)]
    return for_the_public(night.project.root, "\n".join(lines)) if is_public else "\n".join(lines)


def _item(head: str, details: Iterable[str | None]) -> list[str]:
    return [f"- {head}", *(f"  - {inert(detail, 3000)}" for detail in details if detail)]
