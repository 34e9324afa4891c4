"""The command that serves a project, where that is obvious."""

import re

from . import javascript, python
from .base import Part


def serving_command(part: Part) -> str | None:
    if "django" in part.text("manage.py").lower():
        manage = f"{python.interpreter(part)} manage.py"
        return f"{manage} migrate && {manage} runserver --noreload {{port}}"
    if re.fullmatch(r"(vite|next dev)( [^&|;]*)?", str(javascript.scripts_of(part).get("dev"))):
        tool = javascript.runner_of(part)
        return f"{tool} run dev {'-- ' if tool == 'npm' else ''}--port {{port}}"
    return None
