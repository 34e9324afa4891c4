"""Seeded mutations of good input: each parser gives a result or its own error, and nothing else."""

import json
import random
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest

from hguard.rules.ecosystems.python import _lists
from hguard.rules.formats.junit import parse_reports
from hguard.rules.formats.procedure import parse_procedure
from hguard.rules.formats.queue import parse_queue
from hguard.rules.formats.state_table import parse_kept_state
from hguard.rules.text import BadFile, decode, plain
from hguard.rules.verdict.contract import with_base_harness
from support.mutations import mutations

SOP = b"---\nsteps: [a, b]\nchecks:\n  - name: t\n    run: 'x'\n    timeout: 1m\nprotected: [m/]\nattempts: 2\n---\n"
TOML = b'[project]\ndependencies = ["a", "b @ x"]\n[tool.pytest]\nx = 1\n[dependency-groups]\ndev = ["c"]\n'
PACKAGE = b'{"name": "a", "bin": {"x": "y"}, "scripts": {"test": "x"}, "dependencies": {"a": "1", "b": {"git": 1}}}'
REPORT = (Path(__file__).with_name("reports") / "node.xml").read_bytes()


def sop(data):
    found = parse_procedure(decode(data, "f"))
    assert found.steps and len(set(found.steps)) == len(found.steps) and found.attempts > 0 and found.stall_after > 0
    assert not found.output_dir.startswith(("/", "../"))


def queue(data):
    assert all(task.text.strip() for task in parse_queue(decode(data, "f"), "f").items)


def kept_state(data):
    for task in parse_kept_state(decode(data, "f")):
        assert 0 <= task.violations < 10**6 and task.title == plain(task.title)


def report(data):
    try:
        results = list(parse_reports([data], "/").values())
    except ValueError as error:
        raise BadFile("f", str(error)) from None
    assert len(results) <= data.count(b"<testcase")
    if all(data.count(tag) == REPORT.count(tag) for tag in (b"<testcase ", b"<failure ", b"<skipped ")):
        assert "failed" in results and "skipped" in results


def manifest(name, base, load, harness):
    def check(data):
        merged = with_base_harness(name, base, data)
        assert harness(load(merged.decode())) == harness(load(base.decode()))
        assert with_base_harness(name, base, merged) == merged
        asked = _lists(name, merged.decode("utf-8-sig")).values()
        assert {one for group in asked for one in group if "@" in one} <= {"b @ x"}
        assert with_base_harness(name, data, base) is not None

    return check


def harmless(data):
    assert not set(plain(data.decode(errors="surrogateescape"))) & set("\x1b\x07\x9b\r\0\u202e")


@pytest.mark.parametrize(
    ("check", "sample"),
    [
        (sop, SOP),
        (sop, "# Steps\n1. **Plan**: x\n2. 构建\n## Step 3: y\n".encode()),
        (queue, b"# t\n- [ ] a\n  b\n- [x] c\n1. d\n"),
        (kept_state, b"|task|status|last run|violations|\n|-|-|-|-|\n|T-042|done|2026-07-07 14:25|2|\n"),
        (report, REPORT),
        (manifest("pyproject.toml", TOML, tomllib.loads, lambda table: table["tool"]["pytest"]), TOML),
        (manifest("package.json", PACKAGE, json.loads, lambda table: table["scripts"]), PACKAGE),
        (harmless, b"a\x1b[31mb\x1b]0;t\x07c\x1bPq\x1b\\\r\n"),
    ],
    ids=range(8),
)
def test_mutated_input_never_crashes_a_parser(check, sample):
    accepted = 0
    for data in mutations(sample, random.Random(1), 1000):
        with suppress(BadFile):
            check(data)
            accepted += 1
    assert accepted > 20
