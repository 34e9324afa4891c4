"""Random work lands on random dirty trees, with real git and no agent. Every byte of the user's must outlive it."""

import json
import os
import random
import subprocess
from collections import Counter
from itertools import count

import pytest

from hguard.rules.events import Created, Ended
from hguard.sandbox.files import remove_tree
from hguard.supervisor.delivery import intent
from hguard.supervisor.delivery.intent import Move, recover
from hguard.supervisor.delivery.land import Landing
from hguard.supervisor.delivery.survey import Blocked
from hguard.supervisor.delivery.work import Conflict, Work
from hguard.supervisor.settings.options import Options
from hguard.supervisor.store.project import Journal, open_project
from hguard.supervisor.workspace import outputs
from hguard.supervisor.workspace.checkout import create_workspace
from hguard.supervisor.workspace.repository import repository_of
from hguard.supervisor.workspace.workspace import Workspace

SEEDS = int(os.environ.get("LANDINGS", 40))
PATHS = ["a", "a/x", "b b", "d", "d/e", "d/e/f", "d/n.log", "n.log", "out/r", "lib", "lib/l", "lib/new", "é\n"]


class PowerCut(BaseException):
    pass


def git(folder, *arguments):
    return subprocess.run(["git", "-C", folder, *arguments], capture_output=True).stdout


def on_disk(root):
    found = {}
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for file in (root / parent / name for name in (*folders, *files) if name != ".git"):
            if file.is_symlink() or file.is_file():
                content = os.fsencode(file.readlink()) if file.is_symlink() else file.read_bytes()
                found[str(file.relative_to(root))] = (content, file.lstat().st_mode)
    return found


class Trial:
    def __init__(self, seed, root):
        self.chance, self.numbers, self.root = random.Random(seed), count(), root
        root.mkdir()
        git(root, "init", "-qb", "main")
        (root / ".gitignore").write_text("*.log\nout/\n")
        for path in ("a", "b b", "d/e", "out/r", "d/n.log")[: self.chance.randint(3, 5)]:
            self.write(root, path)
        if self.chance.random() < 0.5:
            self.write(root, "lib/l")
            for step in ("init -q", "add -A", "commit -qm lib", "update-ref refs/remotes/origin/main HEAD"):
                git(root / "lib", *step.split())
        self.commit(root)

    def clear(self, root, path):
        for folder in reversed([place for place in (root / path).parents if place.is_relative_to(root)]):
            if folder.is_symlink() or folder.is_file():
                folder.unlink()
            folder.mkdir(exist_ok=True)
        remove_tree(root / path)

    def write(self, root, path):
        self.clear(root, path)
        (root / path).write_text(f"content {next(self.numbers)}\n")

    def commit(self, root):
        git(root, "add", "-A")
        git(root, "commit", "-qm", "a commit", "--allow-empty")

    def change(self, root, ways, paths):
        path = self.chance.choice(paths)
        match self.chance.choice(ways):
            case "write":
                self.write(root, path)
            case "remove":
                self.clear(root, path)
            case "link":
                self.clear(root, path)
                (root / path).symlink_to(self.chance.choice([f"target-{next(self.numbers)}", "d", "."]))
            case "mode" if (root / path).is_file() and (root / path).resolve() == root / path:
                (root / path).chmod(self.chance.choice([0o755, 0o600]))
            case "force" | "stage":
                self.write(root, path)
                git(root, "add", "-f", path)
            case "stage and take back" if (root / path).is_file() and (root / path).resolve() == root / path:
                content = (root / path).read_bytes()
                self.change(root, ["stage"], [path])
                (root / path).write_bytes(content)
            case "--assume-unchanged" | "--skip-worktree" as flag:
                git(root, "update-index", flag, path)
                self.write(root, path)
            case "commit":
                self.commit(root)

    def as_the_user(self, most, paths):
        ways = ["write"] * 4 + ["remove", "link", "mode", "stage", "stage and take back", "commit"]
        for _ in range(self.chance.randint(0, most)):
            self.change(self.root, [*ways, "--assume-unchanged", "--skip-worktree"], paths)

    def prepare(self):
        paths = self.chance.sample(PATHS, 4)  # few, so that the two meet
        self.as_the_user(3, paths)
        self.project = open_project(self.root, create=True)
        self.journal, repository = Journal(self.project, "T-001"), repository_of(self.project)
        self.journal.record(Created("the task"))
        self.workspace = workspace = Workspace(repository, self.project.folder("T-001"), Options())
        state = repository.state()
        self.journal.record(create_workspace(workspace, state, repository.snapshot(state), "out"))
        for _ in range(self.chance.randint(1, 4)):
            self.change(workspace.folder.workspace, ["write", "write", "remove", "link", "mode", "force"], paths)
        self.commit(workspace.folder.workspace)
        workspace.task_git("fetch", "-q", str(workspace.folder.workspace), "+HEAD:work")
        self.journal.record(Ended("completed", "accepted", commit=workspace.task_git("rev-parse", "work")))
        self.work = Work(self.project, self.journal, workspace)
        outputs.collect(workspace, self.work.judged)
        self.as_the_user(2, paths)

    def land(self):
        landing = Landing([self.work])
        plan = landing.plan(self.workspace.repository.state(), [self.work.patch])
        return plan, landing.land(plan, force=True)

    def facts(self):
        return on_disk(self.root), git(self.root, "ls-files", "-sv"), git(self.root, "rev-parse", "HEAD")

    def in_git(self, *listing):
        lines = git(self.root, *listing).splitlines()
        names = {word.decode() for line in lines for word in line.split()[:2] if len(word) == 40}
        return {git(self.root, "cat-file", "blob", name) for name in names} - {b""}


def cut_off(trial, monkeypatch):
    """After some of the files have changed, and with no chance to clean up."""
    budget, put = iter(range(trial.chance.randint(0, 2))), intent._put

    def put_or_die(*arguments):
        if next(budget, None) is None:
            raise PowerCut
        put(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(intent, "_put", put_or_die)
        patch.setattr(Move, "undo", lambda _: "")
        return trial.land()


def outcome_of(trial, monkeypatch):
    trial.prepare()
    before, staged = trial.facts(), trial.in_git("ls-files", "-s")
    try:
        try:
            plan, remarks = cut_off(trial, monkeypatch) if trial.chance.random() < 0.4 else trial.land()
        except PowerCut:
            assert "has been undone." in recover(trial.project)
            assert trial.facts() == before
            plan, remarks = trial.land()
    except (Blocked, Conflict) as refusal:
        assert trial.facts() == before
        return type(refusal).__name__
    now, folder = on_disk(trial.root), trial.workspace.folder
    saved = {file: on_disk(file.parent)[file.name][0] for file in intent.only_copies(folder)}
    assert not saved or str(folder.root) in " ".join(remarks)
    history = trial.in_git("rev-list", "--objects", "HEAD") | trial.in_git("ls-files", "-s")
    assert staged <= history
    for path, (content, _) in before[0].items():
        assert content in (now.get(path, [None])[0], *saved.values(), *history), path
    for path in trial.workspace.task_git.records(
        "diff-tree", "-r", "--name-only", "--diff-filter=d", plan.ours, plan.result
    ):
        if path in now and path not in plan.results.files:
            assert now[path][0] == git(trial.root, "cat-file", "blob", f"{plan.result}:{path}")
    assert not list(trial.root.rglob("*.lock")) and trial.journal.task.applied
    (noted,) = folder.root.glob("replaced-*.json")
    intent.put_back(trial.root, [intent.Swap(*one) for one in json.loads(noted.read_text())], noted.with_suffix(""))
    assert on_disk(trial.root) == before[0]
    return "saved" if saved else "moved" if plan.moves_branch else "added"


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_every_byte_of_the_users_is_in_place_or_can_be_restored(scratch, monkeypatch):
    monkeypatch.setenv("HOME", str(scratch.home))
    monkeypatch.setenv("XDG_STATE_HOME", str(scratch.state.parent))
    outcomes = Counter()
    for seed in range(SEEDS):
        print("seed", seed)
        outcomes[outcome_of(Trial(seed, scratch.project / str(seed)), monkeypatch)] += 1
    print(outcomes)
    assert set(outcomes) == {"Blocked", "Conflict", "saved", "moved", "added"}
