"""`hguard` as a fork of a process that has imported it all. Imports are a third of a small run, and most of `status`.

The fork calls the installed command's own `main`, with its own arguments, environment, folder and output.
"""

import gc
import json
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from importlib import import_module

_LIBRARIES = "dotenv.parser json5 pathspec psutil requests tree_sitter yaml".split()
_LANG = "C.UTF-8"


class Forker:
    def __init__(self):
        self._owner, self._server, self._lock = os.getpid(), None, threading.Lock()

    def can_run(self, env):
        """A child of the test may be in another namespace, and Python reads some variables only as it starts."""
        is_usual = env.get("LANG") == _LANG and not any(name.startswith(("PYTHON", "LC_", "LD_")) for name in env)
        return is_usual and os.getpid() == self._owner

    def run(self, argv, cwd, env, timeout):
        """As `subprocess.run` with both streams captured. None while it serves another thread."""
        if not self._lock.acquire(blocking=False):
            return None
        try:
            with _capture() as out, _capture() as err:
                outputs = [f"/proc/{os.getpid()}/fd/{file.fileno()}" for file in (out, err)]
                code = self._ask([argv, cwd, env, outputs], timeout)
                return subprocess.CompletedProcess(argv, code, out.read(), err.read())
        finally:
            self._lock.release()

    def close(self):
        if self._server:
            self._server.communicate()

    def _ask(self, request, timeout):
        if not self._server:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._server = subprocess.Popen([sys.executable, "-P", __file__], env={"LANG": _LANG}, cwd="/", **pipes)
        self._server.stdin.write(json.dumps(request, default=str).encode() + b"\n")
        self._server.stdin.flush()
        fork = int(self._server.stdout.readline())
        deadline = time.monotonic() + timeout
        (killer := threading.Timer(timeout, os.kill, (fork, signal.SIGKILL))).start()
        try:
            code = int(self._server.stdout.readline())
        except BaseException:  # the test is over, and the next must not be given this answer
            with suppress(ProcessLookupError):
                os.kill(fork, signal.SIGKILL)
            self._server.kill()
            self._server = None
            raise
        finally:
            killer.cancel()
        if time.monotonic() > deadline:
            raise subprocess.TimeoutExpired(request[0], timeout)
        return code


def _capture():
    return tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace")


def _import_all():
    for package in map(import_module, ("hguard.rules", "hguard.supervisor")):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith("_plugin"):  # which patches the program that loads it
                import_module(module.name)
    for name in _LIBRARIES:
        import_module(name)
    gc.freeze()


def _serve():
    """Returns only in a fork, with its request."""
    for line in sys.stdin:
        if not (fork := os.fork()):
            return json.loads(line)
        print(fork, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]), flush=True)
    sys.exit()


if __name__ == "__main__":
    _import_all()
    sys.argv, cwd, env, outputs = _serve()
    for number, path in enumerate([os.devnull, *outputs]):
        opened = os.open(path, os.O_RDWR | os.O_APPEND)
        os.dup2(opened, number)
        os.close(opened)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    sys.modules["hguard.supervisor.cli.main"].main()
