import json
import os
import shutil

import pytest

from hguard.sandbox.backend import choose_backend
from hguard.sandbox.linux import landlock
from hguard.supervisor.doctor.examination import try_backend
from support import agents
from support.alert_services import Feishu, Webhook
from support.loopback import loopback_only
from support.scratch import Scratch, sop, wait_for


def doctor(scratch, *flags, expect, **options):
    report = json.loads(scratch.hguard("doctor", "--json", *flags, expect=expect, **options).stdout)
    assert report["ok"] == (expect == 0)
    return {result["name"]: f"{result['state']}: {result['detail']}" for result in report["results"]}


def test_a_sound_machine_passes_and_nothing_is_left_behind(calc):
    found = doctor(calc, expect=0)
    assert found["bubblewrap"].startswith(("ok: works, and runs use it", "warn: works, and runs use it"))
    assert found["landlock"] == "ok: works; choose it with --sandbox landlock"
    assert found["check tests"].startswith("warn: it runs, and 1 test failed")
    assert "install.sh | bash" in found["agents"] and "HGUARD_WEBHOOK" in found["alerts"]
    assert calc.git("status", "--porcelain", "--ignored") == "" and os.listdir(calc.state / "projects") == []


def test_without_user_namespaces_it_gives_the_fix_and_what_landlock_lacks():
    with Scratch("no-userns") as scratch:
        scratch.commit({".hermes.md": sop("true")})
        said = scratch.hguard("doctor", expect=0).stdout
        assert "[WARN] bubblewrap: " in said and "sudo sysctl -w user.max_user_namespaces" in said
        assert "[WARN] landlock: works, and runs use it. It is weaker here:" in said
        assert "[OK]   check tests: passed" in said
        assert doctor(scratch.config('sandbox = "bubblewrap"'), expect=1)["bubblewrap"].startswith("fail: ")


def test_a_backend_that_starts_but_does_not_confine_fails_its_trial(tmp_path, monkeypatch):
    monkeypatch.setattr(landlock, "private_network", lambda policy: False)
    found = try_backend(choose_backend("landlock"), tmp_path)
    assert found.state == "fail" and "the host's loopback can be reached" in found.detail


def test_the_backend_that_a_run_would_choose_must_be_the_one_that_works(notes):
    script = f'#!/bin/sh\ncase "$*" in *launcher*) echo broken; exit 1;; esac\nexec {shutil.which("bwrap")} "$@"\n'
    notes.write({"bin/bwrap": script}, notes.home)
    found = doctor(notes, expect=1, env={"PATH": f"{notes.home}/bin:{notes.env['PATH']}"})
    assert found["bubblewrap"] == "fail: The sandbox did not start: broken"
    assert found["landlock"] == "ok: works; choose it with --sandbox landlock"


def test_a_cancelled_doctor_leaves_nothing_behind(scratch):
    scratch.commit({".hermes.md": sop("sleep 60")})
    process = scratch.background("doctor")
    wait_for(lambda: scratch.running("sleep"))
    process.terminate()
    assert (process.wait(), os.listdir(scratch.state / "projects")) == (130, [])


def test_each_fault_is_named_and_the_rest_is_still_tried(scratch):
    scratch.commit({".hermes.md": sop("no-such-runner")}).config('netwrk = "none"')
    scratch.write({"bin/hermes": "#!/bin/sh\necho cannot find my library; exit 9\n"}, scratch.home)
    found = doctor(scratch, expect=1, env={"PATH": f"{scratch.home}/bin:{scratch.env['PATH']}"})
    assert found["config"].startswith("fail: ") and 'Did you mean "network"?' in found["config"]
    assert found["agent hermes"].startswith("fail: in the sandbox it ended with 9:\ncannot find my library")
    assert found["check tests"].startswith("fail: it cannot start") and "no-such-runner" in found["check tests"]


def test_it_says_which_keys_stay_outside_and_which_go_in(notes):
    table = 'command = ["sh", "{endpoint}"]\nendpoint = "https://model.test"\nkey_env = "MY_KEY"\nenv = ["MY_TOKEN"]'
    notes.config(f'agent = "mine"\n[agents.mine]\n{table}')
    found = doctor(notes, expect=0, env={"MY_KEY": "decoy-key-0123456789", "MY_TOKEN": "decoy-token-0123456789"})
    assert found["keys of mine"] == "ok: 1 key kept outside the sandbox; the agent can read MY_TOKEN"


def test_missing_programs_and_a_bad_setting(scratch):
    found = doctor(scratch.write({".hermes.md": sop(None, "stal_after: 1m")}), expect=1, env={"PATH": "/nowhere"})
    assert found["git"].startswith("fail: git is not installed")
    assert found["bubblewrap"].startswith("warn: bubblewrap is not installed")
    assert found["settings"].startswith("fail: .hermes.md line 4")


def test_a_test_alert_goes_to_every_channel_only_when_asked(notes):
    with Feishu() as feishu, Webhook() as webhook:
        webhook.script("echo")
        channels = {**feishu.environ, **webhook.environ}
        assert "--send-test-alert" in doctor(notes, expect=0, env=channels)["channel feishu"]
        found = doctor(notes, "--send-test-alert", expect=1, env=channels)
        assert ["test alert" in message.text for message in feishu.wait_for(1)] == [True]
    assert found["channel feishu"].startswith("ok: ") and found["channel webhook"].startswith("fail: ")
    assert webhook.token not in str(found)


@pytest.fixture
def every_agent():
    return ":".join(map(agents.search_path, agents.NAMES))


@pytest.mark.slow
@loopback_only
def test_every_real_agent_starts_in_the_sandbox(notes, every_agent):
    found = doctor(notes, expect=0, env={"PATH": every_agent})
    assert [found[f"agent {name}"][:3] for name in agents.NAMES] == ["ok:"] * len(agents.NAMES), found
