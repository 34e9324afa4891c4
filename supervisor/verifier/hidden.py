"""Running the checker's hidden tests. The work's own code runs under them, so nothing may leave that sandbox."""

from collections.abc import Sequence

from ...rules.events import Requirement
from ...rules.formats.procedure import Check
from ...rules.verdict.checks import CheckRun
from ...sandbox.policy import Mount
from ..store.hidden import Files, write_files
from ..workspace.sealed import HIDDEN
from .runner import File, Runner
from .setup import Needs

TIME_LIMIT = 300


def run_hidden(
    runner: Runner,
    commit: str,
    requirements: Sequence[Requirement],
    files: Files,
    needs: Needs,
    more: Sequence[File] = (),
) -> dict[str, CheckRun]:
    """Each requirement's result, by its id. `more` are files for the checkout."""
    checks = [Check(one.id, one.run, TIME_LIMIT) for one in requirements if one.run]
    if not checks:
        return {}
    with runner.workspace.scratch("hidden") as scratch:
        write_files(scratch / "tests", files)
        return runner.run(commit, "hidden", checks, needs, more, hidden=Mount(scratch / "tests", HIDDEN))
