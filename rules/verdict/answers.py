"""Fixed answers in product code: the places where given literals lead to given literals."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from tree_sitter import Node

from ..ecosystems.syntax import Function, Source, walk

Literal = float | str  # a number loses its sign, and a string keeps a quote in front, unlike true or nil
Literals = tuple[Literal, ...]
_MOST_NODES = 400  # in a condition or a value
_WRAPPING = re.compile(r"Some|Ok|vec|String|from|to_string|to_owned|into|new|Decimal|Promise|resolve|list|tuple|_")
_IDLE = re.compile(
    r"(?:print|log(?:ger|ging)?\.\w+|console\.\w+|fmt\.Print\w*|e?println!)\(|(?:let )?[_, ]+=|del |void "
)
_TYPES = re.compile(r"type_identifier|primitive_type")


class Answer(NamedTuple):
    given: Literals
    result: Literals
    line: int


def literal(source: Source, node: Node) -> Literal | None:
    grammar = source.grammar
    if node.type in grammar.numbers:
        text = re.sub(r"_|[iuf](?:8|16|32|64|128|size)$|n$", "", source.text(node)[:60])
        with suppress(ValueError):
            return float(int(text, 0) if text[:2].lower() in ("0x", "0o", "0b") else text)
        return text
    if node.type in grammar.strings and all(child.type not in grammar.interpolations for child in node.children):
        return '"' + re.sub(r"""^\w*#*['"`]+|['"`]+#*$|\\(?=['"`])""", "", source.text(node)[:300])
    return source.text(node).lower() if node.type in grammar.constants else None


def literals(source: Source, top: Node) -> Literals:
    return tuple(found for node in walk(top) if (found := literal(source, node)) is not None)


def names(source: Source, top: Node | None) -> set[str]:
    return {source.text(node) for node in walk(top) if node.type in source.grammar.names} if top else set()


def parameters(source: Source, function: Function) -> set[str]:
    listed = function.node.child_by_field_name("parameters") or function.node.child_by_field_name("parameter")
    found = set()
    for one in (listed.named_children or [listed]) if listed else ():
        inner = (node for node in walk(one) if node.type == "identifier")
        own = one.children_by_field_name("name") or islice(inner, 1)
        found |= {source.text(node) for node in own}
    return found - {"self", "cls"}


def fixed_result(source: Source, body: Node | None, named: Mapping[str, Literals] = {}) -> Literals:
    """What this code returns, if it only returns literals, or one of the `named` constants."""
    body = _only_statement(source, body, named)
    if body and body.type in source.grammar.assignments:
        body = body.child_by_field_name("right")
    if not body:
        return ()
    name = source.text(body)[:100].removeprefix("return").strip("; ") if named else ""
    found = named.get(name) or _fixed(source, body)
    return found[:-1] if len(found) > 1 and found[-1] == "nil" else found  # Go's "and no error"


def constants(source: Source, nodes: Sequence[Node]) -> dict[str, Literals]:
    """The names that are assigned once, and to literals."""
    found: dict[str, Literals] = {}
    for node in nodes:
        if node.type in source.grammar.assignments and len(parts := node.named_children) > 1:
            name = source.text(next(part for part in parts if part.type != "mutable_specifier"))[:100]
            found[name] = () if name in found or "augmented" in node.type else _fixed(source, parts[-1])
    return {name: value for name, value in found.items() if value}


def _only_statement(source: Source, body: Node | None, named: Mapping[str, Literals]) -> Node | None:
    """Logging, the naming of a constant, and what follows a return are not counted."""

    def counts(statement: Node) -> bool:
        start = source.content[statement.start_byte : statement.end_byte][:100].decode(errors="replace")
        assigned = re.match(r"(?:(?:const|let|var) +)?(\w+)(?: *: *\w+)? *:?= ", start)
        return bool(source.fingerprint(statement)) and not (_IDLE.match(start) or (assigned and assigned[1] in named))

    while body and re.search("block|statement_list|expression_statement", body.type):
        statements = list(filter(counts, body.named_children))
        is_alone = len(statements) == 1 or (statements and statements[0].type in source.grammar.returns)
        body = statements[0] if is_alone else None
    return body


def answers(source: Source, nodes: Sequence[Node]) -> Iterator[tuple[Node, Answer]]:
    grammar = source.grammar
    for node in nodes:
        if node.type in grammar.conditionals:
            found = _branch(source, node)
        elif node.type in grammar.cases:
            found = _case(source, node)
        elif node.type in grammar.pairs and len(parts := node.named_children) > 1:
            found = [(_fixed(source, parts[0]), _fixed(source, parts[-1]))]
        elif node.type in grammar.lists and len(parts := node.named_children) == 2 and _is_in_a_map(source, node):
            found = [(_fixed(source, parts[0]), _fixed(source, parts[1]))]
        else:
            continue
        line = node.start_point[0] + 1
        yield from ((node, Answer(given, result, line)) for given, result in found if given and result)


def _fixed(source: Source, top: Node) -> Literals:
    """Its literals, if it is made of nothing else."""
    found, grammar = [], source.grammar
    for count, node in enumerate(walk(top)):
        is_name = node.type in grammar.names and not (_TYPES.fullmatch(node.type) or node.type == "property_identifier")
        if count == _MOST_NODES or (is_name and not _WRAPPING.fullmatch(source.text(node))):
            return ()
        if node.type in ("this", "self"):
            return ()
        if (value := literal(source, node)) is not None:
            found.append(value)
    return tuple(found)


def _branch(source: Source, node: Node, depth: int = 0) -> list[tuple[Literals, Literals]]:
    condition, then = node.child_by_field_name("condition"), node.child_by_field_name("consequence")
    if node.type == "conditional_expression":
        then, condition, *_ = (*(c for c in node.named_children if c.type not in source.grammar.comments), None, None)
    if not (condition and then) or condition.end_byte - condition.start_byte > 5 * _MOST_NODES:
        return []
    inner = _only_statement(source, then, {})
    if inner and inner.type in source.grammar.conditionals and depth < 3:
        outer = next(_alternatives(source, condition), ())
        return [(outer + given, result) for given, result in _branch(source, inner, depth + 1) if outer and given]
    result = fixed_result(source, then)
    return [(given, result) for given in _alternatives(source, condition)] if result else []


def _alternatives(source: Source, top: Node) -> Iterator[Literals]:
    """For each way in which the condition can hold, the literals that something must equal."""
    pending = [top]
    while pending:
        node = pending.pop()
        operators = {child.type for child in node.children}
        if node.type == "parenthesized_expression" or operators & {"or", "||"}:
            pending += node.named_children
        elif "in" in operators and node.named_children[-1].type in source.grammar.lists:
            yield from (_fixed(source, one) for one in node.named_children[-1].named_children)
        else:
            text = re.sub(r"""(["'`]).*?\1""", "", source.text(node))
            is_exact = re.search(r"==|[eE]qual|\.eq\(", text) and not re.search(r"[<>%]|!=", text)
            # In a[0] == 3, the 0 is no input.
            indexes = {n.named_children[-1].id for n in walk(node) if n.type in source.grammar.subscripts}
            found = (literal(source, inner) for inner in walk(node) if is_exact and inner.id not in indexes)
            yield tuple(value for value in found if value is not None)


def _case(source: Source, node: Node) -> list[tuple[Literals, Literals]]:
    parts = [child for child in node.named_children if child.type not in (*source.grammar.comments, "break_statement")]
    if len(parts) < 2 or not (result := fixed_result(source, parts[-1])):
        return []
    if node.type == "case_clause":
        return [(tuple(value for part in parts[:-1] for value in literals(source, part)), result)]
    first = parts[0].named_children[0] if parts[0].type == "match_pattern" and parts[0].named_children else parts[0]
    each = first.named_children if first.type in ("expression_list", "or_pattern") else [first]
    exact = [one for one in each if len(parts) == 2 and "range" not in one.type]
    return [(given, result) for one in exact for given in (_fixed(source, one), *_alternatives(source, one))]


def _is_in_a_map(source: Source, entry: Node) -> bool:
    """As in new Map([[1, 2]])."""
    start = entry.parent.start_byte if entry.parent else 0
    return source.content[max(0, start - 20) : start].rstrip().endswith((b"Map(", b"Map::from(", b"dict("))
