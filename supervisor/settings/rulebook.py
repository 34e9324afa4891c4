"""A project's rules and procedure, with hguard's own texts standing in for those it lacks."""

from pathlib import Path
from typing import NamedTuple

from ...rules.formats import procedure
from ...rules.formats.procedure import Check, Procedure
from ...rules.text import BadFile
from ..base.files import read_text
from .detect import detect_checks

MAX_CONTEXT_BYTES = 100_000  # Linux passes 128 KiB in one variable
_ROOM_FOR_STATE = 36_000
_TEXTS = Path(__file__).with_name("texts")


class Rulebook(NamedTuple):
    soul: str
    procedure_file: str  # .hermes.md as the agent sees it
    procedure: Procedure
    checks: tuple[Check, ...]
    agents_md: str
    notices: list[str]

    @property
    def finds_no_tests(self) -> bool:
        """Although the project does not say that it has none."""
        return self.procedure.checks != () and all(check.optional for check in self.checks)


def shipped_text(name: str) -> str:
    return (_TEXTS / name).read_text("utf-8")


def default_soul() -> str:
    return shipped_text("SOUL.md")


def default_procedure() -> str:
    return procedure.split_front_matter(shipped_text("procedure.md"))[2].strip()


def read_rulebook(root: Path) -> Rulebook:
    rules = (_read_own(root, "SOUL.md") or "").strip() or default_soul()
    written = _read_own(root, procedure.FILE)
    settings = procedure.parse_procedure(written or "")
    if not settings.body:
        is_default = settings.steps == procedure.DEFAULT_STEPS
        settings = settings._replace(body=default_procedure() if is_default else "Take the steps in order.")
    notices = list(settings.notices)
    if written is not None and not settings.names_steps:
        notices.append(f".hermes.md names no steps, so the defaults hold: {', '.join(settings.steps)}.")
    room = MAX_CONTEXT_BYTES - _ROOM_FOR_STATE - len(rules.encode()) - len(settings.body.encode())
    if room < 0:
        raise BadFile(
            "SOUL.md and .hermes.md", f"together they are {-room:,} bytes too long for the context. Shorten them."
        )
    checks = detect_checks(root) if settings.checks is None else settings.checks
    return Rulebook(rules, written or f"{settings.body}\n", settings, checks, _agents_md(root, room), notices)


def _agents_md(root: Path, room: int) -> str:
    """Hermes skips AGENTS.md wherever there is a .hermes.md, so the context carries it."""
    try:
        text = _read_own(root, "AGENTS.md") or ""
        if len(text.encode()) <= room:
            return text
    except BadFile:
        pass
    return "It is not shown here. Read AGENTS.md in the project's root before you start."


def _read_own(root: Path, name: str) -> str | None:
    # In a cloned repository, a link could hand any file of the user's to the agent.
    if (root / name).is_symlink() and not (root / name).resolve().is_relative_to(root):
        raise BadFile(name, "it is a link that leads out of the project. Put a copy in its place.")
    if (root / name).is_symlink() and (root / name).resolve().suffix != ".md":
        raise BadFile(name, "it is a link to a file that is not Markdown. Put a copy in its place.")
    return read_text(root / name, name)
