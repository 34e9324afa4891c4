"""Starting the agent: what its adapter is told, and the sandbox that it gets."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ...rules.events import Conversation, Holds, Launched
from ...rules.keys import is_key
from ...sandbox.files import read_inside
from ...sandbox.policy import Policy
from ...sandbox.terminal import Terminal
from ..agents.alone import alone
from ..agents.base import Command, Launch, ProjectFile
from ..agents.command import argument
from ..agents.renewal import Renewal
from ..keys.meter import Meter
from ..settings.config import load_config
from ..workspace.workspace import Workspace
from .hints import Hints
from .lent import Lent
from .role import Role, Session

# On a terminal, git would wait at a pager, an editor or a password prompt.
_NOBODY_WATCHES = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}
_NO_COST = "reports no cost here, so --max-cost cannot stop it. Use --max-tokens or --deadline."


@contextmanager
def launched(
    session: Session, role: Role, lent: Lent, hints: Hints, attempt: int, reasons: Sequence[str]
) -> Iterator[tuple[Terminal, Renewal | None]]:
    """`reasons` say why an earlier launch did not finish the work."""
    journal, workspace = session.journal, lent.workspace
    launch = _describe(session, role, lent, reasons)
    try:
        with workspace.scratch("agent") as scratch, ExitStack() as stack:
            launch, command = _command(session, role, workspace, hints, launch, stack)
            session.console.begin(command)
            workspace.logins.update(command.secrets)
            if not set(command.holds) <= set(journal.task.holds):
                journal.record(Holds(list(command.holds)))
            if attempt == 1 and hints.has_cost_limit and not (command.servers or role.agent.has_hooks):
                journal.note(f"{role.agent.name} {_NO_COST}")
            journal.record(Launched(attempt))
            if renewal := _renewal(session, role, workspace, launch, command) if command.logins else None:
                session.loop.meanwhile(stack.enter_context(closing(renewal)).keep_fresh)
            policy, size = agent_policy(lent, launch, command, scratch), session.console.size
            with session.console.launching:
                terminal = Terminal(workspace.backend, policy, command.argv, size, workspace.on_connection)
                session.console.terminal = stack.enter_context(terminal)
            yield terminal, renewal
    finally:
        session.console.terminal = None


def _command(
    session: Session, role: Role, workspace: Workspace, hints: Hints, launch: Launch, stack: ExitStack
) -> tuple[Launch, Command]:
    hints.meter = Meter(session.journal.record, load_config().prices)
    hints.sees_every_call = False
    credentials = [] if role.options.lend_key else role.agent.credentials(launch)
    if not any(is_key(credential.key.strip()) for credential in credentials):
        return launch, role.agent.command(launch)
    from .keys import KeptKeys  # with an HTTP library, which a run without a key need not load

    keys = KeptKeys(session, role, workspace, credentials, stack)
    launch = keys.hidden_in(launch)
    if workspace.network.mode != "none":
        launch = launch._replace(managed=role.agent.managed_settings(launch))
    return launch, keys.serve(launch, role.agent.command(launch), hints)


def _renewal(session: Session, role: Role, workspace: Workspace, launch: Launch, command: Command) -> Renewal:
    by_itself = partial(alone, workspace.backend, role.options, workspace.folder.scratch)
    note, mask = session.journal.note, workspace.logins.update
    return Renewal(role.agent, launch, command, by_itself, workspace.network, note, mask)


def _project_files(workspace: Workspace, names: Sequence[str], subfolder: str) -> list[ProjectFile]:
    """From the user's project, since the agent can write those in the workspace."""
    repository = workspace.repository
    paths = dict.fromkeys(os.path.normpath(f"{folder}/{name}") for folder in (".", subfolder) for name in names)
    found = {path: data for path in paths if (data := read_inside(repository.root, path, 1 << 20))}
    ignored = repository.ignored_among(list(found)) if found else ()
    return [ProjectFile(path, data.decode("utf-8-sig", "replace"), path in ignored) for path, data in found.items()]


def agent_policy(lent: Lent, launch: Launch, command: Command, scratch: Path) -> Policy:
    workspace, checkout = lent.workspace, lent.workspace.folder.workspace
    mounts = [*workspace.mount_in(workspace.mounted, checkout), *command.mounts, *lent.mounts()]
    env = {
        **({} if launch.interactive else _NOBODY_WATCHES),
        "HGUARD_TASK": lent.brief.task_id,
        "HGUARD_CONTEXT": str(lent.inside / "context.md"),
        "HGUARD_PROMPT": argument(launch.prompt),
        **lent.brief.variables,
        **command.env,
    }
    network = replace(workspace.network, endpoints=tuple(command.endpoints), servers=command.servers)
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
        news=lent.brief.news(),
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
        project_files=_project_files(workspace, role.agent.project_files, lent.brief.subfolder),
    )
