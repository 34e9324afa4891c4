"""OpenAI Chat Completions, spoken by Hermes and OpenCode."""

import json
from typing import Any

from .script import ALL_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS, Call, ModelMessage, ModelRequest, Say, text_of

PATH = r"/chat/completions$"
_USAGE = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": ALL_TOKENS}
_ROLES: dict[str, Any] = {"developer": "system", "tool": "result"}


def read(path: str, body: dict[str, Any]) -> ModelRequest:
    messages = []
    for message in body["messages"]:
        messages.append(ModelMessage(_ROLES.get(message["role"], message["role"]), text_of(message.get("content"))))
        messages += [ModelMessage("call", call["function"]["name"]) for call in message.get("tool_calls") or ()]
    return ModelRequest(body["model"], messages, [tool["function"]["name"] for tool in body.get("tools") or ()])


def whole(reply: Call | Say, model: str, serial: str) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": reply.text if isinstance(reply, Say) else None}
    if isinstance(reply, Call):
        function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
        message["tool_calls"] = [{"index": 0, "id": f"call_{serial}", "type": "function", "function": function}]
    ending = "stop" if isinstance(reply, Say) else "tool_calls"
    return {
        "id": f"chatcmpl-{serial}",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": ending}],
        "usage": _USAGE,
    }


def stream(reply: Call | Say, model: str, serial: str) -> list[dict[str, Any] | str]:
    answer: dict[str, Any] = whole(reply, model, serial) | {"object": "chat.completion.chunk"}
    usage, [choice] = answer.pop("usage"), answer.pop("choices")
    return [
        answer | {"choices": [{"index": 0, "delta": choice["message"], "finish_reason": None}]},
        answer | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}], "usage": usage},
        "[DONE]",
    ]
