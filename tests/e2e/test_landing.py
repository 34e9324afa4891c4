"""What a landing does to the user's own files, history and habits."""

import re
import signal
from pathlib import Path

import pytest

from support.faults import kill_with_children
from support.scratch import COMMIT, FINISH, NOTE, STEPS, sop, wait_for
from support.shell_project import DONE, add, break_test, empty_test, shell_project

WORK = f"{NOTE}; {FINISH}"
STATE = "git status --porcelain; git rev-parse HEAD; cat notes.txt"


def saved_in(said):
    return Path(re.search(r"is saved in (\S+): ", said)[1])


def published(project):
    return project.git("log", "--all", "--format=", "--name-only").split()


@pytest.fixture
def with_submodule(notes):
    library = notes.home / "library"
    notes.write({"l": "pinned\n", ".gitignore": "*.o\n"}, library).sh(f"git init -q; {COMMIT}", cwd=library)
    notes.sh(f"git -c protocol.file.allow=always submodule add -q {library} lib; git commit -qm sub")
    return notes


@pytest.mark.parametrize("change", ["git rm -qf lib", "git rm -qf lib; ln -s notes.txt lib"])
def test_work_in_a_submodule_is_refused_by_name(with_submodule, change):
    project = with_submodule
    project.run(f"{change}; {COMMIT}", expect=1)
    commit = project.sh(
        "cd lib; git commit -qm mine --allow-empty; git branch mine; git reset -q HEAD~; git rev-parse mine"
    )
    project.write({"lib/l": "edited", "lib/new": "mine", "lib/a.o": "built"})
    said = project.hguard("accept", "T-001", expect=1).stderr
    assert f"lib/a.o, lib/l, lib/new, the commit {commit[:7]}" in said and project.read("lib/l") == "edited"
    project.sh("cd lib; git checkout -q .; git clean -fxq; git push -q origin mine")
    assert (saved_in(project.hguard("apply", expect=0).stdout) / "lib/l").read_text() == "pinned\n"
    assert project.git("status", "--porcelain") == "" and not (project.project / "lib").is_dir()


@pytest.mark.parametrize(
    ("prepare", "cause"),
    [
        ("git update-index --skip-worktree notes.txt; echo mine > notes.txt", "changes in notes.txt that git does not"),
        ("echo mine > notes.txt; git add -A; echo one > notes.txt", "staged for notes.txt"),
        ("echo /new > .git/info/exclude; mkdir new; echo mine > new/x", "would overwrite new/x"),
        ("echo /deep > .git/info/exclude; ln -s .. deep", "would overwrite deep"),
    ],
)
def test_what_git_could_not_give_back_is_refused_by_name(notes, prepare, cause):
    notes.run(f"mkdir deep; echo x | tee new deep/x; {WORK}", "--no-apply", expect=0)
    before = notes.sh(f"{prepare}; {STATE}")
    assert cause in notes.hguard("apply", expect=1).stderr and notes.sh(STATE) == before


def test_an_ignored_result_that_replaces_the_users_copy_is_saved_and_has_a_diff(scratch):
    scratch.commit({".gitignore": "reports/\n", ".hermes.md": sop(None, "output_dir: reports")})
    scratch.write({"reports/q.md": "my edit\n"})
    said = scratch.run(f"echo new > reports/q.md; {STEPS}; hguard done", expect=0).stderr
    assert (scratch.read("reports/q.md"), (saved_in(said) / "reports/q.md").read_text()) == ("new\n", "my edit\n")
    assert "+++ b/reports/q.md\n@@ -1 +1 @@\n-my edit\n+new\n" in scratch.hguard("diff", expect=0).stdout


def test_files_are_written_by_the_attributes_that_come_with_them(notes):
    notes.commit({".gitattributes": "*.txt text\n"})
    notes.run(f"echo '*.bat eol=crlf' >> .gitattributes; echo x > a.bat; {FINISH}", expect=4)
    notes.hguard("accept", "T-001", expect=0)
    assert (notes.project / "a.bat").read_bytes() == b"x\r\n" and notes.git("status", "--porcelain") == ""


def test_it_waits_for_whatever_git_has_under_way(notes):
    notes.sh(f"git checkout -qb side; echo side > f; {COMMIT}; git checkout -q main; echo 1 > f; {COMMIT}")
    notes.sh(f"echo 2 > f; {COMMIT}")
    notes.run(WORK, "--no-apply", expect=0)
    for name, start in {
        "rebase": "git -c sequence.editor='sed -i 1s/pick/edit/' rebase -i HEAD~",
        "merge": "git merge -s ours --no-commit side",
        "cherry-pick": "git cherry-pick side main~ || git commit -qam resolved",
        "revert": "git revert -n HEAD",
        "am": "git format-patch -1 --stdout side | git am",
        "bisect": "git bisect start",
    }.items():
        notes.call(["sh", "-c", start])
        end = "git bisect reset" if name == "bisect" else f"git {name} --abort"
        said = notes.hguard("apply", "--force", expect=1).stderr
        assert f"a git {name} is under way" in said and f"{end}, then run: hguard apply T-001" in said
        assert notes.read("notes.txt") == "one\n"
        notes.sh(end)
    notes.git("bisect", "start")
    assert "a git bisect is under way" in notes.run(WORK, task="second", expect=0).stderr
    notes.sh("git bisect reset; hguard apply T-001; grep more notes.txt")


def test_apply_brings_again_what_the_project_no_longer_holds_but_a_queue_does_not(notes):
    queue = ["run", "--from", "queue.md", "--", "bash", "-c", WORK]
    notes.write({"queue.md": "- the task\n"}).hguard(*queue, expect=0)
    notes.git("reset", "-q", "--hard", "HEAD~")
    assert "fast-forwarded" in notes.hguard("apply", "T-001", expect=0).stdout
    assert "already" in notes.hguard("apply", "T-001", expect=0).stdout
    notes.git("revert", "--no-edit", "HEAD")
    assert "1 undone" in notes.hguard(*queue, expect=1).output
    assert notes.read("notes.txt") == "one\n" and "queue.md" not in published(notes)
    notes.sh("hguard clean; hguard apply T-001; grep more notes.txt; echo rewritten > notes.txt; git commit -qam later")
    assert "already" in notes.hguard("apply", "T-001", expect=0).stdout


@pytest.mark.slow
@pytest.mark.parametrize("dirty", [False, True])
def test_a_landing_that_is_killed_halfway_is_undone_but_for_what_the_user_wrote_since(notes, dirty):
    notes.run(f"mkdir p; for n in $(seq 1000 3999); do echo $n > p/$n; done; {WORK}", "--no-apply", expect=0)
    before = notes.write({"draft": "mine"} if dirty else {}).sh(STATE)
    process = notes.background("apply")
    wait_for((notes.project / "p/1001").exists)
    kill_with_children(process)
    assert not (notes.project / "p/3999").exists() and (notes.project / ".git/index.lock").exists() != dirty
    notes.write({"p/1000": "written since"})
    assert "has been undone, but for p/1000" in notes.hguard("status", expect=0).stderr
    assert notes.sh("ls -A p; cat p/1000; rm -r p") == "1000\nwritten since" and notes.sh(STATE) == before
    notes.hguard("apply", expect=0)
    assert len(list(notes.project.glob("p/*"))) == 3000 and not list(notes.project.rglob("*.lock"))


def kill_at_update_ref(project, instead):
    """Apply, with a git that does this when it is to move the user's branch, and is killed then."""
    script = (
        f'#!/bin/sh\ncase "$*" in *"update-ref -m"*) {instead}; touch ~/there; sleep 99;; esac\nexec /usr/bin/git "$@"'
    )
    project.write({"slow/git": script}, project.home)
    process = project.background("apply", env={"PATH": f"{project.home}/slow:{project.env['PATH']}"})
    wait_for((project.home / "there").exists)
    kill_with_children(process)


def test_a_landing_that_is_killed_after_the_branch_has_moved_is_finished(notes):
    notes.run(WORK, "--no-apply", expect=0)
    kill_at_update_ref(notes, '/usr/bin/git "$@"; touch .git/HEAD.lock')
    notes.write({"notes.txt": "one\nmore\nmine\n"})
    assert "is now finished" in notes.hguard("status", expect=0).stderr and notes.task()["applied"]
    assert notes.sh("git commit -qam mine; git show --format= -U0 | tail -n+6") == "+mine"


def test_only_locks_of_the_landings_own_are_removed(notes):
    commit = notes.run(WORK, "--no-apply", expect=0).task["commit"]
    kill_at_update_ref(notes, f"echo {commit} > .git/refs/heads/main.lock")
    notes.write({".git/index.lock": "", ".git/HEAD.lock": ""})
    said = notes.hguard("apply", expect=1).stderr
    assert "has been undone" in said and "Another git holds" in said and notes.read("notes.txt") == "one\n"
    assert sorted(lock.name for lock in notes.project.rglob("*.lock")) == ["HEAD.lock", "index.lock"]


def test_a_plain_folder_recovers_too(scratch):
    scratch.write({"notes.txt": "one\n", ".hermes.md": sop(None)}).run(WORK, "--no-apply", expect=0)
    kill_at_update_ref(scratch, "true")
    said = scratch.hguard("apply", expect=0).output
    assert "has been undone" in said and "written to the folder" in said and scratch.read("notes.txt") == "one\nmore\n"


# Each of the two tasks passes alone, and they fail together.
OLD_UNIT = f"echo 'test ! -e new-unit' > tests/test_unit.sh; {COMMIT}"
EXIT_CODE = "for test in tests/*.sh; do sh $test; done"


@pytest.mark.parametrize(
    ("verb", "kind"),
    [
        *(("apply", kind) for kind in ("report", "plain folder", "dirty tree")),
        *(("accept", kind) for kind in ("report", "exit code", "allow failing")),
    ],
)
def test_work_that_is_red_with_what_landed_meanwhile_needs_force(scratch, verb, kind):
    files = {"exit code": {".hermes.md": sop(EXIT_CODE)}, "allow failing": {"wrong-1": "x"}}.get(kind)
    shell_project(scratch, 2, files)
    scratch.sh({"plain folder": "rm -rf .git", "dirty tree": "echo mine > draft"}.get(kind, ":"))
    flags = ["--allow-failing"] * (kind == "allow failing")
    scratch.run(f"{add('new-unit')}; {DONE if verb == 'apply' else ''}", "--no-apply", *flags)
    scratch.run(f"{OLD_UNIT}; {DONE}", *flags, task="second", expect=0)
    scratch.hguard("apply", "T-002", expect=0)
    said = scratch.hguard(verb, "T-001", expect=1).stderr
    assert "Check tests: running" in said and "does not pass" in said and f"hguard {verb} T-001 --force" in said
    assert not (scratch.project / "new-unit").exists() and scratch.task()["verdict"] != "accepted"
    assert "running" not in scratch.hguard(verb, "T-001", "--force", expect=0).stderr
    assert scratch.read("new-unit") == "work\n" and scratch.events("waived")


@pytest.mark.parametrize(
    ("check", "work"), [(None, break_test()), (None, empty_test()), (EXIT_CODE, break_test())], ids=["a", "b", "c"]
)
def test_failures_that_are_knowingly_accepted_do_not_count_again(scratch, check, work):
    shell_project(scratch, 2, check and {".hermes.md": sop(check)}).run(f"{work}; {DONE}")
    scratch.commit({"other": "mine"})
    assert "hguard apply T-001" in scratch.hguard("accept", "T-001", "--no-apply", expect=0).stdout
    assert not (scratch.project / "wrong-1").exists()
    assert "merged into main" in scratch.hguard("apply", expect=0).stdout


def test_uncommitted_work_that_is_red_by_itself_holds_nothing_up(scratch):
    shell_project(scratch, 2).run(f"{add('fix')}; {DONE}", "--no-apply", expect=0)
    assert "added to the uncommitted" in scratch.write({"wrong-1": "x"}).hguard("apply", expect=0).stdout


def test_the_holdout_judges_the_combination_too(scratch):
    scratch.write({"held/check": "#!/bin/sh\ntest ! -e one -o ! -e other\n"}, scratch.home)
    shell_project(scratch).run(f"{add('one')}; {DONE}", "--no-apply", f"--holdout={scratch.home}/held", expect=0)
    assert "held-out checks failed" in scratch.commit({"other": "x"}).hguard("apply", expect=1).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_recheck_changes_nothing(scratch, number):
    scratch.commit({"notes.txt": "one\n", ".hermes.md": sop("test ! -e slow || sleep 300")}).run(NOTE, expect=1)
    before = scratch.commit({"slow": "x"}).sh(STATE)
    process = scratch.background("accept", "T-001")
    wait_for(lambda: any(found.cmdline() == ["sleep", "300"] for found in scratch.processes()), "the check")
    process.send_signal(number)
    assert process.wait(30) == 130 and "running" in process.log.read_text()
    wait_for(lambda: not scratch.processes(), "the check to end")
    assert (scratch.sh(STATE), scratch.task()["status"]) == (before, "incomplete")


@pytest.mark.parametrize("commits", ["true", "git add -f .; git reset -q STATE.md SOUL.md; git commit -qm all"])
def test_untracked_files_reach_the_agent_and_the_checks_but_no_branch(scratch, commits):
    scratch.commit({"notes.txt": "one\n", ".hermes.md": sop("grep private my/diary")})
    scratch.write({"my/diary": "private", "notes.txt": "edited\n"})
    task = scratch.run(f"grep private my/diary && {NOTE}; {commits}; {FINISH}", expect=0).task
    assert "my/diary" not in published(scratch) and scratch.git("show", "hguard/T-001:notes.txt") == "edited\nmore"
    assert (scratch.git("rev-parse", "hguard/T-001") == task["commit"]) == (commits == "true")
    scratch.hguard("apply", expect=0)
    assert (scratch.read("notes.txt"), scratch.read("my/diary")) == ("edited\nmore\n", "private")


def test_changes_to_untracked_files_are_checked_and_delivered_but_none_is_deleted(each_user):
    project = each_user.commit({"notes.txt": "one\n", ".hermes.md": sop("! grep -q wrong draft")})
    project.write({"draft": "a\nb\nc\nd\n", "measurements.txt": "42"})
    script = f"rm measurements.txt; echo wrong >> draft; {WORK}; sed -i s/wrong/right/ draft; hguard done"
    assert "[FAIL] tests" in project.run(script, expect=0).stderr
    assert "conflicts" not in (said := project.write({"draft": "a\nb\nc\nd\nmine\n"}).hguard("apply", expect=1).stderr)
    assert "would overwrite draft" in said
    said = project.write({"draft": "A\nb\nc\nd\n"}).hguard("apply", expect=0).stdout
    assert (project.read("draft"), project.read("measurements.txt")) == ("A\nb\nc\nd\nright\n", "42")
    assert "removed measurements.txt" in said and (saved_in(said) / "draft").read_text() == "A\nb\nc\nd\n"
    assert "draft" not in published(project)


def test_a_change_to_an_untracked_file_after_the_verdict_is_not_lost(notes):
    said = notes.write({"draft": "mine\n"}).run(f"{WORK}; echo late >> draft", expect=0).stderr
    assert "draft is not delivered" in said and (notes.task_folder() / "workspace/draft").read_text() == "mine\nlate\n"


def test_finishing_an_untracked_file_is_work_enough(scratch):
    scratch.commit({".hermes.md": sop("cp -p dra* program; ./program | grep done")}).write({"draft": "#!/bin/sh\n"})
    scratch.run(f"echo echo done >> draft; {STEPS}; hguard done", expect=0)
    assert scratch.sh("hguard apply > /dev/null; ./draft") == "done"


def test_an_untracked_script_that_a_check_runs_is_held_to_the_users_version(scratch):
    scratch.commit({"notes.txt": "", ".hermes.md": sop("sh check.sh")}).write({"check.sh": "grep right notes.txt"})
    assert "touches check.sh" in scratch.run(f"echo true > check.sh; {WORK}", expect=4).task["reason"]


@pytest.mark.parametrize(("check", "code"), [("test ! -e one -o ! -e other", 1), ("test ! -e one", 0)])
def test_the_holdout_counts_against_accepted_work_only_if_that_passes_it_alone(scratch, check, code):
    scratch.write({"held/check": f"#!/bin/sh\n{check}\n"}, scratch.home)
    shell_project(scratch).run(add("one"), f"--holdout={scratch.home}/held", expect=1)
    scratch.commit({"other": "x"}).hguard("accept", "T-001", expect=code)


def test_a_run_first_undoes_a_landing_that_was_cut_off(notes):
    notes.run(WORK, "--no-apply", expect=0)
    kill_at_update_ref(notes, "true")
    result = notes.run(f"{add('new')}; {DONE}", task="second", expect=0)
    assert "has been undone" in result.stderr and result.task["applied"] and notes.read("notes.txt") == "one\n"


def test_the_baseline_is_taken_anew_when_an_untracked_file_has_changed(scratch):
    scratch.commit({".hermes.md": sop("test -s data")}).write({"data": "x"}).run("true", expect=1)
    scratch.write({"data": ""}).run("hguard defer --all --reason later", task="second", expect=1)
    assert scratch.events("check", "T-002")[-1]["state"] == "failed"


SSH_KEY = (
    "ssh-keygen -qt ed25519 -N '{}' -f ~/key; git config gpg.format ssh; git config user.signingkey ~/key; "
    'echo "test@example.invalid $(cat ~/key.pub)" > ~/signers; git config gpg.ssh.allowedSignersFile ~/signers'
)
GPG_KEY = (
    "gpg -q --batch --pinentry-mode loopback --passphrase '{}' --quick-gen-key 'Test <test@example.invalid>' ed25519; "
    "echo pinentry-program ~/prompt > ~/.gnupg/gpg-agent.conf; gpgconf --kill gpg-agent"
)


@pytest.mark.parametrize("key", [SSH_KEY, GPG_KEY], ids=["ssh", "gpg"])
def test_what_lands_is_signed(notes, key):
    notes.run(f"{add('first')}; {WORK}", "--no-apply", expect=0)
    notes.commit({"other": "mine"}).sh(f"{key.format('')}; git config commit.gpgsign true")
    mine = notes.git("rev-parse", "HEAD")
    assert "merged into main, signed" in notes.hguard("apply", expect=0).stdout
    assert notes.git("log", "--format=%G? %ce", f"{mine}..").split("\n") == ["G test@example.invalid"] * 3
    [tie], checked = notes.events("rewritten"), notes.events("verification")[-1]
    assert (tie["commit"], tie["original"]) == (notes.git("rev-parse", "HEAD"), checked["commit"])
    assert notes.git("diff", tie["original"]) == "" and "already" in notes.hguard("apply", "T-001").stdout
    assert notes.run(WORK, task="second", expect=0).task["applied"] and notes.git("log", "-1", "--format=%G?") == "G"


@pytest.mark.parametrize("key", [SSH_KEY, GPG_KEY], ids=["ssh", "gpg"])
def test_a_key_that_needs_a_prompt_gets_none_and_the_landing_says_so(notes, key):
    notes.write({"prompt": f"#!/bin/sh\ntouch {notes.home}/asked\n"}, notes.home)
    notes.sh(f"{key.format('a passphrase')}; git config commit.gpgsign true")
    result = notes.run(WORK, expect=0, env={"SSH_ASKPASS": f"{notes.home}/prompt", "DISPLAY": ":99"})
    assert "fast-forwarded main, unsigned" in result.stderr and not (notes.home / "asked").exists()


HOOK = "#!/bin/sh\ntouch ran\n"


@pytest.mark.parametrize(
    ("files", "folder", "offer"),
    [
        ({".git/hooks/pre-commit": HOOK}, None, "commit a copy as scripts/pre-commit"),
        ({".git/hooks/pre-commit": f"{HOOK}# https://pre-commit.com"}, None, '"pre-commit run --all-files"'),
        ({"hooks/commit-msg": HOOK}, "hooks", "./hooks/commit-msg .git/message"),
        ({".husky/_/commit-msg": HOOK, ".husky/pre-commit": "touch ran"}, ".husky/_", '"sh -e .husky/pre-commit"'),
    ],
)
def test_a_hook_is_named_and_offered_as_a_check_but_not_run(notes, files, folder, offer):
    notes.commit({"other": "x"}).write(files).sh("git add -A; git commit -qnm hooks --allow-empty")
    notes.sh(f"git config core.hooksPath {folder}" if folder else ":")
    said = notes.run(WORK, expect=0).stderr
    assert offer in said and said.count("hook (") == 1 and not (notes.project / "ran").exists()
    assert offer in " ".join(notes.hguard("doctor").stdout.split())
