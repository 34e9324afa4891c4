"""Commands and paths in a setting. Each means what was typed, or is refused."""

from __future__ import annotations

import re
import unicodedata
from itertools import pairwise
from typing import TYPE_CHECKING

from ..globs import compiled

if TYPE_CHECKING:
    from .yaml_nodes import Node

_QUOTED = re.compile(r"""\\.|'[^']*+'|"(?:[^"\\]++|\\.)*+"|(?<!\S)#.*""")
_SHELL_LOOKALIKE = re.compile(r"[“”„‘’\xa0\u2000-\u200f\u2060\u3000\ufeff＆｜]|(?<!\S)[–—−](?=[\w-])")
_PATH_LOOKALIKE = re.compile(r"""[“”„‘`"，、；／＊［］【】「」\xa0\u2000-\u200f\u2060\u3000\ufeff\x00-\x1f]|^['’]""")
_CONTINUES = re.compile(r"""[-&|;"'{<>)]|(?:tests?|src)\b/?(?! +[-!"$])|\S+\.(?:py|[jt]sx?|go|rs)(?:\s|$)""")
_AWAITS_MORE = re.compile(r"(?:[&|;({]|\b(?:do|then|else))$")
_MOST_OVERLAPS = 2  # each one multiplies the time of a match by the length of a name


def command(node: Node, what: str) -> str:
    text = node.text(what)
    if re.search(r"[\x01-\x08\x0b-\x1f]", text):
        raise node.error("in double quotes, YAML reads a backslash as an escape. Put the command in single quotes.")
    bare = _QUOTED.sub("", text)
    if node.comment and (re.search("['\"]", bare) or re.match(r" #[^\s#]", node.comment)):
        raise node.error('YAML takes " #" for a comment, which cuts this command short. Put the command in quotes.')
    for above, line in pairwise(node.folded):
        if above.endswith("\\") or not (_CONTINUES.match(line) or _AWAITS_MORE.search(above)):
            raise node.error(
                f'YAML would join these lines into one command. Write "{what}: |" above them, or one line.'
            )
    if found := _SHELL_LOOKALIKE.search(bare):
        raise node.error(f"the shell does not know {_named(found[0])}. Type it again plainly, or put it in quotes.")
    if text.startswith("-") or not bare.strip():
        raise node.error('this is no command. Start an item with "- ", and quote a command that starts with "[".')
    if re.search(r"^ *! [^\n|]*\n\s*+\S", bare, re.MULTILINE):
        raise node.error('the shell ignores a failing "!" line unless it is the last. Add "|| exit 1" to it.')
    if any(name != "{junit}" for name in re.findall(r"(?<!\$)\{+ *junit *\}+", text, re.IGNORECASE)):
        raise node.error("the report's place is written {junit}, exactly so.")
    return text


def path(node: Node, what: str) -> str:
    text = node.text(what)
    if found := _PATH_LOOKALIKE.search(text):
        raise node.error(f"{what} holds {_named(found[0])}. Write paths plainly, as in [migrations/, docs/].")
    if re.match(r"~|\$|[A-Za-z]:[/\\]", text) or ".." in re.split(r"[/\\]", text):
        raise node.error(f"{what} must be inside the project, and be named from its root.")
    return text


def pattern(node: Node) -> str:
    text = path(node, "a protected path").removeprefix("./")
    problems = (
        (text.startswith("!"), "cannot lift a protection"),
        (re.search(r"\\(?![ #!\[\]])", text), 'has "/" between folders, never a backslash'),
        (re.search(r"\{.*,.*\}", text[:1000]), "has no braces. List each path"),
        (re.search("[,;]", text) or _is_several(node, text), "stands alone. List several as [migrations/, docs/]"),
        (text.startswith("-") and not node.is_quoted, 'needs a space after the dash that lists it: "- docs/"'),
        (text.startswith("^") or text.endswith("$"), "is no regular expression"),
        (_is_slow(text), "has at most three stars in a name and two ** before its end. Use fewer"),
    )
    for is_wrong, problem in problems:
        if is_wrong:
            raise node.error(f"a protected path is a gitignore pattern such as migrations/, and {problem}.")
    if {"", "."} & {*text.strip("/").split("/")} or not _is_pattern(text):
        raise node.error("this protected path can match nothing. Write a gitignore pattern such as migrations/.")
    return text


def _is_several(node: Node, text: str) -> bool:
    """ "my reports/" is one path, and "migrations/ docs/" is two."""
    return bool(node.folded or re.search(r"[/*] ", text) or (re.search(r"\.\w+ ", text) and not node.is_quoted))


def _is_slow(text: str) -> bool:
    names = text.strip("/").split("/")
    overlaps = sum(max(name.count("*") - 1, 0) for name in names if name != "**")
    return overlaps > _MOST_OVERLAPS or names[:-1].count("**") > _MOST_OVERLAPS


def _is_pattern(text: str) -> bool:
    try:
        return any(line.include for line in compiled((text.lower(),)).patterns)
    except (ValueError, re.error):
        return False


def _named(character: str) -> str:
    name = unicodedata.name(character, "").lower()
    return f"the {name} (U+{ord(character):04X})" if name else "a line break or a backslash escape"
