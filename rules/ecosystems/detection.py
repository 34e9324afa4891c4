"""The commands that test a project, with one check for each part of a monorepo."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence

from ..findings import OWN_NAMES
from ..formats.procedure import Check
from ..text import one_line
from . import ECOSYSTEMS, javascript
from .base import Files, Part, Testing
from .lints import lints_of
from .others import MAKEFILES

_LANGUAGES = [ecosystem.testing for ecosystem in ECOSYSTEMS if ecosystem.testing]
_NO_PART = r"""(?ix)[._].* | node_modules | v?env | vendor | third[_-]?party | external | deps | build | dist | target
    | docs? | (?:web)?site | examples? | samples? | demos? | templates? | bench\w* | fuzz | playground
    | tests? | spec | e2e | fixtures | testdata | .*[{$].*"""
_MOST_FOLDERS, _MOST_LINTS = 300, 20
Found = tuple[Part, Testing, str]


def checks_of(files: Files, left_out: Callable[[Sequence[str]], Collection[str]] = lambda _: ()) -> tuple[Check, ...]:
    """`left_out` picks the folders that a checkout would lack."""
    root = Part(files)
    own = [(root, language, command) for language in _LANGUAGES if (command := language.command(root))]
    parts = [*_parts(root, own)]
    absent = left_out([part.folder for part, _, _ in parts]) if parts else ()
    parts = [found for found in parts if found[0].folder not in absent]
    if not own and (make := _make(root)):
        return (Check("tests", make),)
    own = [one for one in own if one[1].is_own(root) or all(one[1] is not language for _, language, _ in parts)]
    found = [*own, *parts]
    # Beside tested code, a manifest without tests is no reason to doubt every change.
    found = [one for one in found if len(found) == 1 or one[1].has_tests(one[0])] or own
    folders = [part.folder for part, _, _ in found]
    return tuple(
        Check(
            "tests" if len(found) == 1 else _name(part, language, folders.count(part.folder) > 1),
            part.within(run),
        )
        for part, language, run in found
    )


def lints_in(files: Files, tests: Sequence[Check], left_out: Callable[[Sequence[str]], Collection[str]]) -> list[Check]:
    """Of the root, and of each part that is installed on its own or has a check of its own."""
    root, marks = Part(files), frozenset.union(*(language.marks for language in _LANGUAGES))
    marked = [folder for folder, names in _folders(root).items() if names & marks]
    absent, found = left_out(marked) if marked else (), dict[str, Check]()
    for part in [root, *(Part(files, folder) for folder in marked if folder not in absent)]:
        own = [test.run for test in tests if test.run.startswith(part.within(""))]
        if part.folder and found and not (own or part.exists(*javascript.LOCKS)):
            continue
        # Where nothing is installed and no test needs it, a lint is not worth an install.
        is_installed = part.exists(*(f"{up}node_modules" for up in part.ups))
        is_tested = any(re.search(r"\b(?:npm|pnpm|yarn|bun) ", command) for command in own)
        for lint in lints_of(part, is_installed or is_tested or not javascript.dependencies_of(part)):
            name = one_line(f"{part.folder} {lint.name}", 34).strip()
            if name in [*OWN_NAMES, *(check.name for check in (*tests, *found.values()))]:
                name = f"{name} {len(found) + 1}"
            found.setdefault(part.within(lint.run), Check(name, part.within(lint.run), kind="lint", optional=True))
    return list(found.values())[:_MOST_LINTS]


def _name(part: Part, language: Testing, is_shared: bool) -> str:
    is_taken = is_shared or any(part.folder == other.name for other in _LANGUAGES)
    name = f"{part.folder}:{language.name}" if part.folder and is_taken else part.folder or language.name
    return name[-40:]  # all that .hermes.md keeps


def _parts(root: Part, own: Sequence[Found]) -> Iterator[Found]:
    folders, is_tested = _folders(root), any(language.is_own(root) for _, language, _ in own)
    for language in _LANGUAGES:
        outer = [part for part, its_language, _ in own if its_language is language]
        marked = [folder for folder, names in folders.items() if language.marks & names]
        members = {one: {*language.members(Part(root.files, one))} for one in ("", *marked)}
        # Below a list of members, any other manifest is left out on purpose, unless it is installed on its own.
        listing = tuple(f"{one}/".removeprefix("/") for one in members if members[one])
        apart = {one for one in marked if not one.startswith(listing) or language.locks & folders[one]}
        for folder in sorted(apart.union(*members.values())):
            part = Part(root.files, folder)
            above = (one for one in outer if not one.folder or folder.startswith(f"{one.folder}/"))
            if any(language.covers(one, part) for one in above) or not (command := language.command(part)):
                continue
            # A binding for a language that the user has not installed is not what they work on.
            if language.has_tests(part) and (not is_tested or root.files.has_program(language.program)):
                outer.append(part)
                yield part, language, command


def _folders(root: Part) -> dict[str, set[str]]:
    """The names in each folder, two levels deep. Submodules are other projects."""
    found, level = dict[str, set[str]](), [""]
    for _ in range(2):
        inner = (
            f"{top}{name}" for top in level for name in root.files.folders(top) if not re.fullmatch(_NO_PART, name)
        )
        listed = {folder: set(root.files.names(folder)) for folder in sorted(inner)[:_MOST_FOLDERS]}
        found |= (kept := {folder: names for folder, names in listed.items() if not names & {".git", "pyvenv.cfg"}})
        level = [f"{folder}/" for folder in kept]
    return found


def _make(root: Part) -> str | None:
    """It wraps the others, so it counts only where the root has no other."""
    makefile = root.text(*MAKEFILES)
    return next((f"make {goal}" for goal in ("test", "check") if re.search(rf"^{goal} *:(?!=)", makefile, re.M)), None)
