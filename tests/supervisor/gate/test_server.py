import socket
import threading
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from hguard.supervisor.base.worker import Background
from hguard.supervisor.gate import client
from hguard.supervisor.gate import gate as server
from hguard.supervisor.gate.gate import BURST, MAX_CONNECTIONS, MAX_REQUEST_BYTES, GateServer, Reply


@pytest.fixture
def gate(tmp_path, monkeypatch):
    """In a folder too deep for a socket's address, and with a clock that stands still."""
    folder = tmp_path / ("deep" * 30)
    folder.mkdir()
    gate = SimpleNamespace(now=0.0, heard=[], reply=lambda: Reply(3, "out\0put", "errors"), folder=str(folder))
    gate.ask = lambda request: client._ask(gate.folder, request)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(server, "time", SimpleNamespace(monotonic=lambda: gate.now))

    def answer(words, payload):
        gate.heard.append((words, payload))
        return gate.reply()

    with closing(GateServer(folder, answer)):
        yield gate


def test_words_arrive_whole_and_the_answer_reaches_both_streams(gate, capfd):
    assert client.main(gate.folder, ["done", "two words\n中", "", "\udcff"]) == 3
    assert gate.heard == [(["done", "two words\n中", "", "\ufffd"], b"")]
    assert capfd.readouterr() == ("output\n", "errors\n")


def test_a_slow_answer_is_awaited_aloud(gate, capfd, monkeypatch):
    monkeypatch.setattr(client, "_PROGRESS_EVERY", 0.03)
    gate.reply = lambda: threading.Event().wait(0.3) or Reply(0, "verified")
    assert client.main(gate.folder, ["done"]) == 0
    output, errors = capfd.readouterr()
    assert output == "verified\n" and "still at work" in errors


def test_a_request_past_the_limit_is_refused_unread(gate):
    assert gate.ask(b"x" * (MAX_REQUEST_BYTES - 1) + b"\0").startswith(b"3")
    assert b"256 KB" in gate.ask(b"x" * MAX_REQUEST_BYTES + b"\0") and len(gate.heard) == 1


def test_a_storm_of_hooks_is_slowed_and_does_not_shut_out_done(gate):
    answers = [gate.ask(b"hook\0{}") for _ in range(BURST + 1)]
    assert len(gate.heard) == BURST and b"requests a second" in answers[-1]
    assert gate.ask(b"done\0").startswith(b"3")
    gate.now += 1
    assert gate.ask(b"hook\0{}").startswith(b"3")


def test_a_caller_that_never_finishes_is_dropped_and_frees_its_place(gate, monkeypatch):
    monkeypatch.setattr(server, "_TIME_LIMIT", 0.05)
    callers = [socket.socket(socket.AF_UNIX) for _ in range(MAX_CONNECTIONS + 1)]
    for caller in callers:
        caller.connect("gate.sock")
        caller.settimeout(30)
    for caller in callers:
        with caller, suppress(ConnectionResetError):
            assert caller.recv(1) == b""
    monkeypatch.setattr(server, "_TIME_LIMIT", 30)
    assert gate.heard == [] and gate.ask(b"status\0").startswith(b"3")


def test_only_so_many_are_served_at_once_and_the_rest_wait(gate):
    arrived, let_go = threading.Semaphore(0), threading.Event()

    def slow():
        arrived.release()
        let_go.wait(30)
        return Reply(0)

    gate.reply = slow
    callers = [Background(lambda: gate.ask(b"status\0")) for _ in range(MAX_CONNECTIONS + 1)]
    assert all(arrived.acquire(timeout=30) for _ in range(MAX_CONNECTIONS)) and not arrived.acquire(timeout=0.2)
    let_go.set()
    assert {caller.result() for caller in callers} == {b"0\0\0"}


def test_without_a_supervisor_the_client_says_so(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    assert client.main(str(tmp_path), ["done"]) == 1 and "does not answer" in capfd.readouterr().err
