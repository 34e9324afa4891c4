"""Java and Kotlin, with Maven or Gradle."""

from .base import Part
from .ecosystem import Ecosystem, Signs, Testing

_TESTS = "src/*[tT]est */src/*[tT]est */*/src/*[tT]est test"
_GRADLE = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")


def _command(part: Part) -> str | None:
    if part.exists("pom.xml"):
        return _with_reports(f"{'./mvnw' if part.exists('mvnw') else 'mvn'} -B test", "surefire-reports")
    if part.exists(*_GRADLE):
        gradle = "./gradlew" if part.exists("gradlew") else "gradle"
        return _with_reports(f"{gradle} test --no-daemon --continue --rerun-tasks", "test-results")
    return None


def _with_reports(command: str, folder: str) -> str:
    """Neither can be told where to put its reports, so the fresh ones are copied."""
    fresh = f"find . -path '*/{folder}/*' -name 'TEST-*.xml' -newer \"$to\""
    copy = f'to=$(dirname {{junit}}); {fresh} -exec cp --backup=numbered -t "$to" {{}} +'
    return f"{command} || failed=$?; {copy}; exit ${{failed:-0}}"


ECOSYSTEM = Ecosystem(
    suffixes=(".java", ".kt"),
    tests="*Test.* *Tests.*",
    harness="pom.xml *.gradle *.gradle.kts gradlew mvnw .mvn/ gradle.properties gradle-wrapper.*",
    testing=Testing("java", "java", frozenset({"pom.xml", *_GRADLE}), _command, lambda p: any(p.glob(_TESTS))),
    programs="mvnw?|gradlew?",
    signs=Signs(
        silencing_code=r"@Suppress(?:Warnings)?\(",
        off_lines=r"@(?:Disabled|Ignore)\b",
        mocks=r"\bMockito\.|\bmock\(\w+\.class",
        swallows=r"\bcatch *\((?:Exception|Throwable) \w+\) *\{\s*\}",
    ),
)
