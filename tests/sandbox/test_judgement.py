"""The proxy's decisions, as pure functions. Nothing here opens a socket."""

import random
import shlex

import pytest

from hguard.sandbox.network.judgement import address_refusal, host_refusal, kind_of, local_endpoints, upstream_for
from hguard.sandbox.network.proxy import closing_reply, parse_request
from hguard.sandbox.policy import Network

KINDS = {
    "public": "93.184.216.34 172.32.0.1 100.128.0.1 2606:4700::1 64:ff9b::5db8:d822 ::ffff:93.184.216.34",
    "loopback": "127.0.0.1 127.9.9.9 0.0.0.0 ::1 :: ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::",
    "private": "10.0.0.1 172.31.255.255 192.168.1.1 100.64.0.1 fd12::1 ::ffff:10.0.0.1 2002:c0a8:101::",
    "link-local": "169.254.169.254 fe80::1%eth0 fd00:ec2::254 100.100.100.200 168.63.129.16 ::ffff:169.254.0.1",
    "reserved": "224.0.0.1 255.255.255.255 0.1.2.3 ff02::1 ::7f00:1 2001::1 192.0.0.192",
    "stand-in": "198.18.0.7 203.0.113.5",
}
ADDRESSES = [(address, kind) for kind, addresses in KINDS.items() for address in addresses.split()]


@pytest.mark.parametrize(("address", "kind"), ADDRESSES)
def test_an_address_is_refused_unless_public_and_the_named_flags_allow_it(address, kind):
    assert kind_of(address) == kind
    why = address_refusal(Network(), "name.test", 8080, address)
    assert (why is None) == (kind in ("public", "stand-in"))
    assert (address_refusal(Network(allow_hosts=("*",)), "name.test", 8080, address) is None) == (why is None)
    if why:
        words = shlex.split(why.partition("Allow it with ")[2])
        flags = list(zip(words[::2], words[1::2], strict=True))
        hosts = tuple(value for flag, value in flags if flag == "--allow-host")
        network = Network("private", hosts, tuple(int(value) for flag, value in flags if flag == "--forward-port"))
        assert address_refusal(network, "name.test", 8080, address) is None
        assert network.has_registries and host_refusal(network, "other.test", 443)
        assert host_refusal(network, "name.test", 8080) is None or kind == "loopback"


def test_a_listed_name_cannot_lead_to_this_machine_or_to_metadata():
    network = Network(allow_hosts=("mirror.test",))
    assert address_refusal(network, "mirror.test", 80, "10.0.0.1") is None
    assert address_refusal(network, "mirror.test", 80, "127.0.0.1")
    assert address_refusal(network, "mirror.test", 80, "169.254.169.254")
    assert address_refusal(network, "mirror.test", 80, "93.184.216.34", own=["93.184.216.34"])


def test_a_stand_in_address_is_reached_only_by_name():
    assert address_refusal(Network(), "198.18.0.7", 80, "198.18.0.7")
    assert address_refusal(Network(), "3323068423", 80, "198.18.0.7")


@pytest.mark.parametrize(
    ("entry", "host", "allowed"),
    [
        ("Example.org.", "example.org", True),
        ("example.org", "example.org.evil.test", False),
        ("example.org", "a.example.org", False),
        ("*.example.org", "a.b.example.org", True),
        ("*.example.org", "badexample.org", False),
        ("*.example.org", "example.org", False),
        ("example.org:443", "example.org", True),
        ("*.example.org:22", "a.example.org", False),
        ("[2606:4700::1]:443", "2606:4700::1", True),
    ],
)
def test_the_host_list(entry, host, allowed):
    assert (host_refusal(Network(allow_hosts=(entry,)), host, 443) is None) == allowed


def test_local_endpoints():
    urls = ("http://localhost/v1", "0.0.0.0:11434", "https://[::1]", "http://127.0.0.2:5", "https://a.test", "http://[")
    expected = [("127.0.0.1", 80), ("127.0.0.1", 11434), ("127.0.0.1", 443), ("127.0.0.2", 5)]
    assert local_endpoints(Network(endpoints=urls)) == expected


def test_a_request_goes_on_to_the_host_that_was_judged():
    request = parse_request(b"PUT http://good.test@Bad.test:81?q HTTP/1.1\r\nHost: x\r\nProxy-Connection: y\r\nA: b")
    assert (request.host, request.port) == ("bad.test", 81)
    assert request.head() == b"PUT /?q HTTP/1.1\r\nHost: Bad.test:81\r\nA: b\r\nConnection: close\r\n\r\n"
    assert (
        closing_reply(b"HTTP/1.1 200 OK\r\nConnection: keep-alive") == b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"
    )


@pytest.mark.parametrize(
    ("head", "sent"),
    [
        (b"GET http://a HTTP/1.0", b"GET / HTTP/1.0\r\nHost: a\r\nConnection: close"),
        ("GET http://a/?é HTTP/1.1".encode(), b"GET /?%C3%A9 HTTP/1.1\r\nHost: a\r\nConnection: close"),
        (b"GET http://a/ HTTP/1.1\r\nA: b\r\n c", b"GET / HTTP/1.1\r\nHost: a\r\nA: b c\r\nConnection: close"),
        (b"GET http://a HTTP/1.1\r\nUpgrade: ws", b"GET / HTTP/1.1\r\nHost: a\r\nUpgrade: ws\r\nConnection: upgrade"),
    ],
)
def test_what_honest_clients_send_goes_on(head, sent):
    assert parse_request(head).head() == sent + b"\r\n\r\n"


@pytest.mark.parametrize(
    "headers",
    [
        b"Content-Length: 1\r\nContent-Length: 9",
        b"Content-Length : 9",
        b"Content-Length: -1",
        b"A: b\rC: d",
        b"A: b\n\nC",
    ],
)
def test_a_request_that_two_servers_could_read_differently_is_refused(headers):
    with pytest.raises(ValueError, match="well-formed"):
        parse_request(b"POST http://a.test/ HTTP/1.1\r\n" + headers)


def test_a_mangled_request_is_refused_or_names_a_plain_host():
    chance, parsed = random.Random(7), 0
    for _ in range(5000):
        head = bytearray(chance.choice([b"CONNECT a.test:443 HTTP/1.1\r\nA: b", b"GET http://[::1]:8/p HTTP/1.0"]))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(head))
            head[at : at + chance.randint(0, 2)] = bytes([chance.choice(b"\0\x1b\r\n @:/[]%9a.\xff")])
        try:
            request = parse_request(bytes(head))
        except ValueError:
            continue
        parsed += 1
        assert set(request.host) <= set("abcdefghijklmnopqrstuvwxyz0123456789.:-_") and 0 < request.port < 65536
    assert parsed > 100


def test_which_requests_go_through_the_users_own_proxy():
    variables = {"HTTPS_PROXY": "proxy.test:3128", "no_proxy": "inner.test, 10.0.0.0/8"}
    assert upstream_for(variables, "a.test", 443, tunnel=True) == ("proxy.test", 3128, b"")
    assert upstream_for(variables, "a.test", 80, tunnel=False) is None
    for host in ("inner.test", "a.inner.test", "10.1.1.1", "localhost"):
        assert upstream_for(variables, host, 443, tunnel=True) is None
    with pytest.raises(ValueError, match=r"^ALL_PROXY is not an http:// proxy[^@]*$"):
        upstream_for({"all_proxy": "socks5://me:secret@proxy.test"}, "a.test", 443, tunnel=True)
