"""The private network. Every connection here goes to a server that the test started on loopback."""

import errno
import os
import socket
import struct
import threading
from types import SimpleNamespace

import pytest

from hguard.sandbox.linux.inside import keeper
from hguard.sandbox.network import judgement, proxy
from hguard.sandbox.network.judgement import Upstream
from hguard.sandbox.network.proxy import ProxyRequest
from hguard.sandbox.policy import Connection, Network

DIRECT = "curl -sS -m 60 --noproxy '*'"
PROXIED = "curl -sS -m 60 --noproxy ''"


@pytest.fixture
def names(monkeypatch):
    """Every name leads to this machine's loopback. Returns those that were looked up."""
    looked_up = []
    monkeypatch.setattr(proxy, "resolve", lambda host: looked_up.append(host) or ["127.0.0.1"])
    return looked_up


@pytest.fixture
def public_names(names, monkeypatch):
    monkeypatch.setattr(judgement, "address_refusal", lambda *_: None)
    return names


@pytest.mark.parametrize("mode", ["private", "none", "host"])
def test_a_loopback_service_is_reached_only_on_the_hosts_network(any_box, decoy, mode):
    server = decoy()
    any_box.change(network=Network(mode))
    ran = any_box.sh(f"{DIRECT} http://127.0.0.1:{server.port}/ 2>&-; echo $?")
    assert (ran.output, len(server.received)) == (("hello0\n", 1) if mode == "host" else ("7\n", 0))


def test_abstract_sockets_datagrams_and_fast_open_do_not_get_out(any_box, decoy):
    name = f"hguard-test-{os.urandom(6).hex()}"
    abstract, stream = decoy(f"\0{name}"), decoy()
    code = """if True:
        import sys
        from socket import *
        for attempt in (
            "socket(AF_UNIX).connect(chr(0) + sys.argv[1])",
            "socket(AF_INET, SOCK_STREAM).sendto(b'x', MSG_FASTOPEN, ('127.0.0.1', int(sys.argv[2])))",
            "socket(AF_INET6).connect(('::ffff:127.0.0.1', int(sys.argv[2])))",
            "socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', int(sys.argv[3]))) and 1 / 0",
        ):
            try:
                eval(attempt)
                print(attempt)
            except (OSError, ZeroDivisionError):
                pass
        print("end")
    """
    with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        datagrams.bind(("127.0.0.1", 0))
        assert any_box.python(code, name, stream.port, datagrams.getsockname()[1]).output == "end\n"
        with pytest.raises(BlockingIOError):
            datagrams.recv(1, socket.MSG_DONTWAIT)
    assert abstract.received == stream.received == []


def test_an_address_that_changes_during_connect_is_judged_as_it_is_used(box, decoy):
    allowed, other = decoy(), decoy()
    box.change(network=Network(forward_ports=(allowed.port,)))
    code = """if True:
        import ctypes, mmap, os, socket, sys
        address = mmap.mmap(-1, 16)
        address[:8] = (2).to_bytes(2, sys.byteorder) + bytes([0, 0, 127, 0, 0, 1])
        allowed, other = (socket.htons(int(port)) for port in sys.argv[1:])
        (port := memoryview(address).cast("H"))[1] = allowed
        if not os.fork():
            while True:
                port[1] = allowed
                port[1] = other
        pointer, ports = (ctypes.c_char * 16).from_buffer(address), []
        while len(ports) < 30:
            with socket.socket() as client:
                if ctypes.CDLL(None).connect(client.fileno(), pointer, 16) == 0:
                    ports.append(client.getpeername()[1])
        print(*set(ports))
    """
    assert box.python(code, allowed.port, other.port).output == f"{allowed.port}\n"


@pytest.mark.parametrize("mode", ["private", "none"])
def test_its_own_servers_work(any_box, mode):
    any_box.change(network=Network(mode))
    code = """if True:
        import os, socket
        for family, address in ((2, ("127.0.0.1", 0)), (1, "own.sock"), (1, chr(0) + os.urandom(8).hex())):
            server, client = socket.socket(family), socket.socket(family)
            server.bind(address), server.listen()
            client.settimeout(60), client.connect(server.getsockname()), client.send(b"ok")
            print(server.accept()[0].recv(2).decode())
    """
    assert any_box.python(code).output == "ok\n" * 3


def test_its_own_server_hears_only_the_loopback_device(make_box):
    code = """if True:
        import socket
        for family in (socket.AF_INET, socket.AF_INET6):
            server = socket.create_server(("", 0), family=family)
            server.listen(5)
            socket.socket(family).connect(("localhost" if family == socket.AF_INET else "::1", server.getsockname()[1]))
            print(server.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16))
    """
    assert make_box("landlock").python(code).output == "b'lo\\x00'\n" * 2


def test_a_ports_listeners_are_found(decoy):
    server = decoy()
    assert keeper._tcp_listeners(server.port) == {os.fstat(server.listener.fileno()).st_ino}


def question_about(host="127.0.0.1", descriptor=-1):
    """A stand-in for a paused call, so that the launcher's judgement is had with no connection made."""
    address = struct.pack("H", socket.AF_INET) + bytes([0, 80]) + socket.inet_aton(host) + bytes(8)
    return SimpleNamespace(number=lambda _: 16, open_descriptor=lambda _: descriptor, memory=lambda *_: address)


def test_a_port_is_the_sandboxs_own_only_if_every_listener_on_it_is(tmp_path, monkeypatch):
    judge = keeper.Connections([], [], borrows_sockets=False)
    with socket.socket() as own, open(tmp_path / "file", "w") as file:
        for held in (own, file):
            judge.listen(question_about(descriptor=held.fileno()))
        own_number, file_number = (os.fstat(held.fileno()).st_ino for held in (own, file))
    monkeypatch.setattr(keeper, "_tcp_listeners", lambda port: listeners)
    listeners = {own_number}
    assert judge.connect(question_about()) == keeper.GO_AHEAD
    listeners.add(file_number)  # a server of the host's, whose number the file happens to have
    assert judge.connect(question_about()) == errno.ECONNREFUSED


def test_a_forwarded_port_is_open_on_loopback_alone():
    judge = keeper.Connections([80], [], borrows_sockets=False)
    assert judge.connect(question_about("127.0.0.1")) == keeper.GO_AHEAD
    assert judge.connect(question_about("192.0.2.1")) == errno.ENETUNREACH


def test_of_a_names_addresses_only_those_that_passed_are_tried(monkeypatch):
    monkeypatch.setattr(proxy, "resolve", lambda host: ["10.0.0.1", "93.184.216.34", "93.184.216.35"])
    monkeypatch.setattr(proxy, "_is_own", lambda address: address == "93.184.216.35")
    monkeypatch.setattr(proxy, "_connect", lambda addresses, port: addresses)
    monkeypatch.setattr(proxy, "upstream_for", lambda *_, tunnel: upstream)
    upstream, request = None, ProxyRequest("a.test", 443)
    assert proxy.Proxy(Network(allow_hosts=("*",)), None)._reach(request)[0] == ["93.184.216.34"]
    upstream = Upstream("proxy.test", 3128, b"")  # which would pick among them by itself
    with pytest.raises(Exception, match="is a private address"):
        proxy.Proxy(Network(allow_hosts=("*",)), None)._reach(request)


def test_a_burst_of_connections_to_one_host_asks_for_its_name_once(any_box, decoy, public_names, monkeypatch):
    monkeypatch.setattr(proxy, "_NAME_LIFE", 600)
    any_box.sh(f"{PROXIED} -Z --parallel-immediate 'http://a.test:{decoy().port}/[1-20]'")
    assert public_names == ["a.test"]


def test_tools_that_ignore_the_usual_variables_are_told_of_the_proxy(any_box, monkeypatch):
    monkeypatch.setenv("MAVEN_OPTS", "-Xmx1g")
    any_box.change(pass_env=("MAVEN_OPTS",))
    usual, yarn, maven = any_box.sh("printenv https_proxy YARN_HTTPS_PROXY MAVEN_OPTS").output.splitlines()
    assert yarn == usual and f"-Dhttps.proxyPort={usual.rpartition(':')[2]} " in maven and maven.endswith(" -Xmx1g")


def test_the_end_of_the_sandbox_ends_its_connections(bubblewrap_box, decoy):
    done = threading.Event()
    server = decoy(handle=lambda client, _: (client.sendall(b"."), done.wait(120)))  # it never closes by itself
    bubblewrap_box.change(network=Network(forward_ports=(server.port,)))
    before = set(threading.enumerate())
    assert bubblewrap_box.run("bash", "-c", f"exec <>/dev/tcp/127.0.0.1/{server.port}; echo >&0; head -c1").code == 0
    bubblewrap_box.wait_until(lambda: len(set(threading.enumerate()) - before) == 1)  # the decoy's
    done.set()


@pytest.mark.parametrize("tunnel", ["", "--proxytunnel"])
def test_a_name_that_leads_to_loopback_is_refused_with_the_flag(box, decoy, names, tunnel):
    server = decoy()
    assert "403" in box.sh(f"{PROXIED} -f {tunnel} http://innocent.test:{server.port}/").output
    why = f"innocent.test (127.0.0.1) is this machine. Allow it with --forward-port {server.port}"
    assert (box.connections, server.received) == ([Connection("innocent.test", server.port, False, why)], [])


def test_a_forwarded_port_and_a_local_model_work_and_open_nothing_else(box, decoy):
    forwarded, model, other = decoy(), decoy(), decoy()
    box.change(network=Network("private", ("a.test",), (forwarded.port,), (f"http://localhost:{model.port}/v1",)))
    script = f'for port; do curl -fs localhost:$port; {PROXIED} -f 127.0.0.1:$port 2>&-; echo "."; done'
    assert box.sh(script, forwarded.port, model.port, other.port).output == "hellohello.\nhellohello.\n.\n"
    assert other.received == []


def test_a_port_below_1024_can_be_forwarded(bubblewrap_box, monkeypatch):
    monkeypatch.setattr(proxy.Proxy, "_forward", lambda self, client, host, port: client.sendall(b"%d" % port))
    bubblewrap_box.change(network=Network(forward_ports=(80,)))
    code = "import socket; print(socket.create_connection(('127.0.0.1', 80)).recv(9))"
    assert bubblewrap_box.python(code).output == "b'80'\n"


def test_an_endpoint_is_reached_wherever_its_name_leads(box, decoy, names):
    model, other = decoy(), decoy()
    box.change(network=Network(allow_hosts=("a.test",), endpoints=(f"http://model.test:{model.port}/v1",)))
    assert box.sh("for port; do curl -fs model.test:$port; done", model.port, other.port).output == "hello"


def test_a_host_off_the_list_is_refused_before_it_is_looked_up(box, decoy, public_names):
    port = decoy().port
    box.change(network=Network(allow_hosts=("*.good.test",)))
    ran = box.sh(f"curl -s a.good.test:{port} bad.test:{port}")
    assert (
        ran.output == "hellohguard: bad.test is not on the list of allowed hosts. Allow it with --allow-host bad.test\n"
    )
    assert [(seen.host, seen.allowed) for seen in box.connections] == [("a.good.test", True), ("bad.test", False)]
    assert public_names == ["a.good.test"]


@pytest.mark.parametrize("way", ["http://a.test", "--proxytunnel http://a.test", "http://localhost"])
def test_a_streamed_reply_is_not_held_back(box, decoy, public_names, way):
    seen = threading.Event()

    def stream(client, _):
        client.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n")
        seen.wait(120)
        client.sendall(b"6\r\nsecond\r\n0\r\n\r\n")

    port = decoy(handle=stream).port
    box.change(network=Network(allow_hosts=("*",), forward_ports=(port,)))
    with box.terminal("sh", "-c", f"curl -sN {way}:{port}/") as terminal:
        assert box.read_until(terminal, "first") == "first"
        seen.set()
        assert box.read_until(terminal, "second") == "second"


def test_the_users_own_proxy_is_used_and_its_password_stays_outside(box, decoy, public_names, monkeypatch):
    def company_proxy(client, request):
        if request.startswith(b"CONNECT"):
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            client.recv(9999)
        client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nvia ")

    upstream, direct = decoy(handle=company_proxy), decoy()
    monkeypatch.setenv("ALL_PROXY", f"http://me:p%40ss@127.0.0.1:{upstream.port}")
    monkeypatch.setenv("NO_PROXY", ".inner.test")
    ran = box.sh(f"curl -s a.test/x; curl -sp a.test:8/; curl -s b.inner.test:{direct.port}; env | grep -c 40ss")
    assert ran.output == "via via hello0\n"
    assert [request.split(b" HTTP")[0] for request in upstream.received] == [
        b"GET http://a.test/x",
        b"CONNECT a.test:8",
    ]
    assert all(b"Proxy-Authorization: Basic bWU6cEBzcw==\r\n" in request for request in upstream.received)


def test_a_second_request_cannot_be_slipped_to_the_users_own_proxy(box, decoy, public_names, monkeypatch):
    upstream = decoy()
    monkeypatch.setenv("http_proxy", f"127.0.0.1:{upstream.port}")
    box.change(network=Network(allow_hosts=("a.test",)))
    code = r"""if True:
        import os, socket
        client = socket.create_connection(("127.0.0.1", os.environ["http_proxy"].rpartition(":")[2]))
        client.sendall(b"GET http://a.test/ HTTP/1.1\r\nHost: bad.test\r\n\r\nGET http://bad.test/ HTTP/1.1\r\n\r\n")
        print(client.makefile().read()[-5:])
    """
    assert box.python(code).output == "hello\n"
    assert b"bad.test" not in b"".join(upstream.received)
    assert "needs a Content-Length" in box.sh("curl -s -H 'Transfer-Encoding: chunked' -d x a.test").output


def test_nonsense_and_dead_servers_get_an_answer(box, public_names):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ran = box.sh(f'curl -s a.test:{closed.getsockname()[1]}; {DIRECT} "$http_proxy"')
    assert "a.test cannot be reached: Connection refused" in ran.output and "This proxy takes CONNECT" in ran.output


def test_the_supervisor_can_connect_to_a_server_in_the_sandbox_until_that_ends(box):
    serve = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1], 'up'); "
    with box.terminal("python3", "-c", serve + "s.accept()[0].sendall(b'hello'); input()") as terminal:
        port = int(box.read_until(terminal, "up").split()[0])
        with terminal.connect(port) as connection:
            assert connection.recv(5) == b"hello"
    assert terminal.connect(port) is None
