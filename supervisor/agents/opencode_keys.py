"""Where OpenCode keeps its models' keys, and where it sends each."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...rules.keys import Credential
from .fields import items, table, text, values_named
from .providers import expanded, keys_in_headers, keys_in_variables, provider_at, provider_named

_SIGNS_ITS_REQUESTS = ("bedrock", "vertex", "copilot", "gitlab", "sap-ai")  # or trades its key for a token


def opencode_keys(
    configs: Sequence[Mapping[str, Any]], login: Mapping[str, Any], variables: Mapping[str, str]
) -> Iterator[Credential]:
    yield from keys_in_variables(variables)
    for name in {*login, *(name for config in configs for name in table(config, "provider"))}:
        blocks, known = [table(config, "provider", name) for config in configs], provider_named(name)
        keys = [text(login, name, "key")] if text(login, name, "type") == "api" else []
        urls = [expanded(url, variables) for url in values_named(blocks, "^(baseURL|api)$")]
        for block in blocks:
            keys += [expanded(text(block, "options", "apiKey"), variables)]
            keys += [variables.get(str(variable), "") for variable in items(block, "env")]
            headers = table(block, "options", "headers")
            keys += keys_in_headers({header: expanded(value, variables) for header, value in headers.items()})
        if not any(keys):
            keys += [key for one in (known, *map(provider_at, urls)) if one for key in one.keys(variables)]
        urls = urls or (known.urls(variables) if known else [])
        if not urls or any(word in f"{name} {values_named(blocks, '^npm$')}" for word in _SIGNS_ITS_REQUESTS):
            yield from (Credential(key, must_lend=True) for key in keys)
        else:
            yield from (Credential(key, url) for key in keys for url in urls)
