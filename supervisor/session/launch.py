"""Starting the agent: what its adapter is told, the keys that stay outside, and the sandbox that it gets."""

import os
import shlex
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ...rules.events import Conversation, Holds, Launched
from ...rules.services import Service
from ...sandbox.backend import interpreter
from ...sandbox.files import read_inside, remove_tree, write_inside
from ...sandbox.network.judgement import host_refusal, places
from ...sandbox.policy import Connection, Mount, Policy, ServiceError
from ...sandbox.process import Terminal
from ..agents.alone import Alone, Renewal
from ..agents.base import Command, Launch, ModelCall, ProjectFile, ProviderError, Spent, argument
from ..agents.program import variables_matching
from ..base.fields import model_urls, parse_with_comments
from ..keys.meter import Meter
from ..keys.ring import Keyring
from ..settings.options import load_config
from ..workspace.services import presets_among, with_services
from ..workspace.workspace import Workspace
from .brief import Brief
from .hints import Hints
from .role import Role, Session


class Briefing:
    """The read-only folder in which an agent finds its brief and the gate."""

    def __init__(self, workspace: Workspace, brief: Brief, mounted: Sequence[str]) -> None:
        self.workspace, self.brief, self.folder, self.mounted = workspace, brief, workspace.folder.lent, mounted
        self._mount = Mount(self.folder, Path("/run/hguard"))
        self.inside = workspace.backend.seen_at(self._mount)
        self.hook = f"{shlex.quote(str(self.inside / 'bin' / 'hguard'))} hook"
        self._names = workspace.repository.record_files
        self._writing = threading.Lock()
        remove_tree(self.folder)
        write_inside(self.folder, "bin/hguard.py", (Path(__file__).parents[1] / "gate" / "client.py").read_bytes())
        client = shlex.join([str(interpreter()), "-IS", str(self.inside / "bin" / "hguard.py")])
        write_inside(self.folder, "bin/hguard", os.fsencode(f'#!/bin/sh\nexec {client} "$@"\n'), 0o755)

    def refresh(self) -> dict[str, str]:
        """In place: a rename would part a file from its mount, and leave the agent one that it can write."""
        with self._writing:
            texts = self.brief.files()
            whole = {"context.md": "\n".join(filter(None, [texts["context.md"], self.brief.news()]))}
            for name, text in (texts | whole).items():
                with open(os.open(self.folder / name, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
                    file.write(text.encode())
                    file.truncate()
        return texts

    def mounts(self) -> list[Mount]:
        checkout = self.workspace.folder.workspace
        return [self._mount, *(self.workspace.lay_over(checkout, name, self.folder / name) for name in self._names)]

    def replaced_files(self) -> list[str]:
        """Where links stand in for mounts, the agent can put its own file in a link's place. This undoes that."""
        if self.workspace.backend.keeps_paths:
            return []
        files = {name: self.workspace.folder.workspace / name for name in self._names}
        gone = [name for name, file in files.items() if os.path.realpath(file) != str(self.folder / name)]
        replaced = [name for name in gone if os.path.lexists(files[name])]
        if gone:
            self.mounts()
        return replaced


# On a terminal, git would wait at a pager, an editor or a password prompt.
_NOBODY_WATCHES = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}
_NO_COST = "reports no cost here, so --max-cost cannot stop it. Use --max-tokens or --deadline."


@contextmanager
def launched(
    session: Session, role: Role, briefing: Briefing, hints: Hints, attempt: int, reasons: Sequence[str]
) -> Iterator[tuple[Terminal, Renewal | None]]:
    """`reasons` say why an earlier launch did not finish the work."""
    journal, workspace = session.journal, briefing.workspace
    launch = _describe(session, role, briefing, reasons)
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
            renewal = None
            if command.logins:
                by_itself = partial(Alone, workspace.backend, role.options, workspace.folder.scratch)
                mask = workspace.logins.update
                renewal = Renewal(role.agent, launch, command, by_itself, workspace.network, journal.note, mask)
                session.loop.meanwhile(stack.enter_context(closing(renewal)).keep_fresh)
            policy = agent_policy(briefing, launch, command, scratch)
            with session.console.launching:
                terminal = _terminal(session, workspace, policy, command.argv, role.services)
                session.console.terminal = stack.enter_context(terminal)
            yield terminal, renewal
    finally:
        session.console.terminal = None


def _terminal(
    session: Session, workspace: Workspace, policy: Policy, argv: Sequence[str], services: Sequence[Service]
) -> Terminal:
    policy_with, size = with_services(policy, workspace, services), session.console.size
    try:
        return Terminal(workspace.backend, policy_with, argv, size, workspace.on_connection, session.loop.stopping)
    except ServiceError as error:
        if not session.journal.task.worked or len(presets := presets_among(services)) == len(services):
            raise
        # Its own edits may be the cause, and then nobody else can mend it.
        session.journal.note(f"The agent goes on without the project's own services. {error}")
        return _terminal(session, workspace, policy, argv, presets)


def _command(
    session: Session, role: Role, workspace: Workspace, hints: Hints, launch: Launch, stack: ExitStack
) -> tuple[Launch, Command]:
    """With a placeholder for each key, which is good until `stack` closes."""
    credentials = [] if role.options.lend_key else role.agent.credentials(launch)
    ring = stack.enter_context(closing(Keyring(credentials, variables_matching(role.options.env).values())))
    launch = launch._replace(placeholders=ring.placeholders, local_urls=ring.local_urls)
    if workspace.network.mode != "none":
        launch = launch._replace(managed=role.agent.managed_settings(launch))
    command = role.agent.command(launch)
    hints.meter = Meter(session.journal.record, load_config().prices)
    hints.sees_every_call = bool(ring.routes) and not command.holds
    if ring.placeholders:
        _tend_project_files(session, workspace, launch, ring)
    if not ring.routes:
        return launch, command
    from ..keys.proxy import KeyProxy, Observer  # with an HTTP library, which a run without a key need not load

    if role.options.max_tokens or hints.has_cost_limit:
        hints.meter.budget = partial(_over_budget, session, role, hints)
    observer = Observer(
        partial(_why_closed, workspace, places(command.endpoints)),
        is_waiting=lambda is_waiting: hints.tell([ModelCall(is_waiting, is_seen=True)]),
        answered=lambda: hints.tell([Spent(0)]),
        refused=lambda status, headers, body: hints.tell([ProviderError(body, status, headers)]),
        failed=session.loop.fail,
    )
    proxy, env = stack.enter_context(closing(KeyProxy(ring, hints.meter, observer))), dict(command.env)
    if workspace.network.mode == "host":  # where the agent has the user's own proxy, which cannot reach ours
        direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or "localhost"
        env |= dict.fromkeys(("no_proxy", "NO_PROXY"), "*" if direct == "*" else f"{direct},127.0.0.1")
    endpoints = [*command.endpoints, f"http://127.0.0.1:{proxy.port}"]
    return launch, command._replace(env=env, endpoints=endpoints, servers=((proxy.port, proxy.serve),))


def _why_closed(workspace: Workspace, endpoints: Sequence[tuple[str, int]], host: str, port: int) -> str | None:
    """The key proxy opens no host that the sandbox's own proxy would keep closed."""
    is_open = (host, port) in endpoints or workspace.network.mode == "host"
    why = None if is_open else host_refusal(workspace.network, host, port)
    if workspace.on_connection:
        workspace.on_connection(Connection(host, port, not why, why or ""))
    return why


def _over_budget(session: Session, role: Role, hints: Hints, tokens: int, cost: float) -> str | None:
    task = session.journal.task
    ending = hints.without_price() or session.over_budget(role.options, task.tokens + tokens, task.cost + cost)
    return ending and ending.reason


def _tend_project_files(session: Session, workspace: Workspace, launch: Launch, ring: Keyring) -> None:
    checkout = workspace.folder.workspace
    for name, text, is_users in launch.project_files:
        if is_users and launch.hide(text) != text and os.path.lexists(checkout / name):
            write_inside(checkout, name, launch.hide(text).encode(), 0o600)
        for url in () if is_users else model_urls(parse_with_comments(text)):
            if not any(f"{url}/".startswith(f"{route.origin}/") for route in ring.routes):
                session.journal.note(
                    f"The project's {name} names the endpoint {url}, which gets none of your keys. "
                    "If it should, name it in your own settings too, or use --lend-key."
                )


def agent_policy(briefing: Briefing, launch: Launch, command: Command, scratch: Path) -> Policy:
    workspace, checkout = briefing.workspace, briefing.workspace.folder.workspace
    mounts = [*workspace.mount_in(briefing.mounted, checkout), *command.mounts, *briefing.mounts()]
    env = {
        **({} if launch.interactive else _NOBODY_WATCHES),
        "HGUARD_TASK": briefing.brief.task_id,
        "HGUARD_CONTEXT": str(briefing.inside / "context.md"),
        "HGUARD_PROMPT": argument(launch.prompt),
        **briefing.brief.variables,
        **command.env,
    }
    network = replace(workspace.network, endpoints=tuple(command.endpoints), servers=command.servers)
    policy = workspace.policy(checkout, scratch, home=launch.home, mounts=mounts, network=network, env=env)
    return replace(
        policy,
        subfolder=launch.subfolder if (checkout / launch.subfolder).is_dir() else ".",
        programs=(*policy.programs, *command.programs),
        path_first=(briefing.inside / "bin",),
        pass_env=(*policy.pass_env, *command.pass_env),
    )


def _describe(session: Session, role: Role, briefing: Briefing, reasons: Sequence[str]) -> Launch:
    journal, workspace, options = session.journal, briefing.workspace, role.options
    earlier = journal.last(Conversation) if reasons or briefing.brief.resumes else None
    home, subfolder = workspace.folder.home, briefing.brief.subfolder
    home.mkdir(exist_ok=True)
    # From the user's project, since the agent can write those in the workspace.
    names = (os.path.normpath(f"{at}/{name}") for at in (".", subfolder) for name in role.agent.project_files)
    found = {name: data for name in names if (data := read_inside(workspace.repository.root, name, 1 << 20))}
    ignored = workspace.repository.ignored_among(list(found)) if found else ()
    files = [ProjectFile(name, data.decode("utf-8-sig", "replace"), name in ignored) for name, data in found.items()]
    return Launch(
        prompt=briefing.brief.prompt(reasons, role.commands.advice() or ""),
        context=briefing.refresh()["context.md"],
        news=briefing.brief.news(),
        interactive=options.interactive,
        conversation=earlier.id if earlier and earlier.agent == role.agent.name else None,
        model=options.model,
        arguments=options.agent_args,
        lent=briefing.folder,
        lent_inside=briefing.inside,
        home=home,
        home_inside=workspace.backend.home_at(home),
        hook=briefing.hook,
        withheld=role.withheld,
        workspace=workspace.seen_at(workspace.folder.workspace),
        subfolder=subfolder,
        cost_left=options.max_cost and options.max_cost - (journal.task.cost - session.at_start.cost),
        project_files=files,
    )
