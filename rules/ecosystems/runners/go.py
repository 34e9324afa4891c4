"""go test, in a module or in each one of go.work."""

import posixpath
import re
import shlex

from .part import Language, Part


def _command(part: Part) -> str | None:
    work = re.sub("//.*", "", part.text("go.work"))
    listed = " ".join(block or one for block, one in re.findall(r"(?m)^\s*use\s*(?:\(([^)]*)\)|(.+))", work))
    folders = [posixpath.normpath(a or b) for a, b in re.findall(r'"([^"]*)"|(\S+)', listed)]
    inside = [f"./{folder}/...".replace("././", "./") for folder in folders if not folder.startswith(("/", ".."))]
    if not (packages := shlex.join(inside or ["./..."] * part.exists("go.mod"))):
        return None
    if part.files.has_program("gotestsum"):
        return f"gotestsum --junitfile {{junit}} -- -count=1 {packages}"
    return f"go test -json -count=1 {packages} > {{junit}}"


LANGUAGE = Language(
    "go",
    "go",
    frozenset({"go.mod", "go.work"}),
    _command,
    has_tests=lambda part: any(part.glob("**/*_test.go")),
    covers=lambda part, _: part.exists("go.work"),
)
