"""Kills the supervisor, often with its children, or fills its disk, at seeded points, and checks that nothing is lost.

.venv/bin/python tests/support/faults.py kill 200
.venv/bin/python tests/support/faults.py fill 20
"""

import errno
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1])

from hguard.supervisor.base.files import is_held
from support.alert_services import Webhook
from support.scratch import Scratch, sop, wait_for

FILES = 40
# The event that opens each phase, and about how many seconds the phase lasts.
PHASES = {
    "preparing": ("started", 0.3),
    "advancing": ("launched", 0.2),
    "alerting": ("alert", 0.1),
    "verifying": ("verifying", 0.2),
    "landing": ("exited", 0.2),
}
# It notes in its home what was acknowledged. Each file is written once, so a lost workspace shows.
AGENT = f"""
if [ ! -e ~/wrote ]; then
  for n in $(seq {FILES}); do echo "$$ $RANDOM" > file-$n || exit; done
  cp file-1 ~/wrote || {{ rm -f ~/wrote; exit; }}
  for n in 1 2 3; do hguard advance coding | grep -q REJECTED && echo violation >> ~/acknowledged; done
fi
for step in plan execute verify; do hguard advance $step > /dev/null && echo $step >> ~/acknowledged; done
rm -f .git/index.lock .git/HEAD.lock .git/refs/heads/main.lock
git add -A; git commit -qm work; hguard done && echo done >> ~/acknowledged
"""


def trial(fault, seed):
    """Returns the phase, and how the fault left the task."""
    chance = random.Random(seed)
    phase = list(PHASES)[seed % len(PHASES)]
    with Scratch() as scratch, Webhook() as hook, tempfile.TemporaryFile(dir="/var/tmp") as log:
        scratch.commit({"notes.txt": "one\n", ".hermes.md": sop("sleep 0.1")})
        scratch.env.update(hook.environ)
        command = ["hguard", "run", "the task", "--attempts=1", "--", "bash", "-c", AGENT]
        supervisor = subprocess.Popen(
            command, cwd=scratch.project, env=scratch.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        trigger, length = PHASES[phase]
        while supervisor.poll() is None and trigger not in _kinds(scratch):
            time.sleep(0.002)
        time.sleep(chance.uniform(0, length))
        if fault == "kill" and seed // len(PHASES) % 3:
            kill_with_children(supervisor)
        elif fault == "kill":
            supervisor.kill()
        else:
            _fill(scratch.folder / "filler")
        supervisor.wait(90)
        wait_for(lambda: not scratch.processes(), "every process to end")
        (scratch.folder / "filler").unlink(missing_ok=True)
        log.seek(0)
        said = log.read()
        assert b"Traceback" not in said, said.decode()
        try:
            return phase, _check_and_finish(scratch, hook)
        except AssertionError as error:
            raise AssertionError(f"{fault}, seed {seed}, {phase}: {error}\n{said.decode()}") from error


def kill_with_children(process):
    """As a power cut would. All are frozen first, so that none gets to react to another's end."""
    family = [psutil.Process(process.pid)] if process.poll() is None else []
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.suspend()
            family += member.children()
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait(90)


def _check_and_finish(scratch, hook):
    task, folder = scratch.task(), scratch.task_folder()
    events = scratch.events()
    acknowledged = _read(folder / "home/acknowledged").split()
    assert set(acknowledged) & {"plan", "execute", "verify"} <= set(task["advanced"])
    assert acknowledged.count("violation") <= task["violations"]
    assert task["status"] == "completed" if "done" in acknowledged else task["status"] in ("completed", "incomplete")
    # A lock on one of the task's own refs is in nobody's way, and goes when hguard next writes that ref.
    locks = [lock for lock in (scratch.project / ".git").rglob("*.lock") if lock.stem not in ("base", "T-001")]
    assert not is_held(folder / "lock") and not locks
    with closing(sqlite3.connect(scratch.state / "ledger.db")) as ledger:
        assert ledger.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert _landed(scratch) in (0, FILES)

    wrote = _read(folder / "home/wrote")
    if task["status"] == "incomplete":
        scratch.hguard("run", "T-001", expect=0)
    scratch.hguard("apply", "T-001", expect=0)
    assert _landed(scratch) == FILES and wrote in ("", scratch.read("file-1"))
    assert scratch.events()[: len(events)] == events and not list((scratch.project / ".git").rglob("*.lock"))

    def all_alerts_arrived():
        scratch.hguard("check", expect=0)
        raised = {event["id"] for event in events if event["kind"] == "alert"}
        return raised <= {
            delivery["alert"] for delivery in scratch.events("delivery") if "sent" in delivery["push_result"]
        }

    wait_for(all_alerts_arrived, "the alerts")
    assert len(hook.received) >= sum(event["kind"] == "alert" for event in events)
    return task["status"] + (", applied" if task["applied"] else "")


def _landed(scratch):
    scratch.git("fsck", "--no-dangling")
    assert scratch.git("status", "--porcelain") == ""
    return len(list(scratch.project.glob("file-*")))


def _kinds(scratch):
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"file:{scratch.state}/ledger.db?mode=ro", uri=True)) as ledger,
    ):
        return {kind for (kind,) in ledger.execute("SELECT kind FROM events")}
    return set()


def _read(file):
    return file.read_text() if file.exists() else ""


def _fill(file):
    room = os.statvfs(file.parent)
    assert room.f_blocks * room.f_frsize <= 2**25, "this is not the small disk that was made for the trial"
    with open(file, "wb", buffering=0) as filler:
        try:
            while True:
                filler.write(bytes(2**20))
        except OSError as error:
            assert error.errno == errno.ENOSPC


def on_a_small_disk(count):
    """The command that runs `count` trials with a tmpfs of their own, in a private mount namespace."""
    script = (
        'export TMPDIR=$(mktemp -d); mount -t tmpfs -o size=16m none "$TMPDIR"; "$@"; '
        's=$?; umount "$TMPDIR"; rmdir "$TMPDIR"; exit $s'
    )
    return ["unshare", "-Urm", "sh", "-c", script, "-", sys.executable, __file__, "fill-here", str(count)]


if __name__ == "__main__":
    fault, count = sys.argv[1], int(sys.argv[2])
    if fault == "fill":
        sys.exit(subprocess.call(on_a_small_disk(count)))
    with ThreadPoolExecutor(4 if fault == "kill" else 1) as pool:  # a full disk is full for all
        outcomes = Counter(pool.map(trial, [fault] * count, range(count)))
    for (phase, state), number in sorted(outcomes.items()):
        print(f"{phase:<10} {state:<20} {number}")
    print(f"{count} trials, nothing lost")
