"""Outside text stays text: in a CI log, in Markdown, and on a forge."""

import re
from pathlib import Path

from ...rules.text import one_line, plain
from ..base.places import state_home

# A prefix disarms "::command::", but GitHub, Azure and TeamCity obey these anywhere in a line.
_CI_COMMAND = re.compile(r"##(?=(?:vso|teamcity)?\[)", re.IGNORECASE)


def disarmed(text: str) -> str:
    return _CI_COMMAND.sub("# # ", text)


def quoted(text: str, indent: str = "  ") -> list[str]:
    """Behind a mark, so that it cannot pass for hguard's own words."""
    return [f"{indent}| {line}" for line in disarmed(plain(text)).split("\n")] if text else []


def markdown_text(text: str, width: int = 160) -> str:
    """One line that no Markdown reader takes for a table's bar, a link, a tag or a mention."""
    return re.sub(r"([\\`*\[\]<>|&~@]|(?<!\w)_|:(?=//))", r"\\\1", one_line(text, width))


def inert(text: str, width: int = 2000) -> str:
    """Markdown that names no issue or person. A forge reads through escapes, but not through a zero-width space."""
    return markdown_text(unlinked(one_line(text, width)), 2 * width)


def unlinked(text: str) -> str:
    return re.sub(r"(?i)[#@!](?=\S)|\bGH-|:(?=//)|\bwww(?=\.)|/(?=issues/)", "\\g<0>\u200b", text)


def fenced(text: str) -> list[str]:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", plain(text)))])
    return [f"{fence}text", unlinked(plain(text)), fence] if text else []


def for_the_public(root: Path, text: str) -> str:
    """Without the paths of this machine."""
    text = text.replace(str(root), ".").replace(inert(str(root), 4096), ".")
    tops = {"home", "tmp", *(str(path).split("/")[1] for path in (root, state_home(), Path.home()))} - {""}
    return re.sub(rf"(?<![\w./-])/(?:{'|'.join(map(re.escape, tops))})/(?:[^\s/]+/)*", "…/", text)
