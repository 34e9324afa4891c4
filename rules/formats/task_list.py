"""A queue in Markdown or plain lines: its outline, which of its blocks are open tasks, and why the others are not."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from ..text import BadFile, one_line
from .items import REASONS, Candidate, State, known_by
from .markdown import Line, Section, cells, is_order, marked, nested, section_of, state_of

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
_JSON_LINE = re.compile(r'[\[{ ]*+(?:"\w+" ?: ?["\[{\dtfn]|$)')
_CRAMPED_ITEM = re.compile(r"(?:[-+]|\d{1,3}[.)、])(?:[^\W\d]|[\[`])|\*[^*\s][^*]*$")
_REMARK = re.compile(
    r"(?i:\W{0,4}(?:note|nb|goal|purpose|checkpoint|legend|注意?|备注)\W{0,2}[:：])"
    r"|// |(?:/\*.*\*/|<\w.*>|(?:These|This|Here|Below|One|Each) .{0,80}\b(?:tasks?|list|line)\b.{0,80}\.)$"
)
_NOTHING = re.compile(  # or a legend's entry
    r"\W*+(?:none(?: yet)?|empty|n/a|tbd|all done|no (?:open )?tasks|nothing(?: (?:left|here|yet|to do))*|暂?无"
    r"|(?:not started|to ?do|pending|open|in progress|incomplete|待办|未完成)(?: tasks?)?|)\W*+|(?:=|means ).*",
    re.IGNORECASE,
)
# "2.1", "Task 2.1:" or "[bd-a3f.1]" at the start of a line. "v2" is a version, and "3 tests" a count.
_NUMBER = re.compile(
    r"[-+*#\s]*+(?:\[.?\]\*? *+)?[*\[#]*+(?![vV]\d|\d+ [a-z])(?:(?i:(?:sub-?)?task|step) )?"
    r"((?=[\w-]*\d)[\w-]++(?:\.\d+){0,5})[.:)*\]]*+ "
)
_NOT_TEXT = {"code": "it is code", "comment": "it is a comment", "quote": "it is a quotation", "table": "it is a table"}
_GIVE_BOX = 'Start each task with "- [ ] ", and put notes under a heading "Notes".'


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
    has_criteria = any(section_of(line.text) == "criteria" for line in under if line.level)
    lists_tasks = any(map(has_id, boxes)) and not (is_title and has_box(head) and has_criteria)  # criteria may have ids
    if lists_tasks or (is_title and any(has_id(line.text) for line in under if line.level)):
        return False
    is_named = head.level > 1 and is_order(head.text)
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


class TaskList:
    """The file's form says which kind of block is a task: a box, else a heading, else an item, else a line."""

    def __init__(self, leaves: list[Leaf], source: list[str], name: str) -> None:
        self.leaves, self._source, self._name = leaves, source, name
        kept = [leaf for leaf in leaves if leaf.section not in ASIDE]
        self.candidates = [leaf for leaf in kept if leaf.section != "notes" or has_box(leaf.line)]
        self._headings = [leaf.line for leaf in kept if leaf.is_task]
        self._has_boxes = any(map(_is_box, leaves))
        prose = [head for leaf in self.candidates if (head := leaf.line).kind == "prose" and not head.level]
        self._has_orders = any(map(_is_bare_order, prose))
        # Beside a list, even one that is set aside, plain lines are its introduction unless they give orders.
        has_items = any(leaf.line.kind == "item" for leaf in (self.candidates if self._has_orders else leaves))
        self._is_lines = not (has_items or self._headings)
        current = [one for one in self.candidates if one.section != "backlog" and (one.is_task or not one.line.level)]
        self._is_checklist = any(map(_is_box, current))
        kind = "prose" if self._is_lines else "item"
        self._is_backlog_aside = any(leaf.is_task or leaf.line.kind == kind for leaf in current)
        self._order_levels = {head.level for head in self._headings if not has_id(head.text)}
        self._boxed_sections = {leaf.heading for leaf in leaves if _is_box(leaf)}
        self._in_boxed_lists = _in_boxed_lists(leaves)

    def entries(self) -> list[Candidate]:
        entries: list[Candidate] = []
        for before, leaf in zip([None, *self.leaves], self.leaves, strict=False):
            head, above = leaf.line, before.line if before and before.heading is leaf.heading else None
            if head.end == head.number and not re.search(r"\w", re.sub(r"</?\w+>", "", head.text)):
                continue
            is_aside = leaf.section in ASIDE or (leaf.section == "backlog" and self._is_backlog_aside)
            if is_aside and head.kind not in _NOT_TEXT:
                entries.append(self._set_aside(leaf))
            elif why := self._why_not(leaf, above):
                entries.append(Candidate(head.text, head.number, None, why))
            else:
                entries += self._task(head)
        unmet = [leaf.heading for leaf in self.leaves if leaf.section == "criteria" and is_open_box(leaf.line)]
        if unmet and not any(entry.state and "under" not in entry.why for entry in entries):
            problem = 'these criteria belong to no task. If the file is one task, start its title with "[ ]".'
            raise self._unclear(unmet[0], problem)
        self._link_numbers([entry for entry in entries if entry.state])
        return entries

    def _set_aside(self, leaf: Leaf) -> Candidate:
        head, title = leaf.line, one_line(leaf.heading.text.strip("*:："), 40)
        is_listed = head.kind == ("prose" if self._is_lines else "item") and not (self._has_boxes or head.numbered)
        state = marked(head.text).state
        if leaf.section == "unsure" and (has_box(head) or leaf.is_task or is_listed) and state not in REASONS:
            problem = f'"{title}" may name these tasks, or set them aside. Put "To do: " or "Later: " before it.'
            raise self._unclear(leaf.heading, problem)
        is_done = "done" in (state, state_of(title))
        return Candidate(head.text, head.number, "done" if is_done else "waiting", f'it is under "{title}"')

    def _why_not(self, leaf: Leaf, above: Line | None) -> str | None:
        """Why the block is no task. None if it is one."""
        head, heading = leaf.line, leaf.heading
        may_be_tasks = not (leaf.section in ("notes", *ASIDE) or self._is_checklist or self._headings)
        is_table = head.kind == "table" and may_be_tasks
        if is_table and ((self._is_lines and not self._has_orders) or {*cells(head.text.lower())} & {"task", "任务"}):
            raise self._unclear(head, f"a queue does not read tasks from a table. {_GIVE_BOX}")
        if head.kind in _NOT_TEXT or (head.level and not leaf.is_task):
            return _NOT_TEXT.get(head.kind, "it is a heading with nothing under it")
        if leaf.is_task and self._is_checklist and not has_box(head):
            problem = "this heading reads as a task, but other tasks are in a checklist. Give it a box, or reword it."
            raise self._unclear(head, problem)
        if leaf.is_task or _is_box(leaf) or any(map(is_open_box, head.below())):
            return None
        if self._is_lines and _JSON_LINE.match(head.text):
            raise self._unclear(head, "this is JSON. Remove what stands before it, comments included.")
        if leaf.section == "notes" or _REMARK.match(head.text):
            return "it is a note"
        if heading.level in self._order_levels and not (leaf.section or self._has_boxes):
            problem = 'the headings beside this one are tasks. Start it with "[ ]" if it is one, or call it Notes.'
            raise self._unclear(heading, problem)
        return self._why_not_prose(leaf, above) if head.kind == "prose" else self._why_not_item(leaf, above)

    def _why_not_item(self, leaf: Leaf, above: Line | None) -> str | None:
        head, has_others = leaf.line, self._has_boxes or self._headings
        if head in self._in_boxed_lists:
            if not (is_order(head.text) or marked(head.text).state):
                raise self._unclear(head, f"this item has no box, but others in its list do. {_GIVE_BOX}")
            return None
        is_beside_tasks = leaf.heading in self._boxed_sections or (leaf.is_under_title and has_others)
        if leaf.section == "open" and not is_beside_tasks:
            return None
        if self._is_checklist or self._headings or (self._has_boxes and not is_order(head.text)):
            return "it has no box" if self._has_boxes else "it is under no task's heading"
        if head.numbered and above and above.kind == "prose":
            is_warning = re.search(r"(?i)emergency|runbook|roll ?back|only if|in case", above.text)
            if is_warning or _is_in_section(leaf):
                raise self._unclear(head, f"this list may be tasks, or the steps of the text above it. {_GIVE_BOX}")
        return None

    def _why_not_prose(self, leaf: Leaf, above: Line | None) -> str | None:
        head, text = leaf.line, leaf.line.text
        touching = above if above and above.end + 1 == head.number else None
        if self._is_lines:
            wraps = touching and len(touching.text) > 50 and touching.text[0].isupper() and text[0].islower()
            is_sentence = not above and _is_in_section(leaf) and leaf.section != "open" and text.endswith((".", "。"))
            if (wraps or is_sentence) and not is_order(text):
                raise self._unclear(head, f"this reads as prose, not as one task to a line. {_GIVE_BOX}")
            return None
        if _CRAMPED_ITEM.match(text) or (touching and touching.kind == "item" and text[:2] != "**"):
            problem = 'this is neither an item nor indented under one. Start it with "- ", or indent it.'
            raise self._unclear(head, problem)
        has_list = any(line.kind == "item" for line in leaf.line.children)
        is_task = has_list or (_is_bare_order(head) and not touching)
        if is_task and not (self._has_boxes or self._headings):
            raise self._unclear(head, f"this reads as a task, but the others are in a list. {_GIVE_BOX}")
        return "it is prose"

    def _task(self, head: Line) -> Iterator[Candidate]:
        if (state := _state(head)) == "unclear":
            raise self._unclear(head, 'its mark or status does not say whether this is open. Write "[ ]" or "[x]".')
        lines = self._source[head.number : head.end]
        if head.level:  # comments and dividers stand between such tasks
            lines = []
            end = head.last
            for line in head.below(into_items=False):
                start, end = max(end + 1, line.number - 1), line.last if line.level else line.end
                if line.kind not in ("comment", "rule"):
                    lines += self._source[start - 1 : end]  # with one blank line above it, if there are any
        text = "\n".join([marked(head.text).text if state == "open" else head.text, *lines]).strip()
        if _NOTHING.fullmatch(text):
            yield Candidate(head.text, head.number, None, "it names no task")
            return
        yield Candidate(text, head.number, state, REASONS.get(state, ""))
        if state != "open":
            why = f"it is under line {head.number}, which is not open"
            yield from (Candidate(line.text, line.number, None, why) for line in head.below() if is_open_box(line))

    def _link_numbers(self, tasks: list[Candidate]) -> None:
        """Task 2 is a parent if 2.1 follows it, or 2.2 and 2.3. A lone 2.5 was merely put in between."""
        found = (_NUMBER.match(self._source[task.line - 1]) for task in tasks)
        numbers = [one[1].removesuffix(".0") if one else "" for one in found]
        parents: dict[str, Candidate] = {}
        for index, (task, number) in enumerate(zip(tasks, numbers, strict=True)):
            task.parent = parents.get(number.rpartition(".")[0])
            parts = [one for one in numbers[index + 1 : index + 3] if one.startswith(f"{number}.")]
            parents.pop(number, None)
            if number and (len(parts) == 2 or f"{number}.1" in parts):
                parents[number], task.is_epic = task, not is_order(re.sub(r"^\W*(?:\w+ )?\S*\d\S* ", "", task.text))

    def _unclear(self, line: Line, problem: str) -> BadFile:
        return BadFile(self._name, problem, line.number)


def _state(head: Line) -> State:
    """By its mark, or else by a line "Status: ...", or else by the boxes under it. Only the first two beat a box."""
    mark, status = marked(known_by(head.text)), status_in(head.below(into_items=False))
    own = mark.state or marked(ID.sub("", mark.text, 1).lstrip(" :：.*-–—")).state
    said = status is not None and (state_of(status) or marked(status).state)
    if own not in (None, "open"):
        return own
    if said or own:
        return said or "open"
    if status is not None and head.level:
        return "unclear"
    items = [marked(line.text) for line in head.below() if line.kind == "item" and (has_box(line) or not head.level)]
    return "done" if items and all(item.has_box and item.state in ("done", "dropped") for item in items) else "open"


def _is_bare_order(line: Line) -> bool:
    return is_order(line.text) and line.text[-1] not in ".:。："


def _is_box(leaf: Leaf) -> bool:
    return leaf.line.kind == "item" and has_box(leaf.line)


def _in_boxed_lists(leaves: list[Leaf]) -> set[Line]:
    """The items that stand in one unbroken list with a box."""
    lists: list[list[Line]] = []
    for item in (leaf.line for leaf in leaves if leaf.line.kind == "item"):
        if not lists or lists[-1][-1].end + 1 < item.number:
            lists.append([])
        lists[-1].append(item)
    return {item for items in lists if any(map(has_box, items)) for item in items}


def _is_in_section(leaf: Leaf) -> bool:
    return leaf.heading.kind == "heading" and leaf.heading.level > leaf.is_under_title
