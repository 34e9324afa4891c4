"""A queue in Markdown or plain lines: which of its blocks are open tasks, and why the others are not."""

import re
from itertools import groupby

from ..text import BadFile, one_line
from .entries import REASONS, Entry, LeftOut, QueueFile
from .markdown import Block, Line, cells, scan
from .marks import State, is_bare_state, is_order, marked
from .sections import Part, has_box, has_id, is_one_to_a_line, is_open_box, is_task, outline, state_of_task

MAX_LINES = 50_000
_JSON_LINE = re.compile(r'[\[{ ]*+(?:"\w+" ?: ?["\[{\dtfn]|$)')
_OTHER_FORMAT = re.compile(
    r"\A\s*+(?:<\?xml|<!doctype|<html|\{\\rtf|\[\[\w+\]\]\n)|^ *+- (?:id|title|name|task): .*\n +[a-z_]+:"
    r"|\A\"?(?:id|task|title)\"?[,;\t]\"?\w+\"?(?:[,;\t].*)?$",
    re.IGNORECASE | re.MULTILINE,
)
_CRAMPED_ITEM = re.compile(r"(?:[-+]|\d{1,3}[.)、])(?:[^\W\d]|[\[`])|\*[^*\s][^*]*$")
_REMARK = re.compile(r"\W{0,4}(?:note|nb|goal|purpose|checkpoint|legend|注意?|备注)\W{0,2}[:：]", re.IGNORECASE)
_ASIDE_LINE = re.compile(
    r"// .*|/\*.*\*/|<\w.*>|(?:These|This|Here|Below|One|Each) .{0,80}\b(?:tasks?|list|line)\b.{0,80}\."
)
_NOTHING = re.compile(
    r"\W*+(?:none(?: yet)?|empty|n/a|tbd|all done|no (?:open )?tasks|nothing(?: (?:left|here|yet|to do))*|暂?无|)\W*+",
    re.IGNORECASE,
)
_NOT_TEXT = {"code": "it is code", "comment": "it is a comment", "quote": "it is a quotation", "table": "it is a table"}
_GIVE_BOX = 'Start each task with "- [ ] ", and put notes under a heading "Notes".'


def parse_task_list(text: str, name: str) -> QueueFile:
    return _Reader(text, name).read()


class _Reader:
    def __init__(self, text: str, name: str) -> None:
        self._name, self._queue = name, QueueFile([], [])
        if text.count("\n") > MAX_LINES:
            raise BadFile(name, f"it has more than {MAX_LINES:,} lines. Split the file.")
        if other := _OTHER_FORMAT.search(text):
            problem = f"this is a format that a queue does not read. {_GIVE_BOX}"
            raise BadFile(name, problem, text.count("\n", 0, other.start()) + 1)
        self._source = re.sub("^[•・][^\\S\n]*", "- ", text, flags=re.MULTILINE).split("\n")
        lines = list(scan(self._source))
        if lines and lines[-1].kind == "unclosed":
            raise self._unclear(lines[-1], "the code or comment that starts here never ends. Close it.")
        lines = _with_bare_boxes_as_items(lines)
        self._is_lines = is_one_to_a_line(lines)
        self._root = outline(lines, self._is_lines)
        self._has_boxes = any(block.head.kind == "item" and has_box(block.head) for block in self._root.blocks())
        self._headings: set[Part] = set()
        self._live: list[Line] = []  # what is in no task's description, and under no heading such as Done or Backlog
        self._survey(self._root)
        self._is_checklist = any(line.kind == "item" and has_box(line) for line in self._live)
        self._has_others = any(line.kind == ("prose" if self._is_lines else "item") for line in self._live)
        self._has_orders = any(line.kind == "prose" and is_order(line.text) for line in self._live)

    def read(self) -> QueueFile:
        if self._is_checklist and (unboxed := [p.head for p in self._headings if p.head and not has_box(p.head)]):
            problem = "this heading reads as a task, but other tasks are in a checklist. Give it a box, or reword it."
            raise self._unclear(min(unboxed, key=lambda line: line.number), problem)
        self._read(self._root, None, in_notes=False)
        return self._queue

    def _survey(self, part: Part, in_notes: bool = False, in_backlog: bool = False) -> None:
        for entry in part.content:
            if isinstance(entry, Block):
                self._live += [] if in_backlog or (in_notes and not has_box(entry.head)) else [entry.head]
            elif not in_notes and is_task(entry, part, self._has_boxes):
                self._headings.add(entry)
            elif entry.section not in ("aside", "criteria"):
                self._survey(entry, _is_in_notes(entry, in_notes), in_backlog or entry.section == "backlog")

    def _read(self, part: Part, why: str | None, in_notes: bool) -> None:
        """`why` leaves out all that the part holds."""
        for is_part, run in groupby(part.content, key=lambda entry: isinstance(entry, Part)):
            entries = list(run)
            if not is_part:
                self._read_blocks([entry for entry in entries if isinstance(entry, Block)], part, why, in_notes)
                continue
            inner = [entry for entry in entries if isinstance(entry, Part)]
            beside_orders = any(entry in self._headings and not has_id(entry.title) for entry in inner)
            for entry in inner:
                self._read_part(entry, why, _is_in_notes(entry, in_notes), beside_orders)

    def _read_part(self, part: Part, why: str | None, in_notes: bool, beside_orders: bool) -> None:
        assert part.head
        if part in self._headings and not why:
            self._take(part.head, self._described(part), state_of_task(part))
        elif why and part.is_heading and (has_id(part.title) or part in self._headings):
            self._leave(part.head, why)
        elif not part.content:
            self._leave(part.head, "it is a heading with nothing under it")
        else:
            why = why or self._why_aside(part)
            if beside_orders and not (why or part.section or self._has_boxes or self._headings & {*part.parts()}):
                problem = 'the headings beside this one are tasks. Start it with "[ ]" if it is one, or call it Notes.'
                raise self._unclear(part.head, problem)
            self._read(part, why, in_notes)

    def _why_aside(self, part: Part) -> str | None:
        if part.section == "backlog":
            is_aside = self._has_others
        else:
            is_finished = marked(part.title).state == "done" and part.section is None and not part.is_title
            is_aside = part.section in ("aside", "criteria") or (is_finished and not self._has_boxes)
        return f'it is under "{one_line(part.title.strip("*:："), 40)}"' if is_aside else None

    def _read_blocks(self, found: list[Block], part: Part, why: str | None, in_notes: bool) -> None:
        is_boxed = any(block.head.kind == "item" and has_box(block.head) for block in found)
        lists = _lists_with_boxes(found)
        for above, block in zip([None, *found], found, strict=False):
            head = block.head
            touching = above.head if above and above.last + 1 == head.number else None
            if head.kind == "rule" or not re.search(r"\w", re.sub(r"</?\w+>", "", block.text(self._source))):
                continue
            if head.kind in _NOT_TEXT:
                if not (touching and touching.kind == head.kind):
                    self._check_table(head, why or in_notes)
                    self._leave(head, _NOT_TEXT[head.kind])
            elif why:
                self._leave(head, why)
            elif head.kind == "prose":
                self._read_prose(block, touching, part, in_notes)
            elif has_box(head) or any(map(is_open_box, block.nested)):
                self._take_block(block)
            elif in_notes or _REMARK.match(head.text):
                self._leave(head, "it is a note")
            elif head.number in lists:
                if not (is_order(head.text) or marked(head.text).state):
                    raise self._unclear(head, f"this item has no box, but others in its list do. {_GIVE_BOX}")
                self._take_block(block)
            elif part.section == "open" and not (is_boxed or (part.is_title and (self._has_boxes or self._headings))):
                self._take_block(block)
            elif self._is_checklist or self._headings or (self._has_boxes and not is_order(head.text)):
                self._leave(head, "it has no box" if self._has_boxes else "it is under no task's heading")
            elif head.numbered and above and _may_lead_steps(above.head, part):
                raise self._unclear(head, f"this list may be tasks, or the steps of the text above it. {_GIVE_BOX}")
            else:
                self._take_block(block)

    def _read_prose(self, block: Block, touching: Line | None, part: Part, in_notes: bool) -> None:
        head = block.head
        if self._is_lines and _JSON_LINE.match(head.text):
            raise self._unclear(head, "this is JSON. Remove what stands before it, comments included.")
        if in_notes or _REMARK.match(head.text) or _ASIDE_LINE.fullmatch(head.text):
            self._leave(head, "it is a note")
        elif self._is_lines and not self._headings:
            is_sentence = (
                part.level > 1
                and part.content[0] is block
                and head.text.endswith((".", "。"))
                and not is_order(head.text)
            )
            if (touching and _wraps(touching, head)) or (is_sentence and part.section != "open"):
                raise self._unclear(head, f"this reads as prose, not as one task to a line. {_GIVE_BOX}")
            self._take_block(block)
        elif _CRAMPED_ITEM.match(head.text) or (touching and touching.kind == "item" and head.text[:2] != "**"):
            raise self._unclear(
                head, 'this is neither an item nor indented under one. Start it with "- ", or indent it.'
            )
        elif (
            is_order(head.text)
            and head.text[-1] not in ".:。："
            and not (touching or self._has_boxes or self._headings)
        ):
            raise self._unclear(head, f"this reads as a task, but the others are in a list. {_GIVE_BOX}")
        elif not (touching and touching.kind == "prose" and _wraps(touching, head)):
            self._leave(head, "it is prose")

    def _check_table(self, head: Line, is_aside: object) -> None:
        names = {cell.lower() for cell in cells(head.text)} if head.kind == "table" else set()
        is_all = self._is_lines and not self._has_orders
        if names and not (is_aside or self._is_checklist or self._headings) and (is_all or names & {"task", "任务"}):
            raise self._unclear(head, f"a queue does not read tasks from a table. {_GIVE_BOX}")

    def _take_block(self, block: Block) -> None:
        mark = marked(block.head.text)
        text = block._replace(head=block.head._replace(text=mark.text)).text(self._source)
        inner = [marked(line.text) for line in block.nested if line.kind == "item"]
        is_finished = inner and all(item.has_box and item.state == "done" for item in inner)
        if _NOTHING.fullmatch(text) or (mark.state == "open" and is_bare_state(text)):
            self._leave(block.head, "it names no task")
            return
        state = mark.state or ("done" if is_finished else "open")
        self._take(block.head, text, state)
        if state != "open":
            for line in filter(is_open_box, block.nested):
                self._leave(line, f"it is under the item on line {block.head.number}, which is not open")

    def _take(self, head: Line, text: str, state: State | None) -> None:
        if state == "unclear":
            raise self._unclear(head, 'its mark or status does not say whether this is open. Write "[ ]" or "[x]".')
        if state == "open":
            self._queue.tasks.append(Entry(text, head.number))
        else:
            self._leave(head, REASONS[state])

    def _described(self, part: Part) -> str:
        assert part.head
        kept, end = [marked(part.title).text], part.head.last
        for block in part.blocks():
            if block.head.kind not in ("comment", "rule"):
                kept += [""] * (block.head.number > end + 1) + self._source[block.head.number - 1 : block.last]
            end = block.last
        return "\n".join(kept)

    def _leave(self, head: Line, why: str) -> None:
        self._queue.left_out.append(LeftOut(head.text, head.number, why))

    def _unclear(self, line: Line, problem: str) -> BadFile:
        return BadFile(self._name, problem, line.number)


def _with_bare_boxes_as_items(lines: list[Line]) -> list[Line]:
    """ "[ ] Fix the login" makes a checklist, dash or no dash. "[x] Done" among plain lines does not."""
    has_items = any(line.kind == "item" for line in lines)
    bare = {
        line for line in lines if line.kind == "prose" and has_box(line) and not (has_items and line.text[0] == "-")
    }
    below_title = [line for line in lines if line.kind == "prose"][1:]
    is_titled = bool(below_title) and bare.issuperset(below_title) and not is_order(lines[0].text)
    is_checklist = has_items or is_titled or any(map(is_open_box, bare))
    return [line._replace(kind="item") if is_checklist and line in bare else line for line in lines]


def _is_in_notes(part: Part, is_parent: bool) -> bool:
    return part.section == "notes" or (is_parent and part.section != "open")


def _may_lead_steps(above: Line, part: Part) -> bool:
    """Whether a numbered list under this line may be something to follow, and not tasks."""
    is_section = part.is_heading and not (part.is_title and part.level == 1)
    is_warning = re.search(r"(?i)emergency|runbook|roll ?back|only if|in case", above.text)
    return above.kind == "prose" and (is_section or bool(is_warning))


def _wraps(above: Line, line: Line) -> bool:
    """Whether one sentence runs on from the line above."""
    return len(above.text) > 50 and line.text[0].islower() and above.text[0].isupper() and not is_order(line.text)


def _lists_with_boxes(found: list[Block]) -> set[int]:
    """The lines of the items that stand in one unbroken list with a box."""
    lists: list[list[Line]] = []
    for above, block in zip([None, *found], found, strict=False):
        if block.head.kind == "item":
            if not (above and above.head.kind == "item" and above.last + 1 == block.head.number):
                lists.append([])
            lists[-1].append(block.head)
    return {line.number for items in lists if any(map(has_box, items)) for line in items}
