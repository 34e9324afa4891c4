"""A process that loads hguard once, and forks for each trial. What a control removes is gone only in that fork.

For each pickled `(trial, scratch folder, environment)` on its input, it writes pickled `Moment`s, then the `Facts` or
an error's text, then the fork's exit code. When its input closes, it stops in good order.
"""

import gc
import os
import pickle
import select
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from ...sandbox.files import remove_tree
from ...sandbox.linux.host import adopt_orphans, children
from ..base.errors import HguardError, explained
from .attack import Trial
from .scratch import Scratch
from .trial import abandoned, carry_out

_INPUT = 0
_LOADED_BY_EVERY_SESSION = ("watchdog.observers", "psutil")


def main() -> None:
    channel = os.dup(1)
    os.dup2(2, 1)
    for module in _LOADED_BY_EVERY_SESSION:
        import_module(module)
    gc.freeze()
    adopt_orphans()
    for trial, root, environment in _orders():
        if not (fork := os.fork()):
            try:
                _in_the_fork(trial, root, environment, channel)
            finally:
                os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1])
        _end_orphans()
        if select.select([_INPUT], [], [], 0)[0]:  # closed, and perhaps by the starter's death
            remove_tree(root)
        _send(channel, code)


def _orders() -> Iterator[tuple[Trial, Path, dict[str, str]]]:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(sys.stdin.buffer)


def _in_the_fork(trial: Trial, root: Path, environment: dict[str, str], channel: int) -> None:
    try:
        os.environ.clear()
        os.environ.update(environment)
        adopt_orphans()  # so that it sees what outlives a session
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=_stop_with_the_starter, name="starter", daemon=True).start()
        with explained():
            facts = carry_out(
                trial, Scratch(root), (lambda moment: _send(channel, moment)) if trial.is_watched else None
            )
        _send(channel, facts)
    except HguardError as error:
        _send(channel, str(error))
    except BaseException as error:
        _send(channel, f"hguard failed: {traceback.format_exception_only(error)[-1]}")


def _send(channel: int, message: object) -> None:
    with suppress(OSError), open(channel, "wb", closefd=False) as stream:  # nobody need be listening
        pickle.dump(message, stream)


def _stop_with_the_starter() -> None:
    os.read(_INPUT, 1)
    abandoned.set()
    os.kill(os.getpid(), signal.SIGINT)


def _end_orphans() -> None:
    """With a defence off, some processes outlive their trial. Each is adopted here once its parent has gone."""
    while found := children(os.getpid()):
        for pid in found:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


if __name__ == "__main__":
    main()
