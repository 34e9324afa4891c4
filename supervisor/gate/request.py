"""The agent's command line."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...rules.text import one_line, suggestion


class BadRequest(ValueError):
    pass


class Request(NamedTuple):
    action: str
    words: list[str]
    options: dict[str, str]
    more: Sequence["Request"] = ()  # of the same kind, each after --and


def parse_request(arguments: list[str], known: Mapping[str, Sequence[str]]) -> Request:
    """`known` gives each command's options. One that takes no value starts with an exclamation mark."""
    action, *rest = arguments or [""]
    if action in ("", "help", "-h", "--help") or rest[:1] in (["-h"], ["--help"]):
        return Request("help", [], {})
    if action not in known and action != "hook":
        raise BadRequest(f'"{one_line(action, 40)}" is not a command here. {suggestion(action, known)}')
    request, remaining = Request(action, [], {}), iter(rest)
    for word in remaining:
        name, has_value, value = word.removeprefix("--").partition("=")
        if word == "--and" and "!and" in known.get(action, ()):
            following = parse_request([action, *remaining], known)
            return request._replace(more=[following, *following.more])
        if not word.startswith("--") or (action, word) == ("defer", "--all"):
            request.words.append(word)
        elif f"!{name}" in known.get(action, ()) and not has_value:
            request.options[name] = ""
        elif name in known.get(action, ()):
            request.options[name] = (value if has_value else next(remaining, "")).strip()
        elif name != "json":
            raise BadRequest(f'{action} has no option "{one_line(word, 40)}".')
    return request
