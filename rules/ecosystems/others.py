"""make and just, and the languages of which hguard knows little but their files' names."""

import re
from collections.abc import Callable

from .ecosystem import Ecosystem, Recipes, Signs

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


def goals_in(text: str) -> dict[str, str]:
    """Each with those that it needs, and its commands."""
    found = re.findall(r"(?m)^([\w-]+) *:(?!=)([^#\n]*).*((?:\n\t.*)*)", text)
    return {name: "".join(f"make {goal}\n" for goal in needs.split()) + commands for name, needs, commands in found}


def _edited(makefile: bytes, edit: Callable[[str], str]) -> bytes:
    return re.sub(r"(?m)^\t.*(?<!\\)$", lambda line: edit(line[0]), makefile.decode("latin-1")).encode("latin-1")


_MAKE = Recipes(r"make|\$\(MAKE\)", lambda _: "make", goals_in, _edited)
ECOSYSTEM = Ecosystem(
    suffixes=tuple(".c .cc .cpp .h .hpp .cs .scala .swift .dart .ex .exs .lua .sh .bats .pl .hs .zig".split()),
    tests="*.bats *.expected",
    harness="Makefile makefile GNUmakefile *.mk justfile Justfile Taskfile.y*ml CMakeLists.txt",
    linters="shellcheck|yamllint|codespell",
    recipes={**dict.fromkeys(MAKEFILES, _MAKE), "justfile": Recipes("just")},
    signs=Signs(
        silencing_comments="shellcheck disable|NOSONAR|nosemgrep|swiftlint:disable",
        silencing_code=r"#pragma (?:warning|\w+ diagnostic) (?:disable|ignored)",
        tightens="-Werror",
        stray_errors="Segmentation fault",
    ),
    migrations={"mix.exs": "mix ecto.migrate"},
)
