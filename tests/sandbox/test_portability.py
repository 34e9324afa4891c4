"""Every Linux-only call stands in sandbox/linux/."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PORTABLE = ["sandbox", "supervisor"]
EXEMPT = ["sandbox/linux", "supervisor/attacks/sample"]  # the second runs inside a sandbox, and cannot import hguard

NAMES = re.compile(
    r"ctypes|inside|O_PATH|O_TMPFILE|CLOCK_BOOTTIME|sched_[gs]etaffinity|prctl|prlimit|pidfd_\w+|memfd_create|eventfd"
    r"|epoll|unshare|setns|CLONE_NEW\w+|[gs]etxattr|AF_NETLINK|AF_VSOCK|SO_PASSCRED|SO_PEERCRED|SCM_CREDENTIALS"
)
TEXTS = re.compile(r"(?<![\w.])/(proc|sys)/|^--reflink")


def linux_only(source: str) -> list[int]:
    """The numbers of the lines that have such a call. Comments and docstrings may speak of anything."""
    nodes = list(ast.walk(ast.parse(source)))
    prose = {node.value for node in nodes if isinstance(node, ast.Expr)}

    def is_linux_only(node):
        match node:
            case ast.Attribute(attr=name):
                return name != "inside" and NAMES.fullmatch(name)
            case ast.alias(name=name) | ast.ImportFrom(module=str(name)):
                return any(map(NAMES.fullmatch, name.split(".")))
            case ast.Constant(value=str(text) | bytes(text)) if node not in prose:
                return TEXTS.search(text if isinstance(text, str) else text.decode("latin-1"))

    return sorted({node.lineno for node in nodes if is_linux_only(node)})


@pytest.mark.parametrize("package", PORTABLE)
def test_no_linux_only_call_stands_outside_the_linux_folder(package):
    files = [path.relative_to(ROOT) for path in (ROOT / package).rglob("*.py")]
    files = [path for path in files if not any(map(path.is_relative_to, EXEMPT))]
    assert files
    found = [f"{path}:{line}" for path in files for line in linux_only((ROOT / path).read_text())]
    assert found == [], "Move these calls to sandbox/linux/host.py."


@pytest.mark.parametrize(
    "line",
    [
        "import ctypes.util",
        "from os import O_PATH",
        "from ..linux.inside.kernel import read_proc",
        "open(f'/proc/{pid}/stat')",
        "open(b'/sys/fs/cgroup')",
        "time.clock_gettime(time.CLOCK_BOOTTIME)",
        "len(os.sched_getaffinity(0))",
        "run(['cp', '--reflink=auto'])",
    ],
)
def test_each_kind_of_call_is_noticed(line):
    assert linux_only(f'"""Reads /proc/self."""\nimport os  # not ctypes\n{line}') == [3]
