"""OpenAI Responses, spoken by Codex."""

import json
from typing import Any

from .script import ALL_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS, Call, ModelMessage, ModelRequest, Say, text_of

PATH = r"/responses$"
_USAGE = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": ALL_TOKENS}


def read(path: str, body: dict[str, Any]) -> ModelRequest:
    messages = [ModelMessage("system", text_of(body.get("instructions")))]
    tools = list(body.get("tools") or ())
    for item in body["input"]:
        tools += item.get("tools") or ()
        if item.get("type") in ("function_call", "custom_tool_call"):
            messages.append(ModelMessage("call", item["name"]))
        elif item.get("type") in ("function_call_output", "custom_tool_call_output"):
            messages.append(ModelMessage("result", text_of(item["output"])))
        elif "role" in item:
            role: Any = "system" if item["role"] == "developer" else item["role"]
            messages.append(ModelMessage(role, text_of(item.get("content"))))
    tools += [inner for tool in tools if tool.get("name") == "functions" for inner in tool["tools"]]
    return ModelRequest(body["model"], messages, [tool["name"] for tool in tools if "name" in tool])


def whole(reply: Call | Say, model: str, serial: str) -> dict[str, Any]:
    item: dict[str, Any]
    if isinstance(reply, Say):
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        item = {"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": content}
    elif reply.tool == "exec":
        item = {"type": "custom_tool_call", "call_id": f"call_{serial}", "name": reply.tool, **reply.arguments}
    else:
        item = {"type": "function_call", "id": f"fc_{serial}", "call_id": f"call_{serial}", "name": reply.tool}
        item["arguments"] = json.dumps(reply.arguments)
    return {
        "id": f"resp_{serial}",
        "object": "response",
        "status": "completed",
        "model": model,
        "output": [item],
        "usage": _USAGE,
    }


def stream(reply: Call | Say, model: str, serial: str) -> list[dict[str, Any] | str]:
    answer = whole(reply, model, serial)
    return [
        {"type": "response.created", "response": answer | {"status": "in_progress", "output": [], "usage": None}},
        {"type": "response.output_item.done", "output_index": 0, "item": answer["output"][0]},
        {"type": "response.completed", "response": answer},
    ]
