"""Keeping the keys of one launch outside its sandbox. Only an agent that has a key loads this."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing

from ...rules import incidents
from ...rules.incidents import Budget
from ...rules.keys import Credential
from ...sandbox.files import write_inside
from ...sandbox.network import judgement
from ...sandbox.policy import Connection
from ..agents.base import Command, Launch, ModelCall, ProviderError, Usage
from ..agents.fields import model_urls, parse_with_comments
from ..agents.holdings import variables_matching
from ..keys.proxy import KeyProxy, Observer
from ..keys.ring import Keyring
from ..workspace.workspace import Workspace
from .hints import Hints
from .role import Role, Session


class KeptKeys:
    def __init__(
        self, session: Session, role: Role, workspace: Workspace, credentials: Sequence[Credential], stack: ExitStack
    ) -> None:
        """The placeholders are good until `stack` closes."""
        self._session, self._role, self._stack, self._workspace = session, role, stack, workspace
        passed = variables_matching(role.options.env).values()
        self._ring = stack.enter_context(closing(Keyring(credentials, passed)))

    def hidden_in(self, launch: Launch) -> Launch:
        return launch._replace(placeholders=self._ring.placeholders, local_urls=self._ring.local_urls)

    def serve(self, launch: Launch, command: Command, hints: Hints) -> Command:
        workspace = self._workspace
        self._tend_project_files(launch)
        if not self._ring.routes:
            return command
        if self._role.options.max_tokens or hints.has_cost_limit:
            hints.meter.budget = lambda tokens, cost: self._refusal(hints, tokens, cost)
        hints.sees_every_call = not command.holds
        named = judgement.places(command.endpoints)

        def may_reach(host: str, port: int) -> str | None:
            """The key proxy opens no host that the sandbox's own proxy would keep closed."""
            is_open = (host, port) in named or workspace.network.mode == "host"
            why = None if is_open else judgement.host_refusal(workspace.network, host, port)
            if workspace.on_connection:
                workspace.on_connection(Connection(host, port, not why, why or ""))
            return why

        observer = Observer(
            may_reach,
            is_waiting=lambda is_waiting: hints.tell([ModelCall(is_waiting, is_seen=True)]),
            answered=lambda: hints.tell([Usage(0)]),
            refused=lambda status, headers, body: hints.tell([ProviderError(body, status, headers)]),
            failed=self._session.loop.fail,
        )
        proxy = self._stack.enter_context(closing(KeyProxy(self._ring, hints.meter, observer)))
        env = dict(command.env)
        if workspace.network.mode == "host":  # where the agent has the user's own proxy, which cannot reach ours
            direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
            env |= dict.fromkeys(
                ("no_proxy", "NO_PROXY"), "*" if direct == "*" else f"{direct or 'localhost'},127.0.0.1"
            )
        endpoints = [*command.endpoints, f"http://127.0.0.1:{proxy.port}"]
        return command._replace(env=env, endpoints=endpoints, servers=((proxy.port, proxy.serve),))

    def _tend_project_files(self, launch: Launch) -> None:
        checkout = self._workspace.folder.workspace
        keyed = [route.origin for route in self._ring.routes]
        for name, text, is_users in launch.project_files:
            if is_users and launch.hide(text) != text and os.path.lexists(checkout / name):
                write_inside(checkout, name, launch.hide(text).encode(), 0o600)
            for url in () if is_users else model_urls(parse_with_comments(text)):
                if not any(f"{url}/".startswith(f"{origin}/") for origin in keyed):
                    self._session.journal.note(
                        f"The project's {name} names the endpoint {url}, which gets none of your keys. "
                        "If it should, name it in your own settings too, or use --lend-key."
                    )

    def _refusal(self, hints: Hints, tokens: int, cost: float) -> str | None:
        if ending := hints.without_price():
            return ending.reason
        task, before, options = self._session.journal.task, self._session.at_start, self._role.options
        budget = Budget(tokens=options.max_tokens, cost=options.max_cost)
        spent = incidents.spent(budget, 0, task.tokens - before.tokens + tokens, task.cost - before.cost + cost)
        return spent and spent.detail
