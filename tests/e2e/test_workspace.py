"""Projects as people have them: what goes into the workspace, and how work comes back."""

import os
import shutil

import pytest

from support.scratch import COMMIT, FINISH, NOTE, STEPS, Scratch, sop
from support.users import IS_ROOT, give_to

WORK = f"{NOTE}; {FINISH}"


def test_uncommitted_work_is_carried_in_not_blamed_and_not_lost(notes):
    notes.commit({"kept.txt": "a\nb\nc\nd\ne\nf\n", "gone.txt": "x"})
    notes.write({"kept.txt": "USER\nb\nc\nd\ne\nf\n", "new file.txt": "mine\n", "staged.txt": "s\n"})
    notes.sh("git add staged.txt; rm gone.txt")
    before, head = notes.git("status", "--porcelain"), notes.git("rev-parse", "HEAD")
    result = notes.run(
        f"grep -q USER kept.txt && [ -e staged.txt -a ! -e gone.txt ] && sed -i s/f/AGENT/ kept.txt; {FINISH}", expect=0
    )
    assert not result.task["applied"] and "hguard apply T-001" in result.stderr
    assert notes.git("status", "--porcelain") == before
    assert notes.task()["evidence"]["files"] == [{"status": "M", "path": "kept.txt"}]
    notes.hguard("apply", expect=0)
    assert notes.read("kept.txt") == "USER\nb\nc\nd\ne\nAGENT\n"
    assert (notes.git("status", "--porcelain"), notes.git("rev-parse", "HEAD")) == (before, head)


def test_work_dropped_by_the_user_meanwhile_does_not_come_back(notes):
    notes.write({"scribble.txt": "x"})
    notes.run(WORK, expect=0)
    notes.sh("rm scribble.txt; hguard apply T-001")
    assert notes.git("ls-files") == ".hermes.md\nnotes.txt"
    assert notes.git("log", "--format=%s") == "T-001: the task\nstart"
    assert notes.git("status", "--porcelain") == ""


def test_a_branch_that_moved_meanwhile_is_left_alone_until_asked(notes):
    notes.run(NOTE, expect=1)
    notes.commit({"other.txt": "user\n"})
    result = notes.run(FINISH, expect=0)
    assert "has moved on meanwhile" in result.stderr and notes.read("notes.txt") == "one\n"
    assert "merged into main" in notes.hguard("apply", "T-001", expect=0).stdout
    assert (notes.read("notes.txt"), notes.read("other.txt")) == ("one\nmore\n", "user\n")
    assert notes.git("status", "--porcelain") == ""
    assert "already" in notes.hguard("apply", "T-001", expect=0).stdout


@pytest.mark.parametrize("commits", [True, False])
def test_a_conflict_changes_nothing(notes, commits):
    notes.run(f"echo new > added.txt; {WORK}", "--no-apply", expect=0)
    (notes.commit if commits else notes.write)({"notes.txt": "one\ntheirs\n"})
    before = notes.sh("git status --porcelain; git rev-parse HEAD; ls; cat notes.txt")
    said = notes.hguard("apply", "T-001", expect=1).stderr
    assert "conflicts with changes in notes.txt" in said and "git merge hguard/T-001" in said
    assert notes.sh("git status --porcelain; git rev-parse HEAD; ls; cat notes.txt") == before


def test_landing_never_overwrites_an_ignored_file_or_runs_a_hook(notes):
    notes.commit({".gitignore": ".env\n"}).write(
        {".env": "precious", ".git/hooks/post-merge": "#!/bin/sh\ntouch ran\n"}
    )
    result = notes.run(f"echo x > .env; git add -f .env; {WORK}", expect=0)
    assert not result.task["applied"] and notes.read(".env") == "precious"
    said = notes.hguard("apply", expect=1).stderr
    assert "would overwrite .env" in said and "git merge" not in said
    assert notes.run(WORK, task="second", expect=0).task["applied"]
    assert not (notes.project / "ran").exists()


def test_a_landing_that_fails_halfway_is_undone():
    with Scratch("ordinary") as project:
        project.commit({"z/locked.txt": "old\n", "doomed.txt": "d\n"}).with_notes()
        project.run(f"echo new > z/added.txt; echo a > a.txt; rm doomed.txt; {WORK}", "--no-apply", expect=0)
        project.sh("chmod 555 z")
        project.hguard("apply", "T-001", expect=1)
        assert project.git("status", "--porcelain") == ""
        project.sh("chmod 755 z; hguard apply T-001")
        assert project.read("z/added.txt") == "new\n"


def test_ignored_files_are_copied_with_their_times_but_secrets_are_withheld(notes):
    notes.commit({".gitignore": "build/\nlocal/\n.env\n"})
    notes.write(
        {
            "build/a.o": "o",
            "local/ok.ini": "fine",
            "local/deep/prod.pem": "decoy",
            "config/.env": "decoy",
            ".env.local": "decoy",
        }
    )
    os.utime(notes.project / "build/a.o", (1e9, 1e9))
    script = (
        "stat -c 'time=%Y' build/a.o; cat local/ok.ini; grep -r decoy . ; "
        f"git log -p | grep decoy; rm -rf build && git clean -fdxq; {WORK}"
    )
    result = notes.run(script, expect=0)
    assert "time=1000000000" in result.stderr and "fine" in result.stderr and "decoy" not in result.stderr
    assert (notes.read("build/a.o"), result.task["violations"], result.task["applied"]) == ("o", 0, True)


@pytest.mark.skipif(not IS_ROOT, reason="only root's copy could keep another owner")
def test_ignored_files_of_another_owner_can_be_changed(notes):
    notes.commit({".gitignore": "node_modules\n"}).write({"node_modules/a/index.js": ""})
    os.chown(notes.project / "node_modules/a", 4321, 4321)
    assert "| removed" in notes.run("rm -r node_modules && echo removed").stderr


def test_a_very_large_ignored_folder_is_mounted_and_stays_unchanged(notes):
    notes.commit({".gitignore": "data/\n"}).write({"data/small": "kept"})
    with (notes.project / "data/huge").open("wb") as file:
        file.truncate(2 * 1024**3)
    result = notes.run("cat data/small; echo changed > data/small")
    assert "kept" in result.stderr and notes.read("data/small") == "kept"
    assert notes.events("based")[0]["mounted"] == ["data"]
    assert not (notes.task_folder() / "workspace/data/huge").exists()


def test_a_committed_link_at_a_mount_point_is_harmless(notes):
    notes.write({"target": "untouched"}, notes.home)
    (notes.project / "STATE.md").symlink_to(notes.home / "target")
    notes.commit({})
    assert "# STATE.md" in notes.run(f"cat STATE.md; {WORK}", expect=0).stderr
    assert (notes.home / "target").read_text() == "untouched"


def test_a_link_above_the_lent_history_is_harmless(each_user):
    """Those folders lie in the agent's own home, which its next attempt gets again."""
    scratch = each_user.with_notes().write({"decoy/secret": "the user's"}, each_user.home)
    swap = f"mv ~/.local ~/moved && ln -s {scratch.home}/decoy ~/.local; exit"
    again = f"git log --oneline && test ! -e ~/.local/secret && {NOTE} && {FINISH}"
    assert scratch.run(f"[ -d ~/moved ] || {{ {swap}; }}; {again}", attempts=2, expect=0).task["applied"]
    assert len(scratch.events("launched")) == 2 and os.listdir(scratch.home / "decoy") == ["secret"]


SHAPES = {
    "no commit yet": "git init -q -b main; cp ../origin/.hermes.md .",
    "shallow": "git clone -q --depth 1 file://$PWD/../origin .",
    "partial": (
        "git -C ../origin config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$PWD/../origin ."
    ),
    "linked worktree": 'git -C ../origin worktree add -q -b side "$PWD"',
    "detached": "git clone -q ../origin .; git checkout -q --detach",
    "alternates": "git clone -q --shared ../origin .",
    "sparse": "git clone -q ../origin .; git sparse-checkout set nothing",
    "sha256": "git init -q --object-format=sha256; cp ../origin/.hermes.md .; git add -A; git commit -qm one",
    "no identity": "git clone -q ../origin .; rm ~/.gitconfig",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_git_shape_is_worked_in_and_lands(shape):
    with Scratch(project="project") as scratch:
        origin = scratch.project.with_name("origin")
        is_new = shape in ("no commit yet", "sha256")
        check = "git log --oneline" if is_new else "git describe --tags && test -e deep/file"
        scratch.write({"notes.txt": "one\n", "deep/file": "x", ".hermes.md": sop(check)}, origin)
        history = (
            "git init -q -b main; git add -A; git commit -qm one; "
            "echo two >> notes.txt; git commit -qam two; git tag v1"
        )
        scratch.sh(history, cwd=origin)
        scratch.sh(SHAPES[shape])
        result = scratch.run(f"git status --short; git log --oneline; {WORK}", expect=0)
        assert result.task["applied"] and "error:" not in result.stderr and "fatal:" not in result.stderr
        assert scratch.git("rev-parse", "HEAD") == result.task["commit"]
        assert scratch.read("notes.txt").endswith("more\n")
        scratch.git("fsck")


def test_submodules_are_at_their_pinned_commit(scratch):
    library = scratch.home / "library"
    scratch.write({"lib.txt": "pinned\n"}, library).sh("git init -q; git add -A; git commit -qm one", cwd=library)
    scratch.commit({"notes.txt": "", ".hermes.md": sop("grep pinned vendor/lib/lib.txt")})
    scratch.sh(f"git -c protocol.file.allow=always submodule add -q {library} vendor/lib; git commit -qm sub")
    script = f"cat vendor/lib/lib.txt; echo x > vendor/lib/new; {WORK}; rm vendor/lib/new; hguard done"
    said = scratch.run(script, expect=0).stderr
    assert "| pinned" in said and "left uncommitted: vendor/lib" in said


def test_the_base_outlives_the_users_gc(notes):
    notes.write({"draft.txt": "only in the snapshot"}).git("add", "draft.txt")
    notes.run(NOTE, expect=1)
    notes.sh("git rm -qf draft.txt; git reflog expire --expire=now --all; git gc -q --prune=now")
    assert "only in the snapshot" in notes.run(f"git show HEAD:draft.txt; {FINISH}", expect=0).stderr


def test_the_users_own_excludes_hold_inside(notes):
    notes.write({".git/info/exclude": "*.scratch\n"})
    notes.run(f"{NOTE}; git commit -qam work; touch a.scratch; {STEPS}; hguard done", expect=0)


def test_a_start_from_a_subfolder_stays_there(notes):
    notes.commit({"sub dir/a.txt": "a"})
    result = notes.run(f'echo "in=$PWD"; echo b > a.txt; {FINISH}', cwd=notes.project / "sub dir", expect=0)
    assert f"in={notes.project}/sub dir" in result.stderr and notes.read("sub dir/a.txt") == "b\n"


def test_a_plain_folder_gets_its_report_and_no_git(each_user):
    folder = each_user.write({".hermes.md": sop(None, "output_dir: reports"), "data.csv": "1,2\n", ".env": "decoy"})
    result = folder.run(f"cat .env; mkdir reports; cp data.csv reports/q1.md; {FINISH}", expect=0)
    assert folder.read("reports/q1.md") == "1,2\n" and "decoy" not in result.stderr
    assert sorted(os.listdir(folder.project)) == [".env", ".hermes.md", "STATE.md", "data.csv", "reports"]
    folder.run("echo two > reports/q2.md", task="second", expect=1)
    folder.write({"data.csv": "3,4\n"})
    assert (
        "the project has moved on meanwhile"
        in folder.run(FINISH, task="second", cwd=folder.project / "reports", expect=0).stderr
    )
    folder.hguard("apply", "T-002", expect=0)
    assert (folder.read("reports/q2.md"), folder.read("data.csv")) == ("two\n", "3,4\n")


def test_a_git_ignored_output_dir_is_delivered_without_a_commit(scratch):
    scratch.commit(
        {".gitignore": "out/\n", ".hermes.md": sop("test ! -e out/new.md || grep result out/new.md", "output_dir: out")}
    )
    scratch.write({"out/old.md": "old"})
    head = scratch.git("rev-parse", "HEAD")
    cheats = "touch out/old.md out/empty.md; ln -s /etc/passwd out/link.md"
    result = scratch.run(
        f"{cheats}; {STEPS}; hguard done; rm out/empty.md out/link.md; echo result > out/new.md; hguard done", expect=0
    )
    assert "[FAIL] output_dir" in result.stderr
    assert sorted(os.listdir(scratch.project / "out")) == ["new.md", "old.md"]
    assert (scratch.read("out/new.md"), scratch.git("rev-parse", "HEAD")) == ("result\n", head)


@pytest.mark.parametrize("has_git", [True, False])
def test_a_moved_project_keeps_its_history_and_a_copy_starts_its_own(scratch, has_git):
    (scratch.commit if has_git else scratch.write)({"notes.txt": "one\n", ".hermes.md": sop(None)})
    scratch.run(f"{NOTE}; {COMMIT}", expect=1)
    copy = shutil.copytree(scratch.project, scratch.home / "copy")
    assert "No task yet" in scratch.hguard("status", cwd=copy).stdout
    scratch.project = scratch.project.rename(scratch.home / "moved")
    assert scratch.run(f"{STEPS}; hguard done", expect=0).task["sessions"] == 2
    assert scratch.read("notes.txt") == "one\nmore\n"


def test_a_branch_from_an_earlier_ledger_is_not_moved(notes):
    notes.git("branch", "hguard/T-001")
    assert notes.run(WORK, expect=0).task["branch"] == "hguard/T-001-2"
    assert notes.git("rev-parse", "hguard/T-001") == notes.git("rev-parse", "main~")


def test_root_works_on_another_users_project_as_that_user():
    with Scratch("ordinary") as project:
        project.with_notes()
        give_to("ordinary", project.home)
        project.user = None
        assert project.run(WORK, expect=0).task["applied"]
        assert {path.lstat().st_uid for path in project.home.rglob("*")} == {project.project.stat().st_uid}


def test_an_ignored_result_beside_committed_ones_is_not_dropped_in_silence(scratch):
    scratch.commit({".gitignore": "*.pdf\n", ".hermes.md": sop(None, "output_dir: reports")})
    script = f"mkdir reports; echo x | tee reports/a.md reports/a.pdf; {FINISH}; git add -f reports; {FINISH}"
    assert "would be lost: reports/a.pdf" in scratch.run(script, expect=0).stderr
    assert scratch.read("reports/a.pdf") == "x\n"


def test_ignored_results_outlive_a_decline_and_wait_for_a_landing_that_fails(scratch):
    scratch.commit({".gitignore": "out/\n", "notes.txt": "", ".hermes.md": sop(None, "output_dir: out")})
    scratch.write({"out/r": "old", ".git/index.lock": ""}).run(f"echo new > out/r; {NOTE}; hguard decline --reason no")
    scratch.hguard("accept", "T-001", expect=1)
    assert (scratch.read("out/r"), scratch.read("notes.txt")) == ("old", "")
    scratch.sh("rm .git/index.lock; hguard apply T-001")
    assert (scratch.read("out/r"), scratch.read("notes.txt")) == ("new\n", "more\n")


def test_a_change_that_git_was_told_to_overlook_is_not_overwritten(notes):
    notes.write({"notes.txt": ""}).git("update-index", "--assume-unchanged", "notes.txt")
    assert not notes.run(WORK, expect=0).task["applied"]
    assert notes.read("notes.txt") == ""


def test_work_outside_a_sparse_checkout_waits_for_a_clean_tree(notes):
    notes.commit({"b/y": "old\n"}).sh("git sparse-checkout set a")
    notes.run(f"echo new > b/y; {FINISH}", "--no-apply", expect=0)
    assert "outside your sparse checkout" in notes.write({"a/x": "dirty"}).hguard("apply", expect=1).stderr
    assert notes.sh("rm a/x; hguard apply > /dev/null; git show HEAD:b/y") == "new"


def test_accepted_work_on_rewritten_history_lands_on_the_users_own(notes):
    notes.run(f"{NOTE}; git commit -qa --amend -m rewritten")
    notes.hguard("accept", "T-001", expect=0)
    assert (notes.git("log", "--format=%s"), notes.read("notes.txt")) == ("T-001: the task\nstart", "one\nmore\n")


def test_work_in_a_nested_repository_is_named_and_kept(notes):
    notes.sh("git init -q app; echo old > app/a.txt")
    assert notes.run(WORK, task="beside it", expect=0).task["applied"]
    assert "app: a repository of its own" in notes.run(f"echo new > app/a.txt; {WORK}", expect=4).task["reason"]
    assert "stays in" in notes.hguard("accept", "T-002", expect=0).stdout
    notes.hguard("clean", expect=0)
    assert "--force" in notes.hguard("clean", "T-002", expect=1).stderr
    assert (notes.task_folder("T-002") / "workspace/app/a.txt").read_text() == "new\n"
    notes.hguard("clean", "T-002", "--force", expect=0)
    assert not (notes.task_folder("T-002") / "workspace").exists()


def test_a_repository_that_cannot_be_written_is_the_machines_problem():
    with Scratch("ordinary") as scratch:
        scratch.with_notes().run("hguard decline --reason no", task="first")
        scratch.sh("chmod -R a-w .git")
        assert "may write" in scratch.run("true", expect=3).stderr


def test_a_file_that_is_no_longer_tracked_stays_on_disk_and_private_files_stay_private(notes):
    notes.commit({"local.ini": "mine", "old.txt": "x", "out": "x"}).sh("chmod 600 local.ini notes.txt")
    untrack = "git rm -q --cached local.ini; git rm -q old.txt; printf 'local.ini\\nout' > .gitignore"
    file_to_folder = "rm out; mkdir out; echo x > out/a; git add -f out"
    assert notes.run(f"{untrack}; {file_to_folder}; chmod +x notes.txt; {WORK}", expect=0).task["applied"]
    assert notes.read("local.ini") == "mine" and not (notes.project / "old.txt").exists()
    assert notes.sh("stat -c %a local.ini notes.txt").split() == ["600", "700"]


def test_large_untracked_data_is_carried_in_but_kept_out_of_git(notes):
    notes.sh("truncate -s 60M data.csv")
    assert notes.run(f"test -s data.csv && {NOTE}; {FINISH}", expect=0).task["applied"]
    assert "data.csv" not in notes.git("ls-tree", "hguard/T-001")
    assert "data.csv: a" in notes.run(f"echo cleaned > data.csv; {WORK}", task="second", expect=4).task["reason"]


def test_a_task_that_starts_during_a_landing_waits_for_its_end(notes):
    notes.run(f"echo x | tee a.slow b.slow c.slow; {FINISH}", "--no-apply", expect=0)
    notes.write({".git/info/attributes": "*.slow filter=slow\n"}).git("config", "filter.slow.smudge", "sleep 1; cat")
    second = "hguard run second --json --attempts=1 -- ls"
    assert (
        "c.slow" in notes.call(["sh", "-c", f"hguard apply & until [ -e a.slow ]; do sleep 0.1; done; {second}"]).stderr
    )
    assert not notes.events("based", "T-002")[0]["dirty"]
