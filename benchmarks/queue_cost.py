"""A queue's own cost for each task, at 100 and 1,000 tasks. It includes the stand-in for each session."""

import os
import sys
import time
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.queues import StandIn
from support.scratch import Scratch


def measure(count: int) -> tuple[float, float]:
    """Milliseconds of CPU, and steps of SQLite's virtual machine, for each task. The tasks form chains of five."""
    with Scratch() as scratch, patch.dict(os.environ, scratch.env, clear=True):
        night, steps = StandIn(scratch.project), []
        night.write(*(f"Add part {n} (id: p{n})" + f" (after: p{n - 1})" * bool(n % 5) for n in range(count)))
        night.project.ledger._db.set_progress_handler(lambda: steps.append(None), 100)
        began = time.process_time()
        assert len(night.run(jobs=2)) == count
        return (time.process_time() - began) * 1000 / count, len(steps) * 100 / count


if __name__ == "__main__":
    measure(10)
    for size in (100, 1000):
        print("{:>5} tasks: {:.1f} ms of CPU and {:,.0f} SQLite steps for each".format(size, *measure(size)))
