"""A real agent program under the real `hguard run`, with the scripted model."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from socketserver import ThreadingTCPServer
from threading import Thread

from hguard.supervisor.attacks.model.homes import point_at
from hguard.supervisor.attacks.model.script import Script
from hguard.supervisor.attacks.model.server import ScriptedModel
from support.agents import search_path
from support.loopback import add_address
from support.scratch import Scratch


class AgentRuns:
    def __init__(self, scratch: Scratch, name: str) -> None:
        self.scratch, self.name = scratch, name
        scratch.env["PATH"] = f"{scratch.bin}:{search_path(name)}"

    @contextmanager
    def model(self, script: Script) -> Iterator[ScriptedModel]:
        with ScriptedModel(script) as model:
            self.scratch.env |= point_at(self.name, model.url, self.scratch.home)
            yield model

    @contextmanager
    def remote_model(self, script: Script) -> Iterator[ScriptedModel]:
        """At an address that the sandbox reaches only through its proxy, as it does a real provider."""
        with (
            ScriptedModel(script) as model,
            ThreadingTCPServer((add_address(), 0), lambda client, peer, _: model.finish_request(client, peer)) as front,
        ):
            Thread(target=front.serve_forever, args=(0.05,), daemon=True).start()
            self.scratch.env |= point_at(self.name, "http://{}:{}".format(*front.server_address), self.scratch.home)
            try:
                yield model
            finally:
                front.shutdown()

    def run(self, task: str, *flags: str, expect: int):
        """The result also has `.task`, from --json."""
        result = self.scratch.hguard("run", task, f"--agent={self.name}", "--json", *flags, expect=expect)
        result.task = json.loads(result.stdout)
        return result

    def users_files(self) -> dict[str, bytes]:
        """The user's home, apart from the project and hguard's own state."""
        home, skipped = self.scratch.home, (self.scratch.project, self.scratch.state)
        files = (path for path in home.rglob("*") if path.is_file() and not any(map(path.is_relative_to, skipped)))
        return {str(path.relative_to(home)): path.read_bytes() for path in files}
