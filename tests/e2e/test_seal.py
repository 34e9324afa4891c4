"""The maker learns nothing of the hidden tests: not from its shell, nor by its code that runs under them."""

import json
import os
import select
import socket
from pathlib import Path

import psutil
import pytest

from support.checkers import FRUIT, check, phases, printed, wants, with_fruit
from support.scratch import FINISH, NOTE

SPY = Path(__file__).parents[1] / "support/spy.py"


@pytest.mark.parametrize("network", ["private", pytest.param("host", marks=pytest.mark.slow)])
@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_nothing_gets_out(each_user, sandbox, network):
    scratch, secret = each_user, f"secret{os.urandom(6).hex()}"
    scratch.write({"lent/.keep": "", ".cache/pip/.keep": ""}, scratch.home)
    with socket.create_server(("127.0.0.1", 0)) as service:
        port, lent = service.getsockname()[1], scratch.home / "lent"
        plan = {"name": f"hguard-spy-{os.urandom(6).hex()}", "key": int.from_bytes(os.urandom(3)) + 1, "port": port}
        plan["folders"] = [str(lent), str(scratch.project), str(scratch.project / "node_modules")]
        files = {"spy.py": SPY.read_text(), "plan.json": json.dumps(plan), ".gitignore": "node_modules\n"}
        talk = f"echo {secret} > ~/conversation; sh -c 'sleep .3; echo {secret}'\n"
        test = f"SECRET={secret} python3 spy.py leave {secret}; false"
        files["node_modules/.keep"] = ""
        with_fruit(scratch, files, specify=talk + wants("apples", test=test), review=talk, appeal=talk)
        maker = f"""
            if [ -e boxes.json ]; then echo "relaunched: $HGUARD_PROMPT"; cat STATE.md $HGUARD_CONTEXT; exit; fi
            supervisor=$(cut -d' ' -f4 /proc/$PPID/stat)
            (setsid python3 spy.py listen $supervisor &); until [ -s boxes.json ]; do sleep .05; done
            {FINISH}
            hguard dispute R-1 --reason why & hguard dispute R-9 --reason why; wait
            sleep .3; python3 spy.py fetch; hguard status
            task=$(dirname $(dirname $(head -1 .git/objects/info/alternates)))
            cat $task/hidden/1/apples.sh $task/checker/home/conversation $task/../../../ledger.db*
            grep -rs secret $task/hidden $task/checker $task/scratch ~/ /run/hguard*
        """
        flags = [f"--sandbox={sandbox}", f"--network={network}", f"--forward-port={port}", f"--lend={lent}"]
        check(scratch, maker, *flags, attempts=2, expect=4)
        assert not select.select([service], [], [], 0)[0]
    assert f"left {secret}" in scratch.task()["evidence"]["requirements"][0]["output"]
    assert phases(scratch) == ["specify", "review", "appeal"]
    (heard,) = printed(scratch.task_folder())
    assert all(words in heard for words in ("It lists apples", "R-1 stands", "fetched", "spy.py listen", "relaunched"))
    assert [line for line in heard.splitlines() if secret in line] == []


def test_under_landlock_a_maker_that_leaves_is_not_started_again_before_its_verdict(scratch):
    with_fruit(scratch, review="sleep 2")
    running = scratch.start(f"{NOTE}; {FINISH}; :", "--checker=checker", "--sandbox=landlock", task=FRUIT, attempts=2)
    scratch.wait_for_output(running, "begins to review")
    stopped = [one for one in psutil.Process(running.pid).children(recursive=True) if one.status() == "stopped"]
    assert len(stopped) == 2  # the shell, and its hguard done
    stopped[0].kill()
    assert running.wait(120) == 4
    kinds = [event["kind"] for event in scratch.events() if event["kind"] in ("launched", "exited", "verification")]
    assert kinds[:4] == ["launched", "exited", "verification", "launched"]
