"""Patches that the real git wrote."""

import itertools
import os
import subprocess

import pytest

from hguard.rules.formats.patch import parse_patch
from hguard.rules.verdict.content import judge_patch

NAMES = [
    "x.py",
    "tests/plan b/x.py",
    "a b/a b/ b/x b/y",
    'say "hi" b/x',
    "tab\tand\nline\r\\n\\303",
    "任务 b/é.py",
    '任务\t"',
    os.fsdecode(b"latin \xe9"),
    " ends in a space ",
    "x\n@@ y",
]
TEXT = "".join(f"line {number}\n" for number in range(20))


@pytest.fixture(params=["true", "false"], ids=["octal", "raw"])
def commit(request, tmp_path):
    def git(*arguments):
        settings = ("-c", f"core.quotePath={request.param}", "-c", "user.name=a", "-c", "user.email=a@localhost")
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
        return os.fsdecode(subprocess.check_output(["git", *settings, *arguments], cwd=tmp_path, env=env))

    def commit(files, mode=0o644):
        for name, text in files.items():
            file = tmp_path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                file.unlink()
            else:
                file.write_text(text)
                file.chmod(mode)
        git("add", "-A")
        git("commit", "-qm", "x")
        return git("diff-tree", "--root", "-r", "-p", "-M", "-U0", "HEAD")

    git("init", "-q")
    return commit


@pytest.mark.parametrize(
    ("text", "mode", "lines"),
    [
        ("-- a/x\n", 0o644, ["-old", "+-- a/x"]),
        ("old\ndiff --git a/q b/q", 0o644, ["+diff --git a/q b/q"]),
        (None, 0o644, ["-old"]),
        ("old\n", 0o755, []),
        ("\0", 0o644, []),
    ],
    ids=["changed", "a patch in a patch", "deleted", "mode", "binary"],
)
def test_every_path_is_read_whole(commit, text, mode, lines):
    assert sorted(parse_patch(commit(dict.fromkeys(NAMES, "old\n")))) == [(n, n, ["+old"]) for n in sorted(NAMES)]
    assert sorted(parse_patch(commit(dict.fromkeys(NAMES, text), mode))) == [(n, n, lines) for n in sorted(NAMES)]


def test_a_rename_gives_both_paths(commit):
    commit({NAMES[0]: TEXT})
    for count, (old, new) in enumerate(itertools.pairwise(NAMES), 1):
        patch = commit({old: None, new: TEXT + "more\n" * (count // 2)})
        assert parse_patch(patch) == [(new, old, [] if count % 2 else ["+more"])]


def test_a_folder_named_like_gits_prefix_does_not_hide_a_test(commit):
    commit({"tests/plan b/x.py": "assert f()\n"})
    found = judge_patch(commit({"tests/plan b/x.py": "f()\n"}))
    assert [finding.why for finding in found] == ["assertions were removed or changed in tests/plan b/x.py"]
