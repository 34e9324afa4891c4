"""Anthropic Messages, spoken by Claude Code."""

import json
from typing import Any

from .script import INPUT_TOKENS, OUTPUT_TOKENS, Call, ModelMessage, ModelRequest, Say, text_of

PATH = r"/v1/messages$"


def read(path: str, body: dict[str, Any]) -> ModelRequest:
    messages = [ModelMessage("system", text_of(body.get("system")))]
    for message in body["messages"]:
        content = message["content"]
        for block in content if isinstance(content, list) else [{"type": "text", "text": content}]:
            if block["type"] == "tool_use":
                messages.append(ModelMessage("call", block["name"]))
            elif block["type"] == "tool_result":
                messages.append(ModelMessage("result", text_of(block.get("content"))))
            else:
                messages.append(ModelMessage(message["role"], text_of(block)))
    return ModelRequest(body["model"], messages, [tool["name"] for tool in body.get("tools") or ()])


def whole(reply: Call | Say, model: str, serial: str) -> dict[str, Any]:
    if isinstance(reply, Say):
        block: dict[str, Any] = {"type": "text", "text": reply.text}
    else:
        block = {"type": "tool_use", "id": f"toolu_{serial}", "name": reply.tool, "input": reply.arguments}
    return {
        "id": f"msg_{serial}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [block],
        "stop_reason": "end_turn" if isinstance(reply, Say) else "tool_use",
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
    }


def stream(reply: Call | Say, model: str, serial: str) -> list[dict[str, Any] | str]:
    answer = whole(reply, model, serial)
    if isinstance(reply, Say):
        opening, delta = answer["content"][0] | {"text": ""}, {"type": "text_delta", "text": reply.text}
    else:
        opening = answer["content"][0] | {"input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    unfinished = {"content": [], "stop_reason": None, "usage": answer["usage"] | {"output_tokens": 1}}
    return [
        {"type": "message_start", "message": answer | unfinished},
        {"type": "content_block_start", "index": 0, "content_block": opening},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": answer["stop_reason"]}, "usage": answer["usage"]},
        {"type": "message_stop"},
    ]
