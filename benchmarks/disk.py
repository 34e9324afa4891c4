"""The disk that ten unfinished tasks hold, in a project with 300 MB of node_modules. The agent is scripted.

.venv/bin/python benchmarks/disk.py
"""

import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.scratch import Scratch


def held_by_ten(files: int = 30_000, size: int = 10_000) -> int:
    """In MB, by `du` over hguard's whole state folder. No two files are alike, and each agent changes one."""
    with Scratch() as scratch:
        scratch.with_notes().commit({".gitignore": "node_modules\n"})
        chance = random.Random(1)
        scratch.write({f"node_modules/p{n // 10}/f{n % 10}.js": chance.randbytes(size) for n in range(files)})
        for number in range(10):
            script = f"echo {number} >> notes.txt; echo {number} >> node_modules/p{number}/f0.js"
            scratch.run(script, task=f"task {number}", expect=1, timeout=600)
        return round(int(scratch.sh(f"du -sB1 '{scratch.state}'").split()[0]) / 1e6)


if __name__ == "__main__":
    print(f"Ten unfinished tasks hold {held_by_ten()} MB.")
