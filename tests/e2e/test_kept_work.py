"""Nothing that the agent committed is lost or unseen, and nothing that the user put away is seen by the agent."""

import re

import pytest

from support.released import as_released
from support.scratch import COMMIT, FINISH, NOTE, sop

DECLINE = "hguard decline --reason no"
ASIDE = f"""
git switch -qc side; echo on-side > s; git add s; git commit -qm 'on the side'; git switch -q main
git switch -q --detach; echo tagged > t; git add t; git commit -qm t; git tag -am note v9; git switch -q main
git switch -q --detach; echo detached > d; git add d; git commit -qm d; git switch -q main
echo reset-away > r; {COMMIT}; git reset -q --hard HEAD~
echo stash-one >> notes.txt; git stash -q; echo stash-two >> notes.txt; git stash -q
"""
CONTENTS = {"on-side", "tagged", "detached", "reset-away", "stash-one", "stash-two"}


def brought_back(project):
    """What the commands that `hguard diff` gives do show."""
    commands = re.findall(r"(?m)^    (git .*)", project.hguard("diff", "T-001", expect=0).stdout)
    shown = (project.sh(f"{line}; git diff FETCH_HEAD~ FETCH_HEAD" if "fetch" in line else line) for line in commands)
    return {added for text in shown for added in re.findall(r"(?m)^\+(\w\S*)", text)}


@pytest.mark.parametrize("ending", ["completed", "accepted", "declined", "incomplete"])
def test_every_commit_branch_tag_and_stash_is_kept_and_shown(notes, ending):
    last = {"completed": FINISH, "declined": DECLINE}.get(ending, "true")
    notes.run(f"{ASIDE}{NOTE}; {last}")
    if ending == "accepted":
        notes.hguard("accept", "T-001", expect=0)
    assert notes.task_folder().joinpath("workspace").exists() == (ending == "incomplete")
    said = notes.hguard("diff", "T-001", expect=0).stdout
    assert all(name in said for name in ('branch side "on the side"', "tag v9", "stash@{1}", "a commit on no branch"))
    assert brought_back(notes) == CONTENTS
    if ending != "incomplete":
        assert len(notes.events("aside")[0]["work"]) == len(CONTENTS)
        notes.hguard("clean", expect=0)
        why = "only hguard has its work" if ending == "declined" else "branch side"
        assert why in notes.hguard("clean", "T-001", expect=1).stderr
    notes.hguard("clean", "T-001", "--force", expect=0)
    assert brought_back(notes) == set()


def test_side_work_in_a_folder_without_git_is_shown(scratch):
    scratch.write({"notes.txt": "one\n", ".hermes.md": sop(None)}).run(ASIDE + DECLINE)
    assert brought_back(scratch) == CONTENTS
    assert scratch.events("work")


def test_the_users_branches_and_the_agents_merged_ones_do_not_stop_clean(notes):
    notes.sh("git switch -qc theirs; git commit -q --allow-empty -m theirs; git tag -am v1 v1; git switch -q main")
    merged = f"git switch -qc topic; {NOTE}; {COMMIT}; git switch -q main; git merge -q topic"
    notes.run(f"git switch -q theirs; git switch -q main; {merged}; {NOTE}; {FINISH}", expect=0)
    assert [(w["name"], w["undelivered"]) for w in notes.events("aside")[0]["work"]] == [('branch topic "work"', False)]
    notes.hguard("clean", "T-001", expect=0)


def test_a_commit_after_the_verdict_is_kept_even_if_it_was_undone(notes):
    notes.run(f"{NOTE}; {FINISH}; echo late > l; {COMMIT}; git revert --no-edit HEAD", expect=0)
    assert "HEAD" in notes.hguard("clean", "T-001", expect=1).stderr


def test_a_workspace_whose_side_work_git_refuses_stays(notes):
    tree = "printf '100644 blob %s\\t.git\\n' $(git rev-parse HEAD:notes.txt) | git mktree"
    said = notes.run(f"git branch odd $(git commit-tree -m odd $({tree})); {NOTE}; {FINISH}", expect=0).stderr
    assert "could not be taken in" in said and "+more" in notes.hguard("diff", expect=0).stdout
    assert "--force" in notes.hguard("clean", "T-001", expect=1).stderr


def test_a_commit_in_a_submodule_that_is_back_at_its_pin_keeps_the_workspace(notes):
    library = notes.home / "library"
    notes.write({"lib.txt": "pinned\n"}, library).sh("git init -q; git add -A; git commit -qm one", cwd=library)
    notes.sh(f"git -c protocol.file.allow=always submodule add -q {library} lib; git commit -qm sub")
    inside = f"(cd lib; echo x > new; {COMMIT}; git checkout -q HEAD~)"
    assert "The work in lib is not delivered" in notes.run(f"{inside}; {NOTE}; {FINISH}", expect=0).stderr


def test_a_commit_that_leaves_no_changed_file_behind_is_work(notes):
    blob = "$(echo x | git hash-object -w --stdin)"
    commit = (
        f"git update-index --add --cacheinfo 100644,{blob},x; git branch b $(git commit-tree -m x $(git write-tree))"
    )
    assert "none so far" not in notes.run(f"{commit}; git reset -q; {DECLINE}").stderr
    assert notes.events("work") == [{"files": ["x"], "count": 1}]


def test_odd_paths_are_read_whole(notes):
    names = ["plan b/x.py", "new\nline", 'quo"te', "tab\t", "-dash", ":(top)*", "中文", "l" * 200 + "/end", "a\u202eb"]
    writes = "".join(f"mkdir -p ./\"$(dirname -- '{name}')\"; echo x > './{name}'; " for name in names)
    notes.run(f"{writes} echo x > $'caf\\xe9'; {FINISH}", "--no-apply", expect=0)
    assert set(names) < {file["path"] for file in notes.task()["evidence"]["files"]}
    assert "l" * 200 + "/end" in notes.hguard("diff", "--stat", expect=0).stdout
    notes.sh("hguard diff | git apply --index")
    assert notes.git("write-tree") == notes.git("rev-parse", "hguard/T-001^{tree}")


LOOK = (
    "git cat-file --batch-all-objects --batch; for folder in $(cat .git/objects/info/alternates) {objects}; do "
    "GIT_OBJECT_DIRECTORY=$folder git cat-file --batch-all-objects --batch; done"
)


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
def test_neither_the_agent_nor_a_check_reads_what_no_branch_or_tag_holds(each_user, backend):
    look = f"{{ {LOOK.format(objects=repr(str(each_user.project / '.git/objects')))}; }} 2>&1 | grep -a -o 'seen[-].*'"
    project = each_user.commit({"notes.txt": "one\n", ".hermes.md": sop(f"! {look} | grep decoy")})
    project.sh(f"git switch -qc other; echo seen-branch > b; {COMMIT}; git switch -q main")
    project.sh(f"echo seen-decoy-amended > a; {COMMIT}; echo seen-decoy-snapshot >> notes.txt")
    project.run(DECLINE, task="an earlier task, which pins its snapshot")
    project.sh("git checkout -q notes.txt; echo fine > a; git commit -qa --amend -m fine")
    project.sh("echo seen-decoy-stash > .env; git stash -qu; git gc -q")
    project.sh("echo seen-decoy-staged > s; git add s; git rm -qf s")
    said = project.run(f"{look}; {NOTE}; {FINISH}", f"--sandbox={backend}", expect=0).stderr
    assert "| seen-branch" in said and "seen-decoy" not in said
    assert project.sh(look).count("seen-decoy") >= 4


def test_a_commit_cannot_take_in_an_object_of_a_stash_by_its_name(notes):
    blob = notes.sh("echo decoy > .env; git stash -qu; git rev-parse stash^3:.env")
    tree = f"printf '100644 blob {blob}\\tx\\n' | git mktree --missing"
    commit = f"git update-ref HEAD $(git commit-tree -p HEAD -m x $({tree}))"
    assert "[FAIL] commit_hash: git" in notes.run(f"{commit}; hguard done", expect=1).stderr


@pytest.mark.slow
def test_a_workspace_of_the_release_that_rests_on_an_unreachable_object_is_finished(notes):
    notes.sh("echo same > s; git add s; git rm -qf s")
    with as_released(notes):
        notes.run(f"echo same > s; {COMMIT}; git switch -qc side; {NOTE}; {COMMIT}; git switch -q main", expect=1)
    notes.project = notes.project.rename(notes.home / "moved")
    assert notes.run(f"{NOTE}; {FINISH}", expect=0).task["applied"] and notes.read("s") == "same\n"
    assert brought_back(notes) == {"more"}


def test_a_repository_that_was_made_anew_gets_an_old_tasks_change_and_none_of_its_history(notes):
    notes.run("echo a > a; git add -A; git commit -qm a; exit 1", expect=1)
    notes.sh("rm -rf .git STATE.md; echo new > notes.txt; git init -q -b main; git add -A; git commit -qm anew")
    said = notes.run("true", expect=2).stderr
    assert "made anew" in said and "hguard decline T-001" in said
    notes.hguard("accept", "T-001", expect=0)
    assert notes.read("a") == "a\n" and notes.git("rev-list", "--all", "--count") == "2"
    notes.hguard("checkout", "T-001", expect=0)
    notes.git("fsck")
