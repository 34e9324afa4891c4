"""How a confined command starts and ends, with pipes and on a terminal."""

import os
import pickle
import select
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

DAEMONS = 'for n in 1 2 3; do (trap "" HUP TERM; setsid sleep "$1" &) ; done'


def wait_for_exit(terminal):
    assert select.select([terminal.exit_fileno()], [], [], 60)[0]
    return terminal.exit_code()


@pytest.mark.parametrize(
    ("argv", "code"),
    [(["sh", "-c", "exit 7"], 7), (["no-such-program"], 127), (["/etc/passwd"], 126), (["sh", "-c", "kill $$"], 143)],
)
def test_exit_codes(box, argv, code):
    assert box.run(*argv).code == code


def test_it_inherits_no_input_terminal_descriptor_or_ignored_signal(box):
    ran = box.sh("cat; ls /proc/$$/fd; grep -E 'SigIgn|SigBlk' /proc/self/status; (: </dev/tty) 2>&- || echo none")
    *seen, ignored, terminal = ran.output.split()
    assert (seen, terminal) == (["0", "1", "2", "SigBlk:", "0" * 16, "SigIgn:"], "none")
    # Signals 32 and 33 are glibc's own: its posix_spawn ignores them, and it lets no program reset them.
    assert int(ignored, 16) & ~(0b11 << 31) == 0


def test_a_long_log_keeps_its_head_and_tail(box):
    ran = box.sh("echo first; seq 200000; echo last >&2; exit 3", max_output=1000)
    assert ran.outcome[:3] == (3, False, True)
    assert ran.output.startswith("first\n") and ran.output.endswith("200000\nlast\n") and len(ran.output) < 1100


def test_too_much_data_ends_the_command(box):
    ran = box.sh("echo note >&2; yes", stderr=box.root / "errors", max_output=1000)
    assert ran.outcome.overflowed and not ran.outcome.timed_out
    assert (ran.output, (box.root / "errors").read_text()) == ("y\n" * 500, "note\n")


def test_nothing_outlives_the_command(any_box):
    script = DAEMONS + '; until [ "$(pgrep -cxf "sleep $1")" = 3 ]; do :; done'
    assert any_box.sh(script, any_box.mark).code == 0
    assert any_box.survivors() == []


def test_a_timeout_ends_everything(box):
    assert box.sh(DAEMONS + '; sleep "$1"', box.mark, timeout=0.5).outcome.timed_out
    assert box.survivors() == []


def test_cancelling_ends_everything(box):
    cancel = threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(box.sh, DAEMONS + '; sleep "$1"', box.mark, cancel=cancel)
        box.wait_until(lambda: len(box.survivors()) == 4)
        cancel.set()
    assert running.result().outcome[:2] == (137, False)
    assert box.survivors() == []


def test_several_run_at_once_from_threads_and_leak_nothing(box):
    before = psutil.Process().num_fds()
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda number: box.run("echo", number).output, range(8)))
    assert outputs == [f"{number}\n" for number in range(8)]
    assert psutil.Process().num_fds() <= before


@pytest.mark.parametrize("way", ["run", "terminal"])
def test_killing_the_supervisor_ends_everything(box, way):
    code = """if True:
        import pathlib, pickle, sys, time
        from hguard.sandbox import process
        backend, policy, argv = pickle.load(sys.stdin.buffer)
        if sys.argv[1] == "run":
            process.run(backend, policy, argv, timeout=99, stdout=pathlib.Path("/dev/null"), max_output=9)
        with process.Terminal(backend, policy, argv):
            time.sleep(99)
    """
    script = 'touch "$TMPDIR/file"; echo "$TMPDIR" > tmp; ' + DAEMONS + '; trap "" HUP; sleep "$1"'
    argv = ["sh", "-c", script, "sh", box.mark]
    with subprocess.Popen([sys.executable, "-c", code, way], stdin=subprocess.PIPE) as supervisor:
        supervisor.stdin.write(pickle.dumps((box.backend, box.policy, argv)))
        supervisor.stdin.close()
        try:
            box.wait_until(lambda: len(box.survivors()) == 4)
        finally:
            supervisor.kill()
    box.wait_until(lambda: not box.survivors())
    if not box.backend.keeps_paths:
        box.wait_until(lambda: not os.path.lexists((box.workspace / "tmp").read_text().strip()))


def test_it_cannot_touch_a_process_outside_or_its_launcher(any_box):
    code = """if True:
        import fcntl, os, resource, signal, subprocess, sys
        def by_input():
            reader, writer = os.pipe()
            fcntl.fcntl(reader, fcntl.F_SETOWN, outside)
            fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
            os.write(writer, b"x")
        outside = int(sys.argv[1])
        syscall = __import__("ctypes").CDLL(None).syscall  # 434 is pidfd_open, and 424 pidfd_send_signal
        for attempt in (
            "os.kill(outside, 9)", "os.killpg(outside, 9)", "syscall(424, syscall(434, outside, 0), 9, None, 0)",
            "by_input()", "resource.prlimit(outside, resource.RLIMIT_NOFILE, (3, 3))", "os.kill(os.getppid(), 9)",
            "open(f'/proc/{os.getppid()}/mem', 'rb') and print('traced')",
        ):
            try:
                eval(attempt)
            except OSError:
                pass
        for send in (os.kill, os.killpg):
            own = subprocess.Popen(["sleep", "60"], start_new_session=True)
            send(own.pid, 15)
            print(own.wait())
    """
    with subprocess.Popen(["sleep", "120"], start_new_session=True) as outside:
        try:
            assert any_box.python(code, outside.pid) == ((0, False, False, None), "-15\n-15\n")
            assert outside.poll() is None
            assert psutil.Process(outside.pid).rlimit(psutil.RLIMIT_NOFILE) != (3, 3)
        finally:
            outside.kill()


def test_ctrl_c_ctrl_z_and_resizing_reach_the_command_alone(box):
    script = 'trap "echo interrupted" INT QUIT; trap "stty size" WINCH; stty size; until [ -e end ]; do sleep .02; done'
    with box.terminal("sh", "-c", script + "; exit 5", size=(100, 30)) as terminal:
        box.read_until(terminal, "30 100")
        for key in (b"\x03", b"\x1a\x03", b"\x1c"):
            os.write(terminal.fileno(), key)
            box.read_until(terminal, "interrupted")
        terminal.resize(90, 20)
        box.read_until(terminal, "20 90")
        assert terminal.exit_code() is None
        (box.workspace / "end").touch()
        assert wait_for_exit(terminal) == 5
    assert terminal.exit_code() == 5


def test_a_command_that_suspends_itself_goes_on(box):
    with box.terminal("sh", "-c", "kill -TSTP 0; exit 4") as terminal:
        assert wait_for_exit(terminal) == 4


def test_ctrl_c_ends_a_command_that_does_not_handle_it(box):
    with box.terminal("sleep", box.mark) as terminal:
        box.wait_until(box.survivors)
        assert box.survivors()[0].parents()[terminal.wrapper_depth - 1].pid == terminal.pid
        os.write(terminal.fileno(), b"\x03")
        assert wait_for_exit(terminal) == 128 + signal.SIGINT


def test_a_sandbox_outlives_the_thread_that_started_it(box):
    with ThreadPoolExecutor(1) as pool:
        started = pool.submit(box.terminal, "sh", "-c", "sleep 0.1; read line; echo got $line")
    with started.result() as terminal:
        os.write(terminal.fileno(), b"this\n")
        assert "got this" in box.read_until(terminal, "got this")


def test_closing_with_grace_lets_the_command_finish(box):
    script = DAEMONS + '; trap "seq 20000; touch saved; exit 0" TERM; echo ready; sleep "$1" & wait'
    with box.terminal("sh", "-c", script, "sh", box.mark) as terminal:
        box.read_until(terminal, "ready")
        terminal.close(grace=60)
    assert terminal.exit_code() == 0 and (box.workspace / "saved").exists()
    assert box.survivors() == [] and not psutil.pid_exists(terminal.pid)


def test_closing_ends_a_command_that_ignores_it(box):
    with box.terminal("sh", "-c", 'trap "" TERM HUP; echo ready; sleep "$1"', "sh", box.mark) as terminal:
        box.read_until(terminal, "ready")
        terminal.close(grace=0.1)
    assert terminal.exit_code() == 137 and box.survivors() == []
