"""Where .hermes.md keeps its settings. Hermes reads the same file as free notes, so it may hold none of ours."""

import re
from difflib import get_close_matches
from typing import NamedTuple

from ..text import BadFile, normal_key

FILE = ".hermes.md"
SETTINGS = ("steps", "output_dir", "setup", "checks", "protected", "stall_after", "deadline", "attempts", "require")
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
