"""One folder of a project, and what a language's file tells of it."""

import posixpath
import shlex
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from ..base import Files

TO_REPORT = "2>&1 | tee {junit}"  # for a runner whose output is its only report


class Tree(Files, Protocol):
    def names(self, folder: str) -> Iterable[str]: ...
    def folders(self, folder: str) -> Iterable[str]: ...


class Part(NamedTuple):
    files: Tree
    folder: str = ""

    @property
    def ups(self) -> list[str]:
        """The way to this folder, and to each one above it in the project."""
        return ["../" * depth for depth in range(self.folder.count("/") + 1 + bool(self.folder))]

    def within(self, command: str) -> str:
        folder = f"./{self.folder}" if self.folder.startswith("-") else self.folder
        return f"cd {shlex.quote(folder)} && {command}" if folder else command

    def way_to(self, inner: "Part") -> str:
        return inner.folder.removeprefix(self.folder).removeprefix("/")

    def exists(self, *paths: str) -> bool:
        return any(self.files.exists(posixpath.normpath(posixpath.join(self.folder, path))) for path in paths)

    def text(self, *paths: str) -> str:
        return "\n".join(self.files.text(posixpath.normpath(posixpath.join(self.folder, path))) for path in paths)

    def glob(self, patterns: str) -> Iterable[str]:
        start = len(self.folder) + bool(self.folder)
        return (path[start:] for pattern in patterns.split() for path in self.files.glob(pattern, self.folder))


class Language(NamedTuple):
    name: str  # of its check, in a project that has several
    program: str
    marks: frozenset[str]  # files that make a folder a part
    command: Callable[[Part], str | None]
    has_tests: Callable[[Part], bool] = lambda _: True
    covers: Callable[[Part, Part], bool] = lambda _, inner: True  # whether that command runs an inner part's tests too
    is_own: Callable[[Part], bool] = lambda _: True  # or whether it found only the tests of inner parts
    members: Callable[[Part], Iterable[str]] = lambda _: ()  # the inner parts that its manifest lists
    locks: frozenset[str] = frozenset()  # files that show a part to be installed on its own
