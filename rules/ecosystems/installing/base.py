"""What is known when the installing is planned, and the plan."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from ..base import Files

# For packages that belong to a Python outside the project. No commit can write here, and no tool looks here.
LAYER = ".git/hguard-python"
REQUIREMENTS = r"(?:[^/]*requirements[^/]*|constraints[^/]*|requirements/[^/]+)\.txt"


class Python(NamedTuple):
    program: str
    version: str
    sites: Sequence[str]  # the folders that it imports from, in order
    takes_user_site: bool  # it would read one, and the user has none


class Machine(Protocol):
    """What the user has installed. Paths are from the project's root, or whole."""

    def exists(self, path: str) -> bool: ...
    def is_link(self, path: str) -> bool: ...
    def text(self, path: str) -> str: ...
    def has_program(self, name: str) -> bool: ...
    def names(self, folder: str) -> Sequence[str]: ...
    def modified(self, path: str) -> float: ...
    def python(self, command: Sequence[str], folder: str = "") -> Python | None: ...


class Earlier(NamedTuple):
    """A manifest as it was before some commit."""

    path: str
    text: str
    until: float  # that commit's time; without end for the base's version of a file that the work changes


class Situation(NamedTuple):
    checkout: Files
    machine: Machine
    folders: Sequence[str]  # the user's dependency folders
    checks: Sequence[str]
    changed: Sequence[str]  # the manifests that differ from the base's
    earlier: Callable[[Sequence[str], float], Sequence[Earlier]]  # of these paths, from this time on


class Install(NamedTuple):
    """For one environment. Each command may be empty."""

    misfits: Sequence[str]  # in words
    ahead: str  # needs nothing but the manifests, so its result can be kept
    after: str  # is then still to run in the checkout
    instead: str  # runs in the checkout if `ahead` could not. It leaves out what the user chose to do without
    makes: Sequence[str]  # the folders
    reads: Callable[[str], bool]  # whether `ahead` gets the file at this path
    is_new: bool = False  # the user has no such environment
    trim: Callable[[str, bytes], bytes] = lambda path, content: content  # what it gets of such a file


def at_any_depth(names: str) -> Callable[[str], bool]:
    return lambda path: bool(re.fullmatch(rf"(?s:.*/)?(?:{names})", path, re.VERBOSE))


def inside(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))


def above(folder: str) -> list[str]:
    """The folder itself, and each one up to the root, which is the empty string."""
    return [folder, *above(posixpath.dirname(folder))] if folder else [""]


def joined(*commands: str) -> str:
    return " && ".join(filter(None, commands))


def in_folder(folder: str, commands: Iterable[str]) -> str:
    command = joined(*commands)
    return f"(cd {shlex.quote(f'./{folder}')} && {command})" if folder and command else command


def entered(checks: Sequence[str]) -> list[str]:
    """The folders of the project in which checks run."""
    found = re.findall(
        r"""(?:\bcd|--prefix|--cwd|--dir|--directory|-C)[ =]+('[^']+'|"[^"]+"|[^\s;&|)]+)""", "\n".join(checks)
    )
    folders = (posixpath.normpath(word.strip("'\"")) for word in found)
    return [folder for folder in folders if not folder.startswith(("/", "..")) and folder != "."]
