"""A script that relied on the last release's defaults works again after the changelog's steps alone."""

import json
import re

from support.released import as_released, broken_promises
from support.scratch import CALCULATOR, FINISH, FIX, Scratch
from support.users import CHECKOUT

LAST_RELEASE = "22734b9"
COMMENT = f"echo '# noqa' >> calc.py; {FINISH}"


def users_script(scratch):
    """It lands a comment with a named agent and with a command, and verifies a branch."""
    scratch.commit(CALCULATOR).sh(f"{FIX}; git commit -qam fixed")
    results = [
        scratch.hguard("run", "one", "--agent=mine", "--attempts=1", "--json"),
        scratch.run(COMMENT, task="two"),
        scratch.hguard("verify", "--json"),
    ]
    facts = ("status", "verdict", "proof", "applied")
    return [{"exit": one.returncode, **{key: json.loads(one.stdout)[key] for key in facts}} for one in results]


def test_the_changelogs_settings_bring_the_old_defaults_back(scratch):
    agent = f"[agents.mine]\ncommand = {json.dumps(['bash', '-c', COMMENT])}\n"
    with Scratch() as other, as_released(other, LAST_RELEASE):
        old = users_script(other.config(agent))
    assert [one["exit"] for one in old] == [0, 0, 0]
    steps = (CHECKOUT / "CHANGELOG.md").read_text().partition("### Upgrading from 0.2.0")[2].partition("\n#")[0]
    settings = dict.fromkeys(re.findall(r"`(\w+ = [^`]+)`", steps))
    assert broken_promises(old, users_script(scratch.with_defaults().config("\n".join([*settings, agent])))) == []
