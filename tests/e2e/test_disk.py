"""What tasks hold on disk: dependency folders that they share, the limit, and what `clean` would free."""

import os
import re

import pytest

from support.scratch import FINISH, NOTE, sop

MODULES = {f"node_modules/a/{name}.js": name for name in ("same", "edited", "aliased", "locked/in")}


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_idle_workspaces_share_files_and_a_resumed_agent_can_change_only_its_own(each_user, sandbox):
    scratch, flag = each_user.with_notes().commit({".gitignore": "node_modules\nalias\n"}), f"--sandbox={sandbox}"
    scratch.write(MODULES)
    tricks = "ln node_modules/a/aliased.js alias; chmod a-w node_modules/a/locked"
    scratch.run(f"set -e; {NOTE}; echo 1 >> node_modules/a/edited.js; {tricks}", flag, task="first", expect=1)
    scratch.run(NOTE, flag, task="second", expect=1)
    first, second = (scratch.task_folder(task) / "workspace" for task in ("T-001", "T-002"))
    shared = [name for name in MODULES if os.path.samefile(first / name, second / name)]
    assert shared == ["node_modules/a/same.js"] and (scratch.project / shared[0]).stat().st_nlink == 1

    spoil = f"for file in alias {' '.join(MODULES)}; do echo spoilt >> $file; done"
    defer = "hguard defer T-002 --reason later"
    scratch.run(f"grep 1 node_modules/a/edited.js && {spoil} && {defer} && {FINISH}", task="T-001", expect=0)
    for root in (second, scratch.project):
        assert {name: (root / name).read_text() for name in MODULES} == MODULES
    scratch.hguard("clean", "T-002", "--force", expect=0)
    assert not list(scratch.state.glob("projects/*/pool/*"))


def test_a_task_over_its_limit_ends_with_its_work_kept_and_status_says_what_clean_frees(notes):
    fill = "head -c 30M /dev/urandom > big.bin"
    ended = notes.run(f"{NOTE}; {fill}; sleep 100", "--max-disk=20M", attempts=3, expect=1).task
    assert re.match(r"the task takes \d+ MB of disk, and the limit is 20 MB.*--max-disk", ended["reason"])
    assert len(notes.events("launched")) == 1 and not ended["violations"]
    assert "clean" not in notes.hguard("status", expect=0).stdout

    resumed = (
        "grep more notes.txt && sleep 1 && git add big.bin && git commit -qm big && hguard decline --reason 'no need'"
    )
    assert notes.run(resumed, "--max-disk=1G", task="T-001").task["status"] == "declined"
    assert "clean" not in notes.hguard("status", expect=0).stdout, "only hguard has that work"
    notes.run(f"head -c 30M /dev/urandom > big.bin; {FINISH}", task="another", expect=0)
    before = int(notes.sh(f"du -sm '{notes.state}'").split()[0])
    said = int(re.search(r"hguard clean would free (\d+) MB", notes.hguard("status", expect=0).stdout)[1])
    notes.hguard("clean", expect=0)
    assert abs(before - int(notes.sh(f"du -sm '{notes.state}'").split()[0]) - said) <= 2 and said >= 20
    assert "clean" not in notes.hguard("status", expect=0).stdout


def test_a_checkout_that_its_check_locked_is_removed(each_user):
    each_user.commit({"notes.txt": "", "a/b/c": "", ".hermes.md": sop("mkfifo a/pipe; chmod 000 a/b; chmod 500 .")})
    each_user.run(f"{NOTE}; {FINISH}", expect=0)
    assert not list(each_user.state.rglob("checkout"))
