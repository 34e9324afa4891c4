"""The commands that make a project ready for its checks."""

import re
from collections.abc import Sequence

from . import ECOSYSTEMS
from .base import Files, Setup
from .installing import javascript, python
from .installing.base import Install, Situation, at_any_depth, entered, in_folder, inside, joined

_LANGUAGES = (javascript, python)  # Python comes last, since building its package may take the other's tools
_OTHER_TOOLS = "go|gotestsum|cargo|mvnw?|gradlew?|bundle|rspec|rake|phpunit|pest|ruff|flake8|black"
_RECIPES: dict[str, Sequence[str]] = {"make": ("GNUmakefile", "makefile", "Makefile"), "just": ("justfile",)}
_RECIPES |= dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("package.json",))

# Tools that download while they run the tests: what a check says, the manifest, and the command that only downloads.
_FETCHES = (
    ("cargo", "Cargo.toml", "cargo fetch"),
    ("go|gotestsum", "go.mod", "go mod download"),
    ("uv run", "pyproject.toml", "uv run --no-progress true"),
)


def names_dependencies(path: str) -> bool:
    return at_any_depth(f"{javascript.MANIFESTS}|{python.MANIFESTS}")(path)


def installs_for(situation: Situation) -> list[Install]:
    """Only for the languages that the checks use. A check such as `make test` may use any that the user has set up."""
    known = "|".join([_OTHER_TOOLS, *(language.TOOLS for language in _LANGUAGES)])
    is_unclear = not all(_names(known, command) for command in situation.commands or [""])
    text = "\n".join([*situation.commands, *map(situation.checkout.text, _recipes(situation))])
    found = list[Install]()
    for language in _LANGUAGES:
        if (is_named := _names(language.TOOLS, text)) or is_unclear:
            found += language.installs(situation, is_named)
    return found


def _names(tools: str, text: str) -> bool:
    return bool(re.search(rf"(?<![\w-])(?:{tools})(?![\w.-])", text))


def _recipes(situation: Situation) -> list[str]:
    """The files of commands that the checks call."""
    words = re.findall(r"[\w./-]+", situation.script)
    names = [name for word in words for name in _RECIPES.get(word, ())]
    names += [word for word in words if re.fullmatch(r"\w[\w./-]*\.sh|\./.+|(?:bin|scripts?)/[\w-]+", word)]
    return [inside(folder, name) for folder in ["", *entered(situation.script)] for name in names]


def fetch_command(checkout: Files, checks: Sequence[str]) -> str:
    """For before a run that has no network. If it fails, the run may still find all that it needs."""
    fetches = (
        f"({in_folder(folder, command)} || true)"
        for check in checks
        for tools, manifest, command in _FETCHES
        for folder in entered(check) or [""]
        if _names(tools, check) and "--no-sync" not in check and checkout.exists(inside(folder, manifest))
    )
    return joined(*dict.fromkeys(fetches))


def setup_command(setup: Setup, installing: Sequence[str]) -> str:
    named, needs = setup.named, setup.needs
    commands = [command for ecosystem in ECOSYSTEMS for command in ecosystem.rebuild(setup)]
    if needs.stale_lock:
        text = "\n".join([named or "", *setup.checks])
        remedies = (remedy for ecosystem in ECOSYSTEMS for remedy in ecosystem.relock)
        commands += [fix for lock, strict, fix in remedies if setup.root.exists(lock) and re.search(strict, text)]
    if named is None or (needs.stale_lock and needs.any):
        commands += filter(None, installing)
    return " && ".join([*commands, *([f"({named}\n)" if commands else named] if named else [])])
