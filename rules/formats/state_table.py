"""A STATE.md table that was kept by hand."""

import re
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

from ..task import Status
from ..text import BadFile, normal_key, one_line, plain

_COLUMNS = {
    "task": "task task_id id 任务 任务id 任务编号",
    "status": "status state 状态",
    "time": "last_update last_updated last_run last_execution last_executed updated 最后执行 最后更新",
    "violations": "violations violation_count 违规数 违规 违规次数",
    "title": "title description 标题 描述",
}
_COLUMN_OF = {word: column for column, words in _COLUMNS.items() for word in words.split()}
_STATUSES: dict[str | None, Status] = {"done": "completed", "dropped": "declined"}


class KeptTask(NamedTuple):
    number: int | None
    title: str
    status: Status
    time: datetime | None  # local, unless it names its zone
    violations: int


def parse_kept_state(text: str) -> list[KeptTask]:
    """The rows of the task table, or none if there is no such table. An unknown status counts as unfinished."""
    if "|" not in text and "｜" not in text:
        return []
    from .markdown import cells, scan, state_of  # it is slow to import, and few projects have a table

    columns: list[str | None] = []
    tasks = []
    previous = 0
    # Hand-kept tables often lack the rule under the header that a parser insists on.
    for found in scan(plain(text).replace("｜", "|").split("\n"), "STATE.md"):
        if found.kind in ("code", "comment") or "|" not in found.text or not found.text.strip(" \t|:-"):
            continue
        line, values = found.number, cells(found.text)
        header = [_COLUMN_OF.get(normal_key(cell)) for cell in values]
        # The last two tell a record of runs from any other table of tasks.
        if {"task", "status"} <= set(header) and ("time" in header or "violations" in header):
            columns = header
        elif columns and line - previous <= 2:
            pairs = list(zip(columns, values, strict=False))
            row = {column: cell for column, cell in pairs if column}
            row["task"] = " ".join(cell for name, cell in pairs if name == "task")
            tasks.append(_task(row, _STATUSES.get(state_of(row.get("status", "")), "incomplete"), line))
        else:
            columns = []
        previous = line
    return [task for task in tasks if task.title or task.number is not None]


def _task(row: dict[str, str], status: Status, line: int) -> KeptTask:
    numbered = re.match(r"[Tt]-?([0-9]{1,9})\b[\s:：-]*(.*)", row["task"])
    title = row.get("title") or (numbered[2] if numbered else row["task"])
    count = re.sub(r"(?i)^(?:[-–— ]*|none|n/a|无)$", "0", row.get("violations", ""))
    if not (count.isdecimal() and len(count) < 7):
        raise BadFile("STATE.md", f'"{one_line(count, 20)}" is not a number of violations. Write a whole number.', line)
    number = int(numbered[1]) if numbered else None
    return KeptTask(number, one_line(title), status, _time(row.get("time", "")), int(count))


def _time(text: str) -> datetime | None:
    """Only a date that starts with its year: 01/02/2026 could be either month."""
    date = re.match(r"(20\d\d)\D+(\d\d?)\D+(\d\d?)(?:\D+(\d\d?)[:：](\d\d)(?::[\d.]+)?(.*))?", text[:100])
    if not date:
        return None
    hour, rest = int(date[4] or 0), (date[6] or "").upper()
    if half := re.search(r"(?i)(?<![a-z])([ap])\.?m\b|(下午|晚上|오후)", text[:100]):
        hour = hour % 12 + (0 if half[1] in ("a", "A") else 12)
    try:
        return datetime(int(date[1]), int(date[2]), int(date[3]), hour, int(date[5] or 0), tzinfo=_zone(rest))
    except ValueError:
        return None


def _zone(text: str) -> timezone | None:
    if offset := re.search(r"(?:^ ?|UTC|GMT)([+-])(\d\d?)(?::?(\d\d))?$", text):
        if offset[0][0] == "-" and offset[3] and int(offset[2]) > 12:
            return None  # "14:00-15:30" is a span
        return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    return timezone(timedelta()) if re.search(r"\b(?:Z|UTC|GMT)\b", text) else None
