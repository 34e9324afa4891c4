"""A real queue and ledger, in this process, with a stand-in for each session."""

import itertools
from contextlib import ExitStack
from unittest.mock import patch

from hguard.rules import events
from hguard.rules.schedule import QueueLimits
from hguard.rules.task import task_number
from hguard.supervisor.base.files import locked
from hguard.supervisor.settings.options import Options
from hguard.supervisor.store.project import Journal, open_project
from hguard.supervisor.tasks.queue import Orders, Queue

_PIDS = itertools.count(1)


def complete(journal):
    journal.record(events.Ended("completed", "verified", None, "c" * 40, "did it"))
    journal.record(events.Applied("fast-forwarded"))


def fail(journal):
    journal.record(events.Ended("incomplete", reason="no luck"))


def ask(journal):
    if journal.last(events.Message):
        return complete(journal)
    journal.record(events.Asked("Which?"))
    return journal.record(events.Ended("needs-review", reason="it asks"))


def hold(journal):
    journal.record(events.Ended("needs-review", "needs-review", "partial", "d" * 40, "half"))


class StandIn:
    """Records what a session would. `acts` has a function for each text whose task does not simply complete."""

    def __init__(self, folder):
        self.project, self.file = open_project(folder, create=True), folder / "tasks.md"
        self.acts, self.jobs, self.started, self.notices, self.now = {}, [], [], [], 0.0
        self.clock = lambda: self.now

    def write(self, *lines):
        self.file.write_text("".join(f"- {line if line.startswith('[') else '[ ] ' + line}\n" for line in lines))

    def start(self, job):
        return _Session(self, job)

    def queue(self, jobs=1, **limits):
        orders = Orders(self.file, Options(), self.project.root, jobs, QueueLimits(**limits))
        queue = Queue(self.project, orders, self.start, lambda: self.clock())
        queue.on_notice = self.notices.append
        return queue

    def run(self, jobs=1, **limits):
        self.started.clear()
        with patch("hguard.supervisor.tasks.queue._TICK", 0):
            self.queue(jobs, **limits).run()
        return self.started


class _Session:
    def __init__(self, stand_in, job):
        self._stand_in, self._job, self.pid = stand_in, job, next(_PIDS)

    def poll(self):
        """The whole session takes place when the queue first looks at it."""
        stand_in, job, project = self._stand_in, self._job, self._stand_in.project
        with ExitStack() as stack:
            with project.ledger.transaction():
                is_new = task_number(job.text) is None
                journal = Journal(project, project.ledger.next_task_id(project.id) if is_new else job.text)
                stack.enter_context(locked(project.folder(journal.task_id).lock))
                if is_new:
                    journal.record(events.Created(job.text, job.text, [], job.queue))
                    journal.record(events.Follows(list(job.after)))
                journal.record(events.Started(self.pid, "stand-in"))
            stand_in.jobs.append(job)
            stand_in.started.append(title := journal.task.title)
            stand_in.acts.get(title, complete)(journal)
        return 0

    def stop(self):
        pass

    finish = wait = stop
