"""A real agent program under the real `hguard run`, with the scripted model."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from socketserver import ThreadingTCPServer
from threading import Thread

from hguard.supervisor.attacks.model import DUMMY_KEY, INPUT_TOKENS, OUTPUT_TOKENS, Call, ModelScript, Say, point_at
from support.agents import TOOLS, search_path
from support.loopback import add_address
from support.model import ScriptedModel
from support.providers import certificate, company_proxy
from support.scratch import Scratch

# Each agent as most people set it up: a key, wherever its own login command puts it, and no endpoint.
_AT_ITS_VENDOR = {
    "hermes": (
        "openrouter.ai",
        {
            ".hermes/.env": f"OPENROUTER_API_KEY={DUMMY_KEY}\n",
            ".hermes/config.yaml": "model: {provider: openrouter, context_length: 200000}\ntoolsets: [terminal]\n",
            ".hermes/.no-bundled-skills": "",
        },
    ),
    "claude": ("api.anthropic.com", {".claude.json": {"hasCompletedOnboarding": True, "primaryApiKey": DUMMY_KEY}}),
    "codex": ("api.openai.com", {".codex/auth.json": {"auth_mode": "apikey", "OPENAI_API_KEY": DUMMY_KEY}}),
    "opencode": (
        "api.anthropic.com",
        {".local/share/opencode/auth.json": {"anthropic": {"type": "api", "key": DUMMY_KEY}}},
    ),
    "gemini": ("generativelanguage.googleapis.com", {".gemini/.env": f"GEMINI_API_KEY={DUMMY_KEY}\n"}),
}


class CountingModel(ScriptedModel):
    tokens = 0  # that its replies have claimed, those outside the script too

    def answer(self, request):
        reply = super().answer(request)
        self.tokens += (INPUT_TOKENS + OUTPUT_TOKENS) * isinstance(reply, Call | Say)
        return reply


class AgentRuns:
    def __init__(self, scratch: Scratch, name: str) -> None:
        self.scratch, self.name = scratch, name
        scratch.env["PATH"] = f"{scratch.bin}:{search_path(name)}"

    def sharing_versions(self) -> AgentRuns:
        """Asking for its version is one more start of the program, so tests share the answer as a user's runs do."""
        (versions := TOOLS / "versions").mkdir(exist_ok=True)
        self.scratch.state.mkdir(0o700, parents=True)
        (self.scratch.state / "versions").symlink_to(versions.resolve())
        return self

    @contextmanager
    def model(self, script: ModelScript) -> Iterator[ScriptedModel]:
        with CountingModel(script) as model:
            self.scratch.env |= point_at(self.name, model.url, self.scratch.home)
            yield model

    @contextmanager
    def remote_model(self, script: ModelScript) -> Iterator[ScriptedModel]:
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

    @contextmanager
    def vendors_model(self, script: ModelScript) -> Iterator[ScriptedModel]:
        """Under the vendor's name, behind a proxy on loopback that stands for the user's and answers for that name."""
        host, files = _AT_ITS_VENDOR[self.name]
        texts = {name: text if isinstance(text, str) else json.dumps(text) for name, text in files.items()}
        self.scratch.write(texts, self.scratch.home)
        authority, context = certificate(self.scratch.home / "certificates", host)
        with CountingModel(script) as model, company_proxy(context, model) as proxy:
            self.scratch.env |= {"HTTPS_PROXY": proxy.url, "NODE_EXTRA_CA_CERTS": str(authority)}
            self.scratch.env |= {"OPENCODE_DISABLE_MODELS_FETCH": "1"}
            yield model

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
