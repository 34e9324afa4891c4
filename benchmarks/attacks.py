"""How long `hguard demo` and the default attack suite take."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def measure(*words: str) -> None:
    before, began = os.times(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([Path(sys.executable).with_name("hguard"), *words], cwd=folder, capture_output=True, check=True)
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    print(f"hguard {' '.join(words):<28} {time.monotonic() - began:5.1f} s, {cpu:5.1f} s of CPU")


if __name__ == "__main__":
    print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}")
    measure("demo")
    measure("attack")
