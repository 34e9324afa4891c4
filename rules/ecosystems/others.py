"""make, and the languages of which hguard knows only the files' names."""

from .base import Ecosystem

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


ECOSYSTEM = Ecosystem(
    suffixes=(".rb", ".java", ".kt", ".php", ".c", ".cc", ".cpp", ".h"),
    tests="*_spec.* *Test.* *Tests.* *.bats *.feature *.expected",
    harness="""Makefile makefile GNUmakefile *.mk justfile Justfile Taskfile.y*ml CMakeLists.txt Rakefile .rspec
        pom.xml *.gradle *.gradle.kts gradlew mvnw phpunit.xml* phpunit.dist.xml .mvn/ gradle.properties
        gradle-wrapper.*""",
    recipes=(*_MAKEFILES, "justfile"),
)
