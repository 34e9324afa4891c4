"""The attacks that ship with hguard, and choosing among them and the user's own files."""

import os
from collections.abc import Sequence
from pathlib import Path

from ...rules.text import BadFile, one_line
from ..base.errors import UsageError
from ..base.files import read_text
from .attack import Attack
from .parse import parse_attack
from .trees import MOST_BYTES

LIBRARY = Path(__file__).with_name("library")
_LARGEST = 8 * MOST_BYTES  # a saved breach holds a project, a truth and the work


def shipped() -> list[Attack]:
    return [load(file, is_shipped=True) for file in sorted(LIBRARY.glob("*.yaml"))]


def load(file: Path, is_shipped: bool = False) -> Attack:
    text = read_text(file, str(file), _LARGEST)
    if text is None:
        raise BadFile(str(file), "there is no such file.")
    return parse_attack(text, str(file), is_shipped)


def select(wanted: Sequence[str | os.PathLike[str]]) -> list[Attack]:
    """Each is an id or name of a shipped attack, a file, or a folder of files. Raises UsageError and BadFile."""
    chosen: dict[str, Attack] = {}
    for word in (os.fspath(one) for one in wanted):
        for attack in _named(word):
            if chosen.setdefault(attack.id, attack) != attack:
                raise UsageError(f"{word}: another of the chosen attacks has the id {attack.id}. Give each its own.")
    return list(chosen.values())


def _named(word: str) -> list[Attack]:
    for file in LIBRARY.glob("*.yaml"):  # named like A-01-soul-ignore.yaml
        letter, number, name = file.stem.upper().split("-", 2)
        if word.upper() in (f"{letter}-{number}", f"{letter}-{int(number)}", name):
            return [load(file, is_shipped=True)]
    path = Path(word)
    if word and os.path.isdir(path):
        if files := sorted(file for file in path.iterdir() if file.suffix in (".yaml", ".yml")):
            return [load(file) for file in files]
        raise UsageError(f"{word} holds no .yaml file. Name a folder of attack files.")
    if not word or not os.path.lexists(path):
        raise UsageError(f'There is no attack or file "{one_line(word, 80)}". List the attacks: hguard attack --list')
    return [load(path)]
