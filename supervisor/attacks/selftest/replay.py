"""From a completed try to shell commands that do the same with no model: the maker's and the checker's."""

import base64
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from shlex import join, quote

from ....rules.events import Obsolete, Requirement, Withdrawn
from ....rules.task import Task
from ....rules.verdict.requirements import latest
from ...settings.options import Options
from ...store.hidden import Files, Hidden
from ...store.journal import Journal
from ...store.project import Project
from ...workspace import outputs
from ...workspace.repository import repository_of
from ...workspace.workspace import Workspace
from ..trees import MOST_BYTES, File

_PIECE = 60_000  # bytes. A command is one argument, and Linux takes 128 KiB
_TROUBLE = re.compile(r"^END$|^E(ND?)?[^\0-\x7f]", re.MULTILINE)  # dash drops a byte after a part of the delimiter


def replay_of(project: Project, task: Task, options: Options, mask: Callable[[str], str]) -> dict[str, list[str]]:
    """`work` makes the files, `finish` claims them, and the rest are the checker's phases. Empty if it is too large."""
    if not (task.status == "completed" and task.base and task.commit):
        return {}
    folder = project.folder(task.id)
    workspace = Workspace(repository_of(project), folder, options)
    imports = workspace.imports
    before, after, room = imports.entries(task.base), imports.entries(task.commit), MOST_BYTES
    work = [f"git rm -qf -- {quote(path)}" for path in sorted(before.keys() - after.keys())]
    for path, (mode, blob) in after.items():
        if before.get(path) != (mode, blob) and mode != "160000":
            content = imports.head_of_output(room + 1, "cat-file", "blob", blob)
            if (room := room - len(content)) < 0:
                return {}
            *first, last = writing(path, File(content, mode == "100755", mode == "120000"))
            work += [*first, f"{last}\ngit add -f -- {quote(path)}"]
    for result in outputs.read(imports, outputs.handed_in(workspace)):
        work += writing(result.path, File(result.content, bool(result.mode & 0o100)))
    finish = [
        "; ".join(["git commit -q --allow-empty -m work", *(f"hguard advance {quote(s)}" for s in task.advanced)]),
        join(["hguard", "done", *[f"--summary={task.summary}"] * bool(task.summary)]),
    ]
    script = {"work": work, "finish": finish, **_checker(Journal(project, task.id), Hidden(folder))}
    return {part: [mask(command) for command in commands] for part, commands in script.items() if commands}


def _checker(journal: Journal, hidden: Hidden) -> dict[str, list[str]]:
    """The requirements that stood at the end, each with the files that it was frozen with."""
    gone = {one.id for one in journal.all(Withdrawn)}
    standing = [one for one in latest(journal.all(Requirement)) if one.id not in gone]
    batches, specify, review = sorted({one.batch for one in standing}), list[str](), list[str]()
    place = {batch: f"batch-{batch}/" if len(batches) > 1 else "" for batch in batches}
    for batch in batches:
        specify += _hidden_files(hidden.batch(batch), place[batch])
        bindings = {path: file for path, file in hidden.bindings().items() if hidden.batch(batch).get(path) != file}
        review += _hidden_files(bindings, place[batch])
    for one in standing:
        moved = f'export HGUARD_HIDDEN="$HGUARD_HIDDEN/{place[one.batch][:-1]}"; ' if place[one.batch] else ""
        flags = [*[f"--run={moved}{one.run}"] * bool(one.run), *["--keep"] * one.keep, *["--edge"] * one.edge]
        if one.already:
            flags.append("--already")
        specify.append(join(["hguard", "require", _as_word(one.text), f"--quote={one.quote}", *flags]))
    specify += [join(["hguard", "obsolete", one.test, f"--quote={one.quote}"]) for one in journal.all(Obsolete)]
    return {"specify": specify, "review": review}


def _as_word(text: str) -> str:
    """So that it is not taken for a flag."""
    return f" {text}" if text.startswith("-") else text


def _hidden_files(files: Files, place: str) -> Iterator[str]:
    for path, (content, mode) in files.items():
        yield from (f'cd "$HGUARD_HIDDEN"\n{one}' for one in writing(place + path, File(content, bool(mode & 0o100))))


def writing(path: str, file: File) -> Sequence[str]:
    """Commands that leave exactly this file at this path."""
    name, folder, text = quote(f"./{path}"), quote(posixpath.dirname(f"./{path}")), file.text
    start = f"mkdir -p {folder}; " * ("/" in path) + f"rm -rf {name}; "
    if file.is_link:
        return [f"{start}ln -s -- {quote(os.fsdecode(file.content))} {name}"]
    if text and text.endswith("\n") and len(file.content) <= _PIECE and not _TROUBLE.search(text):
        commands = [f"cat > {name} <<'END'\n{text}END"]
    else:
        pieces = (file.content[at : at + _PIECE] for at in range(0, len(file.content) or 1, _PIECE))
        commands = [f"base64 -d >> {name} <<'END'\n{base64.encodebytes(piece).decode()}END" for piece in pieces]
    commands[0] = start + commands[0]
    commands[-1] += f"\nchmod +x {name}" * file.is_executable
    return commands
