"""Times `hguard status` and `report` on a project with many tasks, whose work is real and whose sessions are stand-ins.

.venv/bin/python benchmarks/landed.py [TASKS]
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.landings import Sequence, git


class Project(Sequence):
    def moves(self, name, action, expected):
        self.tried(action)


def cpu_seconds(root, command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([Path(sys.executable).with_name("hguard"), command], cwd=root, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


with tempfile.TemporaryDirectory() as home:
    os.environ.update(HOME=home, XDG_STATE_HOME=f"{home}/state", XDG_CONFIG_HOME=f"{home}/config")
    Path(home, ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    project = Project(1, Path(home))
    project.story.append("")
    for _ in range(int(sys.argv[1]) if sys.argv[1:] else 1000):
        project.run()
    print(f"the first status: {cpu_seconds(project.root, 'status'):.2f} s of CPU")
    git(project.root, "commit", "--allow-empty", "-m", "later")
    for command in ("status", "status", "report"):
        print(f"{command}: {cpu_seconds(project.root, command):.2f} s")
