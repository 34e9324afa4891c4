"""What the private network costs: time added to a connection, and throughput. Also the time to launch a sandbox.

A client in the sandbox talks to a server on the host's loopback. The same client, unconfined, gives the baseline.
Last comes the key proxy: the time to the first byte of a model's stream, after a request of 100 kB.
"""

import json
import multiprocessing
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from hguard.rules.keys import Credential
from hguard.sandbox.backend import BACKENDS, choose_backend, interpreter
from hguard.sandbox.policy import Mount, Network, Policy
from hguard.sandbox.process import run
from hguard.supervisor.keys.meter import Meter
from hguard.supervisor.keys.proxy import KeyProxy, Observer
from hguard.supervisor.keys.ring import Keyring

CONNECTIONS = 1000
MEGABYTES = 1000
LAUNCHES = 20
CALLS = 300
CLIENT = r"""
import json, os, socket, statistics, sys, time
way, port, connections, megabytes = sys.argv[1], *map(int, sys.argv[2:])
proxy = int(os.environ.get("http_proxy", ":0").rpartition(":")[2])
buffer = bytearray(1 << 20)

def fetch(size):
    began, received = time.perf_counter(), 0
    with socket.create_connection(("127.0.0.1", proxy if way in ("CONNECT", "plain HTTP") else port)) as server:
        if way == "CONNECT":
            server.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n" % port)
            assert b" 200 " in server.recv(999)
        server.sendall(b"GET %s/%d HTTP/1.1\r\n\r\n" % (b"http://127.0.0.1:%d" % port * (way == "plain HTTP"), size))
        while count := server.recv_into(buffer):
            received += count
    assert size * 1_000_000 < received < size * 1_000_000 + 60
    return time.perf_counter() - began

times = sorted(fetch(0) * 1000 for _ in range(connections))
print(json.dumps([statistics.median(times), times[len(times) * 99 // 100], megabytes / fetch(megabytes)]))
"""
KEY = "sk-benchmark-0000-not-a-real-key"
MODEL_CLIENT = r"""
import http.client, json, statistics, sys, time, urllib.parse
url, key, calls = urllib.parse.urlsplit(sys.argv[1]), sys.argv[2], int(sys.argv[3])
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "word " * 20_000}]}).encode()

def call():
    began, server = time.perf_counter(), http.client.HTTPConnection(url.netloc)
    server.request("POST", url.path + "/chat/completions", body, {"Authorization": "Bearer " + key})
    reply = server.getresponse()
    assert reply.read(1) == b"d"
    first = time.perf_counter()
    assert reply.read().endswith(b"}}\n\n")
    time.sleep(0.005)
    return (first - began) * 1000

times = sorted(call() for _ in range(calls))
print(json.dumps([statistics.median(times), times[len(times) * 99 // 100]]))
"""


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        assert self.headers["Authorization"] == f"Bearer {KEY}"
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
        for event in (b'data: {"choices":[{"delta":{}}]}\n\n', b'data: {"usage":{"prompt_tokens":9}}\n\n', b""):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))


def first_bytes(names: Sequence[str]) -> None:
    model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    multiprocessing.get_context("fork").Process(target=model.serve_forever, daemon=True).start()
    url, client = f"http://127.0.0.1:{model.server_port}/v1", [str(interpreter()), "-c", MODEL_CLIENT]
    base, slowest = json.loads(subprocess.check_output([*client, url, KEY, str(CALLS)], env={}))
    print(f"{'no sandbox, first byte':28} median {base:5.2f} ms             p99 {slowest:5.2f} ms")
    meter = Meter(bool, {"m": {"input": 1, "output": 1}}, lambda *_: None)
    observer = Observer(lambda *_: None, bool, bool, print, print)
    with closing(Keyring([Credential(KEY, url)])) as ring, closing(KeyProxy(ring, meter, observer)) as proxy:
        for backend in map(choose_backend, names):
            with tempfile.TemporaryDirectory() as name:
                root, local = Path(name), ring.local_urls[url]
                argv = [*client, local, ring.placeholders[KEY], str(CALLS)]
                policy = policy_in(root, Network(endpoints=(local,), servers=((proxy.port, proxy.serve),)))
                began = time.process_time()
                run(backend, policy, argv, timeout=300, stdout=root / "out", max_output=9999)
                median, slowest = json.loads((root / "out").read_text())
                figures = f"median {median:5.2f} ms (+{median - base:4.2f} ms)  p99 {slowest:5.2f} ms"
                work = (time.process_time() - began) * 1000 / CALLS
                print(f"{f'{backend.name}, key proxy':28} {figures}  {work:.2f} ms of CPU for a whole call")


def policy_in(root: Path, network: Network) -> Policy:
    (root / "workspace").mkdir()
    return Policy(
        Mount(root / "workspace", root / "project", "write"), root / "home", root / "scratch", network=network
    )


def serve(listener: socket.socket) -> None:
    megabyte = bytes(1_000_000)
    while True:
        with listener.accept()[0] as client:
            size = int(client.recv(9999).split()[1][1:])
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            for _ in range(size):
                client.sendall(megabyte)


def main() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve, args=(listener,), daemon=True).start()
    port = listener.getsockname()[1]

    def client(way: str) -> list[str]:
        return [str(interpreter()), "-c", CLIENT, way, str(port), str(CONNECTIONS), str(MEGABYTES)]

    base, slowest, speed = json.loads(subprocess.check_output(client("direct"), env={}))
    print(f"{'no sandbox':28} median {base:5.2f} ms             p99 {slowest:5.2f} ms  {speed:5.0f} MB/s")
    for backend in map(choose_backend, sys.argv[1:] or BACKENDS):
        with tempfile.TemporaryDirectory() as name:
            root = Path(name)
            policy = policy_in(root, Network(forward_ports=(port,)))
            for way in ("CONNECT", "plain HTTP", "forwarded port"):
                run(backend, policy, client(way), timeout=300, stdout=root / "out", max_output=9999)
                median, slowest, speed = json.loads((root / "out").read_text())
                figures = (
                    f"median {median:5.2f} ms (+{median - base:4.2f} ms)  p99 {slowest:5.2f} ms  {speed:5.0f} MB/s"
                )
                print(f"{f'{backend.name}, {way}':28} {figures}")
            times = []
            for _ in range(LAUNCHES):
                began = time.perf_counter()
                assert run(backend, policy, ["true"], timeout=60, stdout=root / "out", max_output=9999).exit_code == 0
                times.append(time.perf_counter() - began)
            print(f"{f'{backend.name}, running true':28} median {statistics.median(times) * 1000:5.0f} ms")


if __name__ == "__main__":
    main()
    first_bytes(sys.argv[1:] or list(BACKENDS))
