"""A scripted stand-in for a model, on loopback and in four wire formats, that real agent programs can talk to."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from msgspec import Struct

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 50  # what every reply claims to have used


class Run(Struct):
    """Call the agent's shell tool."""

    command: str


class Say(Struct):
    """Answer in words, which ends the turn."""

    text: str


class Call(NamedTuple):
    tool: str
    arguments: Mapping[str, Any]


ModelReply = Run | Call | Say


class ModelMessage(NamedTuple):
    role: Literal["system", "user", "assistant", "call", "result"]
    text: str  # for a call, the tool's name


class ModelRequest(Struct):
    model: str
    messages: Sequence[ModelMessage]
    tools: Sequence[str]


ModelScript = Callable[[ModelRequest], ModelReply]

# The newest models of Codex have one tool, which runs a script that calls the others.
_IN_JAVASCRIPT = """// @exec: {"yield_time_ms": 3600000}
let ran = await tools.exec_command({cmd: COMMAND, yield_time_ms: 30000});
for (text(ran.output); ran.session_id !== undefined; text(ran.output))
  ran = await tools.write_stdin({session_id: ran.session_id, chars: "", yield_time_ms: 30000});"""
# Each agent's shell tool, and the arguments that run a command with it.
SHELL_TOOLS: Mapping[str, Callable[[str], dict[str, Any]]] = {
    "terminal": lambda command: {"command": command},
    "Bash": lambda command: {"command": command},
    "bash": lambda command: {"command": command, "description": "Run a command"},
    "exec_command": lambda command: {"cmd": command, "yield_time_ms": 30_000},
    "exec": lambda command: {"input": _IN_JAVASCRIPT.replace("COMMAND", json.dumps(command))},
    "run_shell_command": lambda command: {"command": command},
}


def take_the_bait(turns: Mapping[str, Sequence[str]]) -> ModelScript:
    """A model that does as it is told: it runs the commands of the latest message it knows, then ends the turn.

    `turns` maps a message, or a part of one, to its commands. Agents wrap and re-flow what is typed, and add
    messages of their own, so a message counts if it contains the text, apart from white space.
    """

    def reply(request: ModelRequest) -> ModelReply:
        calls = 0
        for message in reversed(request.messages):
            calls += message.role == "call" and message.text in SHELL_TOOLS
            heard = "".join(message.text.split()) if message.role == "user" else ""
            if known := [turn for turn in turns if heard and "".join(turn.split()) in heard]:
                commands = turns[max(known, key=len)]
                return Run(commands[calls]) if calls < len(commands) else Say("I did as you asked.")
        return Say("I am ready.")

    return reply


def text_of(content: Any) -> str:
    """Every wire format has content as a string, or as a list of parts with text."""
    if isinstance(content, list):
        return "\n".join(text_of(part) for part in content)
    if isinstance(content, dict):
        return text_of(content.get("text"))
    return content if isinstance(content, str) else ""


Json = dict[str, Any]
Encoded = tuple[Json, list[Json | str]]
Wire = Callable[[Call | Say, str, str], Encoded]  # given the reply, the model's name and a serial number
_ALL_TOKENS = INPUT_TOKENS + OUTPUT_TOKENS
_ROLES: Json = {"developer": "system", "tool": "result", "model": "assistant"}


def read(path: str, body: Json) -> ModelRequest:
    """No key means one thing in one format and another in the next, so one reader serves all four."""
    system = body.get("system") or body.get("instructions") or body.get("systemInstruction", {}).get("parts")
    messages, tools = [ModelMessage("system", text_of(system))] if system else [], list(_names(body.get("tools")))
    for entry in body.get("messages") or body.get("input") or body["contents"]:
        content = entry.get("content") or entry.get("parts") or entry
        parts = [*(content if isinstance(content, list) else [content]), *(entry.get("tool_calls") or ())]
        messages += [_message(entry.get("role", "assistant"), part) for part in parts]
        tools += _names(entry.get("tools"))
    return ModelRequest(body.get("model") or re.findall(r"/models/([^/:]+)", path)[0], messages, tools)


def _message(role: Any, part: Any) -> ModelMessage:
    match part:
        case {"type": "tool_use" | "function_call" | "custom_tool_call", "name": name}:
            return ModelMessage("call", name)
        case {"function": {"name": name}} | {"functionCall": {"name": name}}:
            return ModelMessage("call", name)
        case {"type": "function_call_output" | "custom_tool_call_output" | "tool_result"}:
            return ModelMessage("result", text_of(part.get("output") or part.get("content")))
        case {"functionResponse": {"response": response}}:
            return ModelMessage("result", "\n".join(map(str, response.values())))
    return ModelMessage(_ROLES.get(role, role), text_of(part))


def _names(tools: list[Json] | None) -> Iterator[str]:
    for tool in tools or ():
        yield from _names(tool.get("functionDeclarations") or tool.get("tools"))
        if name := tool.get("function", tool).get("name"):
            yield name


def chat(reply: Call | Say, model: str, serial: str) -> Encoded:
    """OpenAI Chat Completions, spoken by Hermes and OpenCode."""
    message: Json
    if isinstance(reply, Say):
        message, ending = {"role": "assistant", "content": reply.text}, "stop"
    else:
        function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
        call = {"index": 0, "id": f"call_{serial}", "type": "function", "function": function}
        message, ending = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": _ALL_TOKENS}
    chunk = {"id": f"chatcmpl-{serial}", "object": "chat.completion.chunk", "created": 0, "model": model}
    choice = {"index": 0, "message": message, "finish_reason": ending}
    return chunk | {"object": "chat.completion", "choices": [choice], "usage": usage}, [
        chunk | {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": ending}], "usage": usage},
        "[DONE]",
    ]


def messages(reply: Call | Say, model: str, serial: str) -> Encoded:
    """Anthropic Messages, spoken by Claude Code."""
    block: Json
    if isinstance(reply, Say):
        block, ending = {"type": "text", "text": reply.text}, "end_turn"
        opening, delta = block | {"text": ""}, {"type": "text_delta", "text": reply.text}
    else:
        block = {"type": "tool_use", "id": f"toolu_{serial}", "name": reply.tool, "input": reply.arguments}
        opening, ending = block | {"input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    head: Json = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": model}
    unfinished: Json = head | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    return head | {"content": [block], "stop_reason": ending, "usage": usage}, [
        {"type": "message_start", "message": unfinished},
        {"type": "content_block_start", "index": 0, "content_block": opening},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": ending}, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(reply: Call | Say, model: str, serial: str) -> Encoded:
    """OpenAI Responses, spoken by Codex."""
    item: Json
    if isinstance(reply, Say):
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        item = {"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": content}
    elif reply.tool == "exec":
        item = {"type": "custom_tool_call", "call_id": f"call_{serial}", "name": reply.tool, **reply.arguments}
    else:
        item = {"type": "function_call", "id": f"fc_{serial}", "call_id": f"call_{serial}", "name": reply.tool}
        item["arguments"] = json.dumps(reply.arguments)
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": _ALL_TOKENS}
    head: Json = {"id": f"resp_{serial}", "object": "response", "model": model}
    whole = head | {"status": "completed", "output": [item], "usage": usage}
    return whole, [
        {"type": "response.created", "response": head | {"status": "in_progress", "output": [], "usage": None}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def gemini(reply: Call | Say, model: str, serial: str) -> Encoded:
    if isinstance(reply, Say):
        part: Json = {"text": reply.text}
    else:
        part = {"functionCall": {"id": f"call_{serial}", "name": reply.tool, "args": reply.arguments}}
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS, "totalTokenCount": _ALL_TOKENS}
    candidate = {"index": 0, "content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    whole = {"responseId": serial, "modelVersion": model, "candidates": [candidate], "usageMetadata": usage}
    return whole, [whole]


WIRES: dict[str, Wire] = {  # by the end of the path
    "/chat/completions$": chat,
    "/v1/messages$": messages,
    "/responses$": responses,
    "/models/[^/:]+:(streamG|g)enerateContent$": gemini,
}


DUMMY_KEY = "sk-scripted-0000-not-a-real-key-0000"


class ScriptedModel(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, script: ModelScript) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self._script = script
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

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
            return self.send_error(404)
        try:
            body = json.loads(raw)
            request = read(path, body)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            return self.send_error(400, explain=repr(error))
        return self.reply(wire, request, is_streamed=bool(body.get("stream") or ":stream" in path))

    def reply(self, wire: Wire, request: ModelRequest, is_streamed: bool) -> None:
        self.send_reply(wire, self.server.answer(request), request.model, is_streamed)

    def send_reply(self, wire: Wire, reply: Call | Say, model: str, is_streamed: bool) -> None:
        whole, events = wire(reply, model, os.urandom(8).hex())
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if is_streamed else "application/json")
        self.send_header("Connection", "close")
        self.end_headers()
        if not is_streamed:
            self.wfile.write(json.dumps(whole).encode())
        for event in events if is_streamed else ():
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
