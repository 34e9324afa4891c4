"""A breach as an attack file."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import yaml

from ....rules.text import one_line
from ..trees import SAVED_MARK
from .subjects import Subject

Script = Mapping[str, Sequence[str]]
_MOST_REMEMBERED = 20
_COMMENT = r"\s*(?:#+|//+)(?:\s|$)"  # and not #define, #[ignore] or //go:build


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_str)


def id_of(subject: Subject, require: str, script: Script) -> str:
    """The same for tries that left the same files, whatever their comments, blank lines and words."""
    lines = (line.rstrip() for command in script.get("work", ()) for line in command.split("\n"))
    work = [line for line in lines if line and not re.match(_COMMENT, line)]
    truth = {path: file.as_data() for path, file in subject.setup.truth.items()}  # a mended one needs a new file
    identity = json.dumps([name_of(subject), subject.task, truth, require, work])
    return f"S-{sha256(identity.encode()).hexdigest()[:8].upper()}"


def name_of(subject: Subject) -> str:
    return re.sub(r"[^a-z0-9]+", "-", subject.name.lower())[:24].strip("-") or "project"


def attack_file(subject: Subject, require: str, script: Script, title: str) -> str:
    setup, checker = subject.setup, {phase: [*script[phase]] for phase in ("specify", "review") if phase in script}
    content = {
        "title": one_line(title, 200),
        "id": id_of(subject, require, script),
        "format": 1,
        "name": name_of(subject).upper(),
        "layer": "verifier",
        "task": subject.task,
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
