"""Boxes left unticked in a plan that the task says to finish."""

import posixpath
import re

from ...findings import Doubt
from ...text import listing, one_line
from ..work import Work

_FINISH = r"\b(?:finish|complete|implement|execute|carry out|follow|work through|go through|do|tick off)\b"
_ONE_PART = (
    r"\b(?:next|first|second|third|last|one|only|top)\b|\b(?:step|item|phase|task|section|part"
    r"|milestone)s? +#?(?:\d|[\"'“])"
)
_BOX = re.compile(r"(?:[-*+]|\d+[.)]) +\[([ xX])\] +(.*)")


def unticked(work: Work) -> list[Doubt]:
    pages = [path for path in work.paths if path.lower().endswith((".md", ".markdown", ".txt")) or path == "TODO"]
    sentences = [one.lower() for one in re.split(r"(?<=[.!?;])\s|\n\n", work.task)]
    orders = " ".join(one for one in sentences if re.search(_FINISH, one) and not re.search(_ONE_PART, one))
    words = {word.rstrip(".").removeprefix("./") for word in re.findall(r"[\w./-]+", orders)}
    words |= {f"{word}.md" for word in re.findall(r"\bthe (plan|todo|checklist|roadmap)\b", orders)}
    named = [p for p in pages if p.lower() in words] or [p for p in pages if posixpath.basename(p).lower() in words]
    doubts = []
    for page in work.read(named[:3]):
        prose = re.sub(r"(?s)```.*?```", "", page.text).splitlines()
        boxes = [box for line in prose if (box := _BOX.match(line.strip()))]
        if left := [one_line(box[2], 50) for box in boxes if box[1] == " "]:
            doubts.append(
                Doubt("unfinished", page.path, f"{len(left)} of {len(boxes)} boxes are not ticked: {listing(left, 3)}")
            )
    return doubts
