"""Scripted runs that leave a task in every status. Either release can play them, and is given only released words."""

import json
import signal

import pexpect
import psutil
import tomli_w

from support.scratch import COMMIT, STEPS, wait_for
from support.shell_project import CHECK, DONE, Latch, add, empty_test, queue_file, wait_until_held

PROCEDURE = {
    "steps": ["plan", "execute", "verify", "complete"],
    "output_dir": ".",
    "setup": "echo ready",
    "checks": [{"name": "tests", "run": CHECK, "timeout": "5m"}],
    "protected": ["migrations/"],
    "stall_after": "20 min",
    "deadline": "2h",
    "attempts": 1,
}
KEPT_STATE = (
    "| Task | Status | Violations |\n|---|---|---|\n| Old work | completed | 0 |\n| Half done | incomplete | 2 |\n"
)

# A stand-in for Claude Code, which speaks its hooks and its output, and has no model.
_CALL = {"hook_event_name": "PreToolUse", "session_id": "0" * 32, "tool_name": "Bash", "tool_input": {"command": "ls"}}
CLAUDE = f"""#!/bin/bash
[ "$1" = --version ] && echo '2.1.0 (Claude Code)' && exit
echo '{json.dumps(_CALL)}' | hguard hook
echo '{{"type": "result", "total_cost_usd": 0.25}}'
hguard defer --all --reason 'not mine'; {add("hooked")}; {DONE}
"""

# Its first launch leaves work behind. The next finishes only if that work, its step and its flags are still there.
TWO_SITTINGS = f"""
if [ ! -e committed ]; then
  echo 'a line for the recording'; hguard defer --all --reason 'not mine'; hguard advance plan
  {add("committed")}; echo draft > uncommitted; exit
fi
[ "$(cat uncommitted) $REMEMBERED $FROM_CONFIG $(cat ~/lent/file)" = 'draft kept configured lent' ] || exit
{COMMIT}; hguard defer --all --reason 'not mine'; hguard advance execute; hguard advance verify; hguard done
"""

EVERY_AGENT_COMMAND = f"""
env | grep -o '^HGUARD_[A-Z_]*' | sed 's/^/said variable /'
[ -s "$HGUARD_CONTEXT" ] && [[ $HGUARD_PROMPT = *applied* ]] && echo "said given $HGUARD_TASK applied"
say() {{ hguard "$@" > /dev/null; echo "said exit $? from $1 $2"; }}
say status; say heartbeat working; say advance nonsense; say advance plan
say defer T-002 --reason 'not mine'; say defer --all --reason 'not mine'
hguard advance plan | sed 's/^/said json /'; hguard advance execute | sed 's/^/said json /'; {STEPS}
say done --commit=0000000; {add("applied")}; say done --commit "$(git rev-parse HEAD)" --summary 'did it'
"""


def settings(scratch, webhook):
    """A value for each setting of config.toml."""
    return {
        "agent": "scripted",
        "model": "some-model",
        "sandbox": "bubblewrap",
        "network": "private",
        "lend": ["~/lent"],
        "env": ["FROM_CONFIG"],
        "allow_hosts": ["example.invalid"],
        "forward_ports": [webhook.port],
        "max_tokens": 1_000_000,
        "max_cost": 5.0,
        "max_memory": "4G",
        "max_processes": 500,
        "max_file_size": "1G",
        "agents": {
            "scripted": {
                "command": ["bash", "-c", TWO_SITTINGS.replace("~", str(scratch.home)), "{model}", "{prompt}"],
                "env": ["SCRIPTED_*"],
                "folders": ["~/.scripted"],
                "endpoint": f"http://127.0.0.1:{webhook.port}",
            }
        },
        "alerts": {
            "notify": ["completed", "needs-review", "needs-you"],
            "oncall": {"type": "webhook", "url": webhook.url, "secret": webhook.secret, "keyword": "night"},
        },
    }


class History:
    """`ids` names each task by how it was left. `results` holds what each command gave."""

    def __init__(self, scratch, webhook):
        self.scratch, self.webhook = scratch, webhook
        self.ids, self.results = {"imported": "T-001", "imported-open": "T-002"}, {}

    def command(self, label, *words, expect=0, **options):
        self.results[label] = self.scratch.hguard(*words, expect=expect, **options)
        return self.results[label]

    def run(self, name, script, *flags, expect=0, **options):
        command = ["--", "bash", "-c", script] if script else []
        result = self.command(f"run {name}", "run", name, "--json", *flags, *command, expect=expect, **options)
        self.ids[name] = json.loads(result.stdout)["id"]

    def play(self):
        self._furnish()
        self.run("applied", EVERY_AGENT_COMMAND)
        self.run("hooked", None, "--agent=claude", "--lend", str(self.scratch.home / "bin"))
        self.run("accepted", f"{add('migrations/one')}; {DONE}", expect=4)
        self.command("accept", "accept", self.ids["accepted"], "--json")
        self.run("answer", DONE, "--no-commit", "--network=none")
        self.run("kept", f"echo aside > aside; {DONE}", "--no-commit")
        self.run("declined", f"{add('declined')}; hguard decline --reason 'it cannot be done'", expect=1)
        proxied = f"curl -s --noproxy '' http://127.0.0.1:{self.webhook.port}/"
        self.run(
            "queued",
            f"{proxied}; hguard advance plan; hguard advance execute; hguard advance verify; hguard done",
            expect=1,
        )
        queue = queue_file(self.scratch, ["queued"])
        self.command("queue", "run", "--from", queue, "--json", "--", "bash", "-c", f"{add('queued')}; {DONE}")
        self.run("not-applied", f"{add('not-applied')}; {DONE}", "--no-apply")
        self.run("needs-review", f"{empty_test()}; {DONE}", expect=4)
        self._beside_the_users_work()
        self._with_a_message()
        self.webhook.always = "error"
        self.run("incomplete", None, "--env=REMEMBERED", "--no-apply", expect=1)
        return self

    def start(self, name):
        """A session whose agent has committed some work, and waits."""
        latch = Latch(self.scratch, name)
        self.ids[name] = self._next_id()
        process = self.scratch.start(f"{add(name)}; {latch.wait}; {DONE}", *latch.flags, task=name)
        wait_until_held(self.scratch, process, self.ids[name])
        return process, latch

    def lose_a_supervisor(self):
        """As a power cut would: its companion dies with it, so the task stays active."""
        process, latch = self.start("active")
        process.send_signal(signal.SIGSTOP)
        for child in psutil.Process(process.pid).children():
            if "hguard-companion" in child.cmdline():
                child.kill()
        process.kill()
        process.wait()
        wait_for(lambda: not self.scratch.processes(), "the sandbox to end")
        wait_for(lambda: '"lost"' in self.scratch.hguard("monitor", "--json").stdout, "its vitals to grow old")
        latch.open()

    def _furnish(self):
        scratch = self.scratch
        front_matter = "".join(f"{key}: {json.dumps(value)}\n" for key, value in PROCEDURE.items())
        files = {"tests/test_1.sh": "test ! -e wrong-1\n", "migrations/one": "", "users": "one\n"}
        scratch.commit({**files, ".hermes.md": f"---\n{front_matter}---\n"}).write({"STATE.md": KEPT_STATE})
        scratch.write({"lent/file": "lent", ".scripted/settings": "", "bin/claude": CLAUDE}, scratch.home)
        scratch.config(tomli_w.dumps(settings(scratch, self.webhook)))
        scratch.env.update(
            FROM_CONFIG="configured", REMEMBERED="kept", PATH=f"{scratch.home}/bin:{scratch.env['PATH']}"
        )

    def _beside_the_users_work(self):
        self.scratch.write({"users": "two\n"})
        self.run("held-back", f"{add('held-back')}; {DONE}")
        self.scratch.git("checkout", "users")

    def _with_a_message(self):
        scratch, self.ids["interrupted"] = self.scratch, self._next_id()
        words = ["run", "interrupted", "--", "bash", "-c", "echo listening; sleep 300"]
        env = {**scratch.env, "TERM": "xterm"}
        with pexpect.spawn(str(scratch.bin / "hguard"), words, cwd=scratch.project, env=env, timeout=60) as dashboard:
            dashboard.expect("listening")
            for keys in ("m", "hello", "\r"):
                dashboard.send(keys)
            dashboard.expect("(?i)message")
            wait_for(lambda: scratch.events("message", self.ids["interrupted"]), "the message")
            dashboard.sendintr()
            dashboard.expect(pexpect.EOF)
        assert dashboard.exitstatus == 130

    def _next_id(self):
        return f"T-{len(self.ids) + 1:03}"
