"""The outline of a Markdown file as people type it, in one pass.

A CommonMark parser joins lines that their author meant apart, and some files of 1 MB cost it minutes or gigabytes.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Kind = Literal["heading", "item", "prose", "code", "comment", "quote", "table", "rule", "unclosed"]

_FENCE = re.compile(r"(`{3,}+)[^`]*$|(~{3,}+)(?!.*~~)")
_HEADING = re.compile(r"(#{1,6})(?![#\d])\s*(.*)|(#{2,6})(\d.*)")  # "#12 crashes" is no heading
_ITEM = re.compile(r"(?:[-*+]|[0-9]{1,9}[.)])(?:\s+|$)|[•・◦▪●‣]\s*|[–—－]\s+")
_RULE = re.compile(r"([-*_=])(?: *+\1){2,}+")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|: ]++")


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


class Row(NamedTuple):
    line: int
    cells: list[str]


def scan(source: list[str]) -> Iterator[Line]:
    """Each line that is not blank, with its kind."""
    number, in_table = 0, False
    last_close = max((index for index, raw in enumerate(source) if "-->" in raw), default=-1)
    while number < len(source):
        raw, number = source[number], number + 1
        text = raw.strip()
        in_table = "|" in text and (in_table or (number < len(source) and bool(_TABLE_RULE.fullmatch(source[number]))))
        if not text:
            continue
        indent = len(raw[: len(raw) - len(raw.lstrip())].replace("\u3000", "  ").expandtabs(4))
        line = _classified(text, number, indent, in_table)
        if fence := _FENCE.match(line.text):
            mark = fence[1] or fence[2]
            ends = (i + 1 for i in range(number, len(source)) if _closes(source[i].strip(), mark))
            end = next(ends, None)
            kind: Kind = "item" if line.kind == "item" else "code"
            line = line._replace(kind=kind if end else "unclosed", last=end or len(source))
        elif (start := _open_comment(text)) is not None:
            if last_close >= number:
                end = next(i + 1 for i in range(number, len(source)) if "-->" in source[i])
                if start:
                    yield _classified(text[:start].rstrip(), number, indent, in_table)
                line = Line("comment", number, end, 0 if start else indent, text[start:])
            elif not start:
                line = line._replace(kind="unclosed", last=len(source))
        elif line.kind == "prose" and (level := _underlined(source, number)):
            line = line._replace(kind="heading", last=number + 1, level=level)
        yield line
        number = line.last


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


def table_rows(text: str) -> Iterator[Row]:
    """Lines cut at their bars. Hand-kept tables often lack the rule under the header that a parser insists on."""
    source = text.replace("｜", "|").split("\n")
    for line in scan(source):
        if line.kind not in ("code", "comment") and "|" in line.text and line.text.strip(" \t|:-"):
            yield Row(line.number, cells(line.text))


def _classified(text: str, number: int, indent: int, in_table: bool) -> Line:
    kind: Kind = "prose"
    if text.startswith("<!--"):
        after = text.partition("-->")[2].strip()
        if after and not after.startswith("<!--"):
            return _classified(after, number, indent, in_table)
        kind = "comment"
    elif _RULE.fullmatch(text):
        kind = "rule"
    elif item := _ITEM.match(text):
        return Line("item", number, number, indent, text[item.end() :], numbered=text[0].isdigit())
    elif heading := _HEADING.match(text):
        title = heading[2] if heading[1] else heading[4]
        return Line(
            "heading",
            number,
            number,
            indent,
            title.rstrip("# ") if " #" in title else title,
            len(heading[1] or heading[3]),
        )
    elif text[0] == ">":
        kind = "quote"
    elif in_table or text[0] == "|":
        kind = "table"
    return Line(kind, number, number, indent, text)


def _closes(text: str, mark: str) -> bool:
    return text.startswith(mark) and not text.strip(mark[0])


def _open_comment(text: str) -> int | None:
    """Where a comment starts that this line does not end."""
    start = text.rfind("<!--")
    is_open = start >= 0 and "-->" not in text[start:] and text.count("`", 0, start) % 2 == 0
    return start if is_open else None


def _underlined(source: list[str], number: int) -> int:
    """The level of a heading that is underlined. Three dashes under a longer line are more often a divider."""
    under = source[number].strip() if number < len(source) else ""
    if len(under) < 3 or under.strip(under[0]) or (number > 1 and source[number - 2].strip()):
        return 0
    return 1 if under[0] == "=" else 2 if under[0] == "-" and len(under) > 3 else 0


def _is_under(line: Line, parent: Block) -> bool:
    deeper = line.indent - parent.head.indent
    wraps = line.kind == "prose" and parent.head.kind == "item" and line.number == parent.last + 1
    return deeper >= 2 or (deeper == 1 and wraps)
