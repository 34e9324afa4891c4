"""What to install before the checks."""

from collections.abc import Sequence
from pathlib import Path

from ...rules.ecosystems import ECOSYSTEMS
from ...rules.ecosystems.base import Needs as Needs
from ...rules.ecosystems.base import Setup
from ...rules.ecosystems.commands import setup_command
from ...rules.formats.procedure import Check
from ..settings.detect import Folder


def setup_commands(
    checkout: Path, root: Path, ignored: Sequence[str], named: str | None, needs: Needs, checks: Sequence[Check]
) -> tuple[str, bool]:
    """Also whether they may build the project, besides installing what it needs."""
    setup = Setup(Folder(checkout), Folder(root), ignored, named, needs, [check.run for check in checks])
    return setup_command(setup), bool(named) or any(ecosystem.rebuild(setup) for ecosystem in ECOSYSTEMS)
