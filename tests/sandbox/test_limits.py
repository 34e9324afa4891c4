"""Every hog here stops by itself at a size that harms nothing."""

import select

from hguard.sandbox.linux import limits
from hguard.sandbox.policy import Limits

MEGABYTE = 1 << 20
HOG = """
import os, sys, time
os.fork(), os.fork()
held = b"x" * (40 << 20)
time.sleep(float(sys.argv[1]))
"""


def test_memory_is_counted_over_all_processes(box, monkeypatch):
    box.change(limits=Limits(memory=100 * MEGABYTE))
    assert box.python(HOG, 60).outcome.exceeded == "It used more than 100M of memory. Allow more with --max-memory."
    monkeypatch.setattr(limits, "memory_limit", lambda _: 1 << 40)
    assert box.python(HOG, 0.5).outcome == (0, False, False, None)


def test_shared_and_reserved_memory_is_not_held_against_it(box):
    box.change(limits=Limits(memory=100 * MEGABYTE))
    code = """if True:
        import mmap, os, time
        reserved = mmap.mmap(-1, 1 << 30, flags=mmap.MAP_PRIVATE)
        held = b"x" * (40 << 20)
        os.fork(), os.fork()
        time.sleep(0.5)
    """
    assert box.python(code).outcome == (0, False, False, None)


def test_too_many_processes_end_a_terminal(box):
    box.change(limits=Limits(processes=20))
    with box.terminal("sh", "-c", 'for n in $(seq 30); do sleep "$1" & done; wait', "sh", box.mark) as terminal:
        assert select.select([terminal.exit_fileno()], [], [], 60)[0]
    assert terminal.exceeded == "It ran more than 20 processes and threads. Allow more with --max-processes."
    assert box.survivors() == []


def test_a_file_cannot_grow_past_the_limit(box):
    box.change(limits=Limits(file_size=MEGABYTE))
    ran = box.sh("ulimit -f unlimited 2>&-; head -c 3000000 /dev/zero > big")
    assert ran.outcome.exceeded == "It wrote a file larger than 1M. Allow more with --max-file-size."
    assert (box.workspace / "big").stat().st_size == MEGABYTE
