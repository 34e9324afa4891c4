"""The commands that make a project ready for its checks."""

import re
from collections.abc import Sequence

from . import ECOSYSTEMS
from .base import Setup
from .installing import javascript, python
from .installing.base import Install, Situation, at_any_depth


def names_dependencies(path: str) -> bool:
    return at_any_depth(f"{javascript.MANIFESTS}|{python.MANIFESTS}")(path)


def installs_for(situation: Situation) -> list[Install]:
    """Python comes last, since building its package may take the others' tools."""
    return [*javascript.installs(situation), *python.installs(situation)]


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
