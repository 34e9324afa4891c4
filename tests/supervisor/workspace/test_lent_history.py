"""What is lent of a repository's history, and how much is packed for it."""

import random

import pytest

from hguard.supervisor.store.project import TaskFolder
from hguard.supervisor.workspace.clone import LentObjects, clone
from hguard.supervisor.workspace.repository import Repository


@pytest.fixture
def start(scratch, monkeypatch):
    """Makes the next task's workspace, and returns its git."""
    monkeypatch.setenv("HOME", str(scratch.home))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    numbers = iter(range(1000))

    def start():
        folder = TaskFolder("project", f"T-{next(numbers)}")
        objects = LentObjects(Repository(scratch.project, folder.root.parent), folder)
        return clone(objects, folder.workspace, scratch.git("rev-parse", "HEAD"))

    return start


def held(git):
    return set(git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split())


def reachable(scratch):
    return set(scratch.git("rev-list", "--objects", "--no-object-names", "HEAD", "--branches", "--tags").split())


def packs(git):
    return {file.stat().st_ino for file in git.folder.parent.glob("objects/0-./pack/*.pack")}


MOVES = [
    "echo N > fN; git add -A; git commit -qm N",
    "echo N > fN; git add -A; git commit -q --amend -m N",
    "git switch -qc bN",
    "git switch -q --detach",
    "git switch -q main; git branch --list 'b*' | xargs -r git branch -qD",
    "git tag -am N tN",
    "git tag blobN $(echo N | git hash-object -w --stdin)",
    "git tag | xargs -r git tag -d",
    "echo N > sN; git stash -qu",
    "git reflog expire --expire=now --all; git gc -q --prune=now",
]


@pytest.mark.parametrize("seed", range(2))
def test_a_workspace_holds_exactly_what_is_reachable_and_stays_whole(notes, start, seed, monkeypatch):
    monkeypatch.setattr("hguard.supervisor.workspace.clone._MOST_LAYERS", 4)
    chance, made = random.Random(seed), []
    for number in range(30):
        notes.sh(chance.choice(MOVES).replace("N", str(number)))
        made.append(start())
        assert held(made[-1]) == reachable(notes)
    for git in made:
        git("fsck", "--connectivity-only")


def test_history_is_packed_once(notes, start):
    first = packs(start())
    assert packs(start()) == first
    assert packs(notes.commit({"new": "x"}) and start()) > first
    notes.sh("git commit -q --amend -m other")
    assert packs(start()) > first


@pytest.mark.parametrize(
    ("flag", "fetch"),
    [
        ("--depth=1", "git fetch -q --unshallow"),
        ("--filter=blob:none", "git switch -q old"),
        ("--filter=tree:0", "git switch -q old"),
    ],
)
def test_what_is_fetched_later_is_lent(notes, start, flag, fetch):
    notes.sh("git branch old; git config uploadpack.allowFilter true")
    origin = notes.commit({"notes.txt": "two\n"}).project
    notes.project = notes.home / "a:clone"
    notes.sh(f"git clone -q {flag} 'file://{origin}' '{notes.project}'", cwd=notes.home)
    assert not start().succeeds("cat-file", "-e", "HEAD~:notes.txt")
    notes.sh(fetch)
    assert start()("show", "main~:notes.txt") == "one"
