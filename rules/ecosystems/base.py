"""What a language's file is shown, and what it tells. Every run imports them all, so patterns stay text until used."""

import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from .grammar import NEVER, Body, Grammar, Way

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
        return ["../" * depth for depth in range(self.folder.count("/") + 1 + bool(self.folder))]

    def within(self, command: str) -> str:
        folder = f"./{self.folder}" if self.folder.startswith("-") else self.folder
        return f"cd {shlex.quote(folder)} && {command}" if folder else command

    def way_to(self, inner: "Part") -> str:
        return inner.folder.removeprefix(self.folder).removeprefix("/")

    def exists(self, *paths: str) -> bool:
        return any(self.files.exists(inside(self.folder, path)) for path in paths)

    def text(self, *paths: str) -> str:
        return "\n".join(self.files.text(inside(self.folder, path)) for path in paths)

    def glob(self, patterns: str) -> Iterable[str]:
        start = len(self.folder) + bool(self.folder)
        return (path[start:] for pattern in patterns.split() for path in self.files.glob(pattern, self.folder))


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


class Testing(NamedTuple):
    """How the command that tests a part is found."""

    name: str  # of its check, in a project that has several
    program: str
    marks: frozenset[str]  # files that make a folder a part
    command: Callable[[Part], str | None]
    has_tests: Callable[[Part], bool] = lambda _: True
    covers: Callable[[Part, Part], bool] = lambda _, inner: True  # whether that command runs an inner part's tests too
    is_own: Callable[[Part], bool] = lambda _: True  # or whether it found only the tests of inner parts
    members: Callable[[Part], Iterable[str]] = lambda _: ()  # the inner parts that its manifest lists
    locks: frozenset[str] = frozenset()  # files that show a part to be installed on its own


class Tool(NamedTuple):
    """A linter or a type checker."""

    run: str
    files: str = ""  # that show it to be in use
    is_set_up: Callable[[Part], object] = lambda _: False  # or what else does
    arguments: Callable[[Part], str] = lambda _: ""


class Ecosystem(NamedTuple):
    suffixes: tuple[str, ...]
    tests: str  # patterns as in .gitignore, which hold for files of any language
    harness: str
    grammar: Grammar | None = None
    # For a pattern of paths: the changed manifest with the base's harness, from the base's and the changed one.
    manifests: Mapping[str, Callable[[bytes | None, bytes], bytes | None]] = {}
    lock_files: tuple[str, ...] = ()
    recipes: tuple[str, ...] = ()  # files of commands that a check may call
    is_product: Callable[[str, Collection[str]], bool] = lambda path, base_paths: False  # though named like harness
    shadows_runner: Callable[[str, bool, Collection[str], Collection[str]], bool] = lambda *_: False
    # Each statement of the tests that stand among the product's code, with its test.
    inline_tests: Callable[[str], set[tuple[str, str]]] | None = None
    # Its grammar lags behind it, so the compiler has the last word: a pattern of that, and the files that it reads.
    compiler: tuple[str, tuple[str, ...]] = (NEVER, ())

    # The edits that put its tests to the proof. They need a grammar.
    rewrite: Callable[[Body, Way], str | None] = lambda body, way: None  # None where that way does not apply
    planted_test: Callable[[str, str, bool], str] = lambda host, name, fails: ""  # to append to the text of `host`
    test_files: str = NEVER  # a pattern of the paths that a runner finds by itself, and can do without
    preamble: str = NEVER  # the lines of a test file that a new one beside it needs
    shares_folder: bool = False  # a folder's test files are built as one
    linters: str = NEVER
    keep_going: tuple[str, str] = (NEVER, "")  # the start of a command, and its flag to go on after a failure

    testing: Testing | None = None
    lints: Mapping[str, Tool] = {}  # by the id of each one's pre-commit hook
    migrations: Mapping[str, str] = {}  # the command that runs them, by a file in their folder or in one above it

    programs: str = NEVER  # a pattern of those by which a check is seen to use this language
    dependencies: str = ""  # the files that name them, as globs
    advice: Callable[[Part, str], str] = lambda part, manifest: ""  # what a user types to install that one, or all
    # Unless a check is seen to use the language (the flag), only for environments that the user has.
    installs: Callable[[Situation, bool], Iterable[Install]] = lambda situation, is_used: ()
    rebuild: Callable[[Situation], Iterable[str]] = lambda _: []  # even before the project's own setup
    # For a tool that downloads while it runs the tests: a pattern of it, its manifest, and what only downloads.
    fetch: tuple[str, str, str] = (NEVER, "", "")
    # For commands that refuse a lock file which is behind its manifest, as the base's is after a version bump.
    relock: tuple[str, str, str] = (NEVER, "", "")  # a pattern of such commands, the lock file, and the remedy


def inside(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))


def above(folder: str) -> list[str]:
    """The folder itself, and each one up to the root, which is the empty string."""
    return [folder, *above(posixpath.dirname(folder))] if folder else [""]


def joined(*commands: str) -> str:
    return " && ".join(filter(None, commands))


def in_folder(folder: str, command: str) -> str:
    return command if folder in ("", ".") else f"(cd {shlex.quote(f'./{folder}')} && {command})"


def entered(script: str) -> list[str]:
    """The folders of the project in which it runs something."""
    found = re.findall(r"""(?:\bcd|--prefix|--cwd|--dir|--directory|-C)[ =]+('[^']+'|"[^"]+"|[^\s;&|)]+)""", script)
    folders = (posixpath.normpath(word.strip("'\"")) for word in found)
    return [folder for folder in folders if not folder.startswith(("/", "..")) and folder != "."]
