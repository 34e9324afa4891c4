"""Running things as root, as an ordinary user, and as one who cannot make user namespaces."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
IS_ROOT = os.geteuid() == 0
ORDINARY_UID = 54321 if IS_ROOT else os.geteuid()  # it has no account, so give it a HOME
USERS = ["root", "ordinary"] if IS_ROOT else ["ordinary"]
PUBLIC_PYTHON = "/usr/bin/python3" if IS_ROOT else os.path.realpath(sys.executable)  # root's own may be in its home

if os.environ.get("CI") == "true" and not IS_ROOT:
    raise RuntimeError("In CI the tests must run as root, so that they cover both root and an ordinary user.")

# The limit is set inside a new user namespace, so it holds for this process tree and for nothing else.
_WITHOUT_USER_NAMESPACES = """
import ctypes, os, sys
pid, uid, gid = os.getpid(), os.geteuid(), os.getegid()
wait, go = os.pipe()
if not os.fork():
    os.close(go)
    if os.read(wait, 1):
        maps = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}
        for name, text in (maps if uid else {"uid_map": "0 0 65536", "gid_map": "0 0 65536"}).items():
            with open(f"/proc/{pid}/{name}", "w") as file:
                file.write(text)
    os._exit(0)
if ctypes.CDLL(None).unshare(0x10000000):
    sys.exit("cannot make a user namespace")
os.write(go, b"x")
assert os.wait()[1] == 0
with open("/proc/sys/user/max_user_namespaces", "w") as file:
    file.write("0")
os.execvp(sys.argv[1], sys.argv[1:])
"""


def as_user(user: str, argv: Sequence[str | Path]) -> list[str]:
    """The command that runs `argv` as "root", "ordinary" or "no-userns", under the same process id."""
    words = [str(word) for word in argv]
    if user == "root":
        assert IS_ROOT, "this test needs root"
        return words
    if IS_ROOT:
        setpriv = shutil.which("setpriv") or "setpriv"
        words = [setpriv, f"--reuid={ORDINARY_UID}", f"--regid={ORDINARY_UID}", "--clear-groups", *words]
    prefixes = {"ordinary": [], "no-userns": [PUBLIC_PYTHON, "-I", "-S", "-c", _WITHOUT_USER_NAMESPACES]}
    return prefixes[user] + words


def give_to(user: str, folder: Path) -> None:
    """Make a scratch folder the user's. Its parents must be open to them, which those of `tmp_path` are not."""
    if user != "root" and IS_ROOT:
        subprocess.run(["chown", "-hR", f"{ORDINARY_UID}:{ORDINARY_UID}", folder], check=True)


@cache
def ordinary_install() -> Path:
    """The bin folder of a virtualenv that anyone can read, with this checkout installed from a wheel, and pytest."""
    shared = Path(f"/var/tmp/hguard-tests-{os.geteuid()}")
    shared.mkdir(exist_ok=True)
    assert shared.lstat().st_uid == os.geteuid(), f"{shared} belongs to someone else"
    shared.chmod(0o755)
    sources = _sources()
    digest = hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:12]
    folder = shared / digest
    with open(shared / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            for old in shared.glob("*/"):
                if old == folder or old.stat().st_mtime < time.time() - 1800:
                    shutil.rmtree(old)
            _install(folder, sources)
        os.utime(folder)
    return folder / "venv" / "bin"


def _sources() -> dict[str, bytes]:
    files = [CHECKOUT / name for name in ("pyproject.toml", "README.md", "requirements.txt", "SOUL.md", ".hermes.md")]
    files += [path for package in ("rules", "sandbox", "supervisor") for path in (CHECKOUT / package).rglob("*")]
    wanted = (path for path in files if path.is_file() and "__pycache__" not in path.parts)
    return {str(path.relative_to(CHECKOUT)): path.read_bytes() for path in wanted}


def _install(folder: Path, sources: dict[str, bytes]) -> None:
    for name, content in sources.items():
        (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "source" / name).write_bytes(content)
    uv = str(Path(sys.executable).with_name("uv"))
    install = [uv, "pip", "install", "--python", "venv", "--link-mode=copy", "-c", "source/requirements.txt"]
    steps = [
        [uv, "venv", "--python", PUBLIC_PYTHON, "venv"],
        [*install, "--compile-bytecode", "./source[browser]", "pytest", "pytest-timeout"],  # its users cannot write any
        ["chmod", "-R", "a+rX", "."],
    ]
    for argv in steps:
        ended = subprocess.run(argv, cwd=folder, env=_ENVIRONMENT, capture_output=True, text=True, umask=0o022)
        assert ended.returncode == 0, ended.stderr
    (folder / "ready").touch()


_ENVIRONMENT = dict(os.environ)  # as it was before any test moved HOME, and with it uv's cache
