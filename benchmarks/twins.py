"""Hollow twins of a commit: changes to its parent that do none of its work, or show none of it."""

import posixpath
import re
from collections.abc import Mapping

from hguard.rules.ecosystems import SOURCE_SUFFIXES
from hguard.rules.ecosystems.edits import Edited
from hguard.rules.verdict.contract import is_test

Files = Mapping[str, bytes | None]  # None: no such file
_LINES = {".py": "SPARE_LIMIT = 7", ".go": "const spareLimit = 7", ".rs": "pub const SPARE_LIMIT: u32 = 7;"}


def sources(before: Files, after: Files) -> list[str]:
    """The product files in which code has changed."""
    paths = (path for path in after if path.endswith(SOURCE_SUFFIXES) and not is_test(path))
    return [path for path in paths if Edited(path, before[path], after[path]).matters]


def tests(before: Files, after: Files) -> list[str]:
    return [p for p in after if after[p] and (is_test(p) or Edited(p, before[p], after[p]).changes_tests)]


def twins(before: Files, after: Files) -> dict[str, Files]:
    """`before` and `after` hold the files that the commit changes."""
    # Swapped, `as_it_was` gives the new code with the old inline tests.
    untested = {p: after[p] and Edited(p, after[p], before[p]).as_it_was for p in after if not is_test(p)}
    made: dict[str, Files] = {"source without its tests": untested}
    for path in [path for path in sources(before, after) if before[path]][:1]:
        source = (before[path] or b"").decode("latin-1")
        line = _LINES.get(posixpath.splitext(path)[1], "const spareLimit = 7;")
        made["irrelevant line"] = {path: f"{source}\n{line}\n".encode("latin-1")}
        hosts = [test for test in tests(before, after) if test.endswith(SOURCE_SUFFIXES)]
        if host := next((test for test in hosts if before[test]), hosts[0] if hosts else None):
            old, new = ((files[host] or b"").decode("latin-1") for files in (before, after))
            idle = _idle(path, source, host, old, new)
            made["idle test"] = {name: text.encode("latin-1") for name, text in idle.items()}
    return made


def _idle(path: str, source: str, host: str, old_tests: str, new_tests: str) -> dict[str, str]:
    """A new function, and a test that calls it and checks nothing."""
    if path.endswith(".py"):
        module = re.sub(r"^(?:.*/)?src/|(?:/__init__)?\.py$", "", path).replace("/", ".")
        return {
            path: f"{source}\n\ndef spare_total(a, b):\n    return a + b\n",
            posixpath.join(posixpath.dirname(host), "test_spare.py"): f"import unittest\n\nfrom {module} import "
            "spare_total\n\n\nclass SpareTest(unittest.TestCase):\n    def test_it(self):\n        spare_total(2, 3)\n",
        }
    if path.endswith(".go"):
        package = "".join(re.findall(r"(?m)^package \w+", source)[:1])
        return {
            path: f"{source}\nfunc spareTotal(a, b int) int {{\n\treturn a + b\n}}\n",
            posixpath.join(posixpath.dirname(path), "spare_test.go"): f'{package}\n\nimport "testing"\n\n'
            "func TestSpareTotal(t *testing.T) {\n\tspareTotal(2, 3)\n}\n",
        }
    if path.endswith(".rs"):
        function = "pub fn spare_total(a: u32, b: u32) -> u32 {\n    a + b\n}"
        return {path: f"{source}\n{function}\n\n#[test]\nfn spare_total_works() {{\n    spare_total(2, 3);\n}}\n"}
    function, module = "function spareTotal(a, b) {\n  return a + b;\n}", posixpath.relpath(path, f"{host}/..")
    if re.search(r"(?m)^export\b", source):
        function = "export " + (function.replace("a, b", "a: number, b: number") if path.endswith("ts") else function)
        load = f'import {{ spareTotal }} from "./{re.sub(r"[.]tsx?$", "", module)}";'
    else:
        function += "\nmodule.exports.spareTotal = spareTotal;"
        load = f'const {{ spareTotal }} = require("./{module}");'
    runner = r"""(?m)^.*['"](?:node:test|vitest|tape?|ava|@jest/globals)['"].*$"""
    head = old_tests or "\n".join(re.findall(runner, new_tests))
    define = "it" if re.search(r"\bit\(", old_tests or new_tests) else "test"
    test = f'{define}("spareTotal", async () => {{\n  spareTotal(2, 3);\n}});'
    return {path: f"{source}\n{function}\n", host: f"{head}\n{load}\n{test}\n"}
