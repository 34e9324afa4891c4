"""Any server by its command. The presets are tried on the real programs in tests/e2e/test_services.py."""

import threading

import psutil
import pytest

from hguard.sandbox.policy import Network, ServiceCommand, ServiceError

WEB = "exec python3 -m http.server --bind 127.0.0.1 {port}"


def test_it_serves_the_projects_files_before_the_command_starts_and_leaves_none(box):
    box.write(box.workspace / "page", "hello")
    env = [("PORT", "{port}"), ("URL", "http://127.0.0.1:$PORT"), ("OWN", "the service's"), ("KEPT", "$NOT_SET")]
    box.change(services=(ServiceCommand("web", f"echo noise; touch log; {WEB}", env=env),), env={"OWN": "hguard's"})
    assert box.sh('curl -s $URL/page; echo " $OWN $KEPT"').output == "hello hguard's $NOT_SET\n"
    assert not (box.workspace / "log").exists()


def test_the_usual_port_is_kept_for_a_loopback_of_its_own(box):
    box.change(services=(ServiceCommand("a", "sleep 99", "true", [("A", "{port} {password}")], port=5999),))
    port, *password = box.sh("echo $A").output.split()
    assert (port == "5999") == (not password) == box.backend.has_namespaces
    box.change(network=Network(forward_ports=(5999,)))
    assert box.sh("echo $A").output.split()[0] != "5999"


def test_even_a_daemon_is_none_of_the_commands_processes_and_ends_with_it(box):
    box.change(services=(ServiceCommand("daemon", f"setsid sleep {box.mark} &", "true"),))
    with box.terminal("sh", "-c", "sleep 300 & echo started; wait") as terminal:
        assert box.read_until(terminal, "\n") == "started\r\n"
        box.wait_until(box.survivors)
        own = terminal.own_processes()
        (daemon,) = box.survivors()
        assert daemon.pid not in own and len(own) == terminal.wrapper_depth + 2
    assert not psutil.pid_exists(daemon.pid)


def test_what_one_sandbox_saves_others_start_from_and_cannot_change(box):
    run = "trap 'sleep .1; echo saved >> {data}/log; exit' TERM; touch {data}/log; while :; do sleep 1 & wait; done"
    box.change(services=(ServiceCommand("store", run, "test -e {data}/log", [("LOG", "{data}/log")]),))
    box.change(services_save_to=box.state / "saved")
    assert box.sh("echo first > $LOG; exit 7").code == 7
    box.change(services_save_to=None, services_start_from=box.state / "saved")
    assert [box.sh("cat $LOG; echo more >> $LOG").output for _ in range(2)] == ["first\nsaved\n"] * 2


@pytest.mark.parametrize(
    ("run", "ready", "said"),
    [
        (r"printf 'no\033]0;x licence\n'; exit 3", "false", "exit code 3.\n  no]0;x licence\nMend it."),
        ("no-such-server", None, "no-such-server: not found"),
        ("sleep 99", "8080", "8080: not found"),
        ("true {port}", None, "exit code 0"),
    ],
)
def test_one_that_does_not_start_is_an_error_and_the_command_never_runs(box, run, ready, said):
    box.change(services=(ServiceCommand("db", run, ready, advice="Mend it."),))
    for start in (box.run, box.terminal):
        with pytest.raises(ServiceError, match='"db" did not start') as error:
            start("touch", "ran")
        assert said in str(error.value) and not (box.workspace / "ran").exists()


def test_the_wait_for_one_can_be_cancelled(box):
    box.change(services=(ServiceCommand("slow", f"sleep {box.mark}", "false"),))
    threading.Timer(0.3, (cancel := threading.Event()).set).start()
    assert box.run("true", cancel=cancel).code == 137 and not box.survivors()


def test_a_sealed_sandbox_gets_a_lock_but_no_memory_to_share(any_landlock_box):
    box = any_landlock_box
    box.change(services=(ServiceCommand("a", "sleep 99", "true"),), is_sealed=True)
    code = """if True:
        import ctypes
        libc = ctypes.CDLL(None)
        lock = libc.shmget(0x68677264, 56, 0o3600)
        print(lock, libc.shmat(lock, 0, 0) != -1, libc.shmget(0x68677264, 4096, 0o3600), libc.shmat(lock + 1, 0, 0))
        print(open("/proc/sysvipc/shm").read().count(str(0x68677264)))
    """
    lock, *rest = box.python(code).output.split()
    assert rest == ["True", "-1", "-1", "0"]
    with open("/proc/sysvipc/shm") as segments:
        assert lock not in [line.split()[1] for line in segments]
