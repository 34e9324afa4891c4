"""The released hguard, installed from this repository's history, and a way to compare what two releases print."""

import fcntl
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from support.users import CHECKOUT, PUBLIC_PYTHON

RELEASE = "f300cbc"

_ENVIRONMENT = dict(os.environ)  # as it was before any test moved HOME, and with it uv's cache


@cache
def release(commit=RELEASE):
    """A folder with the release's files in `source`, and its installation, with pytest, in `venv`."""
    archive = _archive(CHECKOUT, commit)
    shared = Path(f"/var/tmp/hguard-released-{os.geteuid()}")
    shared.mkdir(exist_ok=True)
    assert shared.lstat().st_uid == os.geteuid(), f"{shared} belongs to someone else"
    shared.chmod(0o755)
    folder = shared / commit
    with open(shared / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            _install(folder, archive)
    return folder


@contextmanager
def as_released(scratch, commit=RELEASE):
    """Within this, the scratch's `hguard` and `python3` are the release's."""
    current, path, usual = scratch.bin, scratch.env["PATH"], scratch.usual_config
    scratch.with_defaults().bin = release(commit) / "venv/bin"
    scratch.env["PATH"] = path.replace(str(current), str(scratch.bin))
    try:
        yield scratch
    finally:
        scratch.bin, scratch.env["PATH"] = current, path
        scratch.usual_config = usual
        scratch.config(scratch.own_config)


def broken_promises(old, new, where=""):
    """Each place where `new` lacks or changes something of `old`. An object may gain keys, and a list may not grow."""
    if isinstance(old, dict) and isinstance(new, dict):
        gone = [f"{where}/{key} is gone" for key in old if key not in new]
        kept = (key for key in old if key in new)
        return gone + [broken for key in kept for broken in broken_promises(old[key], new[key], f"{where}/{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = enumerate(zip(old, new, strict=True))
        return [broken for index, pair in pairs for broken in broken_promises(*pair, f"{where}/{index}")]
    is_same = old == new and isinstance(old, bool) == isinstance(new, bool)
    return [] if is_same else [f"{where} was {old!r}, and is {new!r}"]


def carries_state(event):
    """The one exception to the promises: these notes of the release have become events of their own kinds."""
    return event.get("kind") == "note" and not {"queue", "kept", "unapplied"}.isdisjoint(event.get("data", ()))


def _archive(repository, commit):
    argv = ["git", "-c", f"safe.directory={repository}", "archive", commit]
    ended = subprocess.run(argv, cwd=repository, capture_output=True)
    assert ended.returncode == 0, (
        f"This test installs the release {commit} from the history of {repository}, which does not hold it. "
        f"In a shallow clone, run: git fetch --unshallow\n{ended.stderr.decode(errors='replace')}"
    )
    return ended.stdout


def _install(folder, archive):
    (folder / "source").mkdir(parents=True)
    subprocess.run(["tar", "-x", "--no-same-owner"], cwd=folder / "source", input=archive, check=True)
    uv = str(Path(sys.executable).with_name("uv"))
    install = [uv, "pip", "install", "--python", "venv", "--link-mode=copy", "-c", "source/requirements.txt"]
    steps = [
        [uv, "venv", "--python", PUBLIC_PYTHON, "venv"],
        [*install, "./source", "pytest"],
        ["chmod", "-R", "a+rX", "."],
    ]
    for argv in steps:
        ended = subprocess.run(argv, cwd=folder, env=_ENVIRONMENT, capture_output=True, text=True, umask=0o022)
        assert ended.returncode == 0, ended.stderr
    (folder / "ready").touch()
