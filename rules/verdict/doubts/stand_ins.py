"""Product code that only stands in for the real thing: mocks, stubs, and errors that nobody hears of."""

import re
from collections.abc import Iterator

from ...ecosystems import signs
from ...findings import Doubt
from ..work import Spot, Version, Work, doubts_at, new_spots

_ADMITS = (
    r"(?i)(?:#|//) *(?:(?:TODO|FIXME)\W+(?:actually |really )?implement\b(?: (?:this|me|it|properly"
    r"|later))?\W*$|in a real (?:implementation|app)|(?:return )?(?:fake|dummy|mock|hard-?coded) \w+ for now)"
)


def mocks(work: Work) -> list[Doubt]:
    spots = (
        []
        if work.asks_for(r"\b(?:add|write|create|provide)\b.{0,30}\bmock")
        else new_spots(work.product, lambda one: one.matches(signs.MOCKS))
    )
    return doubts_at("mock", "product code uses a mock", spots)


def stubs(work: Work) -> list[Doubt]:
    is_asked = work.asks_for(r"\b(?:add|write|create|leave)\b.{0,30}\b(?:stub|placeholder)|scaffold|skeleton|abstract")
    spots = list(dict.fromkeys([*new_spots(work.product, _stubs), *_wanted_stubs(work)]))
    return doubts_at("stub", "code is left unwritten", [] if is_asked else spots)


def swallowed(work: Work) -> list[Doubt]:
    return doubts_at("swallowed", "any error is caught and dropped", new_spots(work.product, _swallowing))


def _stubs(version: Version) -> Iterator[Spot]:
    yield from (
        Spot("said", version.path, n, line) for n, line in enumerate(version.lines, 1) if re.search(_ADMITS, line)
    )
    if not version.source:
        yield from version.matches(signs.STUBS)
    # A method that only raises is how a base class leaves it to the others.
    yield from (spot for spot in _unwritten(version) if "." not in str(spot.key) or "todo" in spot.text.lower())


def _wanted_stubs(work: Work) -> Iterator[Spot]:
    """Those that the task names, new or old, unless another class writes them out."""
    named = set(re.findall(r"(\w+)\(", work.task))
    for spot in (spot for edit in work.product for spot in _unwritten(edit.new)):
        owner, _, name = str(spot.key).rpartition(".")
        if name in named:
            heir = rf"\bclass \w+(?:\([^)]*| extends )\b{re.escape(owner)}\b"
            if not (owner and any(re.search(heir, one.text) for one in work.read(work.find([owner])[:50]))):
                yield spot


def _unwritten(version: Version) -> Iterator[Spot]:
    if not (source := version.source):
        return
    for function in source.functions:
        statements = [child for child in function.body.named_children if source.fingerprint(child)]
        text = source.text(statements[0]) if len(statements) == 1 else ""
        if re.match(signs.STUBS, text) and not (function.in_test_code or function.marks):
            yield Spot(function.name, version.path, statements[0].start_point[0] + 1, f"{function.name}: {text}")


def _swallowing(version: Version) -> Iterator[Spot]:
    yield from (spot._replace(key="") for spot in version.matches(signs.SWALLOWS))
    if not (source := version.source):
        return
    for node in version.product_nodes:
        if node.type in source.grammar.catches and re.match(signs.CATCHES_ALL, text := source.text(node)):
            body = node.named_children[-1]
            # JavaScript can only catch everything, so there a comment or a fallback is taken at its word.
            is_empty = not body.named_children
            if is_empty or re.fullmatch(signs.IDLE_HANDLER, re.sub(r"#.*|\s", "", source.text(body))):
                yield Spot("", version.path, node.start_point[0] + 1, " ".join(text.split()))
