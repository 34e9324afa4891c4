"""Go."""

from .base import Ecosystem, Files
from .manifests import merge_lines


def _detect(files: Files) -> str | None:
    if not files.exists("go.mod"):
        return None
    return f"{'gotestsum --junitfile {junit} --' if files.has_program('gotestsum') else 'go test'} -count=1 ./..."


def _merge(base: bytes | None, changed: bytes) -> bytes | None:
    # A new module would be left out of ./...
    return None if base is None else merge_lines(base, changed, lambda line: "=>" in line)


ECOSYSTEM = Ecosystem(
    "go",
    _detect,
    suffixes=(".go",),
    tests="*_test.* *.golden",
    harness=".golangci.* go.work /vendor/",
    manifests={r"go\.mod": _merge},
)
