"""The commands that a user would type to install, build or migrate a project. They are printed, never run."""

import posixpath
import re
import shlex
from collections.abc import Iterable

from . import ECOSYSTEMS, javascript
from .base import Files, Part, above, inside
from .commands import calls, names_dependencies

_MIGRATION = r"(?:^|/)(?:migrations?|migrate|alembic/versions|drizzle)/(?!__init__).*\.(?!md$|json$|txt$)\w+$"
_MIGRATORS = {sign: command for ecosystem in ECOSYSTEMS for sign, command in ecosystem.migrations.items()}


def install_command(part: Part, check: str) -> str:
    used = (ecosystem.advice(part, "") for ecosystem in ECOSYSTEMS if calls(ecosystem.programs, check))
    present = (ecosystem.advice(part, "") for ecosystem in ECOSYSTEMS if any(part.glob(ecosystem.dependencies)))
    return next(filter(None, [*used, *present]), "as the project's documents say")


def is_declared(part: Part, name: str) -> bool:
    """Whether a manifest asks for it. The project's own name, and a mention in other settings, do not count."""
    package = "[-_.]".join(map(re.escape, re.split("[-_.]", name)))
    word = rf"(?:python-|py)?{package}(?:-binary)?"
    pinned = rf"""["']{word}(?:\[[\w,-]*\])? *[<>=~!;]|^ *{word} *= *["'{{]|"{word}" *: *"[\d^~*<>]"""
    listed = rf"""(?:\bgem|_dependency)[ (]*["']{word}["']|^[ \t]*{word}(?:\[[\w,-]*\])? *(?:[<>=~!]=|[<>;#]|$)"""
    start = r"""(?:dependencies|requires?|dev|tests?|testing)["']? *[=:] *\["""
    bare = rf"""{start}(?:[^\[\]]|\[[\w,-]*\]){{0,2000}}?["']{word}["'\[]"""
    texts = (part.text(path) for ecosystem in ECOSYSTEMS for path in part.glob(ecosystem.dependencies))
    return any(re.search(f"{pinned}|{listed}|{bare}", text, re.M | re.I) for text in texts)


def build_command(part: Part) -> str:
    tool = javascript.tool_of(part)
    everywhere = {"pnpm": "pnpm -r run build", "yarn": "yarn workspaces run build", "bun": "bun run --filter '*' build"}
    if not part.exists("package.json"):
        return "YOUR BUILD COMMAND"
    if "build" in javascript.scripts_of(part):
        return part.within(f"{tool} run build")
    return part.within(everywhere.get(tool, "npm run build --workspaces --if-present"))


def installs_after(files: Files, changed: Iterable[str]) -> list[str]:
    """What to run, from the project's root, so that its dependencies fit it again after these paths have changed."""
    commands = []
    for path in filter(files.exists, changed):
        part = Part(files, re.sub(r"(?:^|/)(?:requirements/(?=.*\.txt$))?[^/]*$", "", path))
        manifest = part.way_to(Part(files, path))
        commands += [one.advice(part, manifest) for one in ECOSYSTEMS if names_dependencies(path, [one])]
    return [f"({one})" if one.startswith("cd ") else one for one in dict.fromkeys(commands) if one]


def migrations_among(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if re.search(_MIGRATION, path)]


def migrations_after(files: Files, added: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(_migrator(files, posixpath.dirname(path)) for path in migrations_among(added)))


def _migrator(files: Files, migrations: str) -> str:
    for folder in above(migrations):
        for sign, command in _MIGRATORS.items():
            if files.exists(path := inside(folder, sign)) and not path.startswith(".."):
                home = posixpath.dirname(folder) if sign.startswith("../") else folder
                return f"({Part(files, home).within(command)})" if home else command
    return f"your tool for the new migrations in {shlex.quote(migrations)}"
