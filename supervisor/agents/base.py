"""The interface between a session and an agent program."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from socket import socket
from typing import Any, Literal, NamedTuple

from ...rules.keys import Credential
from ...sandbox.files import write_inside
from ...sandbox.policy import Mount
from ..base.errors import UsageError
from ..keys.meter import Tokens
from .logins import LoginFile

_ARGUMENT_LIMIT = 128 * 1024 - 100  # Linux's cap on one argument or variable, less room for a name


class ProjectFile(NamedTuple):
    """Settings for the agent in the user's project."""

    name: str
    text: str
    is_users: bool  # git ignores it, so it did not come with the project


class Launch(NamedTuple):
    """One start of the agent. No confined process of this task is running while the adapter prepares it."""

    prompt: str  # the task; on a later launch, with the reasons why it is not finished
    context: str  # SOUL.md, the SOP and the guide to the gate: the system text
    interactive: bool
    conversation: str | None  # the id of an earlier `Resumable`
    model: str | None
    arguments: Sequence[str]  # the user's further arguments for the program
    lent: Path  # host folder for the adapter's settings; the agent can only read it
    lent_inside: Path
    home: Path  # host folder of the private home. The agent wrote here: follow no link
    home_inside: Path
    hook: str  # a shell command that hands the JSON on its input to `Agent.read_hook` and prints `Agent.answer_hook`
    news: str = ""  # STATE.md and the terms. They change, and a changed system text misses the provider's cache
    withheld: Sequence[str] = ()  # alert addresses and secrets, to be left out of the agent's copied settings
    workspace: Path | None = None  # its root, as seen inside
    subfolder: str = "."  # of the workspace, in which the agent starts
    cost_left: float | None = None  # dollars, for a program that tells its cost only when it exits
    project_files: Sequence[ProjectFile] = ()
    placeholders: Mapping[str, str] = {}  # for each of its `credentials`. A key that goes in is its own
    local_urls: Mapping[str, str] = {}  # of the key proxy, for each of their URLs and each one's origin
    managed: Mapping[str, Any] = {}  # from `Agent.managed_settings`

    @property
    def users_files(self) -> list[str]:
        return [file.text for file in self.project_files if file.is_users]

    @property
    def swaps(self) -> list[tuple[str, str]]:
        """The longest first, since one key may be a part of another."""
        return sorted(self.placeholders.items(), key=lambda pair: -len(pair[0]))

    def hide(self, text: str) -> str:
        for key, placeholder in self.swaps:
            text = text.replace(key, placeholder)
        return text

    def lend(self, name: str, text: str) -> str:
        """Write a file that the agent can only read. Returns its path as seen inside."""
        write_inside(self.lent, name, self.hide(text).encode(errors="replace"), 0o600)
        return str(self.lent_inside / name)

    def put(self, name: str | Path, text: str) -> None:
        """Write a file in the private home."""
        write_inside(self.home, name, text.encode(errors="replace"), 0o600)

    def is_placeholder(self, text: str) -> bool:
        return any(placeholder in text for key, placeholder in self.placeholders.items() if key != placeholder)


class Command(NamedTuple):
    argv: Sequence[str]
    env: Mapping[str, str] = {}
    pass_env: Sequence[str] = ()  # host variables the agent needs, such as its API key; wildcards allowed
    programs: Sequence[Path] = ()  # host executables whose installations it needs
    mounts: Sequence[Mount] = ()
    endpoints: Sequence[str] = ()  # URLs of its model
    secrets: Sequence[str] = ()  # keys and tokens found in its files, to be masked wherever output is kept
    first_input: str | None = None  # typed once the agent is ready, for programs that take no prompt argument
    holds: Sequence[str] = ()  # in words, the logins and keys that it can read
    logins: Sequence[LoginFile] = ()  # whose tokens hguard keeps fresh
    servers: tuple[tuple[int, Callable[[socket], None]], ...] = ()  # the key proxy, by its port


def argument(text: str) -> str:
    """The text, fit to be one argument or variable."""
    size = len(text.encode(errors="replace"))
    if size > _ARGUMENT_LIMIT:
        raise UsageError(
            f"The text for the agent is {size // 1024} KiB, and Linux passes at most 128 KiB in one argument. "
            "Move the long part of the task into a file of the project, and name that file in the task."
        )
    return text.replace("\0", "")


def option(flag: str, value: str | None) -> list[str]:
    return [f"{flag}={value}"] if value else []


class Said(NamedTuple):
    """Something to show the user."""

    text: str


class Resumable(NamedTuple):
    id: str  # of its conversation


class ToolStarted(NamedTuple):
    name: str
    input: str


class ToolFinished(NamedTuple):
    name: str
    input: str
    result: str  # without timings or ids, so that equal results compare equal


class ModelCall(NamedTuple):
    pending: bool
    is_seen: bool = False  # by the key proxy, and so more than the agent's word


class Spent(NamedTuple):
    """Since the last report. Tokens are those in and out, without the ones read from a cache."""

    tokens: int
    cost: float = 0.0
    model: str = ""  # with `counts`, for the price of a call that the key proxy does not see
    counts: Tokens = Tokens()


class ProviderError(NamedTuple):
    """A refusal as it was heard. rules/refusals.py decides what it means."""

    text: str  # its first line is shown, and all of it is read
    status: float = 0
    headers: Mapping[str, str] | None = None  # only the key proxy sees these


class TurnEnded(NamedTuple):
    """The agent has stopped working, and exits or waits for input."""


Hint = Said | Resumable | ToolStarted | ToolFinished | ModelCall | Spent | ProviderError | TurnEnded
"""What the agent says of itself. It comes from inside the sandbox, so it is never proof."""


class Agent(ABC):
    name: str
    has_hooks = False  # whether `read_hook` should be hearing from it
    structured_output = False  # headless output is for `read_line` alone, and the user sees what is `Said`
    reports_cost: Literal["never", "headless", "always"] = "never"
    needs_a_price = True  # under a limit on the cost, a model without one stops it
    reads_input = False  # whether it reads its terminal when headless
    own_depth = 1  # how many generations of processes are the agent itself; their descendants are its tools
    project_files: Sequence[str] = ()  # in which a project may keep keys and endpoints for it

    def credentials(self, launch: Launch) -> Sequence[Credential]:
        """Its model keys and their endpoints, by the user's own settings. `command` then gets their placeholders."""
        return ()

    def managed_settings(self, launch: Launch) -> Mapping[str, Any]:
        """Those that it would fetch from its vendor, were it not behind the key proxy."""
        return {}

    @abstractmethod
    def command(self, launch: Launch) -> Command:
        """Prepare the private home and settings, and say what to start."""

    def read_line(self, line: str) -> Sequence[Hint]:
        """Interpret one line of headless output."""
        return ()

    def read_hook(self, payload: Mapping[str, Any]) -> Sequence[Hint]:
        """Interpret one hook call. The client has shortened its long strings and lists."""
        return ()

    def read_remains(self) -> Sequence[Hint]:
        """Interpret what it wrote down before it went, even if it was ended."""
        return ()

    def answer_hook(self, payload: Mapping[str, Any], advice: str | None) -> str:
        """What the hook prints. `advice` says what the task still needs, and is None when the agent may stop."""
        return ""

    def is_ready(self, output: bytes) -> bool:
        """Whether it takes input yet, given the end of what it has printed since the launch."""
        return True

    def keystrokes(self, text: str) -> Sequence[bytes]:
        """How to type one message. The parts are sent with a short pause between them."""
        return [text.encode() + b"\n"]

    def another(self) -> "Agent":
        """An adapter for the same program, since each is for one conversation."""
        return self
