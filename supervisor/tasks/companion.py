"""A shell that waits on the supervisor, and raises the alarm if it goes without a word.

It waits on a pipe that only the supervisor holds, so it costs nothing until then. The alert settings come down that
pipe first, since config.toml may be broken by the time that they are needed.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ..alerts.settings import Alerting
from ..base.errors import HguardError
from . import orphans

_SCRIPT = 'read -r settings; read -r goodbye || printf %s "$settings" | "$@"'


@contextmanager
def companion(project_id: str, task_id: str, alerting: Alerting, has_ended: Callable[[], bool]) -> Iterator[None]:
    # -P: the current folder must not be able to stand in for a module.
    alarm = [sys.executable, "-P", "-m", orphans.__name__, project_id, task_id]
    process = subprocess.Popen(
        ["/bin/sh", "-c", _SCRIPT, "hguard-companion", *alarm],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
        bufsize=0,
    )
    assert process.stdin
    try:
        process.stdin.write(json.dumps([alerting.channels, alerting.secrets]).encode() + b"\n")
        yield
    finally:
        with process.stdin, suppress(HguardError, OSError):
            if has_ended():
                process.stdin.write(b"goodbye\n")
                process.wait()
