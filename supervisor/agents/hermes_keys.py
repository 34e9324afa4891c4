"""Where Hermes keeps its models' keys, and where it sends each."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...rules.keys import Credential
from .fields import items, table, text
from .providers import expanded, keys_in_headers, keys_in_variables, provider_at, provider_named

_MODEL_SECTIONS = ("model", "providers", "custom_providers", "fallback_model", "fallback_providers", "model_aliases")
_SIDE_SECTIONS = ("auxiliary", "delegation")  # whose endpoints fall back on OPENAI_API_KEY


def hermes_keys(
    config: Mapping[str, Any], login: Mapping[str, Any], variables: Mapping[str, str]
) -> Iterator[Credential]:
    yield from keys_in_variables(variables)
    custom_url = variables.get("CUSTOM_BASE_URL")
    if custom_url:
        for key in (variables.get("CUSTOM_API_KEY"), text(config, "model", "api_key"), _by_host(custom_url, variables)):
            yield Credential(expanded(key, variables), custom_url)
    for section in (*_MODEL_SECTIONS, *_SIDE_SECTIONS):
        for name, block in _blocks(section, config.get(section)):
            yield from _keys_of(name, block, variables, section in _SIDE_SECTIONS)
    for name in table(login, "credential_pool"):
        for entry in items(login, "credential_pool", name):
            # Others, such as Copilot, trade theirs for a token first.
            if text(entry, "auth_type") == "api_key" and (provider_named(name) or name.startswith("custom")):
                block = {"api_key": text(entry, "access_token"), "base_url": text(entry, "base_url")}
                yield from _keys_of(name, block, variables, is_side=False)


def _blocks(name: str, value: Any, depth: int = 4) -> Iterator[tuple[str, Mapping[str, Any]]]:
    if isinstance(value, dict):
        yield name, value
    if depth and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _blocks(str(key), item, depth - 1)


def _keys_of(name: str, block: Mapping[str, Any], variables: Mapping[str, str], is_side: bool) -> Iterator[Credential]:
    addresses = [expanded(block.get(field), variables).strip() for field in ("base_url", "url", "api")]
    url = next((address for address in addresses if "://" in address), None)
    own = [expanded(block.get("api_key"), variables)]
    own += [variables.get(text(block, field), "") for field in ("key_env", "api_key_env")]
    headers = table(block, "extra_headers") | table(block, "default_headers")
    more = keys_in_headers({str(header): expanded(value, variables) for header, value in headers.items()})
    provider = provider_named(block.get("provider") or name)
    if provider:
        yield from (Credential(key, usual) for key in (*own, *more) for usual in provider.urls(variables))
    if url is None:
        return
    if not any(own):
        for known in filter(None, (provider, provider_at(url))):
            more += known.keys(variables)
        more += [variables.get("OPENAI_API_KEY", "")] * (is_side or ".openai.azure.com" in url)
        more += [variables.get("CUSTOM_API_KEY", ""), _by_host(url, variables)]
    yield from (Credential(key, url) for key in (*own, *more))


def _by_host(url: str, variables: Mapping[str, str]) -> str:
    """For api.example.com, Hermes looks in EXAMPLE_API_KEY."""
    found = re.match(r"https?://(?:[\w-]+\.)*([\w-]+)\.[a-z]+(?:[:/]|$)", url.lower())
    return variables.get(f"{found[1].upper().replace('-', '_')}_API_KEY", "") if found else ""
