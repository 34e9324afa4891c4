"""New tests that cannot fail, or that check nothing."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from ...ecosystems import SIGNS
from ...ecosystems.syntax import Function, Source, walk
from ..diff import Diff, Spot, Version, new_spots

_ALWAYS = re.compile(
    r"(?:self\.)?assert(?:True|!|\.ok|\.True)?\(?(?:t,)?(?:[Tt]rue|1)(?:,.*)?\)?|assert.*orTrue|assert.*\|\|true\)"
    r"|expect\((?:true|1)\)\.toBeTruthy\(\)|assert(?P<name>\w+)==(?P=name)"
    r"|(?:assert|(?:self\.)?assert(?:Equal|_eq!|\.\w*[eE]qual)\((?:t,)?|expect\()"
    r"""(?P<same>[\d.]+|[Tt]rue|'\w*'|"\w*")(?:==|,|\)\.to(?:Be|Equal|StrictEqual)\()(?P=same)\)?"""
)
# Signs that a test is checked in some other way, or is meant to pass by merely running.
_CHECKS_OTHERWISE = re.compile(
    r"(?i)assert|expect|should|verif|check|raise|throw|panic|crash|error|fail|warn|smoke|compil|import|snapshot|bench|race"
    r"|skip|todo|output:|\bdone\b|resolve|reject|satisfies|\(t[,)]|\bt\.|\?[;.)]|(?<![a-z])(?:not?|ok|without|accepts?|allow\w*|valid\w*)(?![a-z])"
)
_SUPPRESSES = r"with [\w.]*suppress\((?:Assertion|Base)?E(?:rror|xception)\b"
_CATCHES_FAILURES = r"catch|except\s*:|except[^:]*\b(?:AssertionError|(?:Base)?Exception)\b"
_PASSES_ON = r"raise|throw|fail|assert|expect|reject|done|append|push|="


def _switched_off(diff: Diff) -> list[Spot]:
    old = {test.name for edit in diff.with_tests for test in edit.old.tests}
    return [
        _spot(edit.new, test, test.name)
        for edit in diff.with_tests
        for test in edit.new.tests
        if test.name not in old and is_switched_off(edit.new, test)
    ]


def is_switched_off(version: Version, test: Function) -> bool:
    """Always, and not under some condition."""
    source = version.source
    assert source
    marks = ("".join(source.text(mark)[:300].split()) for mark in test.marks)
    is_off_at_once = re.match(rf"\{{?\s*(?:{SIGNS.off_calls})\(", source.text(test.body)[:200])
    return bool(is_off_at_once) or any(re.search(SIGNS.off_marks, mark) for mark in marks)


def _spot(version: Version, test: Function, key: str, why: str = "") -> Spot:
    return Spot(key, version.path, test.span.first_line, f"{test.name.rpartition(' > ')[2][:60]} {why}")


def _idle(version: Version) -> Iterator[Spot]:
    if source := version.source:
        # A test or a group is often titled after the function that it calls, and is no helper.
        named = (f for f in source.functions if not (f.node.parent and f.node.parent.type == "arguments"))
        helpers = {function.name.rpartition(".")[2] for function in named if function.in_test_code}
        for test in source.tests:
            if why := _why_idle(source, test, helpers):
                yield _spot(version, test, why, why)


def _why_idle(source: Source, test: Function, helpers: set[str]) -> str | None:
    body, grammar = test.body, source.grammar
    nodes = list(walk(body))
    assertions = [node for node in nodes if source.is_assertion(node)]
    if not assertions:
        called = {source.callee(node).rpartition(".")[2] for node in nodes if node.type in grammar.calls}
        text = source.content[test.span.start : test.span.end].decode(errors="replace")
        is_typed = test.name.startswith(("Example", "Fuzz")) or "block" not in body.type
        does_nothing = all(source.text(n) in ("pass", "...") or not source.fingerprint(n) for n in body.named_children)
        if not test.marks and "block" in body.type and does_nothing:
            return "is empty"
        return None if is_typed or called & helpers or _CHECKS_OTHERWISE.search(text) else "asserts nothing"
    texts = ["".join(source.text(node)[:300].split()) for node in assertions]
    # expect(1) is a part of expect(1).toBe(1).
    whole = [text for i, text in enumerate(texts) if not i or assertions[i].end_byte > assertions[i - 1].end_byte]
    if all(map(_ALWAYS.fullmatch, whole)):
        return "asserts only what is always true"
    muffled = [(node.start_byte, end) for node in nodes if (end := _muffled_until(source, node))]
    if all(any(start <= one.start_byte < end for start, end in muffled[:20]) for one in assertions):
        return "catches its own failure"
    statements = [node for node in body.named_children if source.fingerprint(node)]
    statements = statements[0].named_children if statements[0].type == "statement_list" else statements
    stops = [node for node in statements if node.type in grammar.returns and node.end_byte <= assertions[0].start_byte]
    return "returns before it asserts" if any(node.type != "yield" for node in stops) else None


def _muffled_until(source: Source, node: Node) -> int | None:
    """The end of the code whose failure this node swallows."""
    if node.type == "with_statement" and re.match(_SUPPRESSES, source.text(node)):
        return node.end_byte
    handlers = [child for child in node.named_children if child.type in source.grammar.catches]
    bodies = (one.named_children[-1] for one in handlers if re.match(_CATCHES_FAILURES, source.text(one)))
    return handlers[0].start_byte if any(not re.search(_PASSES_ON, source.text(body)) for body in bodies) else None
