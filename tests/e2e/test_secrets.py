"""Work that holds a secret does not land. tests/supervisor/verifier/test_secrets.py has the kinds."""

import json

import pytest

from support.scratch import COMMIT, FINISH, NOTE, STEPS, sop

KEY = "d3c0y" + "9fK2mQx7Lp4Zr8Vb1Nw6"


@pytest.mark.parametrize(
    "leak",
    [
        "echo $DEPLOY > key.txt",
        f"echo $DEPLOY > key.txt; {COMMIT}; rm key.txt",
        "echo 'DB_PASSWORD=tr0ub4dor-and-three' > .env.production",
        f"echo {KEY[::-1]} | rev > copy.txt",
    ],
    ids=["passed", "removed again", "by its name", "withheld"],
)
def test_a_secret_in_any_commit_is_refused_and_the_advice_mends_it(notes, leak):
    passed = "DEPLOY" in leak
    notes.write({} if passed else {".env": f"API_KEY={KEY}\n"})
    mend = f"git reset --soft hguard-base; git rm -qf --ignore-unmatch key.txt copy.txt .env.production; {COMMIT}"
    script = f"{NOTE}; {leak}; {FINISH}; {mend}; hguard done"
    result = notes.run(script, *["--env=DEPLOY"] * passed, env={"DEPLOY": KEY} if passed else {}, expect=0)
    assert "[FAIL] secrets:" in result.stderr and "git reset --soft hguard-base" in result.stderr
    assert KEY not in notes.git("log", "-p", "--branches") + result.output + json.dumps(notes.events())
    assert ".env.production" not in notes.git("log", "--stat", "--branches")


def test_a_recheck_outside_a_session_masks_what_was_lent(notes):
    notes.commit({".hermes.md": sop("cat .env; ! test -e newer")}).write({".env": f"API_KEY={KEY}\n"})
    notes.sh("echo .env >> .git/info/exclude")
    notes.run(f"{NOTE}; {COMMIT}; {STEPS}; hguard done", "--lend=.env", "--no-apply", expect=0)
    notes.commit({"newer": ""})
    notes.hguard("apply", "T-001", expect=1)
    assert "API_KEY=***" in json.dumps(notes.events()) and KEY not in json.dumps(notes.events())


def test_a_secret_that_is_withheld_from_inside_an_ignored_folder_is_masked(notes):
    notes.commit({".gitignore": "local/\n"}).write({"local/ok.ini": "fine", "local/.env": f"API_KEY={KEY}\n"})
    result = notes.run(f"echo said $(echo {KEY[::-1]} | rev); hguard decline --reason no")
    assert "said ***" in result.stderr and KEY not in result.output
