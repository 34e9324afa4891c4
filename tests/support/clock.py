"""A wall clock for hguard's own processes that a test can put forward. The sandbox keeps the true time."""

import os
import sqlite3
import threading
import time
from contextlib import closing, contextmanager, suppress

_PATCH = """
import os, time
true_time = time.time
time.time = lambda: true_time() + os.stat({file!r}).st_mtime
"""


def movable_clock(scratch):
    """Returns a function that sets how many seconds the clock is ahead."""
    file = scratch.folder / "clock" / "sitecustomize.py"
    file.parent.mkdir(exist_ok=True)
    file.write_text(_PATCH.format(file=str(file)))
    scratch.env["PYTHONPATH"] = str(file.parent)

    def put_forward(seconds):
        os.utime(file, (seconds, seconds))

    put_forward(0)
    return put_forward


@contextmanager
def skipping_waits(scratch):
    """Meanwhile the clock jumps to the end of each wait for the model. Yields a function that tells the time."""
    put_forward, stopping, ahead = movable_clock(scratch), threading.Event(), 0.0
    ledger = f"file:{scratch.state}/ledger.db?mode=rw"
    query = "SELECT max(value) FROM events, json_tree(data) WHERE data LIKE '%successor%' AND key = 'until'"

    def skip():
        nonlocal ahead
        while not stopping.wait(0.2):
            with suppress(sqlite3.Error), closing(sqlite3.connect(ledger, uri=True)) as db:
                ahead = max(ahead, (db.execute(query).fetchone()[0] or 0) - time.time())
                put_forward(ahead)

    (thread := threading.Thread(target=skip)).start()
    try:
        yield lambda: time.time() + ahead
    finally:
        stopping.set()
        thread.join()
