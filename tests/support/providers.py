"""A provider on loopback whose replies a test writes byte by byte, and a company's proxy in front of one."""

import select
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from types import SimpleNamespace


@contextmanager
def serving(handler):
    with ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads, server.block_on_close = True, False
        server.url, server.requests = f"http://127.0.0.1:{server.server_address[1]}", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def provider(reply):
    """`reply` is given the request, and yields the pieces to send."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16)):
                body += self.rfile.read(size + 2)[:-2]
            request = SimpleNamespace(path=self.path, headers=self.headers, body=body, socket=self.connection)
            request.method = self.command
            self.server.requests.append(request)
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with suppress(OSError):
                for piece in reply(request):
                    self.wfile.write(piece)

        do_GET = do_DELETE = do_POST

    return serving(Handler)


def certificate(folder, *hosts):
    """Signed by a new authority. Returns that authority's file, and the server's context."""
    folder.mkdir(exist_ok=True)
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = ",".join(f"DNS:{host}" for host in hosts)
    for line in (
        f"{new} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"{new} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key "
        f"-addext subjectAltName={names} -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(line.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    return folder / "ca.pem", context


def company_proxy(context, behind, by_host=()):
    """It answers every CONNECT itself, with the loopback server `behind`, so nothing goes to the host that is named."""

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers))
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.close_connection = True
            with suppress(OSError), context.wrap_socket(self.connection, server_side=True) as inner:
                dict(by_host).get(self.path.partition(":")[0], behind).finish_request(inner, self.client_address)
                inner.unwrap()

    return serving(Handler)


def has_hung_up(connection, limit=10):
    return bool(select.select([connection], [], [], limit)[0]) and not connection.recv(1)
