"""STATE.md: a user's own, and one that must hold thousands of tasks."""

import re

import pytest

from hguard.rules.events import Imported, Violation
from hguard.supervisor.store.ledger import Ledger
from support.scratch import FINISH, NOTE

KEPT = (
    "# 状态\r\n\r\n| 任务 | 状态 | 最后执行 | 违规数 |\r\n|---|---|---|---|\r\n"
    "| T-042 | incomplete | 2026-07-07 14:25 | 2 |\r\n"
)


@pytest.mark.parametrize("is_tracked", [False, True])
def test_a_hand_kept_table_is_imported_once_and_the_original_kept(notes, is_tracked):
    (notes.commit if is_tracked else notes.write)({"STATE.md": KEPT.encode("utf-16")})
    result = notes.run(
        f"cat STATE.md; hguard advance plan; hguard defer T-042 --reason later; {NOTE}; {FINISH}", expect=0
    )
    assert "Imported 1 task" in result.stderr and "(rule 8): T-042" in result.stderr
    assert "| T-042 | incomplete | 2026-07-07 14:25 UTC | 2 |" in result.stderr
    assert [(task["id"], task["violations"], task["applied"]) for task in notes.tasks()] == [
        ("T-042", 2, False),
        ("T-043", 0, True),
    ]
    assert (notes.project / ("STATE.md" if is_tracked else "STATE.original.md")).read_bytes() == KEPT.encode("utf-16")
    assert notes.git("status", "--porcelain") == ""
    notes.hguard("decline", "T-042", expect=0)
    if not is_tracked:  # Prettier does not read git's exclude file, and would lay the table out anew
        assert "|" not in re.sub(
            r"(?s)<!-- prettier-ignore-start -->.*<!-- prettier-ignore-end -->\n$", "", notes.read("STATE.md")
        )


def test_any_other_state_file_is_left_alone(notes):
    notes.write({"STATE.md": "My own notes\n"})
    assert "| T-001 | active" in notes.run(f"cat STATE.md; {NOTE}; {FINISH}", expect=0).stderr
    assert notes.read("STATE.md") == "My own notes\n"


def test_steps_that_fall_back_to_the_defaults_are_announced(notes):
    assert "names no steps, so the defaults hold" in notes.write({".hermes.md": "Be careful.\n"}).run("true").stderr


def test_thousands_of_tasks_do_not_swell_the_context_and_none_is_dropped(notes):
    notes.run("hguard decline --reason no")
    ledger = Ledger(notes.state / "ledger.db")
    (project,) = ledger.projects()
    with ledger.transaction():
        for number in range(2, 3002):
            ledger.append(project, f"T-{number:03d}", Imported("任" * 200, "incomplete", 0))
            for _ in range(3 if number > 2970 else 0):
                ledger.append(project, f"T-{number:03d}", Violation("no-work", "任" * 500))
    ledger.close()
    script = (
        "echo size=$(wc -c < $HGUARD_CONTEXT); grep 'Not shown' STATE.md; hguard advance plan; "
        f"hguard defer --all --reason old; {NOTE}; {FINISH}"
    )
    result = notes.run(script, task="new", expect=0)
    assert int(result.stderr.partition("size=")[2].split()[0]) < 40_000
    assert "Not shown: 2981 older unfinished tasks" in result.stderr and "and 2992 more" in result.stderr
    assert len(notes.events("deferred", "T-3002")[0]["ids"]) == 3000
    assert "2950 of them unfinished" in notes.hguard("status").stdout and len(notes.tasks()) == 3002


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({".hermes.md": "x" * 70_000}, "larger than 64 KB"),
        ({"SOUL.md": "x" * 40_000, ".hermes.md": "y" * 40_000}, "too long for the context"),
    ],
    ids=["settings", "context"],
)
def test_oversized_rules_are_refused(notes, files, message):
    assert message in notes.write(files).run("true", expect=2).stderr
