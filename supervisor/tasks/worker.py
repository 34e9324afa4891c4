"""A session in a process of its own, for queues, --detach and the Python API.

It reads its job as JSON, and reports one JSON line at a time: {"opened"}, {"launched"}, then {"exit_code"},
with {"error"} if there is one.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...rules.events import Launched
from ...rules.stored import Event
from ...sandbox.owner import become_owner
from ..base.errors import HguardError, MachineError, UsageError, explained
from ..base.threads import Background
from ..session.view import Controls, View
from ..settings.options import Options
from ..store.project import find_root, open_project
from .run import run


class Job(NamedTuple):
    folder: str
    text: str
    options: Options
    queue: str | None = None
    after: Sequence[str] = ()


class Worker:
    """With `detached`, it outlives its starter. Otherwise it stops in good order when the starter has gone."""

    def __init__(self, job: Job, detached: bool = False) -> None:
        command = [sys.executable, "-P", "-m", __name__, *(["--detached"] if detached else [])]
        pipe = subprocess.PIPE
        errors = subprocess.DEVNULL if detached else None
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=errors, cwd="/", start_new_session=True
        )
        assert self.process.stdin
        self.process.stdin.write(json.dumps([*job[:2], job.options._asdict(), job.queue, job.after]).encode() + b"\n")
        self.process.stdin.flush()

    def reports(self) -> Iterator[dict[str, Any]]:
        """Raises the session's error, if it had one."""
        assert self.process.stdout
        for line in self.process.stdout:
            report = json.loads(line)
            if "error" in report:
                raise {2: UsageError, 3: MachineError}.get(report["exit_code"], HguardError)(report["error"])
            yield report

    def stop(self) -> None:
        assert self.process.stdin
        with suppress(OSError):
            self.process.stdin.close()

    def close(self) -> None:
        assert self.process.stdout
        self.stop()
        self.process.wait()
        self.process.stdout.close()


class _Reporting(View):
    def __init__(self, detached: bool) -> None:
        self._detached = detached

    def open(self, project_id: str, task_id: str, controls: Controls, mask: Callable[[str], str]) -> None:
        def stop_with_the_starter() -> None:
            os.read(0, 1)
            controls.stop(interrupted=True)

        if not self._detached:
            Background(stop_with_the_starter)
        _report(opened=task_id)

    def event(self, event: Event) -> None:
        if isinstance(body := event.body, Launched):
            _report(launched=body.attempt)


def _report(**facts: object) -> None:
    with suppress(OSError):  # nobody need be listening
        os.write(1, json.dumps(facts).encode() + b"\n")


def _work(detached: bool) -> int:
    folder, text, options, queue, after = json.loads(sys.stdin.buffer.readline())
    try:
        with explained():
            os.chdir(folder)
            become_owner(find_root(Path(folder)))
            project = open_project(create=True)
        code = run(project, text, Options(**options), Path(folder), _Reporting(detached), queue, after).exit_code
        _report(exit_code=code)
    except HguardError as error:
        code = error.exit_code
        _report(exit_code=code, error=str(error))
    return code


if __name__ == "__main__":
    sys.exit(_work("--detached" in sys.argv))
