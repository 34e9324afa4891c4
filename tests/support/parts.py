"""The supervisor's parts for one task, made in this process. Tests call no constructor of theirs but here."""

import os
from contextlib import ExitStack, closing
from functools import cached_property
from types import SimpleNamespace

from hguard.rules import events
from hguard.supervisor.agents.registry import choose_agent
from hguard.supervisor.alerts.courier import Alarm, Courier
from hguard.supervisor.alerts.settings import Alerting
from hguard.supervisor.base.masking import Masker
from hguard.supervisor.delivery.work import Work
from hguard.supervisor.gate.gate import Gate
from hguard.supervisor.session.agent import run_agent
from hguard.supervisor.session.brief import Brief
from hguard.supervisor.session.console import Console, View
from hguard.supervisor.session.loop import Loop
from hguard.supervisor.session.maker_commands import MakerCommands
from hguard.supervisor.session.role import Role, Session
from hguard.supervisor.settings.options import Options
from hguard.supervisor.settings.rulebook import read_rulebook
from hguard.supervisor.store.project import Journal, open_project
from hguard.supervisor.verifier.runner import Runner
from hguard.supervisor.verifier.verify import Verifier
from hguard.supervisor.workspace.checkout import create_workspace
from hguard.supervisor.workspace.repository import repository_of
from hguard.supervisor.workspace.workspace import Workspace
from support.scratch import COMMIT

STEPS = ["plan", "execute", "verify", "complete"]
SECRET = "decoy-secret-value"


class Parts:
    """A task that has just started in the scratch's project. Each part is made when it is first asked for."""

    def __init__(self, scratch, **options):
        self.scratch, self.options, self.stack = scratch, Options(**{"stall_after": 600, **options}), ExitStack()
        self.project = open_project(scratch.project, create=True)
        self.stack.callback(self.project.ledger.close)
        self.masker = Masker([SECRET])
        self.journal = Journal(self.project, self.project.ledger.next_task_id(self.project.id), self.masker.text)
        self.folder = self.project.folder(self.journal.task_id)
        self.folder.root.mkdir(parents=True)
        self.errors = []  # that the gate has met
        self.journal.record(events.Created("the task", "the task", STEPS))
        self.start()

    def start(self):
        self.journal.record(events.Started(os.getpid(), "command", steps=STEPS, attempts=1))

    def advance(self):
        for step in STEPS[:-1]:
            self.journal.record(events.Advanced(step))
        return self

    @cached_property
    def alarm(self):
        return Alarm(self.project, self.journal, Courier(self.project.ledger, Alerting()))

    @cached_property
    def loop(self):
        loop = Loop(self.journal, self.folder.lock, self.options.deadline, self.project.ledger.newest_event_id())
        self.stack.enter_context(loop.running())
        return loop

    @cached_property
    def workspace(self):
        repository = repository_of(self.project)
        state = repository.state()
        workspace, base = Workspace(repository, self.folder, self.options, state.ignored), repository.snapshot(state)
        workspace.repository.pin(self.journal.task_id, base)
        self.journal.record(create_workspace(workspace, state, base, "."))
        return workspace

    @cached_property
    def runner(self):
        return Runner(self.workspace, read_rulebook(self.project.root), self.journal, self.loop.stopping)

    @cached_property
    def verifier(self):
        verifier = Verifier(self.journal, self.runner)
        verifier.prepare(self.journal.task.base)
        return verifier

    def handed_in(self, judged=None):
        return Work(self.project, self.journal, self.workspace, judged)

    def work(self, script):
        """Do in the workspace what an agent would, and commit it. Returns the commit."""
        return self.scratch.sh(f"{script}; {COMMIT}; git rev-parse HEAD", cwd=self.workspace.folder.workspace)

    def commands(self, verify=None):
        commands = MakerCommands(self.project, self.journal, self.alarm, None if verify else self.verifier)
        commands.judge = verify or commands.judge
        return commands

    def done(self, verify=None):
        return self.commands(verify).done

    def gate(self, verify):
        commands = self.commands(verify)
        loop = SimpleNamespace(time_left=lambda: 3600, wake=bool, fail=self.errors.append)
        return Gate(self.journal, commands, lambda payload, advice: payload.decode().upper(), loop)

    @cached_property
    def session(self):
        console = Console(self.loop, self.folder, View(), self.masker)
        self.stack.enter_context(closing(console.recorder))
        return Session(self.journal, self.alarm, self.loop, console, self.journal.task)

    def run_agent(self, script, commands):
        role = Role(choose_agent(None, ["bash", "-c", script], {}), commands, self.options, ())
        files = dict.fromkeys(("SOUL.md", ".hermes.md", "STATE.md", "context.md"), "the role's own text\n")
        return run_agent(self.session, role, self.workspace, Brief(self.journal.task_id, "the job", lambda: files))
