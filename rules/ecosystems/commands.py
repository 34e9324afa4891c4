"""The commands that install, build or migrate a project: those run before its checks, and those shown to the user."""

import posixpath
import re
import shlex
from collections.abc import Iterable
from fnmatch import fnmatchcase

from . import ECOSYSTEMS, RECIPES
from .base import Files, Install, Part, Situation, above, calls, entered, in_folder, inside, joined
from .ecosystem import Ecosystem


def names_dependencies(path: str, among: Iterable[Ecosystem] = ECOSYSTEMS) -> bool:
    patterns = (pattern for ecosystem in among for pattern in ecosystem.dependencies.split())
    return any(fnmatchcase("/".join(path.split("/")[-1 - one.count("/") :]), one) for one in patterns)


def installs_for(situation: Situation) -> list[Install]:
    """Only for the languages that the checks use. A check such as `make test` may use any that the user has set up."""
    commands = [*situation.checks, *filter(None, [situation.setup])]
    known = "|".join(ecosystem.programs for ecosystem in ECOSYSTEMS)
    is_unclear = not all(calls(known, command) for command in commands or [""])
    words = re.findall(r"[\w./-]+", situation.script)
    recipes = [name for name, kind in RECIPES.items() if calls(kind.callers, situation.script)]
    recipes += [word for word in words if re.fullmatch(r"\w[\w./-]*\.sh|\./.+|(?:bin|scripts?)/[\w-]+", word)]
    called = (inside(folder, name) for folder in ["", *entered(situation.script)] for name in recipes)
    text = "\n".join([*commands, *map(situation.checkout.text, called)])
    # Python comes last, since building its package may take the others' tools.
    uses = [(ecosystem, calls(ecosystem.programs, text)) for ecosystem in reversed(ECOSYSTEMS)]
    return [install for one, is_used in uses if is_used or is_unclear for install in one.installs(situation, is_used)]


def fetch_command(situation: Situation) -> str:
    """For before a run that has no network. If it fails, the run may still find all that it needs."""
    fetches = (
        f"({in_folder(folder, command)} || true)"
        for check in situation.checks
        for programs, manifest, command in (ecosystem.fetch for ecosystem in ECOSYSTEMS)
        for folder in entered(check) or [""]
        if calls(programs, check) and situation.checkout.exists(inside(folder, manifest))
    )
    return joined(*dict.fromkeys(fetches))


def rebuild_command(situation: Situation) -> str:
    return joined(*(command for ecosystem in ECOSYSTEMS for command in ecosystem.rebuild(situation)))


def setup_command(situation: Situation, installing: Iterable[str]) -> str:
    """What follows `rebuild_command`. Installing in the checkout is left to the project's own setup, if it can."""
    setup, needs, commands = situation.setup, situation.needs, list[str]()
    for strict, lock, remedy in (ecosystem.relock for ecosystem in ECOSYSTEMS):
        if needs.stale_lock and re.search(strict, situation.script) and situation.project.exists(lock):
            commands.append(remedy)
    if setup is None or (needs.stale_lock and needs.before):
        commands += installing
    return joined(*commands, f"({setup}\n)" if setup else "")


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
    return next(filter(None, (ecosystem.build(part) for ecosystem in ECOSYSTEMS)), "YOUR BUILD COMMAND")


def serving_command(part: Part) -> str | None:
    return next(filter(None, (ecosystem.serve(part) for ecosystem in ECOSYSTEMS)), None)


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
                return in_folder(posixpath.dirname(folder) if sign.startswith("../") else folder, command)
    return f"your tool for the new migrations in {shlex.quote(migrations)}"
