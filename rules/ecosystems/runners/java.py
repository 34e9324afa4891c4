"""Maven and Gradle. Neither can be told where to put its reports, so the fresh ones are copied."""

from .part import Language, Part

_GRADLE = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")


def _command(part: Part) -> str | None:
    if part.exists("pom.xml"):
        return _with_reports(f"{'./mvnw' if part.exists('mvnw') else 'mvn'} -B test", "surefire-reports")
    if part.exists(*_GRADLE):
        gradle = "./gradlew" if part.exists("gradlew") else "gradle"
        return _with_reports(f"{gradle} test --no-daemon --continue --rerun-tasks", "test-results")
    return None


def _with_reports(command: str, folder: str) -> str:
    fresh = f"find . -path '*/{folder}/*' -name 'TEST-*.xml' -newer \"$to\""
    copy = f'to=$(dirname {{junit}}); {fresh} -exec cp --backup=numbered -t "$to" {{}} +'
    return f"{command} || failed=$?; {copy}; exit ${{failed:-0}}"


LANGUAGE = Language(
    "java",
    "java",
    frozenset({"pom.xml", *_GRADLE}),
    _command,
    has_tests=lambda part: any(part.glob("src/*[tT]est */src/*[tT]est */*/src/*[tT]est test")),
)
