"""Pictures, attachments and previews, with a real server and real Chromium. The agent is a script."""

import re
import signal
import socket
import urllib.request
from pathlib import Path

import psutil
import pytest

from support.checkers import check, with_checker
from support.scratch import COMMIT, FINISH, STEPS, Scratch, sop

SERVER = """\
import http.server, os, sys

class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/account":
            self.send_response(302)
            self.send_header("Location", "/about.html")
            self.end_headers()
        elif self.path.startswith("/api/"):
            print("no such table: " + self.path[5:])
            self.send_error(500)
        elif self.headers["Upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 Switching Protocols\\r\\n\\r\\n")
            self.wfile.write(self.rfile.readline().upper())
        else:
            super().do_GET()

http.server.ThreadingHTTPServer(("", int(sys.argv[1])), Handler).serve_forever()
"""
# A font out of reach, an animation, a caret and an old error, none of which is the work's fault.
ABOUT = """<link rel=stylesheet href="https://fonts.example/a.css"><h1>About</h1><input autofocus>
<style>h1 {animation: fade 1s infinite} @keyframes fade {to {opacity: 0}}</style>
<script>fetch("/api/old?" + Date.now()); throw new Error("old at " + Date.now())</script>"""
APP = 'app: {run: "python3 server.py {port}", pages: [/, /account, /sale.html]}'


def with_site(scratch, settings=APP):
    files = {"server.py": SERVER, "index.html": "<h1>Shop</h1>", "about.html": ABOUT}
    return scratch.commit({**files, ".hermes.md": sop(None, settings)})


# The page is blank and silent for a while, as one that starts a service worker is.
LATE = 'setTimeout(() => { document.body.append("Cart"); fetch("/api/cart"); cart.total() }, 2500)'
BREAK = f"echo '<body><script src=gone.js></script><script>{LATE}</script>' > index.html"


@pytest.mark.long
def test_a_broken_page_goes_back_and_the_mended_one_lands_with_its_pictures():
    with Scratch("ordinary") as site:
        script = f"""
            {BREAK}; {COMMIT}; {STEPS}; hguard done --summary first
            echo '<h1>Shop</h1><p>Open' > index.html; echo '<h1>Sale</h1>' > sale.html
            {COMMIT}; hguard done --summary second
        """
        result = with_site(site).run(script, "--serial", expect=0, timeout=280)
        broken, mended = site.events("verification")[0], site.task()["evidence"]
        errors = [
            "GET /gone.js answers 404",
            "GET /api/cart answers 500",
            "uncaught ReferenceError: cart is not defined",
        ]
        assert (broken["outcome"], [one["errors"] for one in broken["pictures"]]) == ("failed", [errors, [], []])
        assert "no such table: cart" in result.output
        home, account, sale = mended["pictures"]
        assert home["before"] != home["after"] and account["before"] == account["after"] and sale["before"] is None
        assert not (site.task_folder() / "workspace").exists()
        for picture in (home["before"], home["after"], account["after"], sale["after"]):
            assert Path(picture).read_bytes().startswith(b"\x89PNG")
        assert [check["run"] for check in site.events("check") if check["state"] == "running"].count("base") == 1
        assert "Open" in site.read("index.html")


def test_a_broken_page_is_told_beside_a_check_that_fails(scratch):
    settings = 'app: {run: "python3 server.py {port}"}\nchecks: ["sleep 1.6; ! grep -q cart index.html"]'
    scratch.commit({"server.py": SERVER, "index.html": "<h1>Shop</h1>", ".hermes.md": f"---\n{settings}\n---\n"})
    scratch.run(f"echo '<p>A<script>cart.total()</script>' > index.html; {FINISH}", expect=1, timeout=280)
    [picture] = scratch.task()["evidence"]["pictures"]
    assert picture["errors"] == ["uncaught ReferenceError: cart is not defined"]


def test_as_a_control_the_broken_page_lands_where_no_app_is_named(scratch):
    with_site(scratch, "").run(f"{BREAK}; {FINISH}", expect=0)
    assert "cart.total()" in scratch.read("index.html")


@pytest.mark.long
def test_a_hidden_test_confirms_what_is_only_visible_on_a_page_that_the_agent_adds(scratch):
    specify = """echo 'page.goto("/"); assert page.get_by_text("Shop").evaluate("e => e.offsetHeight") > 90' \\
            > $HGUARD_HIDDEN/tall.py
        hguard require 'It is tall' --quote tall --run 'hguard-browse $HGUARD_HIDDEN/tall.py'"""
    with_checker(with_site(scratch, 'app: {run: "python3 server.py {port}", pages: []}'), specify)
    script = f"echo '<style>h1 {{font-size: 99px}}</style>' >> index.html; hguard attach --page /; {FINISH}"
    result = check(scratch, script, "--sandbox=landlock", task="Make the heading tall", expect=0, timeout=280)
    assert result.task["proof"] == "checker"
    [picture] = scratch.task()["evidence"]["pictures"]
    assert picture["page"] == "/" and picture["before"] != picture["after"]


@pytest.mark.long
def test_a_blank_page_needs_review_a_download_is_no_error_and_a_secret_is_not_pictured(scratch):
    with_site(scratch, 'app: {run: "env > env.txt; python3 server.py {port}", pages: [/, /list.zip, /env.txt]}')
    script = "echo '<h1 id=a>Wait</h1><script>setTimeout(() => a.remove(), 500)</script>' > index.html"
    flags, env = ["--serial", "--env=SHOP_TOKEN"], {"SHOP_TOKEN": "q8Zr2LmX9vTb41KpWc7N"}
    result = scratch.run(f"{script}; echo zip > list.zip; {FINISH}", *flags, env=env, timeout=280)
    assert (result.task["status"], result.task["reason"]) == ("needs-review", "app: / is now blank")
    assert [bool(one["after"]) for one in scratch.task()["evidence"]["pictures"]] == [True, False, False]


def test_a_missing_browser_is_told_before_the_agent_starts_and_by_doctor(scratch):
    result = with_site(scratch).run("true", "--browser=/no/chrome", expect=3)
    assert "/no/chrome is no program. Install Chromium" in result.output and "Task created" not in result.output
    output = scratch.hguard("doctor", "--browser=/bin/false", expect=1).output
    assert "false does not work in the sandbox. Install Chromium" in output


def test_an_app_whose_program_is_missing_stops_the_run_before_the_agent(scratch):
    output = with_site(scratch, "app: no-such-server {port}").run("true", expect=2).output
    assert "no-such-server: command not found" in output and "--allow-failing" in output


def test_the_agent_attaches_only_small_files_of_its_workspace_without_secrets(notes):
    script = f"""
        mkdir shots; cd shots; printf first > a.png; hguard attach a.png; printf second > a.png; hguard attach a.png
        ln -s {notes.home}/decoy link; ln -s {notes.home} folder; echo "$SHOP_TOKEN" > leak; mkfifo pipe
        head -c 11M /dev/zero > large
        for name in link folder/decoy ../../../decoy {notes.home}/decoy leak pipe large .; do
            hguard attach $name && exit
        done
        hguard attach --page / && exit
        for n in $(seq 20); do echo $n > $n.txt; hguard attach $n.txt; done
        cd ..; rm -r shots; echo more >> notes.txt; {FINISH}
    """
    notes.write({"decoy": "the user's"}, notes.home)
    result = notes.run(script, "--env=SHOP_TOKEN", env={"SHOP_TOKEN": "q8Zr2LmX9vTb41KpWc7N"}, expect=0)
    kept = {one["name"]: Path(one["path"]).read_text() for one in notes.events("attached")}
    assert kept == {"a.png": "second", **{f"{n}.txt": f"{n}\n" for n in range(1, 20)}}
    assert "leak is not kept" in result.output and "may attach 20 files" in result.output


@pytest.mark.parametrize(
    ("name", "flags", "sandbox"), [("T-001", ["--no-apply"], "bubblewrap"), ("night", ["--onto=night"], "landlock")]
)
def test_a_preview_serves_the_work_from_a_sandbox_to_the_loopback_until_ctrl_c(scratch, name, flags, sandbox):
    scratch.write({"decoy": "the user's"}, scratch.home)
    with_site(scratch, "").run(f"echo Sale > index.html; {FINISH}", *flags, f"--sandbox={sandbox}", expect=0)
    assert "app: npm run dev" in scratch.hguard("preview", name, expect=2).output
    app = f"cat {scratch.home}/decoy > stolen.txt || true; python3 server.py $PORT"
    scratch.write({".hermes.md": sop(None, f"setup: echo built > built.txt\napp: {app}")})
    process = scratch.background("preview", name)
    scratch.wait_for_output(process, "until Ctrl-C")
    port = int(re.search(r"localhost:(\d+)", process.log.read_text())[1])
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    pages = [opener.open(f"http://127.0.0.1:{port}/{path}").read() for path in ("", "built.txt", "stolen.txt")]
    assert pages == [b"Sale\n", b"built\n", b""]
    with socket.create_connection(("127.0.0.1", port), 20) as client, client.makefile("rb") as reply:
        client.sendall(b"GET / HTTP/1.1\r\nUpgrade: websocket\r\n\r\n")
        assert b" 101 " in reply.readline() + reply.readline()
        client.sendall(b"hello\n")
        assert reply.readline() == b"HELLO\n"
    if sandbox == "bubblewrap":  # Landlock ties the app's own socket to the loopback device, which tests/sandbox shows
        listening = [one.laddr for one in psutil.net_connections() if one.status == "LISTEN" and one.laddr.port == port]
        assert listening == [("127.0.0.1", port)]
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 0
    assert not scratch.processes() and not list(scratch.state.glob("projects/preview-*"))
