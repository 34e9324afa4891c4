"""Every project counts as large here. A real sandboxed check does the damage."""

import os

import pytest

from hguard.rules.formats.procedure import Check
from hguard.supervisor.verifier.setup import Needs
from hguard.supervisor.workspace import spare
from support.scratch import FINISH, sop

FILES = {
    **{f"{folder}/{name}": f"{folder} {name}\n" for folder in ("a", "b", "c/deep", "d", "e") for name in "xyz"},
    "quiet/file": "left alone\n",
    "run.sh": "#!/bin/sh\n",
    ".hermes.md": sop(None),
}
DAMAGE = """
cp -p a/x /tmp/x; echo 'a X' > a/x; touch -r /tmp/x a/x
rm a/y; ln a/z a/y; echo junk > a/conftest.py; mkfifo a/pipe
mv b swap; mv d b; mv swap d
chmod 600 run.sh; git init -q c/deep; echo '* ident' > c/.gitattributes; chmod 000 c/deep
rm -r e; ln -s a e; mkdir empty; git config core.pager evil; chmod 500 .
"""
# All that a check could see of the checkout, but for times and inode numbers.
LOOK = """
find . -path ./.git -prune -o -printf '%p %y %m %n %l\\n' | sort | cksum
find . -path ./.git -prune -o -type f -print | sort | xargs cksum | cksum
git status --porcelain --ignored; git diff-index HEAD; cksum < .git/config
"""


@pytest.fixture
def project(scratch, monkeypatch):
    monkeypatch.setattr(spare, "_MANY", 1)
    (scratch.project / "link").symlink_to("a/x")
    return scratch.commit(FILES)


def run(parts, script, commit=None, purpose="change"):
    runner = parts.runner
    (done,) = runner.run(commit or parts.journal.task.base, purpose, [Check("tests", script)], Needs()).values()
    assert done.exit_code == 0, done.output
    return done.output


def looks_new(parts, commit=None):
    """Whether the next checkout looks just like one that is made from nothing."""
    reused = run(parts, LOOK, commit)
    spare.remove_tree(parts.folder.spare)
    return reused == run(parts, LOOK, commit)


def test_nothing_that_a_run_left_reaches_the_next_and_the_rest_is_not_written_again(project, parts):
    run(parts, "true")
    run(parts, DAMAGE)
    with (parts.folder.spare / "quiet/file").open() as held:  # so that its inode's number is not given out again
        assert run(parts, "stat -c %i quiet/file") == str(os.fstat(held.fileno()).st_ino)
    assert not (parts.folder.spare / "a/conftest.py").exists()
    assert looks_new(parts)


def test_content_is_compared_whatever_the_times_say(project, parts):
    run(parts, "true")
    (parts.folder.spare / "quiet/file").write_text("left ALONE\n")
    assert run(parts, "cat quiet/file") == "left alone"


@pytest.mark.parametrize(
    "change",
    [
        "echo new > a/x; chmod +x a/y; rm -r b c d/x link; echo file > b; mkdir d/x; echo deep > d/x/y; ln -s a c",
        "echo 'quiet/* text eol=crlf' > .gitattributes",
    ],
)
def test_it_serves_another_commit_and_another_task(project, new_task, change):
    run(new_task(), "true")
    project.sh(f"{change}; git add -A; git commit -qm next")
    assert looks_new(new_task())


@pytest.mark.parametrize(
    ("options", "purpose"),
    [({}, "hidden"), ({}, "holdout"), ({"network": "host"}, "base"), ({"sandbox": "landlock"}, "base")],
)
def test_none_is_kept_of_a_secret_run_or_of_one_that_could_reach_other_processes(project, new_task, options, purpose):
    run(parts := new_task(**options), "true", purpose=purpose)
    assert not parts.folder.spare.exists()


def test_an_ordinary_user_can_clear_what_a_run_locked(each_user):
    each_user.commit({**FILES, **{f"many/{n}": "" for n in range(spare._MANY)}, ".hermes.md": sop(DAMAGE)})
    each_user.run(f"echo work > new; {FINISH}", expect=0)
    kept = {path.name for path in each_user.state.glob("projects/*/spare/*")}
    assert {"many", "new"} <= kept and "empty" not in kept
    assert "kept for the checks" in each_user.hguard("clean", expect=0).output
    assert not list(each_user.state.glob("projects/*/spare*"))
