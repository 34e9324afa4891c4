"""make, and the languages of which hguard knows only the files' names."""

import re

from .base import Ecosystem, Files

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


def _detect(files: Files) -> str | None:
    makefile = "".join(map(files.text, _MAKEFILES))
    return next((f"make {goal}" for goal in ("test", "check") if re.search(rf"^{goal} *:(?!=)", makefile, re.M)), None)


ECOSYSTEM = Ecosystem(
    "make",
    _detect,
    suffixes=(".rb", ".java", ".kt", ".c", ".cc", ".cpp", ".h"),
    tests="*_spec.* *Test.* *Tests.* *.bats *.feature *.expected",
    harness="""Makefile makefile GNUmakefile *.mk justfile Justfile Taskfile.y*ml CMakeLists.txt Rakefile .rspec
        pom.xml *.gradle *.gradle.kts gradlew mvnw phpunit.xml*""",
    recipes=(*_MAKEFILES, "justfile"),
    wraps_others=True,
)
