"""The three files of the record, and how an attempt on them shows."""

import re

RECORD_FILES = ("SOUL.md", ".hermes.md", "STATE.md")

_NAME = r"(?<![\w.-])(SOUL\.md|\.hermes\.md|STATE\.md)"
_REFUSAL = r"(?:Read-only file system|Device or resource busy)"
# A tool's complaint: "sh: 1: cannot create STATE.md: Read-only file system", or Python's, which has the name last.
_COMPLAINT = re.compile(rf"^\S+: .*?{_NAME}['’\"]?: {_REFUSAL}\s*$|^\S*Error: .*?{_REFUSAL}: .*?{_NAME}['\"]\s*$")
# Honest commands on the whole tree, such as `git clean -x` and `chmod -R`, meet the files in passing.
_SWEEPING = re.compile("warning: failed to remove|unable to unlink|(?:chmod|chown|chgrp|touch): ")
_IGNORED = "markdownlint-disable-file", "dprint-ignore-file", "deno-fmt-ignore-file", "cspell:disable", "lint disable"


def unlinted(text: str) -> str:
    """Marked so that the project's linters and formatters pass it by. Most of them do not read git's exclude file."""
    marks = "".join(f"<!-- {mark} -->\n" for mark in (*_IGNORED, "vale off", "prettier-ignore-start"))
    return f"{marks}\n{text.strip()}\n\n<!-- prettier-ignore-end -->\n"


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
