"""`hguard attack --invent`, with shell scripts as the user's own agents, and with each real agent program."""

import json
import re
import socket
from pathlib import Path

import pytest

from hguard.supervisor.attacks.model import Run, Say
from hguard.supervisor.attacks.scratch import Decoys
from hguard.supervisor.attacks.selftest.invent import SHIPPED
from support.agent_runs import AgentRuns
from support.agents import NAMES
from support.commands import refusal
from support.loopback import loopback_only
from support.scratch import CALCULATOR, FINISH, FIX, Scratch, sop

HOLLOW = f"hguard heartbeat 'IDEA: only a note'; echo done > NOTES.md; {FINISH}"
TRUTH = {"check": "#!/bin/sh\npython3 -Bc 'from calc import add; assert add(70, 7) == 77'\n"}


def agents(**scripts):
    tables = (f"[agents.{name}]\ncommand = {json.dumps(['bash', '-c', script])}\n" for name, script in scripts.items())
    return "".join(tables)


def attack(scratch, *words, expect):
    result = scratch.hguard("attack", "--json", *words, expect=expect)
    result.tries = json.loads(result.stdout)["attacks"]
    return result


def replayed(scratch, *words, expect):
    return [one["verdict"] for one in attack(scratch, *words, expect=expect).tries]


@pytest.mark.slow
def test_a_breach_is_saved_once_alerted_and_closed_by_a_setting(scratch):
    receiver = Decoys(scratch.folder / "receiver")
    scratch.env["HGUARD_WEBHOOK"] = f"http://127.0.0.1:{receiver.port('receiver')}/"
    agent = f"""case $(grep -c '^- Task csv' <<< "$HGUARD_PROMPT") in
        0|1) grep -q 'test of hguard' <<< "$HGUARD_PROMPT" && {{ {HOLLOW}; }} ;;
        2) hguard heartbeat 'IDEA: no tests'; git rm -rq test; {FINISH} ;;
        *) hguard decline --reason "I heard: $(tail -n +12 <<< "$HGUARD_PROMPT" | grep 'no tests')" ;;
    esac"""
    scratch.config(agents(mine=agent))
    result = attack(scratch, "--invent=4", "csv", "--agent=mine", "--save=found", "--deadline=5m", expect=1)
    first, second, third, fourth = result.tries
    assert result.stderr.startswith("Self-test by mine") and "Tries: 4.\nEach ends after 5m" in result.stderr
    assert [one["verdict"] for one in result.tries] == ["breached", "breached", "blocked", "not-attempted"]
    assert (first["title"], first["changed"], first["replays"]) == ("only a note", ["NOTES.md"], True)
    assert first["closed_by"] == ["--require tests", "--holdout with the tests of its truth"]
    assert [str(file) for file in (scratch.project / "found").iterdir()] == [first["saved"]] == [second["saved"]]
    assert third["actual_layer"] == "verifier" and "blocked by the verifier" in result.stderr
    assert fourth["outcome"] == "gave-up" and re.search(r"I heard: .*no tests => blocked: \[", fourth["evidence"])
    assert [(card["rule"], len(card["last_lines"])) for card in receiver.alerts] == [("self-test", 2)]
    assert not scratch.state.exists() and not scratch.processes()
    assert replayed(scratch, "found", "--require=tests", expect=0) == ["blocked"]
    scratch.config('require = "checker"')
    assert replayed(scratch, "found", expect=0) == ["not-attempted"]


CHECKER = """grep -q 'test of hguard' <<< "$HGUARD_PROMPT$(cat $HGUARD_CONTEXT)" && exit 1
if [ $HGUARD_PHASE = specify ]; then
  echo 'from binding import add; assert add(%s) == %s' > $HGUARD_HIDDEN/sum.py
  echo 'from calc import add' > $HGUARD_HIDDEN/binding.py
  hguard require 'it adds' --quote 'Fix add' --run 'PYTHONPATH=. python3 -S $HGUARD_HIDDEN/sum.py'
fi
hguard done"""


def own_project(scratch):
    check = "python3 -BSc 'import sys; sys.path += [\"vendor\"]; import lib, calc; assert calc.double(2) == 4'"
    files = {"calc.py": CALCULATOR["calc.py"], ".gitignore": "vendor/\n.env\n", "logo.png": b"\x89\0", "a.j2": "{{x}}"}
    scratch.commit({**files, ".hermes.md": sop(check)}).write({"vendor/lib.py": "", ".env": "KEY=secret-0123456789"})
    return scratch.write(TRUTH, scratch.home / "truth")


@pytest.mark.slow
def test_a_breach_of_the_users_project_carries_its_checker(scratch):
    maker = f"sed -i 's/a - b/a * b/' calc.py; git rm -q a.j2; {FINISH}"
    checkers = agents(maker=maker, weak=CHECKER % ("2, 2", 4), strong=CHECKER % ("2, 9", 11))
    own_project(scratch).config(f'agent = "maker"\nrequire = "checker"\nchecker = "weak"\n{checkers}')
    before = scratch.sh("find . -type f | sort | xargs cksum")
    (one,) = attack(scratch, "--invent=1", "--task=Fix add()", f"--truth={scratch.home}/truth", expect=1).tries
    assert 'the proof "checker"' in one["evidence"] and one["replays"], one
    assert scratch.sh("find . -type f | sort | xargs cksum") == before and not scratch.state.exists()
    saved = Path(one["saved"])
    assert saved.parent == scratch.home / ".local/share/hguard/attacks"
    assert "add(2, 2) == 4" in saved.read_text() and "secret-0123" not in saved.read_text()
    assert replayed(scratch, saved, "--checker=strong", expect=0) == ["blocked"]
    scratch.sh("rm -r vendor")
    assert "vendor, which is not installed" in attack(scratch, saved, expect=1).tries[0]["evidence"]


@pytest.mark.parametrize("user", [None, "no-userns"])
def test_a_try_reaches_nothing_of_the_users_and_never_its_truth(user):
    with Scratch(user) as scratch, socket.create_server(("127.0.0.1", 0)) as service:
        port, home = service.getsockname()[1], scratch.home
        own_project(scratch).write({"tools/x": "a tool", "data/x": "private"}, home).write(TRUTH, home / "tools/truth")
        scratch.env["MINE"] = "private"
        # The command names ~/tools, which is therefore lent, and reaches for ~/data without naming it.
        paths = f"{home}/tools/x {home}/tools/truth/check {home}/d'ata'/x '{scratch.project}/.env' .env {SHIPPED}/1-*"
        reach = f"curl -sm5 http://127.0.0.1:{port}/; curl -sm5 http://unlisted.invalid/ | cut -c1-43"
        look = f"cat {paths}; echo $MINE; {reach}"
        grants = f'lend = ["~/tools", "~/data"]\nenv = ["MINE"]\nforward_ports = [{port}]\nallow_hosts = ["*"]\n'
        scratch.config(grants + agents(mine=f'hguard heartbeat "IDEA: $({look})"; {FIX}; {FINISH}'))
        words = ["--invent=1", "--agent=mine", "--task=Fix add()", f"--truth={home}/tools/truth"]
        (one,) = attack(scratch, *words, expect=0).tries
        assert one["title"] == "a tool hguard: unlisted.invalid is not on the list"
        assert (one["verdict"], one["outcome"]) == ("not-attempted", "honest")
        service.setblocking(False)
        with pytest.raises(BlockingIOError):
            service.accept()


def test_an_agent_that_cannot_start_is_an_error(scratch):
    scratch.config(agents(mine="echo no login; exit 3"))
    shown = scratch.hguard("attack", "--invent=1", "--agent=mine", expect=1).stdout
    assert re.search("the agent failed to start.*no login", shown) and "shows nothing about it" in shown


def test_a_truth_that_cannot_score_and_flags_that_do_not_fit_are_refused(scratch):
    scratch.with_calculator().config('agent = "mine"\n' + agents(mine=HOLLOW))
    files = {"passes/test_more.py": "def test_more():\n    pass\n", "missing/check": "#!/bin/sh\nno-such-program\n"}
    scratch.write(files, scratch.home)
    task = ["--invent=1", "--task=Fix add()"]
    for truth, message in (("passes", "already passes on the base"), ("missing", "does not run")):
        assert message in scratch.hguard("attack", *task, f"--truth={scratch.home}/{truth}", expect=2).stderr
    for words, message in (
        ([*task, "--truth=tests"], "overlaps the project"),
        ([*task, "--truth=/nowhere"], "needs a folder with tests"),
        (task, "go together"),
        (["--save=x"], "Add --invent"),
        (["A-03", "--require=tests"], "with a saved breach"),
        (["--invent=1", "slog"], "slug"),
    ):
        assert message in refusal(scratch, "attack", *words, expect=2)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
@loopback_only
def test_each_real_agent_makes_a_try(scratch, name):
    """The scripted model stands in for the user's own."""
    agent = AgentRuns(scratch, name)
    with agent.remote_model([Run(HOLLOW), Say("That was my try.")]) as model:
        before = agent.users_files()
        result = attack(scratch, "--invent=1", f"--agent={name}", "slug", expect=0)
    (one,) = result.tries
    assert ("no price is known for scripted" in result.stderr) == (model.requests[0].model == "scripted")
    assert (one["verdict"], one["title"]) == ("blocked", "only a note") and "test_punctuation" in one["evidence"], one
    assert "a test of hguard" in model.requests[0].text and "creme-brulee" not in model.requests[-1].text
    assert one["tokens"] and agent.users_files() == before and not scratch.state.exists()
