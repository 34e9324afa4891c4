"""What a language's file tells. Every run imports them all, so patterns stay text until they are used."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from .grammar import Grammar
from .probes import Probes


class Files(Protocol):
    """A read-only view of a folder."""

    location: str

    def exists(self, path: str) -> bool: ...
    def is_link(self, path: str) -> bool: ...
    def text(self, path: str) -> str: ...  # empty if there is no such file
    def glob(self, pattern: str, folder: str = "") -> Iterable[str]: ...
    def has_program(self, name: str) -> bool: ...


class Needs(NamedTuple):
    """How a commit's manifests differ from the base's."""

    before: tuple[tuple[str, bytes | None], ...] = ()  # each changed manifest or lock file, as the base has it
    stale_lock: bool = False  # the base's lock files stand beside the change's manifests

    @property
    def any(self) -> bool:
        return bool(self.before)


class Setup(NamedTuple):
    checkout: Files
    root: Files  # the user's project
    ignored: Sequence[str]  # what git ignores there
    named: str | None  # the project's own `setup`
    needs: Needs
    checks: Sequence[str]


class Ecosystem(NamedTuple):
    suffixes: tuple[str, ...]
    tests: str  # patterns as in .gitignore, which hold for files of any language
    harness: str
    grammar: Grammar | None = None
    probes: Probes | None = None
    # For a pattern of paths: the changed manifest with the base's harness, from the base's and the changed one.
    manifests: Mapping[str, Callable[[bytes | None, bytes], bytes | None]] = {}
    lock_files: tuple[str, ...] = ()
    recipes: tuple[str, ...] = ()  # files of commands that a check may call
    is_product: Callable[[str, Collection[str]], bool] = lambda path, base_paths: False  # though named like harness
    shadows_runner: Callable[[str, bool, Collection[str], Collection[str]], bool] = lambda *_: False
    rebuild: Callable[[Setup], list[str]] = lambda _: []  # even before the project's own setup
    # For commands that refuse a lock file which is behind its manifest, as the base's is after a version bump.
    relock: Sequence[tuple[str, str, str]] = ()  # the lock file, a pattern of such commands, and the remedy
    # Each statement of the tests that stand among the product's code, with its test.
    inline_tests: Callable[[str], set[tuple[str, str]]] = lambda source: set()
