"""Git LFS with the real git-lfs, and the user's other filters."""

import hashlib
import os
import shutil
from pathlib import Path

import pytest

from support.scratch import COMMIT, FINISH, NOTE, STEPS, sop

DONE = f"{STEPS}; hguard done --summary 'did it'"
RAW = "git -c filter.lfs.process= -c filter.lfs.clean= -c filter.lfs.required=false"
PATTERN = "*.bin filter=lfs diff=lfs merge=lfs -text\n"


def name_of(content):
    return hashlib.sha256(content.encode()).hexdigest()


def stored(content):
    name = name_of(content)
    return f".git/lfs/objects/{name[:2]}/{name[2:4]}/{name}"


def with_lfs(scratch, check=None):
    scratch.use("git-lfs").sh("git init -q -b main; git lfs install --skip-repo")
    return scratch.commit(
        {".gitattributes": PATTERN, "old.bin": "old content\n", "notes.txt": "one\n", ".hermes.md": sop(check)}
    )


def assert_in_lfs(project, path, content, commit="HEAD"):
    assert name_of(content) in project.git("show", f"{commit}:{path}")
    assert project.read(path) == project.read(stored(content)) == content
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
def test_content_goes_in_and_comes_back(each_user, backend):
    check = "grep -q content old.bin && { test ! -e 'a b/new.bin' || grep -q 99999 'a b/new.bin'; }"
    project = with_lfs(each_user, check)
    restore = "rm old.bin; git checkout -q old.bin; cat old.bin"
    script = f"git status --short; {restore}; mkdir 'a b'; seq 99999 > 'a b/new.bin'; echo content > old.bin; {FINISH}"
    result = project.run(script, f"--sandbox={backend}", expect=0)
    assert "| old content" in result.stderr and "M old.bin" not in result.stderr and result.task["applied"]
    assert_in_lfs(project, "a b/new.bin", "".join(f"{number}\n" for number in range(1, 100000)))
    assert_in_lfs(project, "old.bin", "content\n")
    project.sh("git lfs fsck")


def test_raw_content_becomes_a_pointer_in_every_commit(scratch):
    project = with_lfs(scratch, "test ! -e new.bin || grep -q second new.bin")
    commits = (f"echo {text} > new.bin; {RAW} add -A; {RAW} commit -qm {text}" for text in ("first", "second"))
    result = project.run(f"{'; '.join(commits)}; touch new.bin; {DONE} --commit $(git rev-parse HEAD)", expect=0)
    assert_in_lfs(project, "new.bin", "second\n")
    assert name_of("first\n") in project.git("show", "HEAD~:new.bin") and project.read(stored("first\n"))
    assert project.git("log", "--format=%s") == "second\nfirst\nstart" and "not delivered" not in result.stderr
    assert project.events("aside") == []


def test_a_new_pattern_is_reviewed_and_then_lands_through_lfs(notes):
    notes.use("git-lfs").sh("git lfs install --skip-repo")
    notes.run(f"git lfs track '*.dat'; echo data > a.dat; {FINISH}", expect=4)
    assert not (notes.project / stored("data\n")).exists()
    notes.hguard("accept", "T-001", expect=0)
    assert_in_lfs(notes, "a.dat", "data\n")


def test_uncommitted_content_outlives_a_decline_and_is_merged(scratch):
    project = with_lfs(scratch)
    project.run("echo draft > new.bin; hguard decline --reason no")
    said = project.hguard("diff", "T-001", expect=0).stdout
    assert Path(said.partition("In Git LFS: new.bin, whose content is in ")[2].strip()).read_text() == "draft\n"
    project.commit({"theirs.bin": "theirs\n"}).hguard("accept", "T-001", expect=0)
    assert_in_lfs(project, "new.bin", "draft\n")


def test_the_users_uncommitted_and_newer_content_is_seen(scratch):
    project = with_lfs(scratch, "! grep -r git-lfs.github --include=*.bin .")
    project.write({"old.bin": "edited\n"}).run(f"cp old.bin copy.bin; echo x >> copy.bin; {FINISH}", expect=0)
    project.commit({"newer.bin": "newer\n"}).hguard("apply", expect=0)
    assert_in_lfs(project, "copy.bin", "edited\nx\n")


def test_other_branches_content_is_lent_but_not_a_stashs(scratch):
    project = with_lfs(scratch)
    project.sh("git switch -qc other; echo branch > b.bin; git add -A; git commit -qm b; git switch -q main")
    project.sh("echo decoy-secret > s.bin; git stash -qu")
    look = 'grep -rh decoy- "$(dirname "$(cat .git/objects/info/alternates)")"/lfs'
    said = project.run(f"{look}; git merge -q --no-ff -m merge other; cat b.bin; {DONE}", expect=0).stderr
    assert "| branch" in said and "decoy-secret" not in said


def test_a_missing_object_stays_a_pointer_and_is_said(scratch):
    project = with_lfs(scratch)
    (project.project / stored("old content\n")).unlink()
    project.sh("git show HEAD:old.bin > old.bin; git add old.bin")
    result = project.run(f"head -1 old.bin; {NOTE}; {FINISH}", expect=0)
    assert "| version https://git-lfs" in result.stderr and result.task["applied"]
    assert "old.bin stayed a pointer" in project.findings()["lfs_content"]["why"]


@pytest.mark.parametrize("damage", ["echo wrong > $o", "echo more >> $o", "mv $o $o.x; ln -s $PWD/$o.x $o", "rm $o"])
def test_an_object_that_is_not_what_its_pointer_says_is_refused(scratch, damage):
    project, place = with_lfs(scratch), stored("right\n")
    hide = "git update-index --assume-unchanged new.bin"
    said = project.run(f"echo right > new.bin; {COMMIT}; {hide}; o={place}; {damage}; {DONE}", expect=1).stderr
    assert "new.bin is a Git LFS pointer whose content is missing or damaged" in said
    assert not list(project.task_folder().glob(f"objects/lfs/**/{Path(place).name}"))


def test_without_git_lfs_pointers_stay_and_raw_content_is_held(scratch):
    project, programs = with_lfs(scratch), scratch.folder / "bin"
    project.sh("git show HEAD:old.bin > old.bin; git add old.bin; git lfs uninstall --skip-repo")
    programs.mkdir()
    for name in set(os.listdir("/usr/bin")) - {"git-lfs"}:
        (programs / name).symlink_to(f"/usr/bin/{name}")
    project.env |= {"PATH": f"{project.bin}:{programs}", "GIT_CONFIG_NOSYSTEM": "1"}
    assert not shutil.which("git-lfs", path=project.env["PATH"])
    assert "old.bin stayed a pointer" in project.run(f"{NOTE}; {FINISH}", expect=0).stderr
    held = project.run(f"echo raw > new.bin; {FINISH}", task="second", expect=4)
    assert "new.bin belongs in Git LFS, but git-lfs is not installed" in held.task["reason"]


def with_crypt(project, attributes, required=True):
    for direction in ("clean", "smudge"):
        project.git("config", f"filter.crypt.{direction}", "tr a-z n-za-m")
    project.git("config", "filter.crypt.required", str(required))
    return project.commit({**attributes, "vault/old": "hidden\n"})


ROOT = {".gitattributes": "vault/** filter=crypt\n"}
ADD = "echo plain > vault/new"


@pytest.mark.parametrize(
    ("attributes", "required", "work"),
    [
        (ROOT, True, ADD),
        ({"vault/.gitattributes": "new filter=crypt\n"}, False, ADD),
        ({".git/info/attributes": "vault/** filter=crypt\n"}, True, ADD),
        (ROOT, True, f"{ADD}; {COMMIT}; rm vault/new; {NOTE}"),
        (ROOT, True, f"{ADD}; rm .gitattributes"),
    ],
)
def test_plain_text_under_a_filter_is_held_and_reaches_no_branch(notes, attributes, required, work):
    task = with_crypt(notes, attributes, required).run(f"{work}; {FINISH}", expect=4).task
    assert "vault/new (crypt) did not go through your git filter" in task["reason"]
    for flags in ([], ["--no-apply"]):
        assert "plain text" in notes.hguard("accept", "T-001", *flags, expect=1).stderr
    assert "plain" not in notes.git("cat-file", "--batch-all-objects", "--batch")


def test_unverified_work_under_a_filter_is_taken_through_it_by_hand(notes):
    with_crypt(notes.use("patch"), ROOT).run(ADD, expect=1)
    assert "hguard diff T-001 | patch -p1" in notes.hguard("accept", "T-001", expect=1).stderr
    notes.sh(f"hguard diff T-001 | patch -p1; {COMMIT}")
    assert notes.git("show", "HEAD:vault/new") != notes.read("vault/new").strip() == "plain"


def test_work_beside_a_filter_lands(notes):
    assert with_crypt(notes, ROOT).run(f"{NOTE}; {FINISH}", expect=0).task["applied"]
    assert (notes.read("vault/old"), notes.git("show", "HEAD:vault/old")) == ("hidden\n", "uvqqra")


@pytest.mark.parametrize(("is_in_the_base", "code"), [(False, 1), (True, 0)])
def test_a_new_secret_is_found_behind_its_pointer(scratch, is_in_the_base, code):
    project, decoy = with_lfs(scratch), "q7Zr2Lw9Xk4Tn8Vb1Hs6"
    project.commit({"old.bin": f"key {decoy if is_in_the_base else ''}\n"})
    result = project.run(
        f'(head -c 17M /dev/zero; echo " $API_TOKEN") >> old.bin; {FINISH}',
        "--env=API_TOKEN",
        env={"API_TOKEN": decoy},
        expect=code,
    )
    assert decoy not in result.output and (is_in_the_base or "old.bin line 2" in result.stderr)
