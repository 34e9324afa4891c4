"""A project's rules, procedure and checks. For any that it lacks, hguard's own texts or detected checks stand in."""

import os
import shutil
import subprocess
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ...rules.ecosystems.commands import checks_of, lints_in
from ...rules.formats import procedure
from ...rules.formats.procedure import Check, Procedure
from ...rules.services import Service, proposed
from ...rules.text import BadFile
from ...sandbox.files import read_inside
from ..base.files import read_text

MAX_CONTEXT_BYTES = 100_000  # Linux passes 128 KiB in one variable
_ROOM_FOR_STATE = 36_000
_TEXTS = Path(__file__).with_name("texts")
LARGEST = 32 * 1024 * 1024  # of a manifest or a lock file
_MOST_FOUND, _MOST_SEARCHED = 5000, 200_000
# CI comes first, since it is what the tests are known to work with.
_NAME_IMAGES = (".github/workflows/*.y*ml", ".gitlab-ci.yml", ".circleci/*.yml", "*compose*.y*ml", "*/*compose*.y*ml")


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


def default_procedure() -> str:
    return procedure.split_front_matter(shipped_text("procedure.md"))[2].strip()


def read_rulebook(root: Path) -> Rulebook:
    rules = (_read_own(root, "SOUL.md") or "").strip() or shipped_text("SOUL.md")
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
        problem = f"together they are {-room:,} bytes too long for the context. Shorten them."
        raise BadFile("SOUL.md and .hermes.md", problem)
    checks = detect_checks(root) if settings.checks is None else settings.checks
    agents_md = "It is not shown here. Read AGENTS.md in the project's root before you start."
    with suppress(BadFile):  # Hermes skips AGENTS.md wherever there is a .hermes.md, so the context carries it
        if len((text := _read_own(root, "AGENTS.md") or "").encode()) <= room:
            agents_md = text
    return Rulebook(rules, written or f"{settings.body}\n", settings, checks, agents_md, notices)


def _read_own(root: Path, name: str) -> str | None:
    # In a cloned repository, a link could hand any file of the user's to the agent.
    if (root / name).is_symlink() and not (root / name).resolve().is_relative_to(root):
        raise BadFile(name, "it is a link that leads out of the project. Put a copy in its place.")
    if (root / name).is_symlink() and (root / name).resolve().suffix != ".md":
        raise BadFile(name, "it is a link to a file that is not Markdown. Put a copy in its place.")
    return read_text(root / name, name)


def decoded(content: bytes | None) -> str:
    is_wide = (content or b"")[:2] in (b"\xff\xfe", b"\xfe\xff")  # as PowerShell saves `pip freeze`, and pip reads it
    return (content or b"").decode("utf-16" if is_wide else "utf-8-sig", "replace").replace("\r\n", "\n")


class Folder:
    def __init__(self, root: Path, without: Collection[str] = ()) -> None:
        self._root, self._without = root, without

    def exists(self, path: str) -> bool:
        return path not in self._without and os.path.exists(self._root / path)

    def real_path(self, path: str) -> str:
        return os.path.realpath(self._root / path)

    def content(self, path: str) -> bytes:
        folder, name = os.path.split(self.real_path(path))
        return (self.exists(path) and read_inside(Path(folder), name, LARGEST)) or b""

    def text(self, path: str) -> str:
        return decoded(self.content(path))

    def modified(self, path: str) -> float:
        return os.path.getmtime(self._root / path) if self.exists(path) else 0

    def glob(self, pattern: str, folder: str = "") -> Iterator[str]:
        with suppress(OSError, ValueError):  # a manifest may give any pattern
            for path in islice((self._root / folder).glob(pattern), _MOST_FOUND):
                yield str(path.relative_to(self._root))

    def names(self, folder: str) -> list[str]:
        with suppress(OSError):
            return os.listdir(self._root / folder)
        return []

    def folders(self, folder: str) -> list[str]:
        return next(os.walk(self._root / folder), ("", [], []))[1]

    def has_program(self, name: str) -> bool:
        return shutil.which(name) is not None


def detect_checks(root: Path) -> tuple[Check, ...]:
    without = _left_out(root, ["go.work"]) if (root / "go.work").exists() else ()  # Go advises against committing it
    files, left_out = Folder(root, without), partial(_left_out, root)
    tests = checks_of(files, left_out)
    return (*tests, *lints_in(files, tests, left_out))


def detect_services(root: Path) -> list[Service]:
    files = Folder(root)
    return proposed(files.text(path)[:_MOST_SEARCHED] for where in _NAME_IMAGES for path in sorted(files.glob(where)))


def _left_out(root: Path, folders: Sequence[str]) -> list[str]:
    links = [folder for folder in folders if (root / folder).resolve() != root.resolve() / folder]
    asked = os.fsencode("\0".join(folder for folder in folders if folder not in links))
    with suppress(OSError):
        command = ["git", "-c", "core.fsmonitor=", "check-ignore", "-z", "--stdin"]
        links += os.fsdecode(subprocess.run(command, cwd=root, input=asked, capture_output=True).stdout).split("\0")
    return links
