"""The morning's report as one page that loads nothing and runs nothing. page.html and page.css lay it out."""

import re
import time
from base64 import b64encode
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from ...rules.text import spelt_out
from ..base.errors import HguardError
from ..base.files import read_or_empty
from .night import Night
from .view import TaskView, picture_state
from .words import moment

_MOST_IMAGE_BYTES = 40 * 2**20  # in the whole page
_MOST_LINES, _MOST_OF_A_FILE, _LONGEST_LINE = 2000, 400, 500  # of one task's diff
# By content, and no SVG: whatever else an agent attaches is only named.
_IMAGES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg"}
_KINDS = {"+": "added", "-": "removed", "@": "hunk"}
FileDiff = tuple[str, list[tuple[str, str]], bool]  # its name, its lines with their kinds, and whether it is cut


def night_html(night: Night, diff_of: Callable[[str], str], mask: Callable[[str], str]) -> str:
    room = _MOST_IMAGE_BYTES

    def as_text(value: object) -> object:
        """Every value goes through here, and is then escaped. Markup is what the template itself has made."""
        return value if isinstance(value, Markup) else spelt_out(mask(str(value)))

    def image(path: str) -> Markup | None:
        """Its content as an address. The tasks that need the user come first, and so get the room."""
        nonlocal room
        content = read_or_empty(Path(path))
        kind = next((kind for start, kind in _IMAGES.items() if content.startswith(start)), None)
        if not kind or len(content) > room:
            return None
        room -= len(content)
        return Markup(f"data:image/{kind};base64,{b64encode(content).decode()}")

    def diff(view: TaskView) -> list[FileDiff] | str:
        """Or why there is none. The page may be passed on, so it holds no work that may hold a secret."""
        evidence = view.evidence
        is_searched = evidence.commit == view.task.commit and evidence.outcome != "failed"
        if not is_searched or any(found.name == "secrets" and found.level != "pass" for found in evidence.findings):
            return "The diff is left out, since this work is not known to be free of secrets."
        try:
            return _files(mask(diff_of(view.task.id)))
        except HguardError as error:
            return str(error)

    folder = Path(__file__).parent
    style = (folder / "page.css").read_text("utf-8")
    templates = Environment(autoescape=True, finalize=as_text, undefined=StrictUndefined, trim_blocks=True)
    page = templates.from_string((folder / "page.html").read_text("utf-8"))
    tools = {"image": image, "diff": diff, "picture_state": picture_state}
    style_hash = Markup(b64encode(sha256(style.encode()).digest()).decode())
    return page.render(tools, night=night, made=moment(time.time()), style=Markup(style), style_hash=style_hash)


def _files(patch: str) -> list[FileDiff]:
    """Each file has a bound of its own, or a lock file would leave no room for the code."""
    files, room = [], _MOST_LINES
    for part in filter(None, re.split(r"(?m)^(?=diff --git )", patch, maxsplit=_MOST_LINES // 10)):
        part = re.sub(r"\nindex .*\n--- .*\n\+\+\+ .*", "", part, count=1)
        head, *lines = part.replace("\r\n", "\n").rstrip("\n").split("\n")
        name = re.sub(r"^diff --git (?:a/(.*) b/\1$)?", r"\1", head)  # both names, unless they are the same
        shown = [(_KINDS.get(line[:1], ""), line[:_LONGEST_LINE]) for line in lines[: min(room, _MOST_OF_A_FILE)]]
        room -= len(shown)
        files.append((name, shown, [line for _, line in shown] != lines))
    return files
