"""make, and the languages of which hguard knows only the files' names."""

from .base import Ecosystem

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")

ECOSYSTEM = Ecosystem(
    suffixes=(".c", ".cc", ".cpp", ".h"),
    tests="*.bats *.expected",
    harness="Makefile makefile GNUmakefile *.mk justfile Justfile Taskfile.y*ml CMakeLists.txt",
    recipes=(*MAKEFILES, "justfile"),
    migrations={"mix.exs": "mix ecto.migrate"},
)
