"""Seeded sequences of landings, kills and the user's own git, checked against a plain model of the files.

Every line that anyone writes is a word of its own, so a place is modelled by the set of words in it. Git, the ledger
and every decision are real. A session is a stand-in, which makes the real workspace and starts no sandbox.

.venv/bin/python tests/support/landings.py 0 2000
"""

import os
import random
import re
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1])

from hguard.rules import events
from hguard.sandbox.files import remove_tree
from hguard.supervisor.base.errors import HguardError
from hguard.supervisor.delivery import intent
from hguard.supervisor.delivery.intent import recover
from hguard.supervisor.delivery.land import land_unasked
from hguard.supervisor.delivery.landed import ask_what_has_landed
from hguard.supervisor.delivery.work import Work, waiting_results
from hguard.supervisor.settings.options import Options
from hguard.supervisor.store.ledger import Ledger
from hguard.supervisor.store.project import Journal, open_project
from hguard.supervisor.tasks import decide
from hguard.supervisor.tasks.work import NotLanded, clean
from hguard.supervisor.workspace import outputs
from hguard.supervisor.workspace.checkout import create_workspace, remove_workspace
from hguard.supervisor.workspace.git import Git
from hguard.supervisor.workspace.repository import repository_of, state_of
from hguard.supervisor.workspace.workspace import Workspace

STEPS = 8
WORD = re.compile(r"(?:agent|user)-\d+")
SLOTS = "".join(f"slot {number}\n-\n-\n" for number in range(2 * STEPS + 4))


def git(folder, *arguments):
    ended = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, text=True)
    return None if ended.returncode else ended.stdout


def words_below(folder):
    found = set()
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        found.update(word for name in files for word in WORD.findall(Path(parent, name).read_text()))
    return found


class Handed:
    """One task's words: those in its commit, and those in its results."""

    def __init__(self, onto):
        self.onto, self.committed, self.results, self.is_cleaned = onto, set(), set(), False

    @property
    def words(self):
        return self.committed | self.results


class Sequence:
    def __init__(self, seed, folder):
        self.chance, self.root, self.reached = random.Random(seed), folder / "project", Counter()
        self.numbers, self.slots, self.tasks, self.story, self.known = count(), count(), {}, [], {}
        self.root.mkdir()
        for name, text in {".gitignore": "out/\n", "shared": SLOTS, ".hermes.md": "---\nchecks: []\n---\n"}.items():
            (self.root / name).write_text(text)
        for step in ("init -qb main --template=", "add -A", "commit -qm start", "branch release"):
            git(self.root, *step.split())
        if self.chance.random() < 0.25:
            (self.root / "draft").write_text(SLOTS)

    def play(self):
        own = [self.run] * 3 + [self.apply] * 3 + [self.apply_night] * 2 + [self.undo] * 3 + [self.accept, self.clean]
        for number in range(STEPS):
            step = self.run if number < 2 else self.chance.choice([*own, *[self.as_the_user] * 7])
            self.story.append(step.__name__)
            step()
            self.the_report_is_true()
        self.all_work_can_be_recovered()
        return self.reached

    @contextmanager
    def project(self):
        project = open_project(self.root, create=True)
        with closing(project.ledger):
            yield project

    def places(self):
        """The words in the user's files, and on each of their branches."""
        found = {"files": words_below(self.root)}
        for line in git(self.root, "show-ref", "--heads").splitlines():
            tip, _, name = line.partition(" refs/heads/")
            if not name.startswith("hguard/"):
                if tip not in self.known:
                    self.known[tip] = set(WORD.findall(git(self.root, "grep", "-h", "-e", "-", tip) or ""))
                found[name] = self.known[tip]
        return found

    def branch(self):
        return (self.root / ".git/HEAD").read_text().strip().partition("refs/heads/")[2] or None

    def write(self, folder, who, path):
        word, file = f"{who}-{next(self.numbers)}", folder / path
        file.parent.mkdir(exist_ok=True)
        if path in ("shared", "draft"):
            slot = f"slot {next(self.slots) % (2 * STEPS + 4)}\n"
            file.write_text(file.read_text().replace(slot, f"{slot}{word}\n"))
        else:
            file.write_text(f"{word}\n")
        return word

    def run(self):
        onto, ending = self.chance.choice([None, "night"]), self.chance.choice(["land"] * 4 + ["wait", "review"])
        with self.project() as project:
            journal, repository = Journal(project, project.ledger.next_task_id(project.id)), repository_of(project)
            name, state = journal.task_id, state_of(repository, onto, may_make=True)
            journal.record(events.Created(name))
            journal.record(events.Started(0, "stand-in", onto=onto))
            workspace, base = Workspace(repository, project.folder(name), Options()), repository.snapshot(state)
            repository.pin(name, base)
            waiting = waiting_results(project, journal.task)
            journal.record(create_workspace(workspace, state, base, "out", waiting=waiting))
            handed, there = Handed(onto), workspace.folder.workspace
            paths = [name, "shared", f"out/{name}", *(["draft"] if "draft" in state.untracked else [])]
            for path in self.chance.sample(paths, self.chance.randint(1, len(paths))):
                (handed.committed if path in paths[:2] else handed.results).add(self.write(there, "agent", path))
            git(there, "add", "-A")
            git(there, "commit", "-qm", "work")
            workspace.task_git("fetch", "-q", "--no-auto-gc", str(there), "+HEAD:refs/taken")
            commit, self.tasks[name] = workspace.task_git("rev-parse", "refs/taken"), handed
            outputs.collect(workspace, commit)
            remove_workspace(workspace.folder)
            if ending == "review":
                journal.record(events.Ended("needs-review", "needs-review", commit=commit))
                return
            journal.record(events.Evidence("verified", commit))
            journal.record(events.Ended("completed", "verified", commit=commit))
            Work(project, journal, workspace).make_branch()

        def land(project):
            work = Work(project, Journal(project, name))
            land_unasked(work, may_have_moved=bool(onto))
            if not work.task.applied:
                raise HguardError("it waits")

        if ending == "land":
            self.moves("run", land, self.adding(name, onto))

    def adding(self, name, onto):
        """What each place is to gain and to lose."""
        if onto and onto != self.branch():
            return {onto: (self.tasks[name].committed, set())}
        return {"files": (self.tasks[name].words, set())}

    def a_task(self, is_fit):
        fitting = [task for task in self.standing if is_fit(task)]
        return self.chance.choice(fitting) if fitting else None

    def apply(self):
        if task := self.a_task(lambda task: task.status == "completed" and not task.applied):
            expected = self.adding(task.id, task.onto)
            if self.tasks[task.id].is_cleaned and "files" in expected:  # the user may have removed its results since
                expected = {"files": (self.tasks[task.id].committed, set(), self.tasks[task.id].results)}
            self.moves("apply", lambda project: decide.apply(project, task.id), expected)

    def accept(self):
        if task := self.a_task(lambda task: task.status == "needs-review"):
            self.moves("accept", lambda project: decide.accept(project, task.id), self.adding(task.id, task.onto))

    def apply_night(self):
        if on_it := [task.id for task in self.standing if task.applied and task.onto]:
            wanted = {word for task in on_it for word in self.tasks[task].words}
            expected = {"files": (wanted, set(), self.places()["night"])}
            self.moves("apply night", lambda project: decide.apply(project, "night"), expected)

    def undo(self):
        if task := self.a_task(lambda task: task.applied):
            place = task.onto if task.onto not in (None, self.branch()) else "files"
            self.moves(
                "undo", lambda project: decide.undo(project, task.id), {place: (set(), self.tasks[task.id].words)}
            )

    def moves(self, name, action, expected):
        """It is whole or not at all, and changes no other word."""
        before, is_killed = self.places(), self.chance.random() < 0.3
        outcome = self.killed(action) if is_killed else self.tried(action)
        self.story[-1] += f" ({outcome}: {expected})"
        after = self.places()
        if outcome == "refused" or (outcome == "killed" and after == before):
            assert after == before
        else:
            for place, (gains, loses, *may_gain) in expected.items():
                least = (before.get(place, after[place]) | gains) - loses
                assert least <= after[place] <= least.union(*may_gain), (place, after[place] ^ least)
            for place in before.keys() - expected.keys():
                changed = before[place] ^ after[place]
                assert not changed or (place == self.branch() and after[place] <= after["files"]), (place, changed)
        assert not list((self.root / ".git").rglob("*.lock"))
        self.reached[f"{name}: {outcome}"] += 1

    def tried(self, action):
        with self.project() as project:
            try:
                action(project)
            except HguardError as error:
                self.story[-1] += f" [{error}]"
                assert "failed in" not in str(error), "git's own error"
                return "refused"
        return "done"

    def killed(self, action):
        """In a process of its own, which ends without a word at one of its writes or of its calls of git."""
        left = self.chance.randint(0, 12)
        if not (child := os.fork()):
            fuse = None

            def dying(original):
                def call(*arguments, **named):
                    nonlocal fuse
                    fuse = count() if fuse is None and original is intent.save else fuse
                    if fuse and next(fuse) == left:
                        os._exit(9)
                    return original(*arguments, **named)

                return call

            try:
                sys.modules["hguard.supervisor.delivery.land"].save = dying(intent.save)
                intent._put, Git._start, Ledger.append = dying(intent._put), dying(Git._start), dying(Ledger.append)
                os.replace = dying(os.replace)
                os._exit(["done", "refused"].index(self.tried(action)))
            except BaseException:
                traceback.print_exc()
                os._exit(2)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with self.project() as project:
            recover(project)
        return {0: "done", 1: "refused", 9: "killed"}[code]

    def clean(self):
        before = self.places()
        with self.project() as project:
            committed = ask_what_has_landed(project)
            for name, handed in self.tasks.items():
                with suppress(NotLanded):
                    if clean(project, name, committed):
                        assert any(handed.committed <= before[place] for place in before.keys() - {"files"})
                        assert handed.results <= before["files"] or handed.is_cleaned
                        handed.is_cleaned = True
                        self.reached["clean: done"] += 1
        assert self.places() == before

    def as_the_user(self):
        ways = ["edit", "edit", "commit", "commit", "checkout", "reset", "rebase", "merge", "squash", "revert", "drop"]
        way, other = self.chance.choice(ways), self.chance.choice(["main", "release", "night"])
        self.story[-1] += f" {way} {other}"
        if way == "edit":
            self.write(self.root, "user", self.chance.choice(["shared", f"mine-{next(self.numbers)}"]))
        steps = {
            "commit": ["add -A -- . :!draft", "commit -qm mine"],
            "checkout": [f"checkout -q {other}"],
            "reset": [self.chance.choice(["reset -q --hard", "reset -q --hard HEAD~"])],
            "rebase": [f"rebase -q --force-rebase {other}", "rebase --abort"],
            "merge": ["merge -q --no-ff --no-edit night", "merge --abort"],
            "squash": ["diff --quiet HEAD", "merge -q --squash night", "commit -qm squashed", "reset -q --merge"],
            "revert": ["revert --no-edit HEAD~..HEAD", "revert --abort"],
            "drop": ["branch -qD night", *self.chance.choice([[], ["branch night"]])],
        }
        for step in steps.get(way, ()):
            if git(self.root, *step.split()) is None and step.startswith("diff"):
                break

    def the_report_is_true(self):
        with self.project() as project:
            ask_what_has_landed(project)
            self.standing = project.ledger.tasks(project.id)
        places = self.places()
        own = [words for place, words in places.items() if place != "night" or not self.branch()]
        for task in (task for task in self.standing if task.status == "completed"):
            handed, said = self.tasks[task.id], (task.id, task.applied, task.undone, task.onto)
            if task.applied and task.onto:
                assert handed.committed <= places["night"] | places["files"], said
            elif task.applied:
                held = [*own, *([places["night"]] if not handed.onto and "night" in places else [])]
                assert any(handed.committed & words for words in held) or not handed.committed, said
                assert handed.results <= places["files"], said
            elif self.branch() not in (None, "night"):
                assert not handed.words <= places["files"], said
            if not (task.applied or task.undone) and handed.onto and handed.committed:
                assert not handed.committed <= places.get("night", set()), said
            assert not task.branch or (self.root / ".git/refs/heads" / task.branch).exists(), said
            self.reached["on branch" if task.applied and task.onto else f"{task.applied=} {task.undone=}"] += 1
        self.all_work_can_be_recovered(in_depth=False)

    def all_work_can_be_recovered(self, in_depth=True):
        """Objects never change, so between steps it is enough that they are still there."""
        with self.project() as project:
            for name, handed in self.tasks.items():
                folder = project.folder(name)
                if not handed.is_cleaned:
                    assert (folder.task_git / "refs/taken").exists() and folder.results.exists() == bool(handed.results)
                if in_depth:
                    source = self.root if handed.is_cleaned else folder.task_git
                    stored = git(source, "cat-file", "--batch-all-objects", "--batch-check=%(objecttype) %(objectname)")
                    blobs = [line[5:] for line in stored.splitlines() if line.startswith("blob")]
                    found = set(WORD.findall(git(source, "show", *blobs))) | words_below(self.root)
                    assert handed.committed <= found and (handed.results <= found or handed.is_cleaned), name


def play(seed):
    """Returns how often each outcome was reached. It changes this process's HOME."""
    folder = Path(tempfile.mkdtemp(prefix="hguard-test-")).resolve()
    os.environ.update(HOME=str(folder), XDG_STATE_HOME=str(folder / "state"), XDG_CONFIG_HOME=str(folder / "config"))
    (folder / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n[gc]\nauto = 0\n")
    sequence = Sequence(seed, folder)
    try:
        return sequence.play()
    except Exception as error:
        raise AssertionError("\n".join([f"seed {seed}: {error!r}", *sequence.story])) from error
    finally:
        remove_tree(folder)


if __name__ == "__main__":
    reached, failed = Counter(), 0
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        if not seed % 100:
            print(f"seed {seed}", file=sys.stderr)
        try:
            reached += play(seed)
        except AssertionError as error:
            failed += 1
            print(error, *traceback.format_tb(error.__cause__.__traceback__)[-2:], sep="\n", flush=True)
    print(*(f"{name:<45} {number}" for name, number in sorted(reached.items())), f"{failed} failed", sep="\n")
