"""What the user asks of a run. These come from flags and the user's config.toml, never from a project."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from ..base.errors import UsageError
from ..store import paths
from ..store.paths import TaskFolder

NETWORKS = ("private", "none", "host")


class Options(NamedTuple):
    """None, False and an empty list mean "not given". Durations are in seconds and sizes in bytes."""

    agent: str | None = None
    command: Sequence[str] = ()
    model: str | None = None
    agent_args: Sequence[str] = ()
    interactive: bool = False
    attempts: int | None = None
    stall_after: float | None = None
    deadline: float | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    no_apply: bool = False
    no_commit: bool = False
    allow_failing: bool = False
    holdout: str | None = None
    lend: Sequence[str] = ()
    env: Sequence[str] = ()
    sandbox: str | None = None
    network: Literal["private", "none", "host"] | None = None
    allow_hosts: Sequence[str] = ()
    forward_ports: Sequence[int] = ()
    max_memory: int | None = None
    max_processes: int | None = None
    max_file_size: int | None = None


_ADDING = ("lend", "env", "allow_hosts", "forward_ports")
_ONE_SESSION = ("interactive", "attempts")
_NUMBERS = "attempts stall_after deadline max_tokens max_cost max_memory max_processes max_file_size".split()
_OF_THE_AGENT = ("agent", "command", "model", "agent_args")


def layered(below: Options, above: Options) -> Options:
    """What is given above wins, and grants add up. Naming another agent drops what belonged to the first."""
    if above.command or (above.agent and above.agent != below.agent):
        below = below._replace(**{name: Options._field_defaults[name] for name in _OF_THE_AGENT})
    given = {name: value for name, value in above._asdict().items() if value}
    added = {name: list(dict.fromkeys([*getattr(below, name), *getattr(above, name)])) for name in _ADDING}
    return below._replace(**{**given, **added})


def with_absolute_paths(options: Options, folder: Path) -> Options:
    def absolute(path: str) -> str:
        return os.path.abspath(folder / os.path.expanduser(path))

    holdout = options.holdout and os.path.realpath(absolute(options.holdout))
    return options._replace(lend=[absolute(path) for path in options.lend], holdout=holdout)


def check_options(options: Options, root: Path) -> None:
    for name in _NUMBERS:
        if (value := getattr(options, name)) and not (isinstance(value, int | float) and value > 0):
            raise UsageError(f"{name} must be a number above zero, and {value!r} is none.")
    if options.network not in (None, *NETWORKS):
        raise UsageError(f"network must be one of: {', '.join(NETWORKS)}.")
    for host in options.allow_hosts:
        if not set("/@, ").isdisjoint(host):
            raise UsageError(f'Cannot allow "{host}". Give each host by itself, such as example.com or *.example.com.')
    if options.no_commit and options.holdout:
        raise UsageError("--holdout checks a commit, so it cannot go with --no-commit.")
    _check_paths(options, root)


def _check_paths(options: Options, root: Path) -> None:
    own = (paths.state_home(), paths.config_file().parent, root / ".git")
    private = [Path(folder).resolve() for folder in (Path.home(), "/tmp", "/var/tmp", "/run", "/dev", "/proc")]
    for path in map(Path, options.lend):
        if not path.exists():
            raise UsageError(f"Cannot lend {path}: it does not exist. Create it, or take it off the list.")
        real = path.resolve()
        if real == root or any(real.is_relative_to(folder) for folder in own):
            raise UsageError(
                f"Cannot lend {path}: hguard keeps that from the agent. Lend a file or folder of your own."
            )
        if any(folder.is_relative_to(real) for folder in private):
            raise UsageError(f"Cannot lend all of {path}: the sandbox has its own. Lend what is needed from within it.")
    if options.holdout:
        holdout = Path(options.holdout)
        if not (holdout.is_dir() and any(holdout.iterdir())):
            raise UsageError(f"--holdout needs a folder with tests in it, and {holdout} is none.")
        if holdout.is_relative_to(root) or root.is_relative_to(holdout):
            raise UsageError(f"The holdout folder {holdout} overlaps the project, so the agent would see it. Move it.")


class Remembered(NamedTuple):
    """What a resumed task runs with. Either may hold a secret, so they stay out of the ledger."""

    text: str
    options: Options


def remember(folder: TaskFolder, text: str, options: Options) -> None:
    kept = {name: value for name, value in options._asdict().items() if value and name not in _ONE_SESSION}
    partial = folder.request.with_suffix(".new")
    partial.write_text(json.dumps({"text": text, "options": kept}))
    partial.replace(folder.request)


def remembered(folder: TaskFolder) -> Remembered | None:
    try:
        stored = json.loads(folder.request.read_text())
        return Remembered(stored["text"], Options(**stored["options"]))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, KeyError):
        raise UsageError(f"{folder.request} is damaged. Remove it, then give the task's flags again.") from None
