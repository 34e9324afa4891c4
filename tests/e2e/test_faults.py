import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from support import faults
from support.scratch import FINISH, NOTE


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_a_killed_supervisor_loses_nothing(seed):
    assert faults.trial("kill", seed)[1] in ("incomplete", "completed", "completed, applied")


@pytest.mark.long
@pytest.mark.slow
def test_a_full_disk_loses_nothing():
    result = subprocess.run(faults.on_a_small_disk(3), capture_output=True, text=True)
    assert "3 trials, nothing lost" in result.stdout, result.stderr


def test_two_runs_of_one_task_cannot_collide(notes):
    runs = [notes.start("echo ready; sleep 1000") for _ in range(3)]
    faults.wait_for(lambda: [run.poll() for run in runs].count(2) == 2, "two of the three to be refused")
    assert [(task["id"], task["sessions"]) for task in notes.tasks()] == [("T-001", 1)]


def test_applies_at_once_cannot_collide(notes):
    for name in "abc":
        notes.run(f"echo x > {name}; {FINISH}", "--no-apply", task=name, expect=0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda task: notes.hguard("apply", task, expect=0), ["T-001", "T-001", "T-002", "T-003"]))
    assert notes.git("ls-files").split() == [".hermes.md", "a", "b", "c", "notes.txt"]
    assert notes.git("status", "--porcelain") == "" and len(notes.events("applied")) == 1


def newer(file):
    with closing(sqlite3.connect(file)) as ledger:
        ledger.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda file: file.write_bytes(b"not a database" * 100), "is damaged"),
        (lambda file: file.write_bytes(file.read_bytes()[:9000]), "is damaged"),
        (lambda file: file.write_bytes(file.read_bytes()[:4096].ljust(file.stat().st_size, b"\xff")), "is damaged"),
        (newer, "Upgrade hguard"),
    ],
    ids=["garbage", "cut short", "overwritten", "newer"],
)
def test_a_ledger_that_cannot_be_read_is_reported_and_left_alone(notes, harm, message):
    notes.run(NOTE)
    file = notes.state / "ledger.db"
    with closing(sqlite3.connect(file)) as ledger:
        ledger.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    harm(file)
    before = file.read_bytes()
    for command in (["status"], ["run", "x", "--", "true"], ["check"]):
        assert message in notes.hguard(*command, expect=3).stderr
    assert file.read_bytes() == before


def test_a_version_1_ledger_opens_whole(notes):
    """The fixture is a dump of real sessions. It is never renewed: later formats must keep reading it."""
    notes.state.mkdir(parents=True)
    with closing(sqlite3.connect(notes.state / "ledger.db")) as ledger, ledger:
        ledger.executescript(Path(__file__).with_name("ledger-v1.sql").read_text())
        ledger.execute("UPDATE projects SET path = ?", [str(notes.project)])
        stored = ledger.execute("SELECT count(*) FROM events").fetchone()[0]
    tasks = notes.tasks()
    assert [(task["id"], task["status"], task["violations"]) for task in tasks] == [
        ("T-001", "completed", 1),
        ("T-002", "needs-review", 0),
        ("T-003", "declined", 0),
        ("T-004", "incomplete", 1),
    ]
    assert sum(len(notes.events(task_id=task["id"])) for task in tasks) == stored
    assert "after: 2 passed" in notes.hguard("status", "T-001", expect=0).stdout
    assert "EXC-002" in notes.hguard("log", "T-004", expect=0).stdout
    assert notes.run(f"hguard defer T-004 --reason later; {NOTE}; {FINISH}", expect=0).task["id"] == "T-005"
