"""What is known when the installing is planned, and the plan."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from ..base import Files

# For packages that belong to a Python outside the project. No commit can write here, and no tool looks here.
LAYER = ".git/hguard-python"


class Python(NamedTuple):
    program: str
    version: str
    sites: Sequence[str]  # the folders that it imports from, in order
    takes_user_site: bool  # it would read one, and the user has none


class Machine(Files, Protocol):
    """The user's project, and what they have installed. Paths are from its root, or whole."""

    def names(self, folder: str) -> Sequence[str]: ...
    def modified(self, path: str) -> float: ...
    def python(self, command: tuple[str, ...], folder: str = "") -> Python | None: ...


class Earlier(NamedTuple):
    """A manifest as it was before some commit."""

    path: str
    text: str
    until: float  # that commit's time; without end for the base's version of a file that the work changes


class Situation(NamedTuple):
    checkout: Files
    machine: Machine
    folders: Sequence[str]  # the user's dependency folders
    commands: Sequence[str]  # of the checks and the setup
    changed: Sequence[str]  # the manifests that differ from the base's
    earlier: Callable[[tuple[str, ...], float], Sequence[Earlier]]  # of these paths, from this time on

    @property
    def script(self) -> str:
        return "\n".join(self.commands)

    def changed_since(self, paths: Iterable[str], installed_at: float) -> list[str]:
        """Those that the user cannot have installed from: theirs is another, or is newer than the install."""
        checkout, machine = self.checkout, self.machine
        return [p for p in paths if checkout.text(p) != machine.text(p) or machine.modified(p) > installed_at]


class Install(NamedTuple):
    """For one environment. Each command may be empty."""

    why: Sequence[str]
    makes: Sequence[str]  # the folders
    reads: Callable[[str], bool]  # whether `sync` gets the file at this path
    sync: str  # needs nothing but the manifests, so its result can be kept
    after: str  # is then still to run in the checkout
    instead: str  # runs in the checkout if `sync` could not. Empty if the checks may do with what the user has
    is_new: bool = False  # the user has no such environment
    trim: Callable[[str, bytes], bytes] = lambda path, content: content  # what `sync` gets of a file


def at_any_depth(names: str) -> Callable[[str], bool]:
    return lambda path: bool(re.fullmatch(rf"(?s:.*/)?(?:{names})", path, re.VERBOSE))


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
