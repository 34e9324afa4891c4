"""The commands that make a project ready for its checks."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from . import ECOSYSTEMS
from .base import Ecosystem, Install, Situation, entered, in_folder, inside, joined
from .others import MAKEFILES

_RECIPES = {"make": MAKEFILES, "just": ["justfile"]} | {
    tool: ["package.json"] for tool in ("npm", "pnpm", "yarn", "bun")
}


def names_dependencies(path: str, among: Iterable[Ecosystem] = ECOSYSTEMS) -> bool:
    patterns = (pattern for ecosystem in among for pattern in ecosystem.dependencies.split())
    return any(fnmatchcase("/".join(path.split("/")[-1 - one.count("/") :]), one) for one in patterns)


def calls(programs: str, text: str) -> bool:
    return bool(re.search(rf"(?<![\w-])(?:{programs})(?![\w.-])", text))


def installs_for(situation: Situation) -> list[Install]:
    """Only for the languages that the checks use. A check such as `make test` may use any that the user has set up."""
    commands = [*situation.checks, *filter(None, [situation.setup])]
    known = "|".join(ecosystem.programs for ecosystem in ECOSYSTEMS)
    is_unclear = not all(calls(known, command) for command in commands or [""])
    text = "\n".join([*commands, *map(situation.checkout.text, _recipes(situation))])
    return [
        install
        for ecosystem in reversed(
            ECOSYSTEMS
        )  # Python comes last, since building its package may take the others' tools
        if (is_used := calls(ecosystem.programs, text)) or is_unclear
        for install in ecosystem.installs(situation, is_used)
    ]


def _recipes(situation: Situation) -> list[str]:
    """The files of commands that the checks call."""
    words = re.findall(r"[\w./-]+", situation.script)
    names = [name for word in words for name in _RECIPES.get(word, ())]
    names += [word for word in words if re.fullmatch(r"\w[\w./-]*\.sh|\./.+|(?:bin|scripts?)/[\w-]+", word)]
    return [inside(folder, name) for folder in ["", *entered(situation.script)] for name in names]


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
    if setup is None or (needs.stale_lock and needs.any):
        commands += installing
    return joined(*commands, f"({setup}\n)" if setup else "")
