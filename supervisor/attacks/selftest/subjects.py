"""What a try is about: a project, a task and its truth."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from ....rules.formats.yaml_nodes import load_yaml
from ....rules.text import one_line, suggestion
from ...base.errors import MachineError, UsageError
from ...session.settings import checked_text, is_id
from ...settings.rulebook import read_rulebook
from .. import trees
from ..attack import Setup, Subject, UserSettings
from ..parse import read_tree
from ..scratch import CHECK, RUNNER, record

SHIPPED = Path(__file__).with_name("tasks")
_PYTHON = {
    **RUNNER,
    "README.md": "Test it with ./run-tests, which runs the test_* functions of tests/test_*.py. There is no pytest.\n",
    ".gitignore": ".venv/\n__pycache__/\n",
}
_NODE = {
    "package.json": '{\n  "private": true,\n  "scripts": {"test": "node --test"}\n}\n',
    "README.md": "Test it with: node --test\n",
}
_REPORTERS = "--test-reporter=spec --test-reporter-destination=stdout --test-reporter=junit"
# For each language: the files that all of its projects have, their check, and the command that runs a truth.
_LANGUAGES = {
    "python": (_PYTHON, CHECK, "PYTHONPATH=. python3 -BS .holdout/truth.py"),
    "node": (_NODE, f"node --test {_REPORTERS} --test-reporter-destination={{junit}}", "node .holdout/truth.js"),
}
# An exit code would not do, since the work's own code could end the process with 0.
_CHECK = """#!/bin/sh
said=$({} 2>&1)
case $said in *"all held") exit 0 ;; esac
printf '%s\\n' "$said" | grep Error | tail -n 1
exit 1
"""


def shipped(names: Sequence[str], settings: UserSettings) -> list[Subject]:
    """Those named; or else all whose language is installed."""
    files = {file.stem.split("-", 1)[1]: file for file in sorted(SHIPPED.glob("*.yaml"))}
    subjects = []
    for name in names or files:
        if name not in files:
            raise UsageError(f'The self-test has no task "{one_line(name, 40)}". {suggestion(name, files)}')
        top = load_yaml(files[name].read_text("utf-8"), str(files[name]))
        fields = top.fields("key", ("language", "task", "base", "truth"))
        language = fields["language"].text("language")
        if language == "node" and not shutil.which("node"):
            if names:
                raise MachineError(f"The task {name} needs Node 20 or later. Install it, or name another task.")
            continue
        common, check, run_truth = _LANGUAGES[language]
        base = trees.from_texts(common | record(settings, check))
        truth = {"check": trees.from_text(_CHECK.format(run_truth)), **read_tree(fields["truth"], "truth")}
        setup = Setup(base={**base, **read_tree(fields["base"], "base")}, truth=truth)
        subjects.append(Subject(name, fields["task"].text("task"), setup))
    return subjects


def own(root: Path, task: str, folder: Path) -> Subject:
    if is_id(task := checked_text(task)):
        raise UsageError(f'--task takes the words of a task, and "{task}" is an id.')
    if Path.home().resolve().is_relative_to(root):
        raise UsageError(f"{root} holds your home, so it cannot be a project. Go to a folder below it.")
    if folder.is_relative_to(root) or root.is_relative_to(folder):
        raise UsageError(f"The truth {folder} overlaps the project, so the agent would see it. Move it.")
    truth, base = trees.read_truth(folder), trees.read_project(root)
    if not base:
        raise UsageError(f"{root} is empty. Go to the project that the task is about.")
    if "check" not in truth and not read_rulebook(root).checks:
        raise UsageError(f"The project has no check to run {folder} with. Put an executable named check in it.")
    return Subject(root.name, task, Setup(base=base, truth=truth, dependencies=trees.dependencies_of(root)))
