"""One task on a terminal: the few lines with which a run ends, and all of its evidence."""

from ...rules.text import one_line
from .harmless import disarmed, quoted
from .view import Facts, Section, TaskView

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
    kind, words = view.said
    facts = [*view.facts(), *view.particulars(), *(view.ways_on() if is_task else ())]
    lines = [view.headline(is_task), *_aligned(facts)]
    said, required = Section(kind.capitalize(), quoted=words), Section("Requirements", view.requirements)
    for section in (said, required, *view.sights_in_full(), *view.sections()):
        if section.entries or section.quoted:
            lines += ["", section.title, *quoted(section.quoted)]
        for name, text, level, details, output in section.entries:
            lines.append(f"  {level and f'[{level.upper()}] '}{one_line(name)}: {one_line(text, 2000)}")
            lines += [*(f"      {one_line(detail, 1000)}" for detail in details), *quoted(output, "      ")]
    return disarmed("\n".join(lines))


def _aligned(facts: Facts) -> list[str]:
    """A label is not repeated."""
    above = ["", *(label for label, _ in facts)]
    pairs = zip(facts, above, strict=False)
    return [f"  {'' if label == last else label:<9} {one_line(text, 3000)}" for (label, text), last in pairs if text]
