"""The lines of a Markdown file, each with its kind.

markdown-it finds the items, headings, rules and code. It sees no indentation, which people give more loosely than
CommonMark asks. Its paragraphs would join lines that their author meant apart, and its quotations and tables cost
minutes or gigabytes on some files, so all other text is taken a line at a time.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, fence, lheading
from markdown_it.token import Token

from ..text import BadFile

Kind = Literal["heading", "item", "prose", "code", "comment", "quote", "table", "rule", "unclosed"]

MAX_LINES = 50_000
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|: ]++")
_COMMENTS_BEFORE = re.compile(r"^(?:(?><!--.*?-->) *+(?=.))+")
_BULLET = re.compile(r"^(?:[•・◦▪●‣]\s*|[–—－]\s+)")
_CRAMPED_HEADING = re.compile(r"^(#(?![\d#])|#{2,6}+)\s*")  # "#12 crashes" is no heading


class Line(NamedTuple):
    kind: Kind
    number: int
    last: int  # code and comments take several lines
    indent: int
    text: str  # without an item's or a heading's mark
    level: int = 0  # of a heading
    numbered: bool = False  # of an item


class Block(NamedTuple):
    head: Line
    nested: list[Line]  # what is indented under an item

    @property
    def last(self) -> int:
        return (self.nested[-1] if self.nested else self.head).last

    def text(self, source: list[str]) -> str:
        return "\n".join([self.head.text, *source[self.head.number : self.last]]).strip()


def scan(source: list[str], name: str) -> Iterator[Line]:
    """Each line that is not blank. Code or a comment that never ends hides the rest, and is the last."""
    if len(source) > MAX_LINES + 1:
        raise BadFile(name, f"it has more than {MAX_LINES:,} lines. Split the file.")
    texts = [_CRAMPED_HEADING.sub(r"\1 ", _BULLET.sub("- ", _COMMENTS_BEFORE.sub("", raw.strip()))) for raw in source]
    last_close = max((index for index, text in enumerate(texts) if "-->" in text), default=-1)
    tokens, in_table = _PARSER.parse("\n".join(texts), {"texts": texts, "last close": last_close}), False
    for index, token in enumerate(tokens):
        if not token.map or token.type.endswith("list_open") or token.level > int(token.type == "list_item_open"):
            continue
        start, last = token.map
        indent = source[start].removesuffix(source[start].lstrip()).replace("\u3000", "  ").expandtabs(4)
        line = Line("prose", start + 1, last, len(indent), text := texts[start])
        in_table = "|" in text and (in_table or bool(_TABLE_RULE.fullmatch("".join(texts[last : last + 1]))))
        match token.type:
            case "fence" | "list_item_open" if _never_ends(tokens[index + token.level], texts):
                yield line._replace(kind="unclosed")
            case "list_item_open":
                text, is_code = text[len(token.info) + 1 :].strip(), tokens[index + 1].type == "fence"
                yield line._replace(
                    kind="item", last=last if is_code else start + 1, text=text, numbered=bool(token.info)
                )
            case "heading_open":
                yield line._replace(kind="heading", text=tokens[index + 1].content, level=int(token.tag[1]))
            case "fence":
                yield line._replace(kind="code")
            case "hr":
                yield line._replace(kind="rule")
            case _ if text.startswith("<!--"):
                yield line._replace(kind="comment" if "-->" in texts[last - 1] else "unclosed")
            case _ if in_table or text.startswith("|"):
                yield line._replace(kind="table")
            case _:
                yield line._replace(kind="quote" if text.startswith(">") else "prose", last=start + 1)


def blocks(lines: list[Line], parents: tuple[Kind, ...] = ("item",)) -> list[Block]:
    """The lines, with those that are indented under a parent put into it."""
    found: list[Block] = []
    for line in lines:
        if found and found[-1].head.kind in parents and _is_under(line, found[-1]):
            found[-1].nested.append(line)
        else:
            found.append(Block(line, []))
    return found


def cells(line: str) -> list[str]:
    parts = line.replace("｜", "|").strip().replace("\\|", "\0").removeprefix("|").removesuffix("|").split("|", 100)
    return [cell.replace("\0", "|").strip().strip("*`").strip() for cell in parts]


def _is_under(line: Line, parent: Block) -> bool:
    deeper = line.indent - parent.head.indent
    wraps = line.kind == "prose" and parent.head.kind == "item" and line.number == parent.last + 1
    return deeper >= 2 or (deeper == 1 and wraps)


def _never_ends(token: Token, texts: list[str]) -> bool:
    start, last = token.map or (0, 0)
    return token.type == "fence" and not (last - start > 1 and texts[last - 1].startswith(token.markup))


def _rest_of_item(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """What follows an item's mark is text or code, and never another list."""
    if not state.level:
        return False
    indent, state.blkIndent = state.blkIndent, 0
    is_read = fence(state, start, end, silent) or _line(state, start, end, silent)
    state.blkIndent = indent
    return is_read


def _line(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """One line, with any comment that it leaves open."""
    texts, has_close = state.env["texts"], state.env["last close"] > start
    before, opening, after = texts[start].rpartition("<!--")
    state.line = start + 1
    if opening and "-->" not in after and before.count("`") % 2 == 0 and (has_close or not before):
        state.line = next((index + 1 for index in range(start + 1, end) if "-->" in texts[index]), end)
        texts[start] = before.rstrip() or texts[start]
    state.push("line", "", 0).map = [start, state.line]
    return True


def _underlined(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A heading of one line. Three dashes are more often a divider."""
    texts = state.env["texts"]
    may_be = start + 1 < end and texts[start + 1].startswith(("===", "----")) and not (start and texts[start - 1])
    return may_be and lheading(state, start, start + 2, silent)


_PARSER = MarkdownIt("zero").enable(["fence", "hr", "list", "heading", "lheading"]).disable(["inline", "text_join"])
_PARSER.block.ruler.before("fence", "rest of an item", _rest_of_item)
_PARSER.block.ruler.at("lheading", _underlined)
_PARSER.block.ruler.at("paragraph", _line)
