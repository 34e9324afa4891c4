"""A queue file's outline: which lines only group others, and what the rest are filed under."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from .markdown import Line, nested
from .marks import Section, is_order, marked, section_of

ASIDE = ("unsure", "criteria", "aside")
_RANKS = (None, "open", "backlog", "notes", *ASIDE)  # from "backlog" on, one holds until a later one is inside it
_LABEL = 7  # a line such as "Done:" ranks below every heading
ID = re.compile(
    r"\W{0,4}(?:(?!(?:PHASE|SPRINT|WEEK|DAY|STEP|PART|STAGE|EPIC|UTF|SHA|ISO)-)[A-Z]{1,10}(?:-[A-Z]{1,10})?-\d+|T\d+"
    r"|(?i:task|(?:user )?story|issue|bug|ticket|任务|タスク)[ #-]{0,2}\d+|#\d+"
    r"|(?i:bug|feature|feat|fix|task|chore): \w+|TODO:? (?![Ll]ist|LIST)\w+)(?![A-Za-z0-9])"
)
# Each may name a part of the product as well as a kind of note.
_TOPIC = re.compile(r"(?i)\W*(?:status|commands|links|usage|rules|review|history|format|key|examples|template)\W*")
_STATUS = re.compile(r"\W{0,6}(?:status|state|状态|상태)[*_ ]{0,3}[:：](.*)", re.IGNORECASE)


class Leaf(NamedTuple):
    """A line that does not group others. What is nested in it is part of it."""

    line: Line
    heading: Line  # the nearest, or the one whose section still holds
    section: Section | None = None
    is_under_title: bool = False
    is_task: bool = False  # of a heading


def outline(lines: list[Line]) -> list[Leaf]:
    """ "[ ] Fix the login" makes a checklist, dash or no dash. "[x] Done" among plain lines does not."""
    prose = [line for line in lines if line.kind == "prose"]
    is_titled = prose[1:] and all(map(has_box, prose[1:])) and not is_order(lines[0].text)
    if is_titled or any(line.kind == "item" or is_open_box(line) for line in lines):
        for line in filter(has_box, prose):
            line.kind = "item"
    for index, line in enumerate(lines):
        line.level = line.level or _level(line, lines[max(index - 1, 0)], lines[index + 1 : index + 3])
    root = nested(lines)
    for line in lines:
        line.level = line.level or (_LABEL if _is_group(line) else 0)
    first, *others = [line for line in root.children if line.kind != "comment"] or [root]
    has_boxes = any(line.kind == "item" and has_box(line) for line in root.below(into_items=False))
    return list(_leaves(Leaf(root, root), first if first.kind == "heading" and not others else None, has_boxes))


def has_box(line: Line) -> bool:
    return line.kind in ("item", "prose", "heading") and marked(line.text).has_box


def is_open_box(line: Line) -> bool:
    return has_box(line) and marked(line.text).state == "open"


def has_id(title: str) -> bool:
    return bool(ID.match(marked(title).text))


def status_in(lines: Iterable[Line]) -> str | None:
    """What a line "Status: ..." says, unless it stands under a further heading."""
    own = (line for line in takewhile(lambda line: line.kind != "heading", lines) if line.kind != "code")
    return next((found[1].strip("*_ ") for line in own if (found := _STATUS.match(line.text))), None)


def _level(line: Line, above: Line, following: list[Line]) -> int:
    """How a line ranks that works as a heading. A divider ranks as a label does, since it ends a label's list."""
    text, is_bold = line.text, bool(re.fullmatch(r"\*\*[^*]+\*\*", line.text))
    if line.kind == "rule" or text == "</details>":
        return _LABEL
    if line.kind != "prose":
        return 0
    if is_bold and has_id(text):
        return 6
    is_underlined = any(one.text == "---" and one.number == line.number + 1 for one in following[:1])
    leads_list = any(one.kind == "item" for one in following[is_underlined:][:1])
    if is_underlined and above.last + 1 != line.number and not (is_order(text) or _STATUS.match(text)):
        return 2 if leads_list or section_of(text) else 0
    if text.rstrip("*_").endswith((":", "：")) or "<summary>" in text:
        is_label = leads_list or len(text.split()) <= 3
        if is_order(text):  # "Add logging to:"
            is_label = leads_list and following[0].indent <= line.indent
    elif _names_a_section(text) and not re.search(r"[:：/&,]", text):
        is_label = leads_list or is_bold or text.isupper() or text in ("Done", "Completed", "Todo", "To do", "Notes")
    else:
        is_label = is_bold and leads_list
    return _LABEL if is_label else 0


def _leaves(place: Leaf, title: Line | None, has_boxes: bool) -> Iterator[Leaf]:
    for line in place.line.children:
        if not line.level:
            yield place._replace(line=line)
            continue
        under = [one for one in line.below(into_items=False) if one.kind not in ("comment", "rule")]
        section = _section(line, under, line is title)
        is_filed = place.section == "open" and not place.is_under_title
        may_be_task = line.level < _LABEL and not section and place.section != "notes"
        is_task = may_be_task and _is_task(line, under, line is title, is_filed, has_boxes)
        if is_task or not line.children:
            yield place._replace(line=line, is_task=is_task)
            continue
        status = status_in(takewhile(lambda one: not has_box(one), under)) or ""
        is_closed = section_of(status) == "aside" or (marked(line.text).state == "done" and not has_boxes)
        section = section or ("aside" if is_closed and line is not title else None)
        holds = _RANKS.index(place.section) > max(_RANKS.index(section), 1)
        is_new = not holds or (place.section, section) == ("notes", "open")
        inner = Leaf(line, line, section, line is title) if is_new else place._replace(line=line)
        yield from _leaves(inner, title, has_boxes)


def _section(head: Line, under: list[Line], is_title: bool) -> Section | None:
    section = None if has_id(head.text) else section_of(head.text)
    items = [marked(line.text) for line in under if line.kind == "item" and _TOPIC.fullmatch(head.text)]
    are_tasks = items and all(is_order(item.text) and (item.has_box or section == "notes") for item in items)
    return None if are_tasks or (is_title and section in ("notes", "backlog", "unsure")) else section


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
    orders = [line for line in under if is_order(line.text) and (line.kind == "item" or line.text[-1] != ".")]
    if in_checklist or (orders == under and (under[1:] or any(line.kind == "item" for line in under))):
        return False
    is_described = bool(under) and under[0].kind == "prose" and under[0].text.endswith((".", "。"))
    if is_described and not any(line.level for line in orders):
        is_named |= is_filed or (is_order(head.text) and not is_order(under[0].text))
    return is_named or (not is_title and status_in(under) is not None)


def _is_group(head: Line) -> bool:
    """Such as "- Backend" above boxes that stand alone, or a plain line that introduces the list under it."""
    if not head.children or marked(head.text).state or (is_order(head.text) and head.text[-1] not in ":："):
        return False
    boxes = [marked(line.text) for line in head.below() if has_box(line)]
    leads_list = head.children[0].kind == "item"
    if head.kind == "prose":
        introduces = head.text[-1] == "." or all(is_order(one.text) for one in head.children)
        return bool(boxes) or (leads_list and introduces)
    is_short = len(head.text.split()) <= 3 or head.text.rstrip("*").endswith((":", "："))
    stand_alone = bool(boxes) and all(is_order(box.text) or has_id(box.text) for box in boxes if box.state == "open")
    return not is_order(head.text) and ((is_short and stand_alone) or (leads_list and _names_a_section(head.text)))


def _names_a_section(text: str) -> bool:
    return len(text.split()) <= 3 and section_of(text) not in (None, "unsure")
