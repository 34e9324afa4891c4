"""A queue file. Only what its author meant as open tasks runs, and a file that leaves this in doubt is refused."""

import re

from ..text import BadFile, plain
from .entries import QueueFile
from .stories import parse_stories
from .task_list import parse_task_list

MAX_TASKS = 1000
_MAX_TASK_BYTES = 24 * 1024
_JSON = re.compile(r"\s*+(?:\[\s*+)?\{\s*+[\"“'}/]|\s*+\[\s*+\"|\s*+\[\]\s*+$")
_FRONT_MATTER = re.compile(r"\A\n*+---\n[\w-]+:.*?\n---$", re.DOTALL | re.MULTILINE)


def parse_queue(text: str, name: str) -> QueueFile:
    text = plain(text).replace("\xa0", " ").replace("\ufeff", "")
    # A task is known by its text, which an editor that trims lines must not change.
    text = _unwrapped("\n".join(map(str.rstrip, text.split("\n"))))
    is_json = _JSON.match(text) or (name.lower().endswith(".json") and text.strip())
    queue = parse_stories(text, name) if is_json else parse_task_list(text, name)
    if len(queue.tasks) > MAX_TASKS:
        raise BadFile(name, f"it holds {len(queue.tasks)} tasks, and a queue takes {MAX_TASKS}. Split the file.")
    seen: dict[str, int] = {}
    for task, line in queue.tasks:
        if task in seen:
            raise BadFile(name, f"this repeats the task on line {seen[task]}. Remove or reword one.", line)
        if len(task.encode()) > _MAX_TASK_BYTES:
            problem = f"this task is over {_MAX_TASK_BYTES // 1024} KB. Put the rest in a file, and name that file."
            raise BadFile(name, problem, line)
        seen[task] = line
    return queue


def _unwrapped(text: str) -> str:
    """Without front matter, or the fence around a file that was pasted from a chat. Lines keep their numbers."""
    if text.lstrip().startswith("```") and text.rstrip().endswith("\n```") and text.count("```") == 2:
        text = re.sub(r"```.*", "", text)
    return _FRONT_MATTER.sub(lambda match: "\n" * match[0].count("\n"), text)
