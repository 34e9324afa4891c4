"""Starting the agent: what its adapter is told, and the sandbox that it gets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ...sandbox.policy import Policy
from ...sandbox.terminal import Terminal
from ..agents.base import Command, Launch
from ..agents.command import argument
from ..base.errors import MachineError
from ..store.journal import Journal
from .briefing import Briefing, prompt
from .console import Console
from .order import Order
from .site import Site

# On a terminal, git would wait at a pager, an editor or a password prompt.
_NOBODY_WATCHES = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}


class Launcher:
    def __init__(self, order: Order, journal: Journal, site: Site, briefing: Briefing, console: Console) -> None:
        self._order, self._journal, self._site, self._briefing, self._console = order, journal, site, briefing, console
        self._cost_before = journal.task.cost

    @contextmanager
    def launched(self, attempt: int, reasons: Sequence[str], advice: str) -> Iterator[Terminal]:
        """`reasons` say why an earlier launch did not finish the task."""
        journal, agent = self._journal, self._order.agent
        launch = self._describe(reasons, advice)
        command = agent.command(launch)
        journal.masker.add(command.secrets)
        journal.record("launched", attempt=attempt)
        self._console.begin(command.first_input)
        try:
            with self._site.confinement.scratch("agent") as scratch:
                policy, size = self._policy(launch, command, scratch), self._console.size
                with Terminal(self._order.backend, policy, command.argv, size, self._site.connected) as terminal:
                    yield terminal
        finally:
            try:
                agent.finish(journal.folder.home)
            except MachineError as error:
                journal.record("note", text=str(error))

    def _describe(self, reasons: Sequence[str], advice: str) -> Launch:
        journal, order, briefing, options = self._journal, self._order, self._briefing, self._order.options
        earlier = journal.last("conversation") if reasons else None
        journal.folder.home.mkdir(exist_ok=True)
        return Launch(
            prompt=prompt(journal.task_id, order.text, reasons, advice),
            context=briefing.context(),
            context_file=briefing.inside / "context.md",
            interactive=options.interactive,
            conversation=earlier.data["id"] if earlier and earlier.data["agent"] == order.agent.name else None,
            model=options.model,
            arguments=options.agent_args,
            lent=briefing.folder,
            lent_inside=briefing.inside,
            home=journal.folder.home,
            home_inside=order.backend.home_at(journal.folder.home),
            hook=briefing.hook,
            withheld=order.alerting.secrets,
            workspace=self._site.confinement.seen_at(journal.folder.workspace),
            subfolder=order.subfolder,
            cost_left=options.max_cost and options.max_cost - (journal.task.cost - self._cost_before),
        )

    def _policy(self, launch: Launch, command: Command, scratch: Path) -> Policy:
        confinement, workspace, subfolder = (
            self._site.confinement,
            self._journal.folder.workspace,
            self._order.subfolder,
        )
        mounts = [*confinement.mount_in(self._site.base.mounted, workspace), *command.mounts, *self._briefing.mounts()]
        env = {
            **({} if launch.interactive else _NOBODY_WATCHES),
            "HGUARD_TASK": self._journal.task_id,
            "HGUARD_CONTEXT": str(launch.context_file),
            "HGUARD_PROMPT": argument(launch.prompt),
            **command.env,
        }
        network = replace(confinement.network, endpoints=tuple(command.endpoints))
        policy = confinement.policy(workspace, scratch, home=launch.home, mounts=mounts, network=network, env=env)
        return replace(
            policy,
            subfolder=subfolder if (workspace / subfolder).is_dir() else ".",
            programs=(*policy.programs, *command.programs),
            path_first=(self._briefing.inside / "bin",),
            pass_env=(*policy.pass_env, *command.pass_env),
        )
