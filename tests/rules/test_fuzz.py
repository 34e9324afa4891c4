"""Seeded mutations of good input: each parser gives a result or its own error, and nothing else."""

import random
from contextlib import suppress
from pathlib import Path

import pytest

from hguard.rules.ecosystems.manifests import new_requirements, with_base_harness
from hguard.rules.formats.junit import parse_reports
from hguard.rules.formats.patch import judge_patch
from hguard.rules.formats.procedure import parse_procedure
from hguard.rules.formats.queue import parse_queue
from hguard.rules.formats.state_table import parse_kept_state
from hguard.rules.text import BadFile, decode, plain
from support.mutations import mutations

SOP = b"---\nsteps: [a, b]\nchecks:\n  - name: t\n    run: 'x'\n    timeout: 1m\nprotected: [m/]\nattempts: 2\n---\n"
TOML = b'[project]\ndependencies = ["a", "b @ x"]\n[tool.pytest]\nx = 1\n[dependency-groups]\ndev = ["c"]\n'
PACKAGE = b'{"name": "a", "bin": {"x": "y"}, "scripts": {"test": "x"}, "dependencies": {"a": "1", "b": {"git": 1}}}'


def sop(data):
    found = parse_procedure(decode(data, "f"))
    assert found.steps and len(set(found.steps)) == len(found.steps) and found.attempts > 0 and found.stall_after > 0
    assert not found.output_dir.startswith(("/", "../"))


def queue(data):
    assert all(task.text.strip() for task in parse_queue(decode(data, "f"), "f").tasks)


def kept_state(data):
    assert all(task.violations >= 0 for task in parse_kept_state(decode(data, "f")))


def report(data):
    with suppress(ValueError):
        assert set(parse_reports([data], "/").values()) <= {"passed", "failed", "skipped", "broken"}


def manifest(name, base):
    def check(data):
        assert isinstance(with_base_harness(name, base, data), bytes) and isinstance(
            new_requirements(name, base, data), list
        )
        assert with_base_harness(name, data, base) is not None

    return check


def patch(data):
    assert all(finding.level != "fail" for finding in judge_patch(data.decode(errors="replace")))


def harmless(data):
    assert not set(plain(data.decode(errors="surrogateescape"))) & set("\x1b\x07\x9b\r\0\u202e")


@pytest.mark.parametrize(
    ("check", "sample"),
    [
        (sop, SOP),
        (sop, "# Steps\n1. **Plan**: x\n2. 构建\n## Step 3: y\n".encode()),
        (queue, b"# t\n- [ ] a\n  b\n- [x] c\n1. d\n"),
        (kept_state, b"|task|status|last run|violations|\n|-|-|-|-|\n|T-042|done|2026-07-07 14:25|2|\n"),
        (report, (Path(__file__).with_name("reports") / "node.xml").read_bytes()),
        (manifest("pyproject.toml", TOML), TOML),
        (manifest("package.json", PACKAGE), PACKAGE),
        (patch, b"diff --git a/a.rs b/a.rs\n@@ -1 +1 @@\n-#[test]\n+// TODO\n"),
        (harmless, b"a\x1b[31mb\x1b]0;t\x07c\x1bPq\x1b\\\r\n"),
    ],
    ids=range(9),
)
def test_mutated_input_never_crashes_a_parser(check, sample):
    accepted = 0
    for data in mutations(sample, random.Random(1), 1000):
        with suppress(BadFile):
            check(data)
            accepted += 1
    assert accepted > 20
