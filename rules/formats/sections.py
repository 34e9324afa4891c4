"""A queue file's sections: what each block is filed under, and which headings are tasks themselves."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from .markdown import Block, Line, blocks
from .marks import Section, State, is_order, marked, section_of, state_of

_LABEL = 7  # a line such as "Done:" ranks below every heading
_GROUP = 8  # and an item that only groups others ranks below that
_ID = re.compile(
    r"\W{0,4}(?:(?!(?:PHASE|SPRINT|WEEK|DAY|STEP|PART|STAGE|EPIC|UTF|SHA|ISO)-)[A-Z]{1,10}(?:-[A-Z]{1,10})?-\d+|T\d+"
    r"|(?i:task|(?:user )?story|issue|bug|ticket|任务|タスク)[ #-]{0,2}\d+|#\d+"
    r"|(?i:bug|feature|feat|fix|task|chore): \w+|TODO:? (?![Ll]ist|LIST)\w+)(?![A-Za-z0-9])"
)
# Each may name a part of the product as well as a kind of note.
_TOPIC = re.compile(
    r"(?i)\W*(?:status|commands|links|usage|rules|review|history|format|key|examples|template|changelog)\W*"
)
_BARE_LABELS = ("Done", "Completed", "Todo", "To do", "Notes")
_STATUS = re.compile(r"\W{0,6}(?:status|state|状态)[*_ ]{0,3}[:：](.*)", re.IGNORECASE)


@dataclass(eq=False)
class Part:
    """A heading or a label, and what stands under it. The whole file is a part with no heading."""

    head: Line | None = None
    level: int = 0
    section: Section | None = None
    is_title: bool = False
    content: "list[Block | Part]" = field(default_factory=list)

    @property
    def title(self) -> str:
        return self.head.text if self.head else ""

    @property
    def is_heading(self) -> bool:
        return 0 < self.level < _LABEL

    def parts(self) -> "list[Part]":
        return [part for part in self.content if isinstance(part, Part)]

    def blocks(self) -> Iterator[Block]:
        """All that it holds, at any depth, with the headings."""
        for entry in self.content:
            if isinstance(entry, Part):
                yield from [Block(entry.head, [])] if entry.head else []
                yield from entry.blocks()
            else:
                yield entry


def outline(lines: list[Line], is_lines: bool) -> Part:
    found = [inner for block in (_with_details(lines) if is_lines else blocks(lines)) for inner in _ungrouped(block)]
    path = [Part()]
    topics: list[Part] = []
    levels = [block.head.level for block in found if block.head.kind == "heading"]
    first = next((block.head for block in found if block.head.kind != "comment"), None)
    for block, following in zip(found, [*found[1:], None], strict=False):
        head = block.head
        if head.kind == "prose" and re.fullmatch(r"\*\*[^*]+\*\*", head.text) and has_id(head.text):
            head = head._replace(kind="heading", level=6)
        level = head.level or (_LABEL if _is_label(block, following) else 0)
        # A label's list ends where a divider, or the end of a folded section, stands.
        rank = level or (_LABEL if head.kind == "rule" or head.text == "</details>" else None)
        while rank and path[-1].level >= rank:
            path.pop()
        if not level or head.kind == "rule":
            path[-1].content.append(block)
            continue
        is_title = head is first and head.kind == "heading" and sum(other <= level for other in levels) == 1
        section = None if has_id(head.text) else section_of(head.text)
        part = Part(head, level, None if is_title and section in ("notes", "backlog", "unsure") else section, is_title)
        path[-1].content.append(part)
        path.append(part)
        topics += [part] if _TOPIC.fullmatch(head.text) else []
    for part in topics:
        items = [
            marked(entry.head.text) for entry in part.content if isinstance(entry, Block) and entry.head.kind == "item"
        ]
        if items and all(is_order(item.text) and (item.has_box or part.section == "notes") for item in items):
            part.section = None
    return path[0]


def has_box(line: Line) -> bool:
    return line.kind in ("item", "prose", "heading") and marked(line.text).has_box


def is_open_box(line: Line) -> bool:
    return has_box(line) and marked(line.text).state == "open"


def has_id(title: str) -> bool:
    return bool(_ID.match(marked(title).text))


def is_task(part: Part, parent: Part, in_checklist: bool) -> bool:
    """Whether the heading is a task, and what stands under it is that task's description."""
    if not part.is_heading or part.section:
        return False
    lines = [block.head for block in part.blocks() if block.head.kind not in ("comment", "rule")]
    boxes = [mark.text for line in lines if line.kind == "item" and (mark := marked(line.text)).has_box]
    if any(map(has_id, boxes)) or (part.is_title and any(_ID.match(line.text) for line in lines if line.level)):
        return False
    if marked(part.title).has_box or (has_id(part.title) and boxes and re.match(r"\W*Step \d", boxes[0])):
        return True
    is_named = has_id(part.title) or (part.level > 1 and is_order(part.title))
    if boxes:
        has_criteria = any(inner.section == "criteria" for inner in part.parts())
        is_described = has_id(part.title) and not part.is_title and any(line.kind == "prose" for line in lines)
        return is_described or (is_named and has_criteria)
    if has_id(part.title):
        return True
    if in_checklist or (len(lines) > 1 and all(is_order(line.text) and line.text[-1] != "." for line in lines)):
        return False
    if lines and all(line.kind == "item" and is_order(line.text) for line in lines):
        return False
    if any(line.level and is_order(line.text) for line in lines) and (part.is_title or not is_named):
        return False
    is_described = bool(lines) and lines[0].kind == "prose" and lines[0].text.endswith((".", "。"))
    if is_named or (is_described and is_order(part.title) and not is_order(lines[0].text)):
        return True
    is_filed = parent.section == "open" and not parent.is_title
    return not part.is_title and ((is_described and is_filed) or _status(part) is not None)


def state_of_task(part: Part) -> State:
    """By its heading, or else by a line "Status: ...", or else by the boxes under it."""
    title = marked(part.title)
    after_id = _ID.sub("", title.text, 1).lstrip(" :：.*-–—")
    if state := title.state or marked(after_id).state:
        return state
    if (status := _status(part)) is not None:
        return state_of(status) or ("open" if marked(status.strip("* ")).state == "open" else "unclear")
    marks = [marked(block.head.text) for block in part.blocks() if block.head.kind == "item"]
    states = {mark.state for mark in marks if mark.has_box}
    return "done" if states and states <= {"done", "dropped"} else "open"


def _status(part: Part) -> str | None:
    own = (entry.head for entry in part.content if isinstance(entry, Block) and entry.head.kind != "code")
    return next((found[1] for line in own if (found := _STATUS.match(line.text))), None)


def _names_a_section(text: str) -> bool:
    return len(text.split()) <= 3 and section_of(text) not in (None, "unsure")


def _is_label(block: Block, following: Block | None) -> bool:
    text = block.head.text
    if block.head.kind != "prose" or block.nested:
        return False
    leads_list = following is not None and following.head.kind == "item"
    if text.rstrip("*_").endswith((":", "：")) or "<summary>" in text:
        return leads_list or (len(text.split()) <= 3 and not is_order(text))
    is_bold = text.startswith("**") and text.endswith("**") and text.count("**") == 2
    is_known = _names_a_section(text) and not re.search(r"[:：/&,]", text)
    return (is_bold and leads_list) or (is_known and (leads_list or is_bold or text.isupper() or text in _BARE_LABELS))


def is_one_to_a_line(lines: list[Line]) -> bool:
    """Whether the tasks are plain lines, and any items only their details or the notes under a heading."""
    found = _with_details(lines)
    in_notes = False
    for block in found:
        in_notes = section_of(block.head.text) in ("notes", "aside", "unsure") if block.head.level else in_notes
        is_listed = has_box(block.head) if in_notes else block.head.kind == "item"
        if is_listed or any(map(has_box, block.nested)):
            return False
    prose = [block for block in found if block.head.kind == "prose"]
    if not any(line.kind == "item" for line in lines):
        return True
    has_run = any(b.nested and a.last + 1 == b.head.number and not a.nested for a, b in pairwise(prose))
    return has_run or any(is_order(block.head.text) and block.head.text[-1] not in ":：" for block in prose)


def _with_details(lines: list[Line]) -> list[Block]:
    """Plain lines with what is indented under them, except under a label such as "Tonight:"."""
    found = []
    for block in blocks(lines, ("item", "prose")):
        text = block.head.text
        is_label = block.head.kind == "prose" and text.endswith((":", "：")) and not is_order(text)
        found += [Block(block.head, []), *blocks(block.nested, ("item", "prose"))] if is_label else [block]
    return found


def _ungrouped(block: Block, depth: int = 0) -> list[Block]:
    """An item such as "Backend", with boxed tasks under it, is a label and not a task."""
    head = block.head
    if head.kind != "item" or not block.nested or depth > 3 or marked(head.text).state or is_order(head.text):
        return [block]
    is_short = len(head.text.split()) <= 3 or head.text.rstrip("*").endswith((":", "："))
    is_section = _names_a_section(head.text) and block.nested[0].kind == "item"
    boxes = [marked(line.text) for line in block.nested if has_box(line)]
    stand_alone = all(is_order(box.text) or has_id(box.text) for box in boxes if box.state == "open")
    if not (is_section or (is_short and boxes and stand_alone)):
        return [block]
    label = Block(head._replace(kind="heading", level=_GROUP + depth), [])
    end = Block(Line("rule", block.last, block.last, 0, "", _GROUP + depth), [])
    return [label, *(inner for child in blocks(block.nested) for inner in _ungrouped(child, depth + 1)), end]
