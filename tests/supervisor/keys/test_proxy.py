"""The key proxy, between a real HTTP client and a provider on loopback."""

import gzip
import http.client
import json
import socket
import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from hguard.rules.events import Usage
from hguard.rules.keys import Credential
from hguard.supervisor.keys.meter import Meter
from hguard.supervisor.keys.proxy import KeyProxy, Observer
from hguard.supervisor.keys.ring import Keyring, Route, outgoing, returned
from support.providers import certificate, company_proxy, has_hung_up, provider
from support.scratch import wait_for

KEY, OTHER_KEY = "sk-decoy-1234567890/abcdef+xyz", "other-decoy-0987654321"
OK, STREAM = b"HTTP/1.1 200 OK\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"
USED = b'data: {"model":"m","usage":{"prompt_tokens":70,"completion_tokens":30}}\n\n'
CHAT = "/v1/chat/completions"


@pytest.fixture
def start(monkeypatch):
    """Starts a provider with this reply, and the proxy before it."""
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)

    def start(reply, url=None, more=(), most_tokens=None, closed=None):
        one = SimpleNamespace(events=[], waits=[], limits=[], server=stack.enter_context(provider(reply)))
        url = url or f"{one.server.url}/v1"
        one.ring = stack.enter_context(closing(Keyring([Credential(KEY, url), *more])))
        one.placeholder, local = one.ring.placeholders[KEY], urlsplit(one.ring.local_urls[url])
        one.spent = lambda: sum(event.tokens for event in one.events if isinstance(event, Usage))

        def budget(tokens, cost):
            return "all is spent" if most_tokens and one.spent() + tokens >= most_tokens else None

        def ask(path=CHAT, method="POST", body=b"{}", prefix=None, **headers):
            client = stack.enter_context(closing(http.client.HTTPConnection(local.netloc, timeout=20)))
            headers = headers or {"Authorization": f"Bearer {one.placeholder}"}
            client.request(method, (prefix or one.ring.routes[0].prefix) + path, body, headers)
            return client.getresponse()

        meter = Meter(one.events.append, {"m": {"input": 1, "output": 1}}, budget)
        observer = Observer(
            lambda *_: closed, one.waits.append, bool, lambda *told: one.limits.append(told), errors.append
        )
        one.ask, one.proxy = ask, stack.enter_context(closing(KeyProxy(one.ring, meter, observer)))
        return one

    errors = []
    with ExitStack() as stack:
        yield start
    assert not errors


@pytest.mark.parametrize(
    ("path", "header", "scheme"),
    [
        (CHAT, "Authorization", "Bearer "),
        ("/v1/responses", "Authorization", "Bearer "),
        ("/v1/messages?beta=true", "x-api-key", ""),
        ("/v1/messages", "Authorization", "ApiKey  "),
        ("/v1/messages", "Proxy-Authorization", "Bearer "),  # as Google's Identity-Aware Proxy takes it
        ("/v1/models/google/gemini-2.5-pro:generateContent", "x-goog-api-key", ""),
        ("/v1/alpha/search", "Authorization", "Bearer "),
        ("/v1/messages/count_tokens", "x-api-key", ""),
        ("/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse", "x-goog-api-key", ""),
        ("/openai/deployments/mine/chat/completions?api-version=1", "api-key", ""),
    ],
)
def test_the_key_takes_the_placeholders_place_in_a_model_call(start, path, header, scheme):
    one = start(lambda _: [OK, b"answer"])
    body = b"x" * 300_000
    assert one.ask(path, body=body, **{header: scheme + one.placeholder, "X-Beta": one.placeholder}).read() == b"answer"
    [request] = one.server.requests
    assert (request.path, request.body, request.headers[header]) == (path, body, scheme + KEY)
    assert request.headers["X-Beta"] == one.placeholder
    assert request.headers["Host"] == urlsplit(one.server.url).netloc


def test_an_endpoint_may_be_the_whole_address_of_the_call():
    route = Route("https://gateway.test", "/team/v1/chat/completions", KEY, "placeholder")
    request = outgoing([route], "POST", route.prefix + route.base, [("x-api-key", "placeholder")])
    assert (request.kind, request.headers[0]) == ("chat", ("x-api-key", KEY))


def test_a_key_in_the_query_and_a_body_in_chunks(start):
    one = start(lambda _: [OK])
    one.ask(f"/v1/models/m:generateContent?key={one.placeholder}", body=iter([b"a", b"b"]), Accept="*/*").read()
    [request] = one.server.requests
    assert (request.path.split("?")[1], request.body) == ("key=sk-decoy-1234567890%2Fabcdef%2Bxyz", b"ab")


@pytest.mark.parametrize(
    "line",
    [
        "POST /v1/files",
        "POST /v1/organizations/api_keys",
        "POST /v1/messages/batches",
        "GET /v1/responses",
        "DELETE /v1/models/mine",
        "POST /v1/keys/../chat/completions",
        "POST /v1/keys%3F/chat/completions",
        "POST /v1/keys#/chat/completions",
        "POST /other/v1/chat/completions",
        "GET /v1/models/..",
        "POST /v1/models/a/../../keys/b:generateContent",
    ],
)
def test_the_key_goes_to_no_other_path(start, line):
    one = start(lambda _: [OK])
    reply = one.ask(*reversed(line.split()))
    assert (reply.status, one.server.requests) == (403, [])
    assert "only to model calls" in json.load(reply)["error"]["message"]


def test_the_key_goes_to_no_other_endpoint_and_to_nobody_without_the_placeholder(start):
    with provider(lambda _: [OK]) as other:
        one = start(lambda _: [OK], more=[Credential(OTHER_KEY, other.url)])
        one.ask(prefix=one.ring.routes[1].prefix).read()
        one.ask(Authorization="Bearer its-own").read()
        one.ask(Authorization=f"Bearer x{one.placeholder}", Range="bytes=0-9", Forwarded="host=elsewhere").read()
        assert one.ask(prefix="/elsewhere").status == 404
    sent = [request.headers["Authorization"] for request in (*other.requests, *one.server.requests)]
    assert sent == [f"Bearer {one.placeholder}", "Bearer its-own", f"Bearer x{one.placeholder}"]
    assert not {"range", "forwarded"} & set(one.server.requests[1].headers)


def test_a_redirect_is_handed_back_and_not_followed(start):
    with provider(lambda _: [OK]) as other:
        one = start(lambda _: [f"HTTP/1.1 307 Moved\r\nLocation: {other.url}/?k={KEY}\r\n\r\n".encode()])
        reply = one.ask()
    assert (reply.status, reply.headers["Location"], other.requests) == (307, f"{other.url}/?k=***", [])


def test_a_host_that_is_closed_to_the_agent_stays_closed(start):
    one = start(lambda _: [OK], closed="it is not on the list")
    assert (one.ask().status, one.server.requests) == (403, [])


def test_an_echo_of_the_key_is_masked_in_the_head_and_across_pieces(start):
    heard = threading.Event()

    def reply(_):
        yield f"HTTP/1.1 401 Bad {KEY}\r\nX-Echo: {KEY}\r\n\r\nnot valid: {KEY[:9]}".encode()
        heard.wait(10)
        yield f"{KEY[9:]}. sk-".encode()

    answer = start(reply).ask()
    assert answer.read1() == b"not valid: "
    heard.set()
    assert (answer.status, answer.reason, answer.headers["X-Echo"]) == (401, "Bad ***", "***")
    assert answer.read() == b"***. sk-"


def test_headers_with_spare_blanks_or_a_second_line_pass(start):
    head = b"HTTP/1.1 200 OK\r\nX-A: one \t\r\nX-B: one\r\n two\r\nX-C:\r\nContent-Encoding: GZIP\r\n\r\n"
    reply = start(lambda _: [head, *(bytes([byte]) for byte in gzip.compress(USED))]).ask()
    assert ([reply.headers[f"X-{name}"] for name in "ABC"], reply.read()) == (["one", "one two", ""], USED)
    assert returned([("X-B", "one\r\n two \t")]) == [("X-B", "one two")]  # as some versions of urllib3 give it


def test_a_compressed_reply_is_searched_and_metered_and_an_unreadable_one_is_withheld(start):
    body = json.dumps({"model": "m", "echo": KEY, "usage": {"prompt_tokens": 7}}).encode()
    one = start(lambda asked: [b"HTTP/1.1 200 OK\r\nContent-Encoding: %b\r\n\r\n" % asked.body, gzip.compress(body)])
    reply = one.ask(body=b"gzip")
    assert (json.load(reply)["echo"], reply.headers["Content-Encoding"]) == ("***", None)
    wait_for(lambda: one.spent() == 7, "the tokens")
    assert one.ask(body=b"rot13").status == 502


def test_a_stream_passes_piece_by_piece_and_the_watcher_knows_of_the_call(start):
    heard = threading.Event()

    def reply(_):
        yield STREAM + b"data: first\n\n"
        heard.wait(10)
        yield USED

    one = start(reply)
    answer = one.ask()
    assert (answer.read1(), one.waits) == (b"data: first\n\n", [True])
    heard.set()
    assert (answer.read(), one.waits) == (USED, [True, False])
    wait_for(lambda: one.events == [Usage(100, 0.0001)], "the tokens")


def test_a_rate_limit_passes_unchanged_and_is_told(start):
    head = b"HTTP/1.1 429 Slow Down\r\nRetry-After: 7200\r\nanthropic-ratelimit-unified-status: rejected\r\n\r\n"
    one = start(lambda _: [head, b'{"error": "limit"}'])
    reply = one.ask()
    assert (reply.status, reply.reason, reply.read()) == (429, "Slow Down", b'{"error": "limit"}')
    assert (reply.headers["Retry-After"], reply.headers["anthropic-ratelimit-unified-status"]) == ("7200", "rejected")
    told = {"retry-after": "7200", "anthropic-ratelimit-unified-status": "rejected"}
    assert (one.limits, one.events, len(one.server.requests)) == ([(429, told, '{"error": "limit"}')], [], 1)


def test_a_stream_that_breaks_off_does_not_pass_for_a_whole_one(start):
    one = start(lambda _: [b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"])
    with pytest.raises(http.client.IncompleteRead):
        one.ask().read()


def test_hanging_up_stops_the_provider_and_does_not_make_the_call_free(start):
    stopped = []

    def reply(request):
        yield STREAM + b'data: {"model":"m","choices":[{"delta":{"content":"a"}}]}\n\n' * 5
        stopped.append(has_hung_up(request.socket))

    one = start(reply)
    with one.ask(body=b"word " * 80) as answer:
        answer.read1()
    wait_for(lambda: stopped and one.spent(), "the end")
    assert (stopped, one.spent(), one.waits) == ([True], 105, [True, False])
    assert "estimated" in one.events[0].text


def test_the_next_call_is_refused_once_the_budget_is_spent_even_before_the_last_has_ended(start):
    def reply(request):
        yield STREAM + USED
        has_hung_up(request.socket)

    one = start(reply, most_tokens=200)
    assert [answer.read1() for answer in (one.ask(), one.ask())] == [USED, USED]
    refusal = one.ask()
    assert (refusal.status, len(one.server.requests)) == (400, 2)
    assert "all is spent" in json.load(refusal)["error"]["message"]
    one.proxy.close()
    assert one.spent() == 200


def test_the_placeholder_dies_with_the_proxy(start):
    first = start(lambda _: [OK])
    first.proxy.close()
    with pytest.raises(ConnectionRefusedError):
        first.ask()
    second = start(lambda _: [OK], url=f"{first.server.url}/v1")
    second.ask(Authorization=first.placeholder).read()
    assert [request.headers["Authorization"] for request in first.server.requests] == [first.placeholder]


def test_bad_input_and_a_provider_that_is_down(start):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        one = start(lambda _: [OK], url=f"http://127.0.0.1:{unused.getsockname()[1]}")
        for garbage in (b"", b"\0\xff\r\n\r\n", b"POST / HTTP/1.1\r\nContent-Length: x\r\n\r\n"):
            with socket.create_connection(one.ring.listener.getsockname()) as client:
                client.sendall(garbage)
        reply = one.ask(body=b"x" * 3_000_000)
    assert reply.status == 502 and "cannot be reached" in json.load(reply)["error"]["message"]


@pytest.mark.parametrize("bundle", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", None])
def test_it_goes_out_through_the_users_proxy_and_trusts_only_their_authorities(start, monkeypatch, tmp_path, bundle):
    authority, context = certificate(tmp_path, "model.test")
    with provider(lambda _: [OK, b"answer"]) as behind, company_proxy(context, behind) as company:
        monkeypatch.setenv("HTTPS_PROXY", company.url.replace("//", "//me:pass@"))
        if bundle:
            monkeypatch.setenv(bundle, str(authority))
        body = start(None, url="https://model.test/v1").ask().read()
    [tunnel] = company.requests
    assert (tunnel.path, tunnel.headers["Proxy-Authorization"]) == ("model.test:443", "Basic bWU6cGFzcw==")
    assert [request.headers["Authorization"] for request in behind.requests] == [f"Bearer {KEY}"] * bool(bundle)
    assert body == b"answer" if bundle else b"CERTIFICATE_VERIFY_FAILED" in body
