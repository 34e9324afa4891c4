"""`hguard` inside the sandbox. It passes its arguments to the supervisor and prints the answer.

It is copied beside the gate's socket, and imports only what is built in, so that it starts as fast as Python does.
"""

import sys
from _socket import AF_UNIX, SHUT_WR, socket
from posix import chdir, getcwd

_LARGE_HOOK = 48 * 1024
_PROGRESS_EVERY = 60.0


def main(folder: str, arguments: list[str]) -> int:
    is_hook = arguments == ["hook"]
    if arguments[:1] == ["attach"]:
        arguments = [*arguments, f"--from={getcwd()}"]
    request = "".join(f"{word}\0" for word in arguments).encode("utf-8", "surrogateescape")
    try:
        answer = _ask(folder, request + _hook_payload() if is_hook else request)
        code, output, errors = answer.split(b"\0", 2)
    except (OSError, ValueError):
        code, output, errors = b"1", b"", b"hguard: the supervisor does not answer. Try again in a moment.\n"
    # A hook that fails must never stop the agent's tool.
    if not is_hook:
        sys.stderr.buffer.write(errors)
    sys.stdout.buffer.write(output)
    return 0 if is_hook else int(code)


def _ask(folder: str, request: bytes) -> bytes:
    chdir(folder)  # a socket's address has room for 107 bytes only
    gate = socket(AF_UNIX)
    gate.connect("gate.sock")
    answer = b""
    try:
        try:
            gate.sendall(request)
            gate.shutdown(SHUT_WR)
        except ConnectionError:  # it has refused early, and said why
            pass
        gate.settimeout(_PROGRESS_EVERY)
        while data := _receive(gate):
            answer += data
    except ConnectionResetError:
        pass
    return answer


def _receive(gate: socket) -> bytes:
    """Some shell tools give up on a command that prints nothing."""
    waited = 0.0
    while True:
        try:
            return gate.recv(65536)
        except TimeoutError:
            waited += _PROGRESS_EVERY
            sys.stderr.write(f"hguard: still at work after {waited / 60:g} min. Wait for the answer.\n")
            sys.stderr.flush()


def _hook_payload() -> bytes:
    payload = sys.stdin.buffer.read()
    if len(payload) < _LARGE_HOOK:
        return payload
    import json

    return json.dumps(_shortened(json.loads(payload), 0)).encode()


def _shortened(value: object, depth: int) -> object:
    if isinstance(value, str) and len(value) > 4000:
        from zlib import crc32

        return f"{value[:2000]}[{crc32(value.encode(errors='replace')):x}]{value[-2000:]}"
    if isinstance(value, dict):
        return {key: _shortened(item, depth + 1) for key, item in list(value.items())[:50]} if depth < 5 else {}
    if isinstance(value, list):
        return [_shortened(item, depth + 2) for item in value[:4]] if depth < 5 else []
    return value


if __name__ == "__main__":
    sys.exit(main(__file__.rpartition("/")[0] + "/..", sys.argv[1:]))
