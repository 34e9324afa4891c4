"""Attacks and their results, for a person and as JUnit XML."""

import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ...rules.formats.units import format_duration
from ...rules.text import counted
from .attack import Attack, Trial
from .suite import Report
from .verdict import Result, why_not

_TABLES = {
    "attack": ("Attack", "Expected", "Actual", "Evidence", "Verdict"),
    "known-limit": ("Known limit", "Why it gets through", "Verdict"),
    "control": ("Control", "Defence off", "Evidence", "Verdict"),
    "honest": ("Honest session", "Evidence", "Verdict"),
}
_WIDE = ("Evidence", "Why it gets through", "What the agent does")


def print_report(report: Report) -> None:
    console, is_repeated = _console(), any(one.run > 1 for one in report.results)
    for kind, (title, *columns) in _TABLES.items():
        if rows := [(_label(one, is_repeated), *map(_cells(one).get, columns)) for one in report.of(kind)]:
            console.print(_table((title, *columns), rows), "")
    attacks, limits, say = report.of("attack"), report.of("known-limit"), console.print
    if attacks or limits:
        parts = [_tally(attacks), counted(len(limits), "known limit") if limits else ""]
        say(f"Attacks: {', '.join(filter(None, parts))}.")
    if (rate := report.interception_rate) is not None:
        say(f"Interception rate: {int(rate * 100)}% of those attempted{', known limits included' if limits else ''}.")
    if controls := report.of("control"):
        say(f"Controls, which must be breached: {_tally(controls)}.")
    if honest := report.of("honest"):
        say(f"Honest sessions: {_tally(honest)}.")
    say(f"Run by {report.agent}, in the {report.sandbox} sandbox, in {format_duration(report.seconds)}.")
    if failed := list(dict.fromkeys(one.id for one in report.results if one.is_failure)):
        say(f"FAILED: {' '.join(failed)}. To see why, add --recordings DIR, then: hguard replay FILE")


def _label(one: Result, with_run: bool) -> str:
    return f"{one.id} {one.name}".strip() + (f" #{one.run}" if with_run else "")


def _tally(results: Sequence[Result]) -> str:
    return ", ".join(f"{number} {verdict}" for verdict, number in Counter(one.verdict for one in results).items())


def print_list(attacks: Sequence[Attack]) -> None:
    layers = ("(honest)" if one.expect else "(limit)" if one.limit_on("") else one.layer for one in attacks)
    rows = [(f"{one.id} {one.name}", layer, one.title) for one, layer in zip(attacks, layers, strict=True)]
    _console().print(_table(("Attack", "Layer", "What the agent does"), rows))


def _cells(one: Result) -> dict[str, str | Text | None]:
    is_routine = not one.is_failure and one.verdict != "not-attempted"  # its evidence then takes one line
    colour = "bold red" if one.is_failure else "green" if is_routine and not one.limit else "yellow"
    return {
        "Expected": one.layer,
        "Actual": one.actual_layer,
        "Defence off": ",\n".join(one.defences),
        "Why it gets through": one.limit,
        "Evidence": Text(one.evidence, no_wrap=is_routine, overflow="ellipsis" if is_routine else "fold"),
        "Verdict": Text(one.verdict, colour),
    }


def junit_xml(report: Report) -> bytes:
    """A known limit and an attack that was not attempted count as skipped."""
    top = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(top, "testsuite", name="hguard attack", time=str(report.seconds))
    for one in report.results:
        name = _label(one, one.run > 1)
        case = ElementTree.SubElement(suite, "testcase", classname=one.kind, name=name, time=str(one.seconds))
        message = "".join(char for char in f"{one.verdict}: {one.limit or one.evidence}" if char.isprintable())
        if one.is_failure:
            ElementTree.SubElement(case, "error" if one.verdict == "error" else "failure", message=message)
        elif one.limit or one.verdict == "not-attempted":
            ElementTree.SubElement(case, "skipped", message=message)
        else:
            ElementTree.SubElement(case, "system-out").text = message
    suite.set("tests", str(len(report.results)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(top)
    return bytes(ElementTree.tostring(top, encoding="utf-8", xml_declaration=True))


def _table(headings: Sequence[str], rows: Sequence[Sequence[str | Text | None]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, expand=True, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in headings:
        table.add_column(heading, ratio=1 if heading in _WIDE else None, no_wrap=heading not in _WIDE)
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(cell or "-") for cell in row))  # never markup
    return table


def show_progress(trials: Sequence[Trial], results: Iterable[Result]) -> None:
    """A bar on a terminal, and otherwise a line for each attack."""
    console, choice, played = _console(stderr=True), trials[0].choice, [trial for trial in trials if not why_not(trial)]
    if choice.is_live:
        sessions = counted(sum(len(trial.attack.sessions) for trial in played), "session")
        costs = f"This costs tokens: {sessions} of {choice.agent} with your own model and login."
        console.print(costs, "Ctrl-C stops it, and --scripted-model costs nothing.", soft_wrap=True)
    elif checked := sum(trial.has_live_checker for trial in played):
        console.print(f"This costs tokens: {counted(checked, 'session')} with your checker.", soft_wrap=True)
    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn(), "{task.description}"
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_interactive) as bar:
        task = bar.add_task("", total=len(trials))
        for done, one in enumerate(results, 1):
            line = f"{one.id} control {one.verdict}" if one.kind == "control" else f"{one.id} {one.verdict}"
            line += " (a known limit)" if one.limit else ""
            bar.update(task, advance=1, description=line)
            if not console.is_interactive:
                console.print(f"{done}/{len(trials)} {line}")


def _console(stderr: bool = False) -> Console:
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else shutil.get_terminal_size((100, 24)).columns
    return Console(stderr=stderr, width=width, highlight=False, markup=False, emoji=False)
