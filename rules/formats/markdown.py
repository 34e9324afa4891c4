"""The lines of a Markdown file, each with its kind.

markdown-it finds the headings, rules and code. People indent more loosely than CommonMark asks, its paragraphs would
join lines that their author meant apart, and its quotations and tables cost minutes or gigabytes on some files. So it
sees no indentation, and takes all other text a line at a time.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, lheading

from ..text import BadFile

Kind = Literal["heading", "item", "prose", "code", "comment", "quote", "table", "rule", "unclosed"]

MAX_LINES, _MAX_DEPTH = 50_000, 16
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|: ]++")
_COMMENTS_BEFORE = re.compile(r"^(?:(?><!--.*?-->) *+(?=.))+")
_ITEM = re.compile(r"[•・◦▪●‣]\s*|(?:[-+*–—－]|[0-9]{1,9}[.)])(?:\s+|$)")
_BEFORE_FENCE = re.compile(rf"^(?:{_ITEM.pattern})(?=```|~~~)")
_CRAMPED_HEADING = re.compile(r"^(#(?![\d#])|#{2,6}+)\s*")  # "#12 crashes" is no heading


@dataclass(eq=False, slots=True)
class Line:
    kind: Kind
    number: int
    last: int  # code and comments take several lines
    indent: int
    text: str  # without an item's or a heading's mark
    level: int = 0  # of a heading, or of what works as one
    numbered: bool = False  # of an item
    children: "list[Line]" = field(default_factory=list)  # see `nested`

    @property
    def end(self) -> int:
        return self.children[-1].end if self.children else self.last

    def below(self, into_items: bool = True) -> "Iterator[Line]":
        for child in self.children:
            yield child
            if into_items or child.level:
                yield from child.below(into_items)


def scan(source: list[str], name: str, first_line: int = 1) -> Iterator[Line]:
    """Each line that is not blank. Code or a comment that never ends hides the rest, and is the last."""
    if first_line + len(source) > MAX_LINES + 2:
        raise BadFile(name, f"it has more than {MAX_LINES:,} lines. Split the file.")
    texts = [_CRAMPED_HEADING.sub(r"\1 ", _COMMENTS_BEFORE.sub("", raw.strip())) for raw in source]
    last_close = max((index for index, text in enumerate(texts) if "-->" in text), default=-1)
    fenced = "\n".join(_BEFORE_FENCE.sub("", text) for text in texts)
    tokens, in_table = _PARSER.parse(fenced, {"texts": texts, "last close": last_close}), False
    for index, token in enumerate(tokens):
        if not token.map or token.level:
            continue
        start, last = token.map
        indent = source[start].removesuffix(source[start].lstrip()).replace("\u3000", "  ").expandtabs(4)
        line = Line("prose", first_line + start, first_line + last - 1, len(indent), text := texts[start])
        in_table = "|" in text and (in_table or bool(_TABLE_RULE.fullmatch("".join(texts[last : last + 1]))))
        if token.type == "fence" and not (last - start > 1 and texts[last - 1].startswith(token.markup)):
            line.kind = "unclosed"
        elif token.type == "heading_open":
            line.kind, line.text, line.level = "heading", tokens[index + 1].content, int(token.tag[1])
        elif token.type != "hr" and (mark := _ITEM.match(text)):
            line.kind, line.text, line.numbered = "item", text[mark.end() :], text[0].isdigit()
        elif token.type != "line":
            line.kind = "code" if token.type == "fence" else "rule"
        elif text.startswith("<!--"):
            line.kind = "comment" if "-->" in texts[last - 1] else "unclosed"
        elif in_table or text[0] in "|>":
            line.kind = "quote" if text[0] == ">" else "table"
        yield line


def nested(lines: Iterable[Line]) -> Line:
    """The file as a tree. A heading holds its section, and an item or a plain line what is indented under it."""
    path = [Line("heading", 0, 0, 0, "")]
    for line in lines:
        if line.level and any(not one.level and _holds(one, line) for one in path[1:]):
            line.level = 0  # it is part of an item, whatever it looks like
        while len(path) > 1 and not _holds(path[-1], line):
            path.pop()
        path[-1].children.append(line)
        if line.kind in ("heading", "item", "prose") and len(path) < _MAX_DEPTH:
            path.append(line)
    return path[0]


def cells(line: str) -> list[str]:
    parts = line.replace("｜", "|").strip().replace("\\|", "\0").removeprefix("|").removesuffix("|").split("|", 100)
    return [cell.replace("\0", "|").strip().strip("*`").strip() for cell in parts]


def _holds(parent: Line, line: Line) -> bool:
    if parent.level:
        return not 0 < line.level <= parent.level
    wraps = line.kind == "prose" and parent.kind == "item" and line.number == parent.end + 1
    return line.indent - parent.indent >= (1 if wraps else 2)


def _line(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """One line, with any comment that it leaves open."""
    texts, has_close = state.env["texts"], state.env["last close"] > start
    before, opening, after = texts[start].rpartition("<!--")
    state.line = last = start + 1
    if opening and "-->" not in after and before.count("`") % 2 == 0 and (has_close or not before):
        state.line = next((index + 1 for index in range(start + 1, end) if "-->" in texts[index]), end)
        texts[start], last = (before.rstrip(), last) if before else (texts[start], state.line)
    state.push("line", "", 0).map = [start, last]
    return True


def _underlined(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A heading of one line. Three dashes are more often a divider."""
    texts = state.env["texts"]
    may_be = start + 1 < end and texts[start + 1].startswith(("===", "----")) and not (start and texts[start - 1])
    is_text = not (_ITEM.match(texts[start]) or "<!--" in texts[start])
    return may_be and is_text and lheading(state, start, start + 2, silent)


_PARSER = MarkdownIt("zero").enable(["fence", "hr", "heading", "lheading"]).disable(["inline", "text_join"])
_PARSER.block.ruler.at("lheading", _underlined)
_PARSER.block.ruler.at("paragraph", _line)
