"""What an agent is told."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ..gate.done import DISPUTE
from ..gate.maker import GUIDE
from ..reports.state import render_state
from .settings import Settings

_CONTEXT = """\
You work under hguard, a supervisor that checks the work before a task counts as done. Three texts follow: your \
rules, the project's procedure and its history. Each is also a read-only file in the project's root.

=== SOUL.md ===
{soul}

=== .hermes.md ===
The steps, in order: {steps}.

{procedure}

=== STATE.md ===
{state}
=== The gate ===
Talk to the supervisor with these shell commands:

{guide}

{terms}
"""
_REQUIRED = {
    "tests": "The user requires tests that show the task done: at least one must fail without your change, "
    "pass with it, and notice if the changed code were emptied.",
    "checker": "The user requires a checker: another agent writes hidden tests from the task's words, and your commit "
    f"must pass them. Do all that the task says. If one asks for more than the task does, run: {DISPUTE}",
}


class Brief(NamedTuple):
    task_id: str
    text: str
    files: Callable[[], dict[str, str]]  # the record's three and context.md, as they are now
    variables: Mapping[str, str] = {}
    resumes: bool = False  # it carries the last conversation on, although that ended in good order
    subfolder: str = "."  # in which the agent starts
    earlier_ending: str | None = None  # of the session before

    def prompt(self, reasons: Sequence[str], advice: str) -> str:
        if not reasons:
            return f"Task {self.task_id}: {self.text}\n\n{advice}"
        why = "\n".join(reasons)[:12_000]
        opening = f"Task {self.task_id} is not finished, so carry on with it. Your earlier work is in place."
        return f"{opening}\n{why}\n\nThe task: {self.text}\n\n{advice}"


def maker_brief(settings: Settings, task_id: str) -> Brief:
    rulebook, terms = settings.rulebook, "\n".join(_terms(settings, task_id))

    def files() -> dict[str, str]:
        state, soul, procedure = render_state(settings.project, task_id), rulebook.soul.strip(), rulebook.procedure
        context = _CONTEXT.format(
            soul=soul, steps=", ".join(procedure.steps), procedure=procedure.body, state=state, guide=GUIDE, terms=terms
        )
        if rulebook.agents_md.strip():
            context += f"\n=== AGENTS.md ===\n{rulebook.agents_md.strip()}\n"
        return {"SOUL.md": f"{soul}\n", ".hermes.md": rulebook.procedure_file, "STATE.md": state, "context.md": context}

    return Brief(
        task_id, settings.text, files, {"HGUARD_ROLE": "maker"}, False, settings.subfolder, settings.earlier_ending
    )


def _terms(settings: Settings, task_id: str) -> list[str]:
    rulebook, options = settings.rulebook, settings.options
    terms = [f"Your task is {task_id}. You work in a private git clone of the project."]
    if options.no_commit:
        return [*terms, "This task needs no commit. Give the whole answer as the summary of `hguard done`."]
    terms.append("Commit your work there, on the current branch. Only what is committed and verified is kept.")
    if (output_dir := rulebook.procedure.output_dir) != ".":
        terms.append(f"The result belongs in {output_dir}/, as a new or changed file that is not empty.")
    if rulebook.checks:
        terms.append("`hguard done` runs these on a clean checkout of your commit ({junit} is a report's path):")
        terms += [f"  {check.run}" for check in rulebook.checks]
    terms += [_REQUIRED[options.require]] if options.require in _REQUIRED else []
    if options.allow_failing:
        terms.append("Tests that failed before this task may stay failing.")
    return terms
