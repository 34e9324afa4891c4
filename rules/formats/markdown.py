"""The little that hguard reads from Markdown: headings, top-level list items and tables."""

from __future__ import annotations

from typing import Literal, NamedTuple

from markdown_it import MarkdownIt


class Block(NamedTuple):
    kind: Literal["heading", "item", "prose"]
    line: int
    text: str  # an item's text holds all that is nested in it
    level: int = 0  # of a heading


class Row(NamedTuple):
    line: int
    cells: list[str]


def blocks(text: str) -> list[Block]:
    lines = text.split("\n")
    tokens = MarkdownIt("commonmark").disable("inline").parse(text)
    found = []
    for index, token in enumerate(tokens):
        start, end = token.map or (0, 0)
        if token.type == "heading_open" and token.level == 0:
            found.append(Block("heading", start + 1, tokens[index + 1].content, int(token.tag[1])))
        elif token.type == "list_item_open" and token.level == 1:
            first = lines[start].split(token.markup, 1)[-1]
            found.append(Block("item", start + 1, "\n".join([first, *lines[start + 1 : end]]).strip()))
        elif token.type in ("paragraph_open", "code_block") and token.level == 0:
            found.append(Block("prose", start + 1, "\n".join(lines[start:end])))
    return found


def table_rows(text: str) -> list[Row]:
    """Lines cut at their bars. Hand-kept tables often lack the rule under the header that a parser insists on."""
    rows = []
    for number, line in enumerate(text.replace("｜", "|").split("\n"), 1):
        if "|" in line and line.strip(" \t|:-"):
            cells = line.strip().replace("\\|", "\0").removeprefix("|").removesuffix("|").split("|")
            rows.append(Row(number, [cell.replace("\0", "|").strip().strip("*`").strip() for cell in cells]))
    return rows
