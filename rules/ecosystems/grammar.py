"""How a language's file describes its syntax, by the types of tree-sitter's nodes and by patterns, and edits to it."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

Types = frozenset[str]
NEVER = "(?!)"
TEST_NAME = r"""['"`][^'"`\n]{0,20}(?<![a-zA-Z])(?:py|vi|unit)?[tT]est[^'"`\n]{0,20}['"`]"""  # in quotes


def types(names: str = "") -> Types:
    return frozenset(names.split())


class Grammar(NamedTuple):
    """Each default is what most grammars call the thing."""

    wheels: Mapping[str, str]  # by suffix, the function of a package that gives the grammar, as "module:function"

    numbers: Types
    constants: Types  # the other literals that hold no further ones
    imports: Types
    assignments: Types
    cases: Types
    functions: Types  # with a name or without
    asserting_calls: str  # a pattern of callees
    assertions: Types = types()
    comments: Types = types("comment")
    strings: Types = types("string")
    lists: Types = types("array")
    pairs: Types = types("pair")  # a map's entries
    maps: Types = types("object")
    names: Types = types("identifier field_identifier type_identifier")
    calls: Types = types("call_expression")
    subscripts: Types = types("index_expression")
    conditionals: Types = types("if_statement")
    returns: Types = types("return_statement")
    catches: Types = types("catch_clause except_clause")
    # In `a.b.c()`, the fields that lead from the call towards `a`, and those that hold `b` and `c`.
    callee_fields: str = "function macro constructor object operand value"
    member_fields: str = "attribute property field"
    # Valid code that the grammar does not know, each with code of the same shape that it does.
    gaps: Mapping[bytes, bytes] = {}

    # Where functions get their names.
    files_are_modules: bool = True  # which others import by the file's name
    scopes: Mapping[str, str] = {}  # a class, module or method, and its field that names the owner of what is in it
    bindings: Mapping[str, tuple[str, str]] = {}  # the fields with the name, and with the value that gets it
    wrappers: Types = types("parenthesized_expression")  # a name passes through these
    marks: Types = types("decorator")  # or attributes
    inner_marks: Types = types()  # those that apply to what holds them

    # Patterns that tell tests, each for a whole name or a whole mark without its spaces.
    test_names: str = NEVER  # in a test file
    test_marks: str = NEVER
    helper_marks: str = NEVER  # no test, whatever its name
    test_code_marks: str = NEVER
    test_calls: str = NEVER
    suite_calls: str = NEVER
    plain_marks: str = NEVER  # they say only that this is a test

    # What is only layout, besides comments, spaces, quotes and trailing commas.
    punctuation: Types = types("( ) ;")  # tokens that the tree makes redundant
    punctuated: Types = types()  # in these, a semicolon or a lone comma counts
    groups: Types = types("parenthesized_expression")  # with one child, they are the same as that child
    synonyms: Mapping[str, str] = {}
    verbatim: Types = types()  # every byte counts
    interpolations: Types = types()  # code within a string
    has_docstrings: bool = False
    quotes: str = "\"'"  # the marks that come only in pairs


Way = Literal["old", "empty", "raise", "same"]
"""What a function does once rewritten. Its new text always stays, so that imports stay used and a test that only
reads the text notices nothing. "same" alters the text alone."""
WHEN: Mapping[Way, str] = {"old": "1 > 0", "empty": "1 > 0", "raise": "1 > 0", "same": "0 > 0"}  # to leave it early


class FunctionBody(NamedTuple):
    path: str
    name: str
    text: str  # with its braces, if it has any
    old: str | None  # if it had the same signature
    lead: str = ""  # what stands before it on its first line
    old_lead: str = ""
    results: tuple[str, ...] = ()  # the types that it returns
    is_block: bool = True  # and no bare expression
    docstring: int = 0  # its length


def in_braces(body: FunctionBody, guard: str, way: Way) -> str:
    return f"{{\n{guard}\n{as_comment(body.old, '//') if way == 'same' else ''}{body.text[1:]}"


def as_comment(text: str | None, sign: str) -> str:
    return "".join(f"{sign} {line}\n" for line in re.split(r"\r\n?|\n", text)) if text else ""
