"""The real agent programs, at the versions in pins/, installed once into .tools/.

Run this file to install them all ahead of the tests.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hguard.supervisor.base.files import locked

NAMES = ("hermes", "claude", "codex", "opencode", "gemini")
LOGIN_FILES = {
    "hermes": ".hermes/auth.json",
    "claude": ".claude/.credentials.json",
    "codex": ".codex/auth.json",
    "opencode": ".local/share/opencode/auth.json",
    "gemini": ".gemini/oauth_creds.json",
}
PINS = Path(__file__).with_name("pins")
TOOLS = Path(__file__).resolve().parents[2] / ".tools"
_ENVIRONMENT = dict(os.environ)  # as it was before any test moved HOME, and with it the installers' settings


def bin_folder(name: str) -> Path:
    """A folder for PATH that holds this agent's program and nothing else. Installs it if need be."""
    pins = PINS / f"{name}.txt"
    folder = (TOOLS / name).resolve()  # checkouts may share it through a link
    stamp = folder / "installed"
    wanted = hashlib.sha256(pins.read_bytes() + str(folder).encode()).hexdigest()
    with locked(TOOLS / f"{name}.lock"):
        if not (stamp.exists() and stamp.read_text() == wanted and (folder / "bin" / name).exists()):
            shutil.rmtree(folder, ignore_errors=True)
            (folder / "bin").mkdir(parents=True)
            programs = _install_with_uv(pins, folder) if name == "hermes" else _install_with_npm(pins, folder)
            (folder / "bin" / name).symlink_to(programs / name)
            stamp.write_text(wanted)
    return folder / "bin"


def search_path(name: str) -> str:
    """A PATH with this agent and the system's programs. Node may be in the user's home, so its folder is added."""
    node = shutil.which("node")
    return ":".join(
        dict.fromkeys([str(bin_folder(name)), "/usr/bin", "/bin", *([str(Path(node).parent)] if node else [])])
    )


def _install_with_uv(pins: Path, folder: Path) -> Path:
    uv = [sys.executable, "-m", "uv", "--quiet"]
    venv = folder / "venv"
    _run(*uv, "venv", "--python", sys.executable, venv)
    # The installation is read-only in the sandbox, so bytecode that is not compiled now is compiled at every start.
    _run(*uv, "pip", "install", "--python", venv, "--compile-bytecode", "--no-deps", "--requirement", pins)
    return venv / "bin"


def _install_with_npm(pins: Path, folder: Path) -> Path:
    _run("npm", "install", "--prefix", folder, "--no-audit", "--no-fund", "--save-exact", *pins.read_text().split())
    return folder / "node_modules" / ".bin"


def _run(*command: str | Path) -> None:
    result = subprocess.run(command, env=_ENVIRONMENT, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")


if __name__ == "__main__":
    with ThreadPoolExecutor(len(NAMES)) as pool:
        print(*pool.map(bin_folder, sys.argv[1:] or NAMES), sep="\n")
