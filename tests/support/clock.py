"""A wall clock for hguard's own processes that a test can put forward. The sandbox keeps the true time."""

import os

_PATCH = """
import os, time
true_time = time.time
time.time = lambda: true_time() + os.stat({file!r}).st_mtime
"""


def movable_clock(scratch):
    """Returns a function that sets how many seconds the clock is ahead."""
    file = scratch.folder / "clock" / "sitecustomize.py"
    file.parent.mkdir()
    file.write_text(_PATCH.format(file=str(file)))
    scratch.env["PYTHONPATH"] = str(file.parent)

    def put_forward(seconds):
        os.utime(file, (seconds, seconds))

    put_forward(0)
    return put_forward
