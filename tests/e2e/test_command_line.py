import json
import re
import shutil

import pytest
from click.testing import CliRunner

from hguard.supervisor.cli.main import hguard
from support.commands import refusal
from support.scratch import CALCULATOR, COMMIT, FINISH, FIX, NOTE, wait_for

pytestmark = pytest.mark.installed


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["run", "", "--", "true"], 2, "The task is empty"),
        (["run"], 2, "Say what the agent should do"),
        (["run", "fix", "it"], 2, "in quotes"),
        (["run", "x" * 30_000, "--", "true"], 2, "24 KB"),
        (["run", "x", "--agent", "hermez"], 2, 'Did you mean "hermes"?'),
        (["run", "x"], 3, "hermes-agent"),
        (["run", "x", "--", "no-such-program"], 3, "was not found"),
        (["run", "T-009"], 2, 'There is no task "T-009"'),
        (["run", "9", "--", "true"], 2, 'There is no task "9"'),
        (["run", "x", "--stall-after", "20"], 2, "such as 90s"),
        (["run", "x", "-i", "--", "true"], 2, "needs a terminal"),
        (["run", "x", "--lend", "missing", "--", "true"], 2, "does not exist"),
        (["run", "x", "--lend", ".git", "--", "true"], 2, "keeps that from the agent"),
        (["run", "x", "--lend", "~", "--", "true"], 2, "the sandbox has its own"),
        (["run", "x", "--lend", "/run", "--", "true"], 2, "the sandbox has its own"),
        (["run", "x", "--allow-host", "https://a.test/x", "--", "true"], 2, "Give each host by itself"),
        (["run", "--from", "missing.md"], 2, "There is no file"),
        (["stauts"], 2, 'Did you mean "status"?'),
        (["status", "'; --"], 2, "neither a task nor a branch"),
        (["log"], 2, "no task yet"),
        (["stop"], 1, "No task is running"),
        (["advance", "plan"], 1, "There is no session"),
    ],
)
def test_bad_usage_gives_one_message_and_opens_no_task(notes, arguments, code, message):
    assert message in refusal(notes, *arguments, expect=code)
    assert not (notes.project / "STATE.md").exists()


@pytest.mark.parametrize("system", ["darwin", "win32"])
@pytest.mark.parametrize("words", [["run", "x"], ["status"], ["--help"]])
def test_on_another_system_it_says_that_it_needs_linux(scratch, system, words):
    """The libraries are loaded first, as they would look for that system's own modules."""
    program = (
        "import click, msgspec, signal, sys, webencodings\n"
        f"sys.platform = {system!r}; del signal.SIGHUP\n"
        "sys.modules.update(dict.fromkeys(['fcntl', 'termios', 'pwd', 'resource', 'hguard.sandbox.linux']))\n"
        "from hguard.supervisor.cli.main import main; main()"
    )
    said = scratch.call([scratch.bin / "python", "-c", program, *words], expect=3).stderr
    assert said == f"hguard: Linux is needed, and this is {system}. Use WSL2 or a virtual machine.\n"


def test_an_answer_can_be_left_to_the_background(notes):
    notes.run('grep -q "Round up" <<< "$HGUARD_PROMPT" && echo heard && sleep 600 || hguard ask "Up?"', expect=4)
    assert "T-001 runs in the background" in notes.hguard("answer", "T-001", "Round up", "--detach", expect=0).stdout
    wait_for(lambda: b"heard" in (notes.task_folder() / "screen").read_bytes())
    assert (notes.task()["status"], notes.task()["sessions"]) == ("active", 2)
    notes.hguard("stop", expect=0)


def test_a_host_list_that_cannot_be_kept_is_pointed_out(notes):
    assert "no effect with --network host" in notes.run("true", "--network=host", "--allow-host=a.test").stderr


def test_a_bad_setting_names_its_line(notes):
    notes.write({".hermes.md": "---\nchecks: []\n\nstal_after: 5m\n---\n"})
    said = notes.run("true", expect=2).stderr
    assert said == 'hguard: .hermes.md line 4: unknown setting "stal_after". Did you mean "stall_after"?\n'


def test_a_cloned_project_cannot_hand_out_the_users_files(notes):
    notes.write({"private.md": "decoy"}, notes.home)
    (notes.project / "AGENTS.md").symlink_to(notes.home / "private.md")
    assert "decoy" not in notes.run("cat $HGUARD_CONTEXT AGENTS.md").stderr
    (notes.project / "SOUL.md").symlink_to(notes.home / "private.md")
    assert "leads out of the project" in notes.run("true", expect=2).stderr


def test_missing_bubblewrap_is_refused_with_the_fix(notes):
    (notes.folder / "bin").mkdir()
    for program in ("git", "true"):
        (notes.folder / "bin" / program).symlink_to(shutil.which(program))
    env = {"PATH": str(notes.folder / "bin")}
    said = notes.hguard("run", "x", "--sandbox=bubblewrap", "--", "true", env=env, expect=3).stderr
    assert "install" in said and "bubblewrap" in said


def test_the_home_is_no_project(scratch):
    assert "cannot be a project" in scratch.run("true", cwd=scratch.home, expect=2).stderr


def test_version_and_help(scratch):
    assert re.fullmatch(r"hguard \d+\.\d+\.\d+\n", scratch.hguard("--version", expect=0).stdout)
    commands = re.findall(r"^  (\w+)  ", scratch.hguard("--help", expect=0).stdout.partition("Every day:")[2], re.M)
    assert commands[:6] == ["run", "report", "status", "diff", "apply", "answer"]
    assert {"run", "status", "attack", "doctor", "demo"} <= set(commands)
    for command in set(commands) - {"demo"}:
        assert f"hguard {command}" in CliRunner().invoke(hguard, [command, "--help"]).output.partition("Example")[2]


def test_init_detects_the_check_and_overwrites_nothing(scratch):
    scratch.commit({**CALCULATOR, "SOUL.md": "mine\n"})
    said = json.loads(scratch.hguard("init", "--json", expect=0).stdout)
    assert (said["written"], said["kept"]) == ([".hermes.md"], ["SOUL.md"])
    assert scratch.read("SOUL.md") == "mine\n"
    assert "python3 -m pytest --junitxml={junit}" in scratch.read(".hermes.md")
    assert scratch.run(f"{FIX}; {FINISH}", expect=0).task["applied"]  # though .hermes.md is not committed


def test_the_old_script_names_work_inside_and_only_report_outside(notes):
    notes.hguard("init", "--scripts", expect=0)
    notes.commit({})
    outside = notes.call(["scripts/check_completion.py", "done", "T-042"], expect=1)
    assert all(f"[FAIL] {name}" in outside.stdout for name in ("steps", "execution_log", "output_dir", "commit_hash"))
    assert notes.tasks() == []
    assert json.loads(notes.sh("scripts/send_alert.py check")) == {"alerts": []}
    gate = "python3 scripts/check_completion.py"
    notes.run(f"{NOTE}; {COMMIT}; for s in plan execute verify; do {gate} advance $s; done; {gate} done", expect=0)


def test_completion_offers_commands_and_task_ids(notes):
    notes.run("true")

    def offers(line):
        script = f'eval "$(hguard completion bash)"; COMP_WORDS=({line}); COMP_CWORD={line.count(" ")}'
        return notes.call(
            ["bash", "-c", f'{script}; _hguard_completion hguard; echo "${{COMPREPLY[@]}}"']
        ).stdout.split()

    assert offers("hguard st") == ["status", "stop"]
    assert offers("hguard accept T") == offers("hguard run T-") == ["T-001"]


def test_the_users_config_gives_defaults_and_custom_agents(notes):
    notes.write({"data/facts.txt": "lent-fact"}, notes.home)
    notes.config(
        'Agent = "mine"\nlend = "~/data"\n[agents.mine]\ncommand = ["sh", "-c", "cat ~/data/*; echo x > ~/data/y"]\n'
    )
    assert "lent-fact" in notes.hguard("run", "x", "--attempts=1", expect=1).stdout
    assert not (notes.home / "data/y").exists()
    notes.with_defaults().config('agent = "mine"\n\nnetwrok = "none"\n')
    assert (
        'config.toml line 3: unknown setting "netwrok". Did you mean "network"?' in notes.run("true", expect=2).stderr
    )


def test_chinese_and_korean_work_in_an_ascii_locale(scratch):
    scratch.commit(
        {"文档/记录.txt": "", ".hermes.md": "---\nsteps: [计划, 완료]\nchecks: ['grep -q 好 文档/记录.txt']\n---\n步骤"}
    )
    scratch.write(
        {"agent": f"#!/bin/sh\necho 好 > 文档/记录.txt; {COMMIT}; hguard advance 计划; hguard done"}, scratch.home
    )
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    scratch.hguard("run", "修复 수정", "--", scratch.home / "agent", env=ascii_only, expect=0)
    scratch.hguard("status", "T-001", env=ascii_only, expect=0)
    assert scratch.task()["title"] == "修复 수정"


def test_a_resumed_task_still_leaves_your_branch_alone(notes):
    notes.run("true", "--no-apply", expect=1)
    assert not notes.run(f"{NOTE}; {FINISH}", expect=0).task["applied"]


def test_a_reader_that_has_gone_causes_no_complaint(notes):
    assert notes.call(["bash", "-c", "exec > >(:); wait $!; hguard status --json"]).stderr == ""
