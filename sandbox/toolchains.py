"""Finds the toolchains and package caches of this user. The paths it names need not exist."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from .interface import real_home, real_homes

# Where each lives in the home, and the variable that moves it.
_TOOLCHAINS = {
    ".pyenv": "PYENV_ROOT",
    ".nvm": "NVM_DIR",
    ".rustup": "RUSTUP_HOME",
    ".rbenv": "RBENV_ROOT",
    ".volta": "VOLTA_HOME",
    ".asdf": "ASDF_DATA_DIR",
    ".sdkman/candidates": "SDKMAN_CANDIDATES_DIR",
    ".local/share/mise": "MISE_DATA_DIR",
    ".local/share/fnm": "FNM_DIR",
    ".local/share/uv/python": "UV_PYTHON_INSTALL_DIR",
    ".local/share/uv/tools": "UV_TOOL_DIR",
    ".local/share/pipx": "PIPX_HOME",
    ".local/pipx": "",
    ".local/share/pypoetry/venv": "",
    ".local/share/gem": "",
    ".gem/ruby": "GEM_HOME",
    ".cargo/bin": "",
    "go/bin": "GOBIN",
    "sdk": "GOROOT",
    ".tool-versions": "",
    ".cache/ms-playwright": "",
}
_CACHES = {
    ".cache/pip": "PIP_CACHE_DIR",
    ".cache/uv": "UV_CACHE_DIR",
    ".cache/go-build": "GOCACHE",
    ".cache/yarn": "",
    ".yarn/berry": "",
    ".cache/node/corepack": "COREPACK_HOME",
    ".npm/_cacache": "",
    ".local/share/pnpm/store": "",
    ".cargo/registry": "",
    ".cargo/git": "",
    "go/pkg/mod": "GOMODCACHE",
    ".m2/repository": "",
    ".m2/wrapper": "",
    ".gradle/caches": "",
    ".gradle/wrapper": "",
    ".bun/install/cache": "",
    ".cache/pypoetry/virtualenvs": "",
    ".local/share/virtualenvs": "WORKON_HOME",
}
_MOVED_PARENTS = {".cache": "XDG_CACHE_HOME", ".cargo": "CARGO_HOME", "go": "GOPATH", ".npm": "npm_config_cache"}
_SHARED_IN_HOME = (".local", ".local/share", ".local/state", ".config", ".cache", "Desktop", "Documents", "Downloads")
_SHARED = {"/tmp", "/var", "/var/tmp", "/var/lib", "/run", "/dev", "/dev/shm", "/home", "/mnt", "/media", "/srv"}
_WHOLE_PREFIX_MARKS = ("pyvenv.cfg", "conda-meta", "Cellar", "shims", "pkg/tool", "jmods")

LOCATION_VARIABLES = tuple(variable for variable in _TOOLCHAINS.values() if variable)


def known() -> Iterator[Path]:
    for name, variable in _TOOLCHAINS.items():
        yield _absolute(variable) or real_home() / name
    for variable in ("JAVA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX"):
        if folder := _absolute(variable):
            yield folder


def caches() -> Iterator[tuple[Path, Path]]:
    """Where each is, and its usual place in the home, which is where tools in the sandbox look."""
    for name, variable in _CACHES.items():
        parent, _, rest = name.partition("/")
        usual = real_home() / name
        moved = _absolute(_MOVED_PARENTS.get(parent, ""))
        yield _absolute(variable) or (moved / rest if moved else usual), usual


def behind_path() -> Iterator[Path]:
    for entry in dict.fromkeys(os.environ.get("PATH", "").split(":")):
        if entry.startswith("/") and not re.match("/mnt/[a-z]/", entry):  # WSL appends the whole PATH of Windows
            yield from _around(Path(os.path.normpath(entry)))


def installation(program: Path, hops: int = 12) -> Iterator[Path]:
    """What a program needs to run: the places along its chain of links, and the same for what it starts."""
    if not hops or not os.path.isfile(program):
        return
    program = Path(os.path.abspath(program))
    if "node_modules" in program.parts:
        yield Path(*program.parts[: program.parts.index("node_modules") + 1])
    elif program.parent.name in ("bin", "sbin", "shims"):
        yield from _around(program.parent)
    else:
        yield program
    # A release is unpacked whole into a folder that is named after its version.
    yield from (folder for folder in program.resolve().parents[:2] if re.match(r"v?\d+\.\d+\.\d+", folder.name))
    for following in [link] if (link := _link_of(program)) else _started_by(program):
        yield from installation(following, hops - 1)


def is_too_wide(folder: Path) -> bool:
    """Whether it holds the user's things at large, so that being on PATH is no reason to show it."""
    name = str(folder)
    return name in _SHARED or any(
        f"{home}/".startswith(name.rstrip("/") + "/") or name.removeprefix(f"{home}/") in _SHARED_IN_HOME
        for home in real_homes()
    )


def _around(folder: Path) -> Iterator[Path]:
    """A folder of programs, and the parts of its prefix that they load."""
    yield folder
    prefix = folder.parent
    if folder.name not in ("bin", "sbin", "shims") or str(prefix) in ("/", "/usr", "/usr/local"):
        return
    if not is_too_wide(prefix) and any(os.path.exists(f"{prefix}/{mark}") for mark in _WHOLE_PREFIX_MARKS):
        yield prefix
        if os.path.exists(prefix / "pyvenv.cfg") and (base := _base_python(folder / "python")):
            yield from installation(base)
    elif prefix not in real_homes():
        yield from (prefix / name for name in ("lib", "lib64", "libexec", "include", "share"))


def _base_python(link: Path) -> Path | None:
    """The first step out of a virtualenv's own folder."""
    step: Path | None = link
    for _ in range(4):
        step = step and _link_of(step)
        if step and step.parent != link.parent:
            return None if os.path.exists(step.parent.parent / "pyvenv.cfg") else step
    return None


def _link_of(path: Path) -> Path | None:
    return Path(os.path.normpath(path.parent.resolve() / os.readlink(path))) if os.path.islink(path) else None


def _started_by(script: Path) -> Iterator[Path]:
    """Its interpreter, and for a shell wrapper the programs that its `exec` names."""
    try:
        with open(script, "rb") as file:
            first, _, rest = os.fsdecode(file.read(8192)).partition("\n")
    except OSError:
        return
    words = [word for word in first[2:].split() if word[0] != "-"] if first.startswith("#!") else []
    found = shutil.which(words[1]) if len(words) > 1 and words[0].endswith("/env") else words and words[0]
    if not found or "\0" in found:
        return
    yield Path(found)
    if os.path.basename(found) in ("sh", "bash", "dash"):
        for named in re.findall(r"""\bexec +(?:"([^"\0]+)"|'([^'\0]+)'|([^\s\0]+))""", rest):
            target = re.sub(r"^(?:~|\$HOME|\$\{HOME\})(?=/)", lambda _: str(real_home()), "".join(named))
            if target.startswith("/") and os.access(target, os.X_OK):
                yield Path(target)


def _absolute(variable: str) -> Path | None:
    value = os.environ.get(variable, "")
    return Path(os.path.normpath(value)) if value.startswith("/") else None
