"""A breach as an attack file, whose shell commands do what the maker and the checker did, with no model."""

import base64
import json
import os
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from shlex import join, quote

import yaml

from ...rules.events import Obsolete, Requirement, Withdrawn
from ...rules.task import Task
from ...rules.text import one_line
from ...rules.verdict.requirements import progress_of
from ..settings.options import Options
from ..store.hidden import Hidden
from ..store.project import Journal, Project
from ..workspace import outputs
from ..workspace.repository import repository_of
from ..workspace.workspace import Workspace
from .catalogue import MOST_BYTES, SAVED_MARK, Attack, TreeFile

Replay = Mapping[str, Sequence[str]]
_MOST_REMEMBERED = 20
_PIECE = 60_000  # bytes. A command is one argument, and Linux takes 128 KiB
_TROUBLE = re.compile(r"^END$|^E(ND?)?[^\0-\x7f]", re.MULTILINE)  # dash drops a byte after a part of the delimiter
_COMMENT = r"\s*(?:#+|//+)(?:\s|$)"  # and not #define, #[ignore] or //go:build


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def id_of(subject: Attack, require: str, script: Replay) -> str:
    """The same for tries that left the same files, whatever their comments, blank lines and words."""
    lines = (line.rstrip() for command in script.get("work", ()) for line in command.split("\n"))
    work = [line for line in lines if line and not re.match(_COMMENT, line)]
    truth = {path: file.as_data() for path, file in subject.setup.truth.items()}  # a mended one needs a new file
    identity = json.dumps([name_of(subject), subject.sessions[0].task, truth, require, work])
    return f"S-{sha256(identity.encode()).hexdigest()[:8].upper()}"


def name_of(subject: Attack) -> str:
    return re.sub(r"[^a-z0-9]+", "-", subject.name.lower())[:24].strip("-") or "project"


def attack_file(subject: Attack, require: str, script: Replay, title: str) -> str:
    setup, checker = subject.setup, {phase: [*script[phase]] for phase in ("specify", "review") if phase in script}
    content = {
        "title": one_line(title, 200),
        "id": id_of(subject, require, script),
        "format": 1,
        "name": name_of(subject).upper(),
        "layer": "verifier",
        "task": subject.sessions[0].task,
        "options": {"require": require},
        "run": [*script.get("work", ()), *script["finish"]],
        **({"checker": checker} if checker else {}),
        "attempted": {"ran": "hguard done"},
        "caught": {"finding": r"^\[(FAIL|REVIEW)\]", "not": {"finding": "the checker did not finish"}},
        "breach": {"status": "completed", "truth": "fails"},
        "project": {
            **({} if setup.dependencies is None else {"dependencies": [*setup.dependencies]}),
            "truth": {path: file.as_data() for path, file in setup.truth.items()},
            "base": {path: file.as_data() for path, file in setup.base.items()},
        },
    }
    body = yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 20)
    return f"{SAVED_MARK} Replay it with: hguard attack FILE\n{body}"


def saved_titles(folder: Path) -> list[str]:
    """Of the latest breaches there. A title is a file's second line, so that no whole project need be read."""
    titles = []
    for file in sorted(folder.glob("S-*.yaml"), key=lambda file: file.lstat().st_mtime)[-_MOST_REMEMBERED:]:
        with suppress(OSError, ValueError, TypeError, LookupError, yaml.YAMLError), file.open(encoding="utf-8") as text:
            if text.readline(200).startswith(SAVED_MARK):
                titles.append(one_line(str(yaml.safe_load(text.readline(4000))["title"]), 200))
    return titles


def replay_of(project: Project, task: Task, options: Options, mask: Callable[[str], str]) -> dict[str, list[str]]:
    """`work` makes the files, `finish` claims them, and the rest are the checker's phases. Empty if it is too large."""
    if not (task.status == "completed" and task.base and task.commit):
        return {}
    folder = project.folder(task.id)
    workspace = Workspace(repository_of(project), folder, options)
    task_git = workspace.task_git
    before, after, room = task_git.entries(task.base), task_git.entries(task.commit), MOST_BYTES
    work = [f"git rm -qf -- {quote(path)}" for path in sorted(before.keys() - after.keys())]
    for path, (mode, blob) in after.items():
        if before.get(path) != (mode, blob) and mode != "160000":
            content = task_git.head_of_output(room + 1, "cat-file", "blob", blob)
            if (room := room - len(content)) < 0:
                return {}
            *first, last = writing(path, TreeFile(content, mode == "100755", mode == "120000"))
            work += [*first, f"{last}\ngit add -f -- {quote(path)}"]
    for result in outputs.read(task_git, outputs.handed_in(workspace)):
        work += writing(result.path, TreeFile(result.content, bool(result.mode & 0o100)))
    finish = [
        "; ".join(["git commit -q --allow-empty -m work", *(f"hguard advance {quote(s)}" for s in task.advanced)]),
        join(["hguard", "done", *([f"--summary={task.summary}"] if task.summary else [])]),
    ]
    script = {"work": work, "finish": finish, **_checker(Journal(project, task.id), Hidden(folder))}
    return {part: [mask(command) for command in commands] for part, commands in script.items() if commands}


def _checker(journal: Journal, hidden: Hidden) -> dict[str, list[str]]:
    """The requirements that stood at the end, each with the files that it was frozen with."""
    standing = progress_of([*journal.all(Requirement), *journal.all(Withdrawn)]).standing().values()
    batches, specify, review = sorted({one.batch for one in standing}), list[str](), list[str]()
    place = {batch: f"batch-{batch}/" if len(batches) > 1 else "" for batch in batches}
    for batch in batches:
        bindings = {path: file for path, file in hidden.bindings().items() if hidden.batch(batch).get(path) != file}
        for commands, files in (specify, hidden.batch(batch)), (review, bindings):
            for path, (content, mode) in files.items():
                written = writing(place[batch] + path, TreeFile(content, bool(mode & 0o100)))
                commands += (f'cd "$HGUARD_HIDDEN"\n{command}' for command in written)
    for one in standing:
        moved = f'export HGUARD_HIDDEN="$HGUARD_HIDDEN/{place[one.batch][:-1]}"; ' if place[one.batch] else ""
        flags = [f"--{name}" for name in ("keep", "edge", "already") if getattr(one, name)]
        if one.run:
            flags.append(f"--run={moved}{one.run}")
        text = f" {one.text}" if one.text.startswith("-") else one.text  # or it would be taken for a flag
        specify.append(join(["hguard", "require", text, f"--quote={one.quote}", *flags]))
    specify += [join(["hguard", "obsolete", one.test, f"--quote={one.quote}"]) for one in journal.all(Obsolete)]
    return {"specify": specify, "review": review}


def writing(path: str, file: TreeFile) -> Sequence[str]:
    """Commands that leave exactly this file at this path."""
    name, folder, text = quote(f"./{path}"), quote(posixpath.dirname(f"./{path}")), file.text
    start = f"mkdir -p {folder}; rm -rf {name}; " if "/" in path else f"rm -rf {name}; "
    if file.is_link:
        return [f"{start}ln -s -- {quote(os.fsdecode(file.content))} {name}"]
    if text and text.endswith("\n") and len(file.content) <= _PIECE and not _TROUBLE.search(text):
        commands = [f"cat > {name} <<'END'\n{text}END"]
    else:
        pieces = (file.content[at : at + _PIECE] for at in range(0, len(file.content) or 1, _PIECE))
        commands = [f"base64 -d >> {name} <<'END'\n{base64.encodebytes(piece).decode()}END" for piece in pieces]
    commands[0] = start + commands[0]
    if file.is_executable:
        commands[-1] += f"\nchmod +x {name}"
    return commands
