"""Runs inside Hermes, as a plugin: a request with a placeholder goes to the key proxy instead of the provider.

Hermes tells providers apart by their host names, and has some addresses built in, so its settings cannot do this.
"""

import json
import os
from contextlib import suppress
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

_DETOURS = json.loads(os.environ.get("HGUARD_KEY_PROXY") or '{"urls": {}}')


def _detour(request: Any) -> bool:
    parts = urlsplit(url := str(request.url))
    local = _DETOURS["urls"].get(origin := f"{parts.scheme}://{parts.netloc}")
    shown = " ".join(map(str, [url, *request.headers.values()]))
    if not local or not any(placeholder in shown for placeholder in _DETOURS["placeholders"]):
        return False
    request.url = type(request.url)(local + url.removeprefix(origin))
    return True


def _patch(client: Any) -> None:
    original = client.send

    def send(self: Any, request: Any, **options: Any) -> Any:
        if _detour(request) and "proxies" in options:  # requests has chosen one for the old address
            options["proxies"] = {}
        return original(self, request, **options)

    client.send = send


for _name in ("httpx.Client", "httpx.AsyncClient", "httpx2.Client", "httpx2.AsyncClient", "requests.Session"):
    with suppress(ImportError):
        _module, _class = _name.split(".")
        _patch(getattr(import_module(_module), _class))
