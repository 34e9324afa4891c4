import os
from contextlib import closing
from unittest.mock import patch

import pytest

from hguard.rules import events
from hguard.supervisor.reports.view import TaskView
from hguard.supervisor.store.project import Journal, open_project


@pytest.fixture
def project(scratch):
    with patch.dict(os.environ, scratch.env, clear=True):
        opened = open_project(scratch.project, create=True)
        with closing(opened.ledger):
            yield opened


@pytest.fixture
def staged(project):
    """Makes a task with these events, and returns its view."""

    def stage(*bodies, title="the task", **started):
        journal = Journal(project, project.ledger.next_task_id(project.id))
        for body in (events.Created(title), events.Started(0, "script", **started), *bodies):
            journal.record(body)
        return TaskView(project, journal.task)

    return stage
