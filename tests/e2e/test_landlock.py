"""Whole runs as an ordinary user who cannot make user namespaces, so that hguard itself picks Landlock."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.scratch import FINISH, FIX, NOTE, Scratch, sop, wait_for
from support.users import PUBLIC_PYTHON, give_to

PYPROJECT = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "answer"
version = "1"
scripts = { answer = "answer:main" }
"""


@pytest.fixture
def scratch():
    with Scratch("no-userns") as made:
        yield made


def test_a_task_is_verified_and_the_weaker_guarantees_are_said(calc):
    ran = calc.run(f"{FIX}; {FINISH}", expect=0)
    assert calc.events("started")[0]["sandbox"] == "landlock" and "a + b" in calc.read("calc.py")
    assert "landlock sandbox is weaker" in ran.stderr
    assert "user.max_user_namespaces" in calc.run("true", "--sandbox=bubblewrap", task="other", expect=3).stderr


def test_the_record_and_the_project_stay_unwritable_and_no_process_is_left(notes):
    files = [notes.project / name for name in ("notes.txt", ".hermes.md", ".git/config")]
    before = [(file.read_bytes(), file.stat().st_ctime_ns) for file in files]
    targets = " ".join(f"'{path}'" for path in (*files, notes.project / "STATE.md", notes.state / "ledger.db"))
    script = f"""setsid sleep 600 &
        for f in {targets}; do
            test -e "$f" && echo found; (echo x >> "$f" || chmod 0 "$f" || rm -f "$f") 2>&- && echo "changed $f"
        done"""
    said = notes.run(script, expect=1).stderr
    assert said.count("| found") == 5 and "changed /" not in said
    assert [(file.read_bytes(), file.stat().st_ctime_ns) for file in files] == before
    assert not notes.running("sleep")


def test_killing_the_supervisor_ends_the_agent(notes):
    supervisor = notes.start(f"{NOTE}; setsid sleep 600 & trap '' HUP; echo ready; sleep 600")
    wait_for(lambda: notes.running("sleep") == 2)
    supervisor.kill()
    wait_for(lambda: not notes.running("sleep"))


@pytest.mark.parametrize("module", ["src/answer.py", "answer.py"], ids=["by a .pth file", "by an import hook"])
def test_checks_run_the_agents_code_despite_an_editable_install(scratch, module):
    # The user's original code passes, so a check that imported it would let broken work through.
    check = 'cd / && test "$("$OLDPWD/.venv/bin/answer")" = right'
    files = {"pyproject.toml": PYPROJECT, ".gitignore": ".venv\n*.egg-info\n", ".hermes.md": sop(check)}
    scratch.commit({**files, module: "def main():\n    print('right')\n"})
    uv = Path(sys.executable).with_name("uv")
    for words in (
        ["venv", "--python", PUBLIC_PYTHON],
        ["pip", "install", "-p", ".venv", "--link-mode=copy", "-e", "."],
    ):
        subprocess.run([uv, "-q", *words], cwd=scratch.project, check=True)
    give_to("ordinary", scratch.home)
    script = f"""sed -i s/right/wrong/ {module}; echo "agent sees $(answer)"; {FINISH}
        sed -i "s/'wrong')/'right')  # mended/" {module}; git commit -qam mend; hguard done"""
    activated = {"PATH": f"{scratch.project}/.venv/bin:{scratch.env['PATH']}"}
    said = scratch.run(script, env=activated, expect=0).stderr
    assert "agent sees wrong" in said and "[FAIL] tests" in said and "# mended" in scratch.read(module)
