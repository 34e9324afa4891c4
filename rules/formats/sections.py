"""A queue file's outline: what each block is filed under, and which headings are tasks themselves."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import NamedTuple

from .markdown import Block, Line, blocks
from .marks import Section, is_order, marked, section_of

ASIDE = ("unsure", "criteria", "aside")
_RANKS = (None, "open", "backlog", "notes", *ASIDE)  # from "backlog" on, one holds until a later one is inside it
_LABEL = 7  # a line such as "Done:" ranks below every heading, and an item that only groups others below that
ID = re.compile(
    r"\W{0,4}(?:(?!(?:PHASE|SPRINT|WEEK|DAY|STEP|PART|STAGE|EPIC|UTF|SHA|ISO)-)[A-Z]{1,10}(?:-[A-Z]{1,10})?-\d+|T\d+"
    r"|(?i:task|(?:user )?story|issue|bug|ticket|任务|タスク)[ #-]{0,2}\d+|#\d+"
    r"|(?i:bug|feature|feat|fix|task|chore): \w+|TODO:? (?![Ll]ist|LIST)\w+)(?![A-Za-z0-9])"
)
# Each may name a part of the product as well as a kind of note.
_TOPIC = re.compile(r"(?i)\W*(?:status|commands|links|usage|rules|review|history|format|key|examples|template)\W*")
_STATUS = re.compile(r"\W{0,6}(?:status|state|状态|상태)[*_ ]{0,3}[:：](.*)", re.IGNORECASE)


class Leaf(NamedTuple):
    """A block that groups no others. A heading that is a task has its description nested in it."""

    block: Block
    heading: Line | None = None  # the nearest, or the one whose section still holds
    section: Section | None = None
    is_under_title: bool = False
    is_task: bool = False  # of a heading


def outline(lines: list[Line]) -> list[Leaf]:
    """ "[ ] Fix the login" makes a checklist, dash or no dash. "[x] Done" among plain lines does not."""
    prose = [line for line in lines if line.kind == "prose"]
    is_titled = prose[1:] and all(map(has_box, prose[1:])) and not is_order(lines[0].text)
    if is_titled or any(line.kind == "item" or is_open_box(line) for line in lines):
        lines = [line._replace(kind="item") if line.kind == "prose" and has_box(line) else line for line in lines]
    found = blocks(lines, ("item", "prose"))
    plain = [block for block in found if block.head.kind == "prose"]
    are_tasks = any(is_order(block.head.text) and not _ends_in_colon(block.head) for block in plain)
    are_tasks |= any(b.nested and a.last + 1 == b.head.number and not a.nested for a, b in pairwise(plain))
    found = [inner for block in found for inner in _ungrouped(block, are_tasks, _LABEL + 1)]
    found = [Block(_ranked(found, index), block.nested) for index, block in enumerate(found)]
    first = next((block.head for block in found if block.head.kind != "comment"), None)
    is_title = first and first.kind == "heading" and sum(0 < one.head.level <= first.level for one in found) == 1
    has_boxes = any(block.head.kind == "item" and has_box(block.head) for block in found)
    return list(_leaves(found, Leaf(found[0]), first if is_title else None, has_boxes)) if found else []


def has_box(line: Line) -> bool:
    return line.kind in ("item", "prose", "heading") and marked(line.text).has_box


def is_open_box(line: Line) -> bool:
    return has_box(line) and marked(line.text).state == "open"


def has_id(title: str) -> bool:
    return bool(ID.match(marked(title).text))


def status_in(lines: list[Line]) -> str | None:
    """What a line "Status: ..." says, unless it belongs to a further heading, or to an item within."""
    for line in (block.head for block in blocks(lines)):
        if line.kind == "heading":
            break
        if line.kind != "code" and (found := _STATUS.match(line.text)):
            return found[1].strip("*_ ")
    return None


def _leaves(found: list[Block], place: Leaf, title: Line | None, has_boxes: bool) -> Iterator[Leaf]:
    index = 0
    while index < len(found):
        block, head, start = found[index], found[index].head, index + 1
        index = start
        if not head.level:
            yield place._replace(block=block)
        if not head.level or head.kind == "rule":
            continue
        while index < len(found) and not 0 < found[index].head.level <= head.level:
            index += 1
        inner = found[start:index]
        heads = [one.head for one in inner if one.head.kind not in ("comment", "rule")]
        section = _section(head, heads, head is title)
        may_be_task = head.level < _LABEL and not section and place.section != "notes"
        is_filed = place.section == "open" and not place.is_under_title
        is_task = may_be_task and _is_task(head, heads, head is title, is_filed, has_boxes)
        if is_task or not inner:
            described = [line for one in inner for line in (one.head, *one.nested)]
            yield place._replace(block=Block(head, described), is_task=is_task)
            continue
        if head is not title and not section and _is_closed(head, heads, has_boxes):
            section = "aside"
        holds = _RANKS.index(place.section) > max(_RANKS.index(section), 1)
        is_new = not holds or (place.section, section) == ("notes", "open")
        yield from _leaves(inner, Leaf(block, head, section, head is title) if is_new else place, title, has_boxes)


def _section(head: Line, under: list[Line], is_title: bool) -> Section | None:
    section = None if has_id(head.text) else section_of(head.text)
    if _TOPIC.fullmatch(head.text) and (items := [marked(line.text) for line in under if line.kind == "item"]):
        are_tasks = all(is_order(item.text) and (item.has_box or section == "notes") for item in items)
        return None if are_tasks else section
    return None if is_title and section in ("notes", "backlog", "unsure") else section


def _is_closed(head: Line, under: list[Line], has_boxes: bool) -> bool:
    status = status_in(list(takewhile(lambda line: not has_box(line), under)))
    return (marked(head.text).state == "done" and not has_boxes) or section_of(status or "") == "aside"


def _is_task(head: Line, under: list[Line], is_title: bool, is_filed: bool, in_checklist: bool) -> bool:
    """It has an id, a box, an order or a status, and what stands under it is no list of tasks in their own right."""
    boxes = [marked(line.text).text for line in under if line.kind == "item" and has_box(line)]
    if any(map(has_id, boxes)) or (is_title and any(has_id(line.text) for line in under if line.level)):
        return False
    is_named = head.level > 1 and is_order(head.text)
    has_criteria = any(section_of(line.text) == "criteria" for line in under if line.level)
    if has_box(head) or (has_id(head.text) and (not boxes or has_criteria or re.match(r"\W*Step \d", boxes[0]))):
        return True
    if boxes:
        has_prose = any(line.kind == "prose" for line in under)
        return (is_named and has_criteria) or (has_id(head.text) and has_prose and not is_title)
    are_orders = all(
        is_order(one.text) and (one.kind == "item" or (under[1:] and one.text[-1] != ".")) for one in under
    )
    has_subtasks = any(line.level and is_order(line.text) for line in under) and (is_title or not is_named)
    if in_checklist or (under and are_orders) or has_subtasks:
        return False
    is_described = bool(under) and under[0].kind == "prose" and under[0].text.endswith((".", "。"))
    if is_named or (is_described and (is_filed or (is_order(head.text) and not is_order(under[0].text)))):
        return True
    return not is_title and status_in(under) is not None


def _ranked(found: list[Block], index: int) -> Line:
    """That block's head, with a level if it works as a heading. A divider has one too: it ends a label's list."""
    (head, nested), following = found[index], [block.head for block in found[index + 1 : index + 3]]
    if head.kind == "rule" or head.text == "</details>":
        return head._replace(kind="rule", level=head.level or _LABEL)
    if head.kind != "prose" or nested:
        return head
    text, is_bold = head.text, bool(re.fullmatch(r"\*\*[^*]+\*\*", head.text))
    if is_bold and has_id(text):
        return head._replace(kind="heading", level=6)
    is_underlined = bool(following) and (following[0].text, following[0].number) == ("---", head.number + 1)
    leads_list = any(line.kind == "item" for line in following[is_underlined:][:1])
    is_apart = index == 0 or found[index - 1].last + 1 < head.number
    if is_underlined and is_apart and (leads_list or section_of(text)) and not (is_order(text) or _STATUS.match(text)):
        return head._replace(kind="heading", level=2)
    if _ends_in_colon(head) or "<summary>" in text:
        is_label = leads_list or (len(text.split()) <= 3 and not is_order(text))
    elif _names_a_section(text) and not re.search(r"[:：/&,]", text):
        is_label = leads_list or is_bold or text.isupper() or text in ("Done", "Completed", "Todo", "To do", "Notes")
    else:
        is_label = is_bold and leads_list
    return head._replace(level=_LABEL) if is_label else head


def _ungrouped(block: Block, lines_are_tasks: bool, level: int) -> list[Block]:
    """An item such as "Backend", with boxed tasks under it, is a label. A plain line may merely stand above a list."""
    head, nested = block
    if not nested or level > _LABEL + 4:
        return [block]
    boxes = [marked(line.text) for line in nested if has_box(line)]
    if head.kind == "prose":
        leads_list = not lines_are_tasks and any(line.kind == "item" for line in nested)
        is_label = bool(boxes) or leads_list or (_ends_in_colon(head) and not is_order(head.text))
        around = [Block(head, [])]
    else:
        is_short = len(head.text.split()) <= 3 or _ends_in_colon(head)
        stand_alone = bool(boxes) and all(
            is_order(box.text) or has_id(box.text) for box in boxes if box.state == "open"
        )
        is_label = (is_short and stand_alone) or (_names_a_section(head.text) and nested[0].kind == "item")
        is_label &= not (marked(head.text).state or is_order(head.text))
        end = Line("rule", block.last, block.last, 0, "", level)
        around = [Block(head._replace(kind="heading", level=level), []), Block(end, [])]
    if not is_label:
        return [block]
    children = blocks(nested, ("item", "prose"))
    return [
        around[0],
        *(one for child in children for one in _ungrouped(child, lines_are_tasks, level + 1)),
        *around[1:],
    ]


def _names_a_section(text: str) -> bool:
    return len(text.split()) <= 3 and section_of(text) not in (None, "unsure")


def _ends_in_colon(line: Line) -> bool:
    return line.text.rstrip("*_").endswith((":", "："))
