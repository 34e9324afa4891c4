"""The names of a procedure's steps, from its settings or its prose."""

import re
import unicodedata
from itertools import dropwhile, takewhile

from ..text import BadFile, one_line
from .front_matter import FILE

MAX_STEPS = 30

_HEADING = re.compile(r"\b(steps)\b|\bworkflow\b|(步骤|步驟|단계)|流程|워크플로", re.IGNORECASE)
_OTHER_SUBJECT = re.compile(
    r"\b(?:next|future|remaining|first|deploy\w*|releas\w+|install\w*|setup|build|git|github|ci|pr|repro\w*|migrat\w+"
    r"|troubleshoot\w*|user|tips|notes|rules|conventions|guidelines)\b|下一|后续|部署|安装|发布",
    re.IGNORECASE,
)
_ADVICE = re.compile(
    r"(?:always|never|don-t|do-not|use|keep|prefer|avoid|no|if|when|only|be|all|every|we|you|the|must|please)-"
    r"|不要|禁止|始终|必须|尽量|请"
)
_USUAL_STEP = re.compile(
    r"(?:plan|execute|verify|complete|build|ship|test|review|implement|design|research|explore|read|write|code|commit"
    r"|analy[sz]e|understand|fix|check|lint|document|report|deliver|refactor|finish|run|red|green)(?:-|$)|[^\x00-\x7f]"
)


def step_name(text: str) -> str:
    """One word for the gate: "Code Review" is code-review."""
    return "-".join(re.findall(r"\w+", unicodedata.normalize("NFKC", text).lower()))


def named_steps(named: list[tuple[int, str]]) -> tuple[str, ...]:
    steps: list[str] = []
    for line, text in named:
        step = step_name(text)
        if not 0 < len(step) <= 60 or step in steps or len(steps) == MAX_STEPS:
            rule = f"There can be {MAX_STEPS} steps, each with a name of its own of up to 60 letters."
            raise BadFile(FILE, f'"{one_line(text, 40)}" cannot name a step. {rule} Write "name: details".', line)
        steps.append(step)
    words = steps[0].split("-")
    is_run_on = " " in named[0][1].strip() and (len(words) > 3 or all(map(_USUAL_STEP.match, words)))
    if len(steps) == 1 and (is_run_on or steps[0] in ("true", "false", "none") or steps[0].isdecimal()):
        raise BadFile(FILE, "steps lists names with commas between them, as in [plan, build, ship].", named[0][0])
    return tuple(steps)


def steps_in_prose(body: str) -> tuple[str, ...]:
    """The first list, or else the sub-headings, under a heading such as Steps. Advice is no list of steps."""
    if not _HEADING.search(body):
        return ()
    from .markdown import nested, scan  # slow to import

    for heading in nested(scan(body.split("\n"), FILE)).below(into_items=False):
        subject = _HEADING.search(heading.text) if heading.level else None
        if not subject or _OTHER_SUBJECT.search(heading.text):
            continue
        rest = dropwhile(lambda line: line.kind != "item", heading.children)
        items = [
            line for line in takewhile(lambda line: line.kind not in ("prose", "heading"), rest) if line.kind == "item"
        ]
        entries = items or [line for line in heading.children if line.level and re.search(r"\d", line.text)]
        steps = tuple(step_name(_label(entry.text)) for entry in entries)
        if steps and _are_steps(steps, entries[0].numbered or not items, bool(subject.lastindex)):
            return steps
    return ()


def _are_steps(steps: tuple[str, ...], is_ordered: bool, is_called_steps: bool) -> bool:
    if len(steps) > MAX_STEPS or len(set(steps)) < len(steps) or not all(0 < len(step) <= 60 for step in steps):
        return False
    if sum(bool(_ADVICE.match(step)) for step in steps) >= (len(steps) / 2 if is_ordered else 1):
        return False
    if is_ordered or is_called_steps:
        return is_called_steps or all(step.count("-") < 8 for step in steps)
    is_short = all(step.count("-") < 3 and (step.isascii() or len(step) < 9) for step in steps)
    return is_short and 2 * sum(bool(_USUAL_STEP.match(step)) for step in steps) > len(steps)


def _label(item: str) -> str:
    """ "1. **Plan**: think first" is labelled Plan."""
    line = re.sub(r"^(?:\[[ xX]\] *)?(?:(?:step *)?\d+ *[.):：、] *)?", "", item, flags=re.IGNORECASE)
    marked = re.match(r"\*\*(.+?)\*\*|`(.+?)`", line)
    return (marked[1] or marked[2]) if marked else re.split(r"[:：(（,，。—–]| - |\. ", line)[0]
