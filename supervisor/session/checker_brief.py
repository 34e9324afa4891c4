"""What the checker is told in each phase. The texts are files in settings/texts."""

import os
import re
from collections.abc import Iterator, Mapping

from ...rules.events import Message, Phase, Requirement, Withdrawn
from ...rules.folders import is_secret
from ...rules.text import plain
from ...sandbox.files import read_inside
from ..settings.rulebook import Rulebook, shipped_text
from ..store.journal import Journal
from ..workspace.workspace import Workspace
from .brief import Brief
from .settings import Settings

_MOST_QUOTED = 1024 * 1024  # bytes of one file
_NO_RECORD = "You are the checker. The maker's rules and history are not shown to you.\n"


def users_words(settings: Settings, journal: Journal) -> list[str]:
    """The task, and whatever the user has added to it."""
    return [settings.text, *(f"The user added: {message.text}" for message in journal.all(Message))]


def quotable(workspace: Workspace, base: str, task: str) -> Iterator[str]:
    """The files that the task names, as they were before the maker began."""
    entries, root = workspace.imports.entries(base), workspace.repository.root
    for word in dict.fromkeys(re.findall(r"[\w.-]*\w(?:/[\w.-]*\w)*", task)):
        named = [
            blob for path, (mode, blob) in entries.items() if mode.startswith("100") and f"/{path}".endswith(f"/{word}")
        ]
        for blob in named[:5]:
            yield workspace.imports.head_of_output(_MOST_QUOTED, "cat-file", "blob", blob).decode(errors="replace")
        if not named and "." in word and ".." not in word and not is_secret(os.path.basename(word)):
            yield (read_inside(root, word, _MOST_QUOTED) or b"").decode(errors="replace")  # an untracked one


def checker_brief(phase: Phase, journal: Journal, facts: Mapping[str, str], guide: str, rulebook: Rulebook) -> Brief:
    gone = {one.id for one in journal.all(Withdrawn)}
    standing = [one for one in journal.all(Requirement) if one.id not in gone]
    values = {
        **{name: _set_off(text) if name in ("output", "reason") else text for name, text in facts.items()},
        "commands": guide,
        "checks": "\n".join(f"    {check.run}" for check in rulebook.checks) or "    (none)",
        "requirements": "\n".join(f"- {one.id}: {one.text} ({one.run or 'no test'})" for one in standing)
        or "None yet.",
    }
    context = re.sub(r"\{\{(\w+)\}\}", lambda name: values[name[1]], shipped_text(f"checker-{phase}.md"))
    files = {"SOUL.md": _NO_RECORD, ".hermes.md": _NO_RECORD, "STATE.md": _NO_RECORD, "context.md": context}
    # A resumed conversation may not read its context anew, so the review's stands in the prompt too.
    text = (
        context
        if phase == "review"
        else f"You are its checker, and do not do it yourself. The task:\n\n{facts['task']}"
    )
    variables = {"HGUARD_ROLE": "checker", "HGUARD_PHASE": phase}
    return Brief(journal.task_id, text, lambda: files, variables, resumes=phase == "review")


def _set_off(text: str) -> str:
    """The maker's words, and what its code printed, must not pass for the brief's."""
    return "\n".join(f"> {line}" for line in plain(text).split("\n"))
