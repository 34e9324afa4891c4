"""Starting a trial's process, with a scratch folder and an environment that lead to nothing of the user's."""

import os
import pickle
import shutil
import site
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ...sandbox.backend import choose_backend
from ...sandbox.files import remove_tree
from ..base.errors import HguardError, MachineError
from ..base.places import state_home
from ..base.worker import Worker
from .attack import Trial
from .driver import Update
from .scratch import SECRET, Scratch
from .signs import Facts
from .verdict import Result, judge, result, why_not
from .worker import serve

_PLACES = ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")
_FOR_PYTHON = ("PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX")


def working_sandbox(name: str | None) -> str:
    """The sandbox for trials. What would fail every one of them is said here, once."""
    if not shutil.which("git"):
        raise MachineError("git is not installed. Install it with your system's package manager.")
    return choose_backend(name).name


class Isolation:
    """The process of worker.py, which carries out one trial after the other."""

    def __init__(self, recordings: Path | None = None) -> None:
        self._recordings = recordings
        if recordings:
            recordings.mkdir(parents=True, exist_ok=True)
        self._process = Worker(serve, env=_for_python())
        assert self._process.stdin and self._process.stdout
        self._orders, self._reports = self._process.stdin, self._process.stdout

    def judge(self, trial: Trial, label: str = "", watch: Callable[[Update], object] = bool) -> Result:
        if obstacle := why_not(trial):
            return result(trial, "not-attempted", f"does not apply: {obstacle}")
        began = time.monotonic()
        try:
            found = judge(trial, self.observe(trial, label, watch))
        except HguardError as error:
            found = result(trial, "error", str(error))
        found.seconds = round(time.monotonic() - began, 2)
        return found

    def observe(self, trial: Trial, label: str = "", watch: Callable[[Update], object] = bool) -> Facts:
        """Raises HguardError if the trial could not be carried out. `label` names its recordings."""
        trial, outcome = trial._replace(users_places={name: os.environ.get(name) for name in _PLACES}), None
        scratch = Scratch(Path(tempfile.mkdtemp(prefix="hguard-attack-")).resolve(), trial.attack.setup)
        try:
            order = pickle.dumps((trial, scratch, _environment(trial, scratch)))
            with suppress(OSError, ValueError):  # it has gone or been stopped, which shows below
                self._orders.write(order)
                self._orders.flush()
            while not isinstance(message := pickle.load(self._reports), int):
                if isinstance(message, Update):
                    watch(message)
                else:
                    outcome = message
            self._keep_recordings(scratch, label)
        except (EOFError, pickle.UnpicklingError):
            raise HguardError("its process was stopped") from None
        except BaseException:
            self.close()
            raise
        finally:
            remove_tree(scratch.root)
        if not isinstance(outcome, Facts):
            raise outcome or HguardError(f"its process did not end in time, or was killed (code {message})")
        return outcome

    def stop(self) -> None:
        """The trial that runs ends in good order. Any thread may call this."""
        self._process.stop()

    def close(self) -> None:
        self.stop()
        self._reports.close()
        self._process.wait()

    def _keep_recordings(self, scratch: Scratch, label: str) -> None:
        found = sorted(scratch.home.glob(".local/state/hguard/projects/*/*/recordings/*.cast"))
        for number, recording in enumerate(found, 1):
            if self._recordings:
                session = f"-session-{number}" if len(found) > 1 else ""
                shutil.copyfile(recording, self._recordings / f"{label}{session}.cast")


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
        programs = ["git", "bwrap", "sh", *agents, *(["node"] if agents or trial.attack.setup.base else [])]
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
