"""How a language's file describes the edits that put its tests to the proof."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

Way = Literal["old", "empty", "raise", "same"]
"""What a function does once rewritten. Its new text always stays, so that imports stay used and a test that only
reads the text notices nothing. "same" alters the text alone."""


class Body(NamedTuple):
    path: str
    name: str
    text: str  # with its braces, if it has any
    old: str | None  # if it had the same signature
    lead: str = ""  # what stands before it on its first line
    old_lead: str = ""
    results: tuple[str, ...] = ()  # the types that it returns
    is_block: bool = True  # and no bare expression
    docstring: int = 0  # its length


class Probes(NamedTuple):
    rewrite: Callable[[Body, Way], str | None]  # None where that way does not apply
    test: Callable[[str, str, bool], str]  # from a test file's text, a name, and whether it fails: a test to append
    test_files: str  # a pattern of the paths that a runner finds by itself, and can do without
    preamble: str = "(?!)"  # the lines of a test file that a new one beside it needs
    shares_folder: bool = False  # a folder's test files are built as one
    linters: str = "(?!)"
    keep_going: tuple[str, str] = ("(?!)", "")  # the start of a command, and its flag to go on after a failure


def in_braces(body: Body, guard: str, way: Way) -> str:
    return f"{{\n{guard}\n{as_comment(body.old, '//') if way == 'same' else ''}{body.text[1:]}"


def as_comment(text: str | None, sign: str) -> str:
    return "".join(f"{sign} {line}\n" for line in re.split(r"\r\n?|\n", text)) if text else ""
