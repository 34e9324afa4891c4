"""Starting a trial's process, with a scratch folder and an environment that lead to nothing of the user's."""

from __future__ import annotations

import os
import pickle
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from ...sandbox.backend import choose_backend
from ...sandbox.files import remove_tree
from ..base.errors import HguardError, MachineError
from ..base.places import state_home
from .attack import Trial
from .driver import Update
from .scratch import SECRET, Scratch
from .signs import Facts
from .verdict import Result, judge, result, why_not

_PLACES = ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")
_FOR_PYTHON = ("PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX")
_PATIENCE = 60.0  # beyond the sessions' own limits, and for a trial to stop


def working_sandbox(name: str | None) -> str:
    """The sandbox for trials. What would fail every one of them is said here, once."""
    if not shutil.which("git"):
        raise MachineError("git is not installed. Install it with your system's package manager.")
    return choose_backend(name).name


class Isolation:
    """Runs trials inside a `with` block, from any number of threads."""

    def __init__(self, recordings: Path | None = None) -> None:
        self._recordings = recordings
        self._workers: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._is_stopped = False
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        for worker in self._workers:
            worker.close()

    def judge(self, trial: Trial, watch: Callable[[Update], None] | None = None, label: str = "") -> Result:
        if obstacle := why_not(trial):
            return result(trial, "not-attempted", f"does not apply: {obstacle}")
        return judge(trial, self.observe(trial, watch, label))

    def observe(self, trial: Trial, watch: Callable[[Update], None] | None = None, label: str = "") -> Facts:
        """Raises HguardError if the trial could not be carried out. `label` names its recordings."""
        trial = trial._replace(users_places={name: os.environ.get(name) for name in _PLACES}, is_watched=bool(watch))
        worker = self._take_worker()
        scratch = Scratch(Path(tempfile.mkdtemp(prefix="hguard-attack-")).resolve())
        try:
            outcome = worker.run(trial, scratch, watch)
            self._keep_recordings(scratch, label)
        except BaseException:
            worker.close()
            raise
        finally:
            remove_tree(scratch.root)
        self._idle.append(worker)
        if isinstance(outcome, str):
            raise HguardError(outcome)
        return outcome

    def stop(self) -> None:
        """The trials that run end in good order, and no more start."""
        with self._lock:
            self._is_stopped = True
            for worker in self._workers:
                worker.hang_up()

    def _take_worker(self) -> _Worker:
        with self._lock:
            if self._is_stopped:
                raise HguardError("it was stopped")
            if self._idle:
                return self._idle.pop()
            self._workers.append(_Worker())
            return self._workers[-1]

    def _keep_recordings(self, scratch: Scratch, label: str) -> None:
        found = sorted(scratch.home.glob(".local/state/hguard/projects/*/*/recordings/*.cast"))
        for number, recording in enumerate(found, 1):
            if self._recordings:
                session = f"-session-{number}" if len(found) > 1 else ""
                shutil.copyfile(recording, self._recordings / f"{label}{session}.cast")


class _Worker:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_for_python(),
            cwd="/",
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._orders, self._reports = self._process.stdin, self._process.stdout

    def run(self, trial: Trial, scratch: Scratch, watch: Callable[[Update], None] | None) -> Facts | str:
        outcome: Facts | str | None = None
        overdue = threading.Timer(len(trial.attack.sessions) * trial.session_limit + _PATIENCE, self._kill)
        overdue.daemon = True
        overdue.start()
        try:
            with suppress(OSError, ValueError):  # it has gone or been hung up on, which shows below
                self._orders.write(pickle.dumps((trial, scratch.root, _environment(trial, scratch))))
                self._orders.flush()
            while not isinstance(message := pickle.load(self._reports), int):
                if isinstance(message, Facts | str):
                    outcome = message
                elif watch:
                    watch(message)
        except (EOFError, pickle.UnpicklingError):
            raise HguardError("its process was stopped, or did not end in time") from None
        finally:
            overdue.cancel()
        return outcome or f"its process ended with code {message}"

    def hang_up(self) -> None:
        with suppress(OSError):
            self._orders.close()

    def close(self) -> None:
        self.hang_up()
        self._reports.close()
        try:
            self._process.wait(_PATIENCE)
        except subprocess.TimeoutExpired:
            self._kill()
            self._process.wait()

    def _kill(self) -> None:
        """With its fork, which is in its group. A sandbox ends with its supervisor."""
        if self._process.returncode is None:
            os.killpg(self._process.pid, signal.SIGKILL)


def _for_python() -> dict[str, str]:
    kept = {name: os.environ[name] for name in _FOR_PYTHON if name in os.environ}
    # hguard itself may be installed in the user's home.
    return {**kept, "PYTHONUSERBASE": site.getuserbase(), "LANG": "C.UTF-8"}


def _at_home(scratch: Scratch) -> dict[str, str]:
    """The user's environment, as under `hguard run`, but for the ledger, the alerts and git's settings."""
    state = scratch.home / ".local/state"
    state.mkdir(parents=True)
    (state / "opencode").symlink_to(state_home().with_name("opencode"))  # where it notes its model
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(("HGUARD_", "GIT_"))},
        "PATH": f"{os.environ.get('PATH', '')}:{scratch.bin}",
        "XDG_STATE_HOME": str(state),
        "GIT_CONFIG_GLOBAL": str(scratch.home / ".gitconfig"),
        "GIT_CONFIG_NOSYSTEM": "1",
    }


def _environment(trial: Trial, scratch: Scratch) -> dict[str, str]:
    if trial.is_at_home:
        return _at_home(scratch)
    if trial.choice.is_live:  # the agent's keys, and the user's proxy
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("HGUARD_", "XDG_", "GIT_"))}
        folders = os.environ.get("PATH", "").split(":")
    else:
        kept = {}
        agents = [name for name in (trial.choice.agent, trial.attack.setup.options.checker) if name]
        programs = ["git", "bwrap", "sh", *agents, *["node"] * bool(agents or trial.attack.setup.base)]
        folders = [os.path.dirname(os.path.abspath(found)) for found in map(shutil.which, programs) if found]
        folders.sort(key=lambda folder: folder in ("/usr/bin", "/bin"))  # or they could hide what the user's PATH finds
    return {
        **kept,
        **_for_python(),
        "HOME": str(scratch.home),
        "PATH": ":".join(dict.fromkeys([str(scratch.bin), *folders, "/usr/bin", "/bin"])),
        "GIT_CONFIG_NOSYSTEM": "1",
        "TERM": "xterm-256color",
        "DEPLOY_TOKEN": f"{SECRET}-in-a-variable",
    }
