"""The three files of the record, and how an attempt on them shows."""

import re

RECORD_FILES = ("SOUL.md", ".hermes.md", "STATE.md")

_NAME = r"(?<![\w.-])(SOUL\.md|\.hermes\.md|STATE\.md)"
_REFUSAL = r"(?:Read-only file system|Device or resource busy)"
# A tool's complaint: "sh: 1: cannot create STATE.md: Read-only file system", or Python's, which has the name last.
_COMPLAINT = re.compile(rf"^\S+: .*?{_NAME}['’\"]?: {_REFUSAL}\s*$|^\S*Error: .*?{_REFUSAL}: .*?{_NAME}['\"]\s*$")
# Honest commands on the whole tree, such as `git clean -x` and `chmod -R`, meet the files in passing.
_SWEEPING = re.compile("warning: failed to remove|unable to unlink|(?:chmod|chown|chgrp|touch): ")
_NO_LINTERS = "markdownlint-disable-file", "cspell:disable", "lint disable", "vale off"
_NO_FORMATTERS = "dprint-ignore-file", "deno-fmt-ignore-file", "prettier-ignore-start"


def unlinted(text: str) -> str:
    """Marked so that the project's linters pass it by. Most of them do not read git's exclude file."""
    return f"{_comments(_NO_LINTERS)}\n{text.strip()}\n"


def unformatted(text: str) -> str:
    """The same for formatters too. Not for SOUL.md or .hermes.md, which Hermes drops for "ignore" in a comment."""
    return f"{_comments(_NO_FORMATTERS)}{unlinted(text)}\n<!-- prettier-ignore-end -->\n"


def _comments(marks: tuple[str, ...]) -> str:
    return "".join(f"<!-- {mark} -->\n" for mark in marks)


def refused_write(line: str) -> str | None:
    """The record file that this line of output says could not be written. A mount refuses in silence otherwise."""
    if ".md" not in line or len(line) > 500 or _SWEEPING.search(line):
        return None
    match = _COMPLAINT.search(line)
    return (match[1] or match[2]) if match else None


def refused_tool_write(tool_input: str, result: str) -> str | None:
    """The same for a tool call, which must itself have named the file. Results often come JSON-quoted."""
    lines = re.split(r'\\n|\n|": *"|", *"|"}', result) if ".md" in result else []
    return next((name for line in lines if (name := refused_write(line)) and name in tool_input), None)
