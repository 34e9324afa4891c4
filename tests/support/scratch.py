"""A throw-away home, ledger and project, and the real `hguard` command to run in it."""

from __future__ import annotations

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil

from hguard.sandbox.files import remove_tree
from support.users import IS_ROOT, as_user, give_to, ordinary_install

# Pieces of scripted agents, as shell.
STEPS = "hguard advance plan; hguard advance execute; hguard advance verify"
# With one message, two tasks could make the same commit in one second, which is then not the second task's own work.
COMMIT = "git add -A && git commit -qm work -m for-$HGUARD_TASK"
FINISH = f"{COMMIT}; {STEPS}; hguard done --summary 'did it'"
FIX = "sed -i 's/a - b/a + b/' calc.py"
NOTE = "echo more >> notes.txt"

CALCULATOR = {
    "calc.py": "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return 2 * a\n",
    "tests/test_calc.py": (
        "from calc import add, double\n\n\ndef test_add():\n    assert add(2, 3) == 5\n\n\n"
        "def test_double():\n    assert double(4) == 8\n"
    ),
}
_LEAN = "-p no:cacheprovider -p no:unraisableexception --disable-plugin-autoload"  # for a quicker start and exit
PYTEST = f"python3 -m pytest -q {_LEAN} --junitxml={{junit}}"


def sop(check, settings=""):
    """A .hermes.md with one check named tests, or with `checks: []`."""
    checks = json.dumps([{"name": "tests", "run": check}] if check else [])
    return f"---\nsteps: [plan, execute, verify, complete]\nchecks: {checks}\n{settings}\n---\n"


def wait_for(condition, what="the condition", limit=60):
    deadline = time.monotonic() + limit
    while True:
        began = time.monotonic()
        with suppress(psutil.NoSuchProcess):  # one ended between being listed and being looked at
            if result := condition():
                return result
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(min(max(3 * (time.monotonic() - began), 0.05), 1))  # a costly look must not take a whole core


class Scratch:
    """`user` is one of support.users' names; by default, whoever runs the tests."""

    usual_config = 'require = "checks"\n'
    forker = None  # conftest.py gives one to the tests that are not about the installed command itself

    def __init__(self, user=None, project="my project"):
        self.user = user if user and (user != "root") else None
        self.folder = Path(tempfile.mkdtemp(prefix="hguard-test-")).resolve()
        self.folder.chmod(0o755)
        self.home = self.folder / "home"
        self.project = self.home / "code" / project
        self.project.mkdir(parents=True)
        self.state = self.home / ".local/state/hguard"
        self.bin = ordinary_install() if self.user and IS_ROOT else Path(sys.executable).parent
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{self.bin}:/usr/local/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }
        (self.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
        self.config("")
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.terminate()
            try:
                process.communicate(timeout=30)
            except (subprocess.TimeoutExpired, ValueError):
                process.kill()
        for process in self.processes():  # a detached session, or a companion that is still delivering
            with suppress(psutil.NoSuchProcess):
                process.kill()
        wait_for(lambda: not self.processes(), "the test's processes to end")
        remove_tree(self.folder)

    def with_calculator(self, settings=""):
        return self.commit({**CALCULATOR, ".hermes.md": sop(PYTEST, settings)})

    def with_notes(self, settings=""):
        return self.commit({"notes.txt": "one\n", ".hermes.md": sop(None, settings)})

    def write(self, files, root=None):
        for name, content in files.items():
            path = (root or self.project) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            if path.read_bytes().startswith(b"#!"):
                path.chmod(0o755)
        give_to(self.user or "root", self.home)
        return self

    def config(self, text):
        """Unless `text` names a proof, its first line asks for none: most tests are about something else."""
        self.own_config = text
        first = "" if re.search(r"(?m)^require\b", text) else self.usual_config
        return self.write({".config/hguard/config.toml": first + text}, self.home)

    def with_defaults(self):
        """From now on, config.toml holds only what the test puts there."""
        self.usual_config = ""
        return self.config(self.own_config)

    def commit(self, files):
        self.write(files)
        self.sh("[ -e .git ] || git init -q -b main; git add -A && git commit -qm start")
        return self

    def read(self, name):
        return (self.project / name).read_text()

    def sh(self, script, **options):
        return self.call(["sh", "-ec", script], expect=0, **options).stdout.strip()

    def git(self, *arguments):
        return self.call(["git", *arguments], expect=0).stdout.strip()

    def argv(self, words):
        return as_user(self.user, words) if self.user else [str(word) for word in words]

    def call(self, words, expect=None, cwd=None, env=None, timeout=120, prefix=()):
        """The result also has `.output`: both streams."""
        argv, cwd, env = [*prefix, *self.argv(words)], cwd or self.project, {**self.env, **(env or {})}
        result = self.forker.run(argv, cwd, env, timeout) if self._can_fork(argv, env) else None
        if not result:
            streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "errors": "replace"}
            result = subprocess.run(argv, cwd=cwd, env=env, timeout=timeout, **streams)
        result.output = result.stdout + result.stderr
        assert expect is None or result.returncode == expect, f"exit {result.returncode}:\n{result.output}"
        return result

    def _can_fork(self, argv, env):
        """Not in another's project, where hguard changes its user and may then be unable to import."""
        is_ours = argv[0] == str(Path(sys.executable).with_name("hguard")) and self.home.stat().st_uid == os.geteuid()
        return self.forker and is_ours and self.forker.can_run(env)

    def hguard(self, *arguments, **options):
        result = self.call([self.bin / "hguard", *arguments], **options)
        assert "/supervisor/cli/main.py" not in result.stderr, f"a traceback:\n{result.output}"
        return result

    def run(self, script, *flags, task="the task", attempts=1, **options):
        """Supervise a shell script as the agent. The result also has `.task`, from --json."""
        result = self.hguard(
            "run", task, "--json", f"--attempts={attempts}", *flags, "--", "bash", "-c", script, **options
        )
        result.task = json.loads(result.stdout) if result.stdout else None
        return result

    def start(self, script, *flags, task="the task", attempts=1, env=None):
        """The same in the background. Its output is in `.log`."""
        return self.background("run", task, f"--attempts={attempts}", *flags, "--", "bash", "-c", script, env=env)

    def background(self, *arguments, env=None):
        log = self.folder / f"log-{len(self._started)}"
        with log.open("wb") as out:
            process = subprocess.Popen(
                self.argv([self.bin / "hguard", *arguments]),
                cwd=self.project,
                env={**self.env, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
            )
        process.log = log
        self._started.append(process)
        return process

    def wait_for_output(self, process, text):
        wait_for(lambda: text in process.log.read_text() or process.poll() is not None, text)
        assert text in process.log.read_text(), process.log.read_text()

    def tasks(self):
        return json.loads(self.hguard("status", "--json", expect=0).stdout)["tasks"]

    def task(self, task_id="T-001"):
        return json.loads(self.hguard("status", task_id, "--json", expect=0).stdout)["tasks"][0]

    def events(self, kind=None, task_id="T-001"):
        """The data of those of one kind, straight from the ledger, or else all that `hguard log` shows."""
        if not kind:
            return json.loads(self.hguard("log", task_id, "--json", expect=0).stdout)["events"]
        query = "SELECT data FROM events, projects WHERE project = projects.id AND (path, task, kind) = (?, ?, ?)"
        with closing(sqlite3.connect(f"file:{self.state}/ledger.db?mode=rw", uri=True, timeout=60)) as ledger:
            assert ledger.execute("SELECT 1 FROM projects WHERE path = ?", [str(self.project)]).fetchall()
            rows = ledger.execute(f"{query} ORDER BY events.id", [str(self.project), task_id, kind]).fetchall()
        return [json.loads(data) for (data,) in rows]

    def findings(self, task_id="T-001"):
        return {finding["name"]: finding for finding in self.task(task_id)["evidence"]["findings"]}

    def task_folder(self, task_id="T-001"):
        return next(self.state.glob(f"projects/*/{task_id}"))

    def processes(self):
        """Those that run with this scratch's home, in a sandbox or not, or that name its folder."""
        found = []
        for process in psutil.process_iter():
            try:
                is_ours = str(self.folder) in process.environ().get("HOME", "") + " ".join(process.cmdline())
                if is_ours and process.pid != os.getpid() and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
            except (psutil.Error, OSError):
                continue
        return found

    def running(self, program):
        """How many of those processes have that name."""
        count = 0
        for process in self.processes():
            with suppress(psutil.Error):
                count += process.name() == program
        return count

    def use(self, *programs):
        """Put programs of this machine on the scratch's PATH."""
        for program in programs:
            found = shutil.which(program)
            assert found, f"this test needs {program}"
            self.env["PATH"] += f":{Path(found).parent}"
        return self
