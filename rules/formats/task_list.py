"""A queue in Markdown or plain lines: which of its blocks are open tasks, and why the others are not."""

import re
from collections.abc import Iterator
from itertools import pairwise

from ..text import BadFile, one_line
from .items import REASONS, Entry, known_by
from .markdown import Line, cells
from .marks import State, is_order, marked, state_of
from .sections import ASIDE, ID, Leaf, has_box, has_id, is_open_box, status_in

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

    def entries(self) -> list[Entry]:
        entries: list[Entry] = []
        for before, leaf in zip([None, *self.leaves], self.leaves, strict=False):
            head, above = leaf.line, before.line if before and before.heading is leaf.heading else None
            is_continued = above and above.end + 1 == head.number and above.kind == head.kind in _NOT_TEXT
            is_empty = head.end == head.number and not re.search(r"\w", re.sub(r"</?\w+>", "", head.text))
            if is_continued or is_empty:
                continue
            is_aside = leaf.section in ASIDE or (leaf.section == "backlog" and self._is_backlog_aside)
            if is_aside and head.kind not in _NOT_TEXT:
                entries.append(self._set_aside(leaf))
            elif why := self._why_not(leaf, above):
                entries.append(Entry(head.text, head.number, None, why))
            else:
                entries += self._task(head)
        unmet = [leaf.heading for leaf in self.leaves if leaf.section == "criteria" and is_open_box(leaf.line)]
        if unmet and not any(entry.state and "under" not in entry.why for entry in entries):
            problem = 'these criteria belong to no task. If the file is one task, start its title with "[ ]".'
            raise self._unclear(unmet[0], problem)
        self._link_numbers([entry for entry in entries if entry.state])
        return entries

    def _set_aside(self, leaf: Leaf) -> Entry:
        head, title = leaf.line, one_line(leaf.heading.text.strip("*:："), 40)
        is_listed = head.kind == ("prose" if self._is_lines else "item") and not (self._has_boxes or head.numbered)
        state = marked(head.text).state
        if leaf.section == "unsure" and (has_box(head) or leaf.is_task or is_listed) and state not in REASONS:
            problem = f'"{title}" may name these tasks, or set them aside. Put "To do: " or "Later: " before it.'
            raise self._unclear(leaf.heading, problem)
        is_done = "done" in (state, state_of(title))
        return Entry(head.text, head.number, "done" if is_done else "waiting", f'it is under "{title}"')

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

    def _task(self, head: Line) -> Iterator[Entry]:
        if (state := _state(head)) == "unclear":
            raise self._unclear(head, 'its mark or status does not say whether this is open. Write "[ ]" or "[x]".')
        lines = self._source[head.number : head.end]
        if head.level:  # comments and dividers stand between such tasks
            lines = []
            for above, line in pairwise([head, *head.below(into_items=False)]):
                if line.kind not in ("comment", "rule"):
                    lines += [""] if line.number > _own_end(above) + 1 else []
                    lines += self._source[line.number - 1 : _own_end(line)]
        text = "\n".join([marked(head.text).text if state == "open" else head.text, *lines]).strip()
        if _NOTHING.fullmatch(text):
            yield Entry(head.text, head.number, None, "it names no task")
            return
        yield Entry(text, head.number, state, REASONS.get(state, ""))
        for line in filter(is_open_box, head.below() if state != "open" else ()):
            yield Entry(line.text, line.number, None, f"it is under line {head.number}, which is not open")

    def _link_numbers(self, tasks: list[Entry]) -> None:
        """Task 2 is a parent if 2.1 follows it, or 2.2 and 2.3. A lone 2.5 was merely put in between."""
        found = (_NUMBER.match(self._source[task.line - 1]) for task in tasks)
        numbers = [one[1].removesuffix(".0") if one else "" for one in found]
        parents: dict[str, Entry] = {}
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


def _own_end(line: Line) -> int:
    return line.last if line.level else line.end


def _is_bare_order(line: Line) -> bool:
    return is_order(line.text) and line.text[-1] not in ".:。："


def _is_box(leaf: Leaf) -> bool:
    return leaf.line.kind == "item" and has_box(leaf.line)


def _is_in_section(leaf: Leaf) -> bool:
    return leaf.heading.kind == "heading" and leaf.heading.level > leaf.is_under_title


def _in_boxed_lists(leaves: list[Leaf]) -> set[Line]:
    """The items that stand in one unbroken list with a box."""
    lists: list[list[Line]] = []
    for item in (leaf.line for leaf in leaves if leaf.line.kind == "item"):
        if not lists or lists[-1][-1].end + 1 < item.number:
            lists.append([])
        lists[-1].append(item)
    return {item for items in lists if any(map(has_box, items)) for item in items}
