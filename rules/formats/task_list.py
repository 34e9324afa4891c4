"""A queue in Markdown or plain lines: which of its blocks are open tasks, and why the others are not."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from ..text import BadFile, one_line
from .items import DETAILS, REASONS, Entry, known_by
from .markdown import Block, Line, cells, scan
from .marks import State, is_bare_state, is_order, marked, state_of
from .sections import Part, has_box, has_id, is_one_to_a_line, is_open_box, is_task, outline, state_of_task

_JSON_LINE = re.compile(r'[\[{ ]*+(?:"\w+" ?: ?["\[{\dtfn]|$)')
_OTHER_FORMAT = re.compile(
    r"\A\s*+(?:<\?xml|<!doctype|<html|\{\\rtf|\[\[\w+\]\]\n|# Task ID: |\+\+\+\n)"
    r"|^ *+- (?:id|title|name|task): .*\n +[a-z_]+:"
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
_NUMBER = re.compile(  # "2.1", "Task 2.1:" or "[bd-a3f.1]", at the start of a line
    r"[-+*#\s]*+(?:\[.?\]\*? *+)?[*\[#]*+(?:(?i:(?:sub-?)?task|step) )?((?=[\w-]*\d)[\w-]++(?:\.\d+){0,5})[.:)*\]]*+ "
)
_NOT_TEXT = {"code": "it is code", "comment": "it is a comment", "quote": "it is a quotation", "table": "it is a table"}
_GIVE_BOX = 'Start each task with "- [ ] ", and put notes under a heading "Notes".'


def parse_task_list(text: str, name: str, may_be_one_task: bool = False) -> Iterator[Entry]:
    reader = _Reader(text, name)
    entries = reader.read()
    if reader.criteria and not (reader.has_tasks or may_be_one_task):
        problem = 'these criteria belong to no task. If the file is one task, start its title with "[ ]".'
        raise BadFile(name, problem, reader.criteria.number)
    return entries


class _Reader:
    def __init__(self, text: str, name: str) -> None:
        self._name = name
        self._entries: list[Entry] = []
        self.has_tasks = False
        self.criteria: Line | None = None  # the first that are not met
        if other := _OTHER_FORMAT.search(text):
            problem = f"this is a format that a queue does not read. {_GIVE_BOX}"
            raise BadFile(name, problem, text.count("\n", 0, other.start()) + 1)
        self._source = re.sub("^[•・][^\\S\n]*", "- ", text, flags=re.MULTILINE).split("\n")
        lines = list(scan(self._source, name))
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

    def read(self) -> Iterator[Entry]:
        if self._is_checklist and (unboxed := [p.head for p in self._headings if p.head and not has_box(p.head)]):
            problem = "this heading reads as a task, but other tasks are in a checklist. Give it a box, or reword it."
            raise self._unclear(min(unboxed, key=lambda line: line.number), problem)
        self._read(self._root, None, in_notes=False)
        return _without_labels(self._entries, self._source, self._name)

    def _survey(self, part: Part, in_notes: bool = False, in_backlog: bool = False) -> None:
        for entry in part.content:
            if isinstance(entry, Block):
                self._live += [] if in_backlog or (in_notes and not has_box(entry.head)) else [entry.head]
            elif not in_notes and is_task(entry, part, self._has_boxes):
                self._headings.add(entry)
            elif entry.section not in ("aside", "criteria", "unsure"):
                self._survey(entry, _is_in_notes(entry, in_notes), in_backlog or entry.section == "backlog")

    def _read(self, part: Part, aside: Part | None, in_notes: bool) -> None:
        """`aside` is the heading that leaves out all that the part holds."""
        for is_part, run in groupby(part.content, key=lambda entry: isinstance(entry, Part)):
            entries = list(run)
            if not is_part:
                self._read_blocks([entry for entry in entries if isinstance(entry, Block)], part, aside, in_notes)
                continue
            inner = [entry for entry in entries if isinstance(entry, Part)]
            beside_orders = any(entry in self._headings and not has_id(entry.title) for entry in inner)
            for entry in inner:
                self._read_part(entry, aside, _is_in_notes(entry, in_notes), beside_orders)

    def _read_part(self, part: Part, aside: Part | None, in_notes: bool, beside_orders: bool) -> None:
        assert part.head
        if part in self._headings and not aside:
            self._take(part.head, self._described(part), state_of_task(part))
        elif aside and part.is_heading and (has_id(part.title) or part in self._headings):
            self._set_aside(part.head, aside)
        elif not part.content:
            self._leave(part.head, "it is a heading with nothing under it")
        else:
            aside = aside or (part if self._is_aside(part) else None)
            if beside_orders and not (aside or part.section or self._has_boxes or self._headings & {*part.parts()}):
                problem = 'the headings beside this one are tasks. Start it with "[ ]" if it is one, or call it Notes.'
                raise self._unclear(part.head, problem)
            self._read(part, aside, in_notes)

    def _is_aside(self, part: Part) -> bool:
        if part.section == "backlog":
            return self._has_others
        is_finished = marked(part.title).state == "done" and part.section is None and not part.is_title
        return part.section in ("aside", "criteria", "unsure") or (is_finished and not self._has_boxes)

    def _set_aside(self, line: Line, under: Part) -> None:
        title, mark = one_line(under.title.strip("*:："), 40), marked(line.text)
        is_listed = line.kind == ("prose" if self._is_lines else "item") and not (self._has_boxes or line.numbered)
        if under.section == "unsure" and (mark.has_box or line.level or is_listed) and mark.state not in REASONS:
            problem = f'"{title}" may name these tasks, or set them aside. Put "To do: " or "Later: " before it.'
            raise self._unclear(under.head or line, problem)
        if under.section == "criteria" and mark.state == "open":
            self.criteria = self.criteria or under.head
        is_done = "done" in (mark.state, state_of(title))
        self._entries.append(Entry(line.text, line.number, "done" if is_done else "waiting", f'it is under "{title}"'))

    def _read_blocks(self, found: list[Block], part: Part, aside: Part | None, in_notes: bool) -> None:
        is_boxed = any(block.head.kind == "item" and has_box(block.head) for block in found)
        lists = _lists_with_boxes(found)
        for above, block in zip([None, *found], found, strict=False):
            head = block.head
            touching = above.head if above and above.last + 1 == head.number else None
            if head.kind == "rule" or not re.search(r"\w", re.sub(r"</?\w+>", "", block.text(self._source))):
                continue
            if head.kind in _NOT_TEXT:
                if not (touching and touching.kind == head.kind):
                    self._check_table(head, aside or in_notes)
                    self._leave(head, _NOT_TEXT[head.kind])
            elif aside:
                self._set_aside(head, aside)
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

    def _take(self, head: Line, text: str, state: State) -> None:
        if state == "unclear":
            raise self._unclear(head, 'its mark or status does not say whether this is open. Write "[ ]" or "[x]".')
        self.has_tasks = True
        shown = text if state == "open" else "\n".join([head.text, *text.split("\n", 1)[1:]])
        self._entries.append(Entry(shown, head.number, state, REASONS.get(state, "")))

    def _described(self, part: Part) -> str:
        assert part.head
        kept, end = [marked(part.title).text], part.head.last
        for block in part.blocks():
            if block.head.kind not in ("comment", "rule"):
                if block.head.number > end + 1:
                    kept.append("")
                kept += self._source[block.head.number - 1 : block.last]
            end = block.last
        return "\n".join(kept)

    def _leave(self, head: Line, why: str) -> None:
        self._entries.append(Entry(head.text, head.number, None, why))

    def _unclear(self, line: Line, problem: str) -> BadFile:
        return BadFile(self._name, problem, line.number)


def _without_labels(entries: list[Entry], source: list[str], name: str) -> Iterator[Entry]:
    """Task 2 is only a label if 2.1 follows it. Its subtasks take its text, and are set aside with it."""
    yield from (entry for entry in entries if not entry.state)
    tasks = [entry for entry in entries if entry.state]
    numbers = [
        found[1].removesuffix(".0") + "." if (found := _NUMBER.match(source[one.line - 1])) else "" for one in tasks
    ]
    labels: dict[str, Entry] = {}
    for entry, (number, following) in zip(tasks, pairwise([*numbers, ""]), strict=True):
        labels = {own: label for own, label in labels.items() if number.startswith(own)}
        held = next((label for label in labels.values() if label.state in ("waiting", "dropped")), None)
        if is_label := number and following.startswith(number) and following != number:
            labels[number] = entry
        if entry.state != "open" or not labels:
            yield entry
        elif is_label and known_by(entry.text) != entry.text:
            raise BadFile(name, "this only groups the tasks numbered under it. Put its marks on them.", entry.line)
        elif is_label:
            yield entry._replace(state=None, why="it only groups the tasks numbered under it")
        elif held:
            yield entry._replace(state="waiting", why=f"it is part of line {held.line}, which is not open")
        else:
            yield entry._replace(
                text=entry.text + DETAILS + "\n".join(f"part of: {one.text}" for one in labels.values())
            )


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
