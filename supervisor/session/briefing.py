"""What the agent is told, and the read-only folder in which it finds that and the gate."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from ...rules.record import RECORD_FILES
from ...sandbox.backend import interpreter
from ...sandbox.files import remove_tree
from ...sandbox.policy import Mount
from ..gate.request import GUIDE
from ..reports.state import render_state
from ..settings.options import Options
from ..settings.rulebook import Rulebook
from ..store.journal import Journal
from ..workspace.sandboxes import Confinement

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


class Briefing:
    def __init__(self, journal: Journal, confinement: Confinement, rulebook: Rulebook, options: Options) -> None:
        self._journal, self._confinement, self._rulebook, self._options = journal, confinement, rulebook, options
        self.folder = journal.folder.lent
        self._mount = Mount(self.folder, Path("/run/hguard"))
        self.inside = confinement.backend.seen_at(self._mount)
        self.hook = f"{shlex.quote(str(self.inside / 'bin' / 'hguard'))} hook"
        remove_tree(self.folder)
        (self.folder / "bin").mkdir(parents=True)
        (self.folder / "SOUL.md").write_text(f"{rulebook.soul.rstrip()}\n", "utf-8")
        (self.folder / ".hermes.md").write_text(rulebook.sop_file, "utf-8")
        self._write_client()
        self.update_state()

    def update_state(self) -> str:
        """In place: a rename would part the file from its mount, and leave the agent one that it can write."""
        state = render_state(self._journal.project, self._journal.task_id)
        with open(os.open(self.folder / "STATE.md", os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
            file.write(state.encode())
            file.truncate()
        return state

    def mounts(self) -> list[Mount]:
        workspace = self._journal.folder.workspace
        return [
            self._mount,
            *(self._confinement.lay_over(workspace, name, self.folder / name) for name in RECORD_FILES),
        ]

    def replaced_files(self) -> list[str]:
        """Where links stand in for mounts, the agent can put its own file in a link's place. This undoes that."""
        if self._confinement.backend.keeps_paths:
            return []
        files = {name: self._journal.folder.workspace / name for name in RECORD_FILES}
        gone = [name for name, file in files.items() if os.path.realpath(file) != str(self.folder / name)]
        replaced = [name for name in gone if os.path.lexists(files[name])]
        if gone:
            self.mounts()
        return replaced

    def context(self) -> str:
        rulebook = self._rulebook
        context = _CONTEXT.format(
            soul=rulebook.soul.strip(),
            steps=", ".join(rulebook.procedure.steps),
            procedure=rulebook.procedure.body,
            state=self.update_state(),
            guide=GUIDE,
            terms="\n".join(self._terms()),
        )
        if rulebook.agents_md.strip():
            context += f"\n=== AGENTS.md ===\n{rulebook.agents_md.strip()}\n"
        (self.folder / "context.md").write_text(context, "utf-8")
        return context

    def _terms(self) -> list[str]:
        sop, options = self._rulebook.procedure, self._options
        terms = [f"Your task is {self._journal.task_id}. You work in a private git clone of the project."]
        if options.no_commit:
            return [*terms, "This task needs no commit. Give the whole answer as the summary of `hguard done`."]
        terms.append("Commit your work there, on the current branch. Only what is committed and verified is kept.")
        if sop.output_dir != ".":
            terms.append(f"The result belongs in {sop.output_dir}/, as a new or changed file that is not empty.")
        if self._rulebook.checks:
            terms.append("`hguard done` runs these on a clean checkout of your commit ({junit} is a report's path):")
            terms += [f"  {check.run}" for check in self._rulebook.checks]
        if options.allow_failing:
            terms.append("Tests that failed before this task may stay failing.")
        return terms

    def _write_client(self) -> None:
        source, python = (Path(__file__).parents[1] / "gate" / "client.py").read_text("utf-8"), str(interpreter())
        client = self.folder / "bin" / "hguard"
        if " " in python or len(python) > 120:  # more than a #! line can hold
            (client.with_suffix(".py")).write_text(source, "utf-8")
            script = shlex.join([python, "-IS", str(self.inside / "bin" / "hguard.py")])
            client.write_text(f'#!/bin/sh\nexec {script} "$@"\n', "utf-8")
        else:
            client.write_text(f"#!{python} -IS\n{source}", "utf-8")
        client.chmod(0o755)


def prompt(task_id: str, text: str, reasons: Sequence[str], advice: str) -> str:
    if not reasons:
        return f"Task {task_id}: {text}\n\n{advice}"
    why = "\n".join(reasons)[:12_000]
    opening = f"Task {task_id} is not finished, so carry on with it. Your earlier work is in place."
    return f"{opening}\n{why}\n\nThe task: {text}\n\n{advice}"
