"""`hguard checkout` and `hguard pr`, with a local remote and stand-ins for gh and glab."""

import json

from support.scratch import FINISH, NOTE

TOOL = """#!/usr/bin/env python3
import json, os, sys
json.dump(sys.argv, open(os.path.expanduser("~/called"), "w"))
print("the request's address")
"""
WORDS = "Fixes #12 and GH-3, cc @boss\n/close"


def test_held_work_is_tried_in_a_worktree_and_pushed_only_once_accepted(notes):
    notes.sh("git init -q --bare ~/remote.git; git remote add origin ~/remote.git; git push -q origin main")
    work = f"{NOTE}; echo '* filter=x' > .gitattributes; git add -A; git commit -qm 'Closes #7'"
    notes.run(f"{work}; hguard done --partial --summary '{WORDS}'", expect=4)
    notes.write({".git/hooks/post-checkout": "#!/bin/sh\ntouch ~/ran\n"})
    notes.git("config", "filter.x.smudge", "touch ~/ran; cat")
    assert "outside the sandbox" in notes.hguard("checkout", "T-001", expect=0).stderr
    assert notes.read("../my project-T-001/notes.txt") == "one\nmore\n" and notes.read("notes.txt") == "one\n"
    assert not (notes.home / "ran").exists() and notes.git("branch", "--format=%(refname:short)") == "main"
    assert "there already" in notes.hguard("checkout", "T-001", expect=2).stderr
    assert "only verified or accepted" in notes.hguard("pr", "T-001", expect=1).stderr
    notes.hguard("accept", "T-001", "--no-apply", expect=0)
    assert notes.sh("git -C ~/remote.git branch --format='%(refname:short)'") == "main"

    notes.write({"gh/gh": TOOL, "glab/glab": TOOL}, notes.home)
    notes.sh("mkdir ~/only; ln -s $(command -v git) $(command -v git-receive-pack) ~/only")
    said = notes.hguard("pr", "T-001", expect=0, env={"PATH": f"{notes.home}/only"}).stdout
    assert "install gh or glab" in said and "will close #7" in said
    assert notes.sh("git -C ~/remote.git rev-parse hguard/T-001") == notes.task()["commit"]
    body = next(notes.state.glob("projects/*/pull-request.md")).read_text()
    assert "Fixes #" in body and not any(live in body for live in ("#12", "GH-3", "@boss", "\n/close"))
    for tool, wanted in (("gh", "--base=main"), ("glab", "--description={}")):
        path = f"{notes.home}/{tool}:{notes.home}/only:{notes.bin}"
        assert "address" in notes.hguard("pr", "T-001", expect=0, env={"PATH": path}).stdout
        body = next(notes.state.glob("projects/*/pull-request.md")).read_text().removesuffix("\n")
        assert wanted.format(body) in json.loads((notes.home / "called").read_text())


def test_a_branch_is_pushed_with_the_users_own_ssh_command_unless_it_was_moved(notes):
    notes.write({"ssh": '#!/bin/sh\nfor last; do :; done; exec sh -c "$last"\n', "bin/gh": TOOL}, notes.home)
    notes.sh('git init -q --bare ~/remote.git; git remote add origin "forge.invalid:$HOME/remote.git"')
    notes.run(f"{NOTE}; {FINISH}", "--onto", "night", expect=0)
    env = {"GIT_SSH_COMMAND": f"{notes.home}/ssh", "GIT_SSH_VARIANT": "simple"}
    notes.hguard("pr", "night", expect=0, env={**env, "PATH": f"{notes.home}/bin:{notes.env['PATH']}"})
    assert notes.sh("git -C ~/remote.git rev-parse night") == notes.git("rev-parse", "night")
    assert "--head=night" in json.loads((notes.home / "called").read_text())
    notes.sh("git update-ref refs/heads/night $(git commit-tree -p night -m mine night^{tree})")
    assert "did not put there" in notes.hguard("pr", "night", expect=1, env=env).stderr
    assert "neither a task nor a branch" in notes.hguard("pr", "main", expect=2, env=env).stderr
