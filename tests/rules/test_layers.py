"""rules/ decides, with no I/O and no clock."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# A module is allowed whole, or only for the names listed.
PURE = """__future__ bisect collections copy dataclasses difflib enum fnmatch functools graphlib hashlib heapq itertools
    math operator re shlex string textwrap typing unicodedata base64.b64encode base64.urlsafe_b64decode msgspec
    pathspec.GitIgnoreSpec tomli_w.dumps tomllib.loads webencodings yaml json.loads json.dumps sys.stdlib_module_names
    urllib.parse markdown_it zlib.crc32 inspect.get_annotations
    xml.etree.ElementTree.Element xml.etree.ElementTree.ParseError xml.etree.ElementTree.XMLPullParser
    xml.parsers.expat contextlib.suppress sys.getsizeof
    datetime.datetime datetime.date datetime.timedelta datetime.UTC datetime.timezone json.JSONDecodeError
    packaging.markers packaging.requirements packaging.specifiers codecs.getincrementaldecoder
    email.utils.parsedate_to_datetime
    posixpath.basename posixpath.dirname posixpath.isabs posixpath.join posixpath.normpath posixpath.split
    posixpath.splitext posixpath.commonpath tree_sitter pkgutil.resolve_name
    io.BytesIO ast.PyCF_ALLOW_TOP_LEVEL_AWAIT warnings.catch_warnings""".split()
IMPURE_BUILTINS = set("open print input __import__ eval exec breakpoint exit quit help __builtins__".split())
IMPURE_ATTRIBUTES = set("now utcnow today astimezone __import__ __builtins__ __globals__ os sys".split())


def is_within(name, outer):
    return f"{name}.".startswith(f"{outer}.")


def impurities(source, depth=1):
    """`depth`: the most dots with which a relative import stays in rules/."""
    nodes = list(ast.walk(ast.parse(source)))
    imported = {}  # each local name, and what it stands for
    used = []
    for node in nodes:
        if isinstance(node, ast.Import):
            imported |= {alias.asname or alias.name: alias.name for alias in node.names}
            used += [a.name for a in node.names if "." in a.name or not any(is_within(p, a.name) for p in PURE)]
        elif isinstance(node, ast.ImportFrom) and not 0 < node.level <= depth:
            used += [f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names]
    owners = {node.value: node.attr for node in nodes if isinstance(node, ast.Attribute)}
    for node in nodes:
        if isinstance(node, ast.Name) and node.id in imported:
            used.append(f"{imported[node.id]}.{owners.get(node, '*')}")
        elif isinstance(node, ast.Name) and node.id in IMPURE_BUILTINS and isinstance(node.ctx, ast.Load):
            used.append(node.id)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            used += {node.func.attr} & IMPURE_ATTRIBUTES
    # A field may be called `now`, but what hangs on a class or a module may not.
    bound = {a.asname or a.name for node in nodes if isinstance(node, ast.Import | ast.ImportFrom) for a in node.names}
    used += [a for node, a in owners.items() if a in IMPURE_ATTRIBUTES and ast.unparse(node).split(".")[0] in bound]
    return [name for name in used if not any(is_within(name, pure) for pure in PURE)]


def test_the_rules_do_no_io_and_read_no_clock():
    files = [file.relative_to(ROOT) for file in (ROOT / "rules").rglob("*.py")]
    found = {str(file): impurities((ROOT / file).read_text(), len(file.parts) - 1) for file in files}
    assert len(found) > 20 and {file: names for file, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    [
        "from datetime import datetime\ndatetime.now()",
        "from datetime import date\ndate.today()",
        "import datetime as d\nd.datetime.utcnow()",
        "from datetime import datetime as Moment\nclock = Moment.now",
        "def f(moment):\n    return moment.now()",
        "open('x')",
        "read = open",
        "print(1)",
        "input()",
        "__import__('os')",
        "import importlib",
        "import time as t",
        "from time import monotonic as m",
        "def f():\n    import random",
        "from secrets import token_hex",
        "from uuid import uuid4",
        "import os.path",
        "from pathlib import Path",
        "import logging",
        "import urllib.request",
        "from urllib import request",
        "import sys\nsys.stdout.write('x')",
        "import sys as s\nother = s",
        "from sys import *",
        "import posixpath\nposixpath.exists('x')",
        "from posixpath import realpath",
        "import shlex\nshlex.sys.stdin",
        "from ..supervisor import api",
        "from hguard.sandbox import process",
    ],
)
def test_the_purity_test_notices(source):
    assert impurities(source)


def test_the_list_of_ecosystems_loads_no_heavy_library():
    code = "import sys, hguard.rules.ecosystems.commands; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "hguard.rules.ecosystems.rust" in loaded and not loaded & {"pathspec", "tomllib", "tomli_w", "tree_sitter"}


def test_nothing_calls_what_condas_python_lacks():
    files = [file for package in ("sandbox", "supervisor") for file in (ROOT / package).rglob("*.py")]
    lacking = ("os.memfd_create", "os.pidfd_open", "os.P_PIDFD", "signal.pidfd_send_signal")
    assert files and [file.name for file in files if any(name in file.read_text() for name in lacking)] == []
