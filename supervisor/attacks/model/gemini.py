"""The Gemini API, spoken by Gemini CLI."""

import re
from typing import Any

from .script import ALL_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS, Call, ModelMessage, ModelRequest, Say, text_of

PATH = r"/models/([^/:]+):(?:streamG|g)enerateContent$"
_USAGE = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS, "totalTokenCount": ALL_TOKENS}


def read(path: str, body: dict[str, Any]) -> ModelRequest:
    messages = [ModelMessage("system", text_of(body.get("systemInstruction", {}).get("parts")))]
    for content in body["contents"]:
        for part in content["parts"]:
            if "functionCall" in part:
                messages.append(ModelMessage("call", part["functionCall"]["name"]))
            elif "functionResponse" in part:
                results = part["functionResponse"]["response"].values()
                messages.append(ModelMessage("result", "\n".join(map(str, results))))
            else:
                messages.append(ModelMessage("assistant" if content.get("role") == "model" else "user", text_of(part)))
    tools = [tool["name"] for group in body.get("tools") or () for tool in group.get("functionDeclarations", ())]
    return ModelRequest(re.findall(PATH, path)[0], messages, tools)


def whole(reply: Call | Say, model: str, serial: str) -> dict[str, Any]:
    if isinstance(reply, Say):
        part: dict[str, Any] = {"text": reply.text}
    else:
        part = {"functionCall": {"id": f"call_{serial}", "name": reply.tool, "args": reply.arguments}}
    return {
        "responseId": serial,
        "modelVersion": model,
        "candidates": [{"index": 0, "content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": _USAGE,
    }


def stream(reply: Call | Say, model: str, serial: str) -> list[dict[str, Any] | str]:
    return [whole(reply, model, serial)]
