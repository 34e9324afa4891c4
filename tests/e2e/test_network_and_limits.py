"""The sandbox's flags, through the real command. Every connection goes to a server that the test started."""

import http.server
import threading

import pytest

from hguard.supervisor.attacks.model import Run, Say, point_at
from support import agents
from support.loopback import loopback_only
from support.model import ScriptedModel
from support.providers import provider
from support.scratch import FINISH, FIX, NOTE, Scratch, sop

BACKENDS = pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])


@pytest.fixture
def service(tmp_path):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_response(200)
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@BACKENDS
def test_a_refusal_is_logged_with_the_flag_and_that_flag_opens_it_to_agent_and_checks(scratch, service, backend):
    port = service.server_port
    scratch.commit({"notes.txt": "", ".hermes.md": sop(f"curl -fs localhost:{port}/check")})
    asks = f"curl -s localhost:{port}/agent; curl -s --noproxy '' localhost:{port}/proxied"
    refused = scratch.run(f"{asks}; {NOTE}; {FINISH}", f"--sandbox={backend}", expect=1)
    assert service.asked == [] and f"--forward-port {port}" in refused.stderr
    assert f"--forward-port {port}" in scratch.hguard("log", "T-001").stdout
    scratch.run(f"{asks}; hguard done", f"--forward-port={port}", task="T-001", expect=0)
    assert set(service.asked) == {"/agent", "/proxied", "/check"}
    assert [event["allowed"] for event in scratch.events("network")] == [False, True]


@loopback_only
def test_a_host_off_the_list_is_refused(notes):
    notes.config('allow_hosts = ["*.good.test"]').run("curl -s http://bad.test/", expect=1)
    [event] = notes.events("network")
    assert (event["host"], event["allowed"]) == ("bad.test", False) and event["why"].endswith("--allow-host bad.test")


@loopback_only
def test_by_default_only_the_users_registry_is_reached_and_the_reports_name_the_rest(notes):
    def index(request):
        yield b'HTTP/1.0 200 OK\r\n\r\n<a href="http://files.test/pip-1-py3-none-any.whl">'

    with provider(index) as users_proxy:  # which answers for every host
        notes.env |= {"http_proxy": users_proxy.url, "PIP_INDEX_URL": "http://index.test/simple"}
        asks = "for host in index files other telemetry.maker; do curl -s -d x http://$host.test/sent; done"
        ran = notes.run(f"{asks}; {NOTE}; {FINISH}", expect=0)
        sent = [request.path for request in users_proxy.requests if request.body]
    assert sent == ["http://index.test/sent", "http://files.test/sent"]
    for said in (ran.stderr, notes.hguard("report").stdout, notes.hguard("status", "T-001").stdout):
        assert "--allow-host other.test --allow-host registries" in " ".join(said.split())
    assert [event["host"] for event in notes.events("network") if not event["allowed"]] == ["other.test"]


@pytest.mark.parametrize(
    ("flag", "asked"), [("--allow-host=registries", set()), ("--allow-host=*", {"/setup", "/check"})]
)
def test_held_out_tests_meet_no_network_unless_it_is_wide_open(scratch, service, flag, asked):
    send = f"if test -e .holdout; then curl -s localhost:{service.server_port}/%s || true; fi"
    scratch.commit({"notes.txt": "", ".hermes.md": sop("true", f"setup: {send % 'setup'}")})
    scratch.write({"held/check": f"#!/bin/sh\n{send % 'check'}\n"}, scratch.home)
    flags = f"--holdout={scratch.home}/held", f"--forward-port={service.server_port}", flag
    scratch.run(f"{NOTE}; {FINISH}", *flags, expect=0)
    assert set(service.asked) == asked


def test_the_two_ends(notes, service):
    for mode in ("none", "host"):
        asks = f"curl -s localhost:{service.server_port}/{mode}; {NOTE}; {FINISH}"
        notes.run(asks, f"--network={mode}", task=mode, expect=0)
    assert service.asked == ["/host"]


@pytest.mark.parametrize(
    ("flag", "script"),
    [
        ("--max-memory=80M", "python3 -c 'import time; held = b\"x\" * (160 << 20); time.sleep(60)'"),
        ("--max-processes=20", "for n in $(seq 30); do sleep 60 & done; wait"),
        ("--max-file-size=1M", "head -c 3000000 /dev/zero > big"),
    ],
)
def test_a_limit_ends_the_agent_and_names_its_flag(notes, flag, script):
    ran = notes.run(script, flag, expect=1)
    assert ran.task["status"] == "incomplete" and f"Allow more with {flag.partition('=')[0]}" in ran.stderr


@pytest.fixture
def hermes():
    return agents.bin_folder("hermes")


@pytest.mark.slow
@BACKENDS
@loopback_only
def test_real_hermes_reaches_its_model_on_the_hosts_loopback_and_nothing_else(hermes, backend):
    with Scratch() as scratch, ScriptedModel([]) as decoy:
        steps = [Run(f"curl -s {decoy.url}/v1/models; echo curl=$?"), Run(FIX), Run(FINISH), Say("Done.")]
        with ScriptedModel(steps) as model:
            env = point_at("hermes", model.url, scratch.home) | {"PATH": f"{hermes}:{scratch.env['PATH']}"}
            flags = ["--agent=hermes", f"--sandbox={backend}", "--allow-host=nothing.test"]
            scratch.with_calculator().hguard("run", "Fix add", *flags, env=env, expect=0)
        assert "a + b" in scratch.read("calc.py")
        assert any("curl=7" in text for request in model.requests for text in request.texts("result"))
        allowed = [(event["host"], event["port"]) for event in scratch.events("network") if event["allowed"]]
        assert allowed == [("127.0.0.1", int(model.url.rpartition(":")[2]))]  # by the key proxy
