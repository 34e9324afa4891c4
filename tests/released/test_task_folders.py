"""Task folders that a release really wrote are converted, and nothing in them is lost."""

import json

import pytest

from support.released import as_released
from support.scratch import FINISH, sop

pytestmark = pytest.mark.slow
PROJECT = {"notes.txt": "one\n", ".gitignore": "out/\n", ".hermes.md": sop(None, "output_dir: out")}


def writes(name):
    return f"mkdir -p out; echo {name} >> out/{name}; echo {name} > {name}; {FINISH}"


def outcomes(scratch):
    rows = json.loads(scratch.hguard("report", "--json", expect=0).stdout)["tasks"]
    return [row["outcome"] for row in sorted(rows, key=lambda row: row["id"])]


@pytest.mark.parametrize("commit", ["f300cbc", "22734b9"])
def test_delivered_and_waiting_results(scratch, commit):
    scratch.commit(PROJECT).write({"out/a": "mine\n"})
    with as_released(scratch, commit):
        scratch.run(writes("a"), task="a", expect=0)
        scratch.run(writes("b"), "--no-apply", task="b", expect=0)
    assert outcomes(scratch) == ["landed", "not landed"]
    assert not list(scratch.state.glob("projects/*/T-*/outputs"))
    assert "+b" in scratch.hguard("diff", "T-002", expect=0).stdout
    scratch.sh("hguard clean; hguard apply T-002; hguard undo T-002; hguard apply T-002")
    assert [scratch.read(name) for name in ("out/a", "b", "out/b")] == ["mine\na\n", "b\n", "b\n"]
    assert outcomes(scratch) == ["landed", "landed"]


def test_saved_files_and_a_nights_branch(scratch):
    scratch.commit(PROJECT).write({"out/a": "mine\n"})
    with as_released(scratch, "22734b9"):
        scratch.run(writes("a"), task="a", expect=0)
        for name in "bc":
            scratch.run(writes(name), "--onto=night", task=name, expect=0)
        scratch.hguard("apply", "night", expect=0)
        for name in "de":
            scratch.run(writes(name), "--onto=second", task=name, expect=0)
    assert outcomes(scratch) == ["landed"] * 3 + ["on branch"] * 2
    assert "T-001 keeps the only copy" in scratch.hguard("clean", "T-001", expect=1).stderr
    scratch.sh("hguard undo T-001; hguard undo T-003; hguard clean; hguard apply second")
    assert outcomes(scratch) == ["undone", "landed", "undone", "landed", "landed"]
    results = {file.name: file.read_text() for file in (scratch.project / "out").iterdir()}
    assert results == {"a": "mine\n", "b": "b\n", "d": "d\n", "e": "e\n"}
    scratch.sh("hguard apply T-001; hguard apply T-003")
    assert [scratch.read(name) for name in ("a", "out/a", "c", "out/c")] == ["a\n", "mine\na\n", "c\n", "c\n"]


def test_an_unfinished_workspace_keeps_its_work_and_loses_sight_of_the_stash(notes):
    stash = notes.write({"notes.txt": "private\n"}).sh("git stash -q; git rev-parse stash")
    with as_released(notes, "f300cbc"):
        notes.run(f"git cat-file -e {stash} && echo begun > a; git add a; git commit -qm a; exit 1", expect=1)
    notes.run(f"git cat-file -e {stash} && exit 1; echo finished >> a; {FINISH}", task="T-001", expect=0)
    assert notes.read("a") == "begun\nfinished\n"
