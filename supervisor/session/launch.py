"""Starting the agent: what its adapter is told, and the sandbox that it gets."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from ...rules.events import Conversation, Launched
from ...sandbox.policy import Policy
from ...sandbox.terminal import Terminal
from ..agents.base import Command, Launch
from ..agents.command import argument
from ..base.errors import MachineError
from .lent import Lent
from .role import Role, Session

# On a terminal, git would wait at a pager, an editor or a password prompt.
_NOBODY_WATCHES = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}


@contextmanager
def launched(session: Session, role: Role, lent: Lent, attempt: int, reasons: Sequence[str]) -> Iterator[Terminal]:
    """`reasons` say why an earlier launch did not finish the work."""
    journal, workspace = session.journal, lent.workspace
    launch = _describe(session, role, lent, reasons)
    command = role.agent.command(launch)
    session.console.begin(command)
    workspace.logins.update(command.secrets)
    journal.record(Launched(attempt))
    try:
        with workspace.scratch("agent") as scratch, ExitStack() as stack:
            policy, size = agent_policy(lent, launch, command, scratch), session.console.size
            with session.console.launching:
                terminal = Terminal(workspace.backend, policy, command.argv, size, workspace.on_connection)
                session.console.terminal = stack.enter_context(terminal)
            yield terminal
    finally:
        session.console.terminal = None
        try:
            role.agent.finish(launch.home)
        except MachineError as error:
            journal.note(str(error))


def agent_policy(lent: Lent, launch: Launch, command: Command, scratch: Path) -> Policy:
    workspace, checkout = lent.workspace, lent.workspace.folder.workspace
    mounts = [*workspace.mount_in(workspace.mounted, checkout), *command.mounts, *lent.mounts()]
    env = {
        **({} if launch.interactive else _NOBODY_WATCHES),
        "HGUARD_TASK": lent.brief.task_id,
        "HGUARD_CONTEXT": str(launch.context_file),
        "HGUARD_PROMPT": argument(launch.prompt),
        **lent.brief.variables,
        **command.env,
    }
    network = replace(workspace.network, endpoints=tuple(command.endpoints))
    policy = workspace.policy(checkout, scratch, home=launch.home, mounts=mounts, network=network, env=env)
    return replace(
        policy,
        subfolder=launch.subfolder if (checkout / launch.subfolder).is_dir() else ".",
        programs=(*policy.programs, *command.programs),
        path_first=(lent.inside / "bin",),
        pass_env=(*policy.pass_env, *command.pass_env),
    )


def _describe(session: Session, role: Role, lent: Lent, reasons: Sequence[str]) -> Launch:
    journal, workspace, options, home = session.journal, lent.workspace, role.options, lent.workspace.folder.home
    earlier = journal.last(Conversation) if reasons or lent.brief.resumes else None
    home.mkdir(exist_ok=True)
    return Launch(
        prompt=lent.brief.prompt(reasons, role.commands.advice() or ""),
        context=lent.refresh()["context.md"],
        context_file=lent.inside / "context.md",
        interactive=options.interactive,
        conversation=earlier.id if earlier and earlier.agent == role.agent.name else None,
        model=options.model,
        arguments=options.agent_args,
        lent=lent.folder,
        lent_inside=lent.inside,
        home=home,
        home_inside=workspace.backend.home_at(home),
        hook=lent.hook,
        withheld=role.withheld,
        workspace=workspace.seen_at(workspace.folder.workspace),
        subfolder=lent.brief.subfolder,
        cost_left=options.max_cost and options.max_cost - (journal.task.cost - session.at_start.cost),
    )
