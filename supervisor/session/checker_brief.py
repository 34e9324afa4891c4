"""What the checker is told in each phase. The texts are files in settings/texts."""

import os
import re
from collections.abc import Callable, Iterator, Mapping

from ...rules.events import Message, Phase
from ...rules.paths import is_secret
from ...rules.services import about_services
from ...rules.text import spelt_out
from ...rules.verdict.requirements import named_files
from ...sandbox.files import read_inside
from ..settings.rulebook import Rulebook, shipped_text
from ..store.project import Journal
from ..verifier.case import Case
from ..workspace.workspace import Workspace
from .brief import Brief
from .settings import Settings

_MOST_QUOTED = 1024 * 1024  # bytes of one file
_MOST_FILES = 50
_MOST_DIFF, MOST_RESULTS = 24_000, 12_000  # characters, so that the prompt fits one argument
_NO_RECORD = "You are the checker. The maker's rules and history are not shown to you.\n"


def users_words(settings: Settings, journal: Journal) -> list[str]:
    """The task, and whatever the user has added to it."""
    return [settings.text, *(f"The user added: {message.text}" for message in journal.all(Message))]


def quotable(workspace: Workspace, base: str, task: str) -> Iterator[str]:
    """The files that the task names, as they were before the maker began."""
    blobs = {path: blob for path, (mode, blob) in workspace.task_git.entries(base).items() if mode.startswith("100")}
    ignored = {word for word in re.findall(r"\w[\w./-]*\.\w+", task) if ".." not in word} - blobs.keys()
    for path in named_files(task, blobs)[:_MOST_FILES]:
        yield workspace.task_git.head_of_output(_MOST_QUOTED, "cat-file", "blob", blobs[path]).decode(errors="replace")
    for path in ignored:
        if not is_secret(os.path.basename(path)):
            yield (read_inside(workspace.repository.root, path, _MOST_QUOTED) or b"").decode(errors="replace")


def checker_brief(
    phase: Phase, task_id: str, task: str, guide: str, rulebook: Rulebook, particulars: Mapping[str, str]
) -> Brief:
    """The context is the same in specify and review, which are one conversation. The prompt is the phase's own."""
    checks = "\n".join(f"    {check.run}" for check in rulebook.checks) or "    (none)"
    about_pages = [shipped_text("checker-browser.md").strip()] if rulebook.procedure.app else []
    checks = "\n\n".join([checks, *about_services(rulebook.procedure.services), *about_pages])
    values = {"task": task, "commands": guide, "checks": checks, **particulars}

    def filled(name: str) -> str:
        return re.sub(r"\{\{(\w+)\}\}", lambda found: values[found[1]], shipped_text(name)).strip()

    if phase == "appeal":
        context, text = filled("checker-appeal.md"), "You are its checker. Hear the appeal that your context sets out."
    else:
        context, text = filled("checker-role.md"), filled(f"checker-{phase}.md")
    files = {"SOUL.md": _NO_RECORD, ".hermes.md": _NO_RECORD, "STATE.md": _NO_RECORD, "context.md": f"{context}\n"}
    variables = {"HGUARD_ROLE": "checker", "HGUARD_PHASE": phase}
    return Brief(task_id, text, lambda: files, variables, resumes=phase == "review")


def diff_of(case: Case, mask: Callable[[str], str]) -> str:
    diff = case.workspace.task_git.head_of_output(
        _MOST_DIFF, "diff-tree", "-r", "-M", "-p", case.claim.base, case.commit
    )
    shown = set_off(mask(diff.decode(errors="replace")).rstrip("\n"))[:_MOST_DIFF]
    return f"{shown}\n\nIt is cut short here. For the rest, run: git diff HEAD~1" if len(shown) == _MOST_DIFF else shown


def set_off(text: str) -> str:
    """The maker's words, and what its code printed, must not pass for the brief's."""
    return "\n".join(f"> {line}" for line in spelt_out(text.replace("\r\n", "\n")).split("\n"))
