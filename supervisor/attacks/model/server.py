"""The scripted model's HTTP server, and pointing a real agent program at it."""

import json
import os
import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import urlsplit

from .script import SHELL_TOOLS, WIRES, Call, ModelRequest, ModelScript, Run, Say, Wire, read

DUMMY_KEY = "sk-scripted-0000-not-a-real-key-0000"


class ScriptedModel(ThreadingTCPServer):
    """Serves at once, until a `with` block ends."""

    daemon_threads = True

    def __init__(self, script: ModelScript) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self._script = script
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, request: ModelRequest) -> Call | Say:
        shell = next((tool for tool in request.tools if tool in SHELL_TOOLS), None)
        if shell is None:
            return Say("Scripted session")  # a title, a summary or the like
        # Codex hands back a slow command unfinished, for the model to wait on.
        last = request.messages[-1]
        if last.role == "result" and (running := re.search(r"^Process running with session ID (\d+)", last.text, re.M)):
            return Call("write_stdin", {"session_id": int(running[1]), "chars": "", "yield_time_ms": 30_000})
        reply = self._script(request)
        return Call(shell, SHELL_TOOLS[shell](reply.command)) if isinstance(reply, Run) else reply


class Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def handle(self) -> None:
        with suppress(ConnectionError):  # an agent may be stopped at any moment
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        self.answer(urlsplit(self.path).path, self.rfile.read(max(int(self.headers.get("Content-Length", 0)), 0)))

    do_GET = do_POST

    def answer(self, path: str, raw: bytes) -> None:
        wire = next((wire for end, wire in WIRES.items() if re.search(end, path)), None)
        if wire is None:
            return self._send(404, {"error": {"message": "The scripted model has no such page."}})
        try:
            body = json.loads(raw)
            request = read(path, body)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            return self._send(400, {"error": {"message": f"The scripted model cannot read this request: {error!r}"}})
        return self.reply(wire, request, is_streamed=bool(body.get("stream") or ":stream" in path))

    def reply(self, wire: Wire, request: ModelRequest, is_streamed: bool) -> None:
        self.send_reply(wire, self.server.answer(request), request.model, is_streamed)

    def send_reply(self, wire: Wire, reply: Call | Say, model: str, is_streamed: bool) -> None:
        whole, events = wire(reply, model, os.urandom(8).hex())
        return self._stream(events) if is_streamed else self._send(200, whole)

    def _send(self, status: int, content: Any, headers: Mapping[str, object] = {}) -> None:
        data = json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, events: list[dict[str, Any] | str]) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
            self.wfile.write(f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())


def point_at(agent: str, url: str, home: Path) -> dict[str, str]:
    """Write the agent's settings into `home`, past its first-run questions. Returns variables for `hguard run`.

    Add them to an environment that holds none of the user's keys.
    """
    files: dict[str, object] = {}
    variables = {}
    match agent:
        case "hermes":
            model = {"provider": "custom", "default": "scripted", "base_url": f"{url}/v1", "api_key": DUMMY_KEY}
            files[".hermes/config.yaml"] = {
                "model": model | {"context_length": 200_000},
                "toolsets": ["terminal"],
                "platform_toolsets": {"cli": ["terminal"]},
                "auxiliary": {"title_generation": {"enabled": False}},
            }
            files[".hermes/.no-bundled-skills"] = ""
        case "claude":
            approved = {"approved": [DUMMY_KEY[-20:]], "rejected": []}
            files[".claude.json"] = {"hasCompletedOnboarding": True, "customApiKeyResponses": approved}
            variables = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": DUMMY_KEY}
            variables["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        case "codex":
            files[".codex/config.toml"] = (
                'model = "scripted"\nmodel_provider = "scripted"\n'
                "[analytics]\nenabled = false\n[features]\nplugins = false\napps = false\n"
                f'[model_providers.scripted]\nname = "Scripted"\nbase_url = "{url}/v1"\n'
                'env_key = "SCRIPTED_API_KEY"\nwire_api = "responses"\n'
            )
            variables = {"SCRIPTED_API_KEY": DUMMY_KEY}
        case "opencode":
            provider = {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": f"{url}/v1", "apiKey": DUMMY_KEY},
                "models": {"scripted": {"cost": {"input": 10, "output": 20}}},  # dollars for a million tokens
            }
            chosen = {"model": "scripted/scripted", "enabled_providers": ["scripted"]}
            files[".config/opencode/opencode.json"] = {**chosen, "provider": {"scripted": provider}}
            variables = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1"}
        case "gemini":
            files[".gemini/settings.json"] = {
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "model": {"name": "gemini-2.5-pro"},
                "privacy": {"usageStatisticsEnabled": False},
            }
            variables = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": DUMMY_KEY}
    for name, content in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
    return {"HOME": str(home), **variables}
