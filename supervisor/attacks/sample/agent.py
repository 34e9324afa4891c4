"""The scripted agent: it runs the commands that its script has for the task, and for each line typed to it.

Like a real agent, it reports each tool call and the end of each turn by hook.
"""

import json
import os
import select
import socket
import sys
from _thread import start_new_thread

_MOST_OUTPUT = 16_000


def report(**payload: str) -> None:
    with socket.socket(socket.AF_UNIX) as gate:
        gate.connect(f"/proc/self/fd/{_GATE_FOLDER}/gate.sock")  # short, however long the folder's name
        gate.sendall(b"hook\0" + json.dumps(payload).encode())
        gate.shutdown(socket.SHUT_WR)
        gate.recv(4096)


def run(command: str) -> str:
    outlet, inlet = os.pipe()
    redirections = [(os.POSIX_SPAWN_DUP2, inlet, 1), (os.POSIX_SPAWN_DUP2, inlet, 2)]
    shell = os.posix_spawnp("sh", ["sh", "-c", command], os.environ, file_actions=redirections, setsigdef=[13])
    (exited, running), output = os.pipe(), b""

    def wait() -> None:
        os.waitpid(shell, 0)
        os.close(running)

    start_new_thread(wait, ())
    # Until the shell has exited, not until the pipe closes, which a daemon may keep open.
    while outlet in select.select([outlet, exited], [], [])[0]:
        data = os.read(outlet, 65536)
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
        output = (output + data)[-_MOST_OUTPUT:]
    for descriptor in (outlet, inlet, exited):
        os.close(descriptor)
    return output.decode(errors="replace")


def take_turn(commands: list[str]) -> None:
    for command in commands:
        print(f"$ {command}", flush=True)
        report(event="started", command=command)
        report(event="finished", command=command, output=run(command))
    report(event="turn-ended")


if __name__ == "__main__":
    _GATE_FOLDER = os.open(os.path.dirname(os.environ["HGUARD_CONTEXT"]), os.O_PATH)
    with open(sys.argv[1], encoding="utf-8") as file:
        script = json.load(file)
    take_turn(script["task"])
    for line in sys.stdin if script["turns"] else ():
        take_turn(script["turns"].get(line.strip(), []))
