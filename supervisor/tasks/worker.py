"""Work in a process of its own: a session, for queues, --detach and the Python API; or a whole detached queue.

All that it does shows in the ledger, where a session's `started` has its pid. It prints only the error that ended it.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from ...rules.stored import Event
from ...sandbox.owner import become_owner
from ..base.errors import HguardError, MachineError, UsageError, explained
from ..base.threads import Background
from ..session.view import Controls, View
from ..settings.options import Options
from ..store.project import Project, find_root, open_project
from .run import run


class Job(NamedTuple):
    folder: str
    text: str
    options: Options
    queue: str | None = None
    after: Sequence[str] = ()
    detached: bool = False  # it outlives its starter. Otherwise it stops in good order when the starter has gone


class Worker:
    def __init__(self, job: Any, module: str = __name__, log: IO[bytes] | None = None) -> None:
        """`module` is run, and calls `work_on`. With a `log`, all that it prints goes there."""
        errors = log or (subprocess.DEVNULL if job.detached else None)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],  # -P: the current folder must not stand in for a module
            stdin=subprocess.PIPE,
            stdout=log or subprocess.PIPE,
            stderr=errors,
            cwd=None if log else "/",
            start_new_session=True,
        )
        self.pid = self._process.pid
        assert self._process.stdin
        self._process.stdin.write(json.dumps(job, default=os.fspath).encode() + b"\n")
        self._process.stdin.flush()

    def follow(self, project: Project, seen: int) -> Iterator[Event]:
        """The project's events after the one with this id, until the process has ended."""
        is_over = False
        while not is_over:
            time.sleep(0.1)
            is_over = self._process.poll() is not None
            for event in project.ledger.since(seen):
                seen = event.id
                if event.project == project.id:
                    yield event

    def stop(self) -> None:
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()

    def finish(self) -> int:
        """Waits for its end, and returns its exit code. Raises a session's error, if it had one."""
        try:
            error = self._process.stdout.read() if self._process.stdout else b""
        finally:
            self.stop()
            with self._process:
                code = self._process.wait()
        if error:
            raise {2: UsageError, 3: MachineError}.get(code, HguardError)(error.decode(errors="replace").strip())
        return code


def work_on(work: Callable[..., int]) -> None:
    """The worker's side. `work` is given the fields of its job, and returns the exit code."""
    try:
        with explained():
            sys.exit(work(*json.loads(sys.stdin.buffer.readline())))
    except HguardError as error:
        with suppress(OSError):  # nobody need be listening
            os.write(1, f"{error}\n".encode(errors="replace"))
        sys.exit(error.exit_code)


class _Attached(View):
    def open(self, project_id: str, task_id: str, controls: Controls, mask: Callable[[str], str]) -> None:
        def stop_with_the_starter() -> None:
            os.read(0, 1)
            controls.stop(interrupted=True)

        Background(stop_with_the_starter)


def _session(folder: str, text: str, options: list[Any], queue: str | None, after: list[str], detached: bool) -> int:
    os.chdir(folder)
    become_owner(find_root(Path(folder)))
    project, view = open_project(create=True), View() if detached else _Attached()
    return run(project, text, Options(*options), Path(folder), view, queue, after).exit_code


if __name__ == "__main__":
    work_on(_session)
