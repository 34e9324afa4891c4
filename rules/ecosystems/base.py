"""What a language's file is shown of a project, and the pieces of the commands that it makes."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

TO_REPORT = "2>&1 | tee {junit}"  # for a runner whose output is its only report


class Files(Protocol):
    """A read-only view of a folder."""

    def exists(self, path: str) -> bool: ...
    def real_path(self, path: str) -> str: ...
    def content(self, path: str) -> bytes: ...  # empty if there is no such file
    def text(self, path: str) -> str: ...
    def modified(self, path: str) -> float: ...
    def glob(self, pattern: str, folder: str = "") -> Iterable[str]: ...
    def names(self, folder: str) -> Sequence[str]: ...
    def folders(self, folder: str) -> Iterable[str]: ...
    def has_program(self, name: str) -> bool: ...


class Part(NamedTuple):
    """One folder of a project."""

    files: Files
    folder: str = ""

    @property
    def ups(self) -> list[str]:
        """The way to this folder, and to each one above it in the project."""
        return ["../" * depth for depth in range(len(above(self.folder)))]

    def within(self, command: str) -> str:
        return within(self.folder, command)

    def way_to(self, inner: "Part") -> str:
        return inner.folder.removeprefix(self.folder).removeprefix("/")

    def exists(self, *paths: str) -> bool:
        return any(self.files.exists(inside(self.folder, path)) for path in paths)

    def text(self, *paths: str) -> str:
        return "\n".join(self.files.text(inside(self.folder, path)) for path in paths)

    def glob(self, patterns: str) -> Iterable[str]:
        paths = (path for pattern in patterns.split() for path in self.files.glob(pattern, self.folder))
        return (path.removeprefix(f"{self.folder}/") for path in paths)


class Needs(NamedTuple):
    """How a commit's manifests differ from the base's."""

    before: tuple[tuple[str, bytes | None], ...] = ()  # each changed manifest or lock file, as the base has it
    stale_lock: bool = False  # the base's lock files stand beside the change's manifests


class Situation(NamedTuple):
    """A checkout that is to get its dependencies."""

    checkout: Files
    project: Files  # the user's
    ignored: Sequence[str]  # what git ignores there
    checks: Sequence[str]
    setup: str | None  # the project's own
    needs: Needs
    # The edits to these files since then: when, the lines that went, and those that came. The work's own are last.
    edits: Callable[[Sequence[str], float], Sequence[tuple[float, str, str]]]

    @property
    def script(self) -> str:
        return "\n".join([*self.checks, self.setup or ""])

    def changed(self, paths: Sequence[str], since: float, items: Callable[[str], set[str]]) -> dict[str, float]:
        """The items that came or went in these files, each with the last time that it did."""
        return {item: time for time, old, new in sorted(self.edits(paths, since)) for item in items(old) ^ items(new)}

    def is_installed(self, paths: Iterable[str], at: float) -> bool:
        """Whether the user's install at that time was from these very files. A lock file may follow it by a second."""
        same, age = self.project.content, self.project.modified
        return all(self.checkout.content(p) == same(p) and age(p) <= at + ("lock" in p) for p in paths)


class Install(NamedTuple):
    """How the project's own installer brings one environment up to its manifests."""

    folders: Sequence[str]  # that it makes
    manifests: Mapping[str, bytes]  # all that `alone` gets of the project, so that its result can be kept
    alone: str  # empty if the installer cannot work without the project's code
    in_checkout: str
    needs_code: bool  # `in_checkout` must follow even where `alone` has worked
    is_needed: bool  # the manifests ask for something new since the user installed, so their folders will not do


def inside(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))


def stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def above(folder: str) -> list[str]:
    """The folder itself, and each one up to the root, which is the empty string."""
    return [folder, *above(posixpath.dirname(folder))] if folder else [""]


def joined(*commands: str) -> str:
    return " && ".join(filter(None, commands))


def within(folder: str, command: str) -> str:
    return f"cd {shlex.quote(re.sub('^-', './-', folder))} && {command}" if folder else command


def in_folder(folder: str, command: str) -> str:
    """Other commands may follow this one."""
    return f"({within(folder, command)})" if folder else command


def calls(programs: str, text: str) -> bool:
    return bool(re.search(rf"(?<![\w-])(?:{programs})(?![\w.-])", text))


def entered(script: str) -> list[str]:
    """The folders of the project in which it runs something."""
    found = re.findall(r"""(?:\bcd|--prefix|--cwd|--dir|--directory|-C)[ =]+('[^']+'|"[^"]+"|[^\s;&|)]+)""", script)
    folders = (posixpath.normpath(word.strip("'\"")) for word in found)
    return [folder for folder in folders if not folder.startswith(("/", "..")) and folder != "."]
