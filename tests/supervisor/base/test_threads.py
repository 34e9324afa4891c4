import subprocess
import sys

PROGRAM = """
import ctypes, time
from hguard.supervisor.base.worker import Background, leave
libc = ctypes.CDLL(None)
libc.__cxa_atexit(libc.abort, None, None)  # stands for a library whose clean-up crashes another thread
Background(lambda: time.sleep(0.2) or print("finished", end=""), must_finish=True)
Background(lambda: time.sleep(99))
leave(4)
"""


def test_leaving_waits_for_what_must_finish_and_skips_the_clean_up_of_c_libraries():
    ended = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stdout) == (4, "finished")
