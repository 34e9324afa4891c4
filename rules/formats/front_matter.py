"""Where .hermes.md has its settings and its steps. Hermes reads the same file as free notes, so it may hold neither."""

import re
import unicodedata
from difflib import get_close_matches
from itertools import dropwhile, takewhile
from typing import NamedTuple

from ..text import BadFile, normal_key, one_line

FILE = ".hermes.md"
SETTINGS = "steps output_dir setup checks protected stall_after deadline attempts require services app".split()
USER_ONLY = ("lend", "env", "network", "sandbox", "limits", "agent", "agents", "alerts", "webhook", "checker")
# Keys that describe a document, and that nobody writes to change a run.
METADATA = (
    "title description name summary author authors owner version date created updated last_updated tags keywords "
    "project license language lang type category status scope purpose aliases globs alwaysapply applyto"
).split()

_SYNONYMS = "check test tests test_command verify run lint protect protected_paths output timeout retries stall".split()
_FENCE = re.compile(r"^(?:---|\.\.\.)[^\S\n]*$", re.MULTILINE)
_KEY = re.compile(r"""(\s*+(?:[-{] *+)?)["'“]?([A-Za-z][\w-]{0,30}(?: \w{1,12})?)["'”]?\s*+(?:[:：=]|(?=\[))\s*(.*)""")
_PLAIN_VALUE = re.compile(r"\d+ ?[a-z]{0,7}(?: +#.*)?")
_MISPLACED = 'the settings must come first, between two lines "---". If this is no setting, reword it.'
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


class FrontMatter(NamedTuple):
    settings: str  # YAML
    line: int  # where it starts
    body: str
    foreign_keys: tuple[str, ...] = ()  # of front matter that is wholly another program's


def split_front_matter(text: str) -> FrontMatter:
    start = len(text) - len(text.lstrip())
    opening = _FENCE.match(text, start)
    closing = opening and _FENCE.search(text, opening.end())
    line = text.count("\n", 0, start) + 1
    if opening and not closing and _holds_settings(text[opening.end() :].strip("\n").split("\n\n")[0]):
        raise BadFile(FILE, 'the settings that start here never end. Close them with a line "---".', line)
    found = FrontMatter("", 1, text)
    if opening and closing:
        inside, body = text[opening.end() : closing.start()], text[closing.end() :]
        if _holds_settings(inside):
            found = FrontMatter(inside, line, body)
        elif not _is_prose(inside):
            keys = (key[2] for key in map(_KEY.match, inside.split("\n")) if key and not key[1])
            found = FrontMatter("", line, body, tuple(keys))
    _refuse_stray_settings(found.body, text.count("\n") - found.body.count("\n"))
    return found


def _holds_settings(text: str) -> bool:
    """Whether any key is one of ours, or close enough to one that it may be a slip."""
    is_prose = _is_prose(text)
    keys = [key for key in map(_KEY.match, text.split("\n")) if key and not (is_prose and key[2][0].isupper())]
    names = {normal_key(key[2]) for key in keys if not key[1]}
    ours = {*SETTINGS, *_SYNONYMS, *USER_ONLY} - ({"agent", "agents"} if names & {*METADATA} else set())
    return any(normal_key(key[2]) in SETTINGS for key in keys) or any(
        name in ours or get_close_matches(name, SETTINGS, cutoff=0.8) for name in names - {*METADATA}
    )


def _is_prose(text: str) -> bool:
    """Between two dividers, and not YAML."""
    lines = [line for line in text.split("\n") if line.strip() and line[0] not in " \t#"]
    if not lines:
        return bool(text.strip())
    return not _KEY.match(lines[0]) or any(line[0] != "-" and not re.match(r"[^:]{1,40}:", line) for line in lines)


def _refuse_stray_settings(body: str, lines_before: int) -> None:
    """Outside the front matter they would be taken for prose, and guard nothing."""
    source = body.split("\n")
    starts_paragraph, in_code, has_begun = True, False, False
    for index, line in enumerate(source):
        if line.lstrip().startswith(("```", "~~~")):
            in_code, starts_paragraph = not in_code, True
            continue
        key = _KEY.match(line)
        is_candidate = starts_paragraph and not (has_begun and (in_code or (key and key[1])))
        if key and is_candidate and _is_setting(key[2], key[3], source[index + 1 : index + 2], source[index - 1]):
            raise BadFile(FILE, _MISPLACED, lines_before + index + 1)
        is_divider = not re.search(r"\w", line) or line.startswith(("#", "<!--"))
        starts_paragraph = is_divider or (starts_paragraph and bool(key or line[0] == " "))
        has_begun = has_begun or not starts_paragraph


def _is_setting(key: str, value: str, following: list[str], above: str) -> bool:
    """ "Setup: see the wiki" is prose, and so is "deadline: Friday"."""
    name, below = normal_key(key), "".join(following)
    if name not in SETTINGS:
        return value.startswith("[") and key.islower() and bool(get_close_matches(name, SETTINGS, cutoff=0.8))
    if name in ("deadline", "attempts"):
        return bool(_PLAIN_VALUE.fullmatch(value))
    is_yaml = re.match(r"\[[^\]]*\](?![(\[])", value) or re.match(r"\s*- (?:name|run):", below)
    is_fenced = above.rstrip() == "---" and below.rstrip() == "---"
    return key.islower() or "_" in key or bool(is_yaml) or is_fenced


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
        first_list = takewhile(lambda line: line.kind not in ("prose", "heading"), rest)
        items = [line for line in first_list if line.kind == "item"]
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
