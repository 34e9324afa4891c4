"""What a confined process gets of this user's: toolchains, caches, an allow-list of variables, and a git identity."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from .files import read_inside, write_inside
from .policy import Backend, Policy, real_home, real_homes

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
_FOR_PROGRAMS = ("bin", "sbin", "shims")
_WHOLE_PREFIX_MARKS = ("pyvenv.cfg", "conda-meta", "Cellar", "shims", "pkg/tool", "jmods")


def toolchains() -> Iterator[Path]:
    """These paths, like the others named here, need not exist."""
    for name, variable in _TOOLCHAINS.items():
        yield _absolute(variable) or real_home() / name
    yield from filter(None, map(_absolute, ("JAVA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX")))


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
            yield from _around(folder := Path(os.path.normpath(entry)))
            yield from installation(*_python_of(folder))


def installation(*programs: Path) -> Iterator[Path]:
    """What a program needs to run: the places along its chain of links, and the same for what it starts."""
    pending = list(programs)
    for program in (Path(os.path.abspath(one)) for one in pending if os.path.isfile(one)):
        if "node_modules" in program.parts:
            yield Path(*program.parts[: program.parts.index("node_modules") + 1])
        else:
            yield from _around(program.parent) if program.parent.name in _FOR_PROGRAMS else [program]
        # A release is unpacked whole into a folder that is named after its version.
        yield from (folder for folder in program.resolve().parents[:2] if re.match(r"v?\d+\.\d+\.\d+", folder.name))
        pending += [one for one in (*_led_to(program), *_python_of(program.parent)) if one not in pending]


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
    if folder.name not in _FOR_PROGRAMS or str(prefix) in ("/", "/usr", "/usr/local"):
        return
    if not is_too_wide(prefix) and any(os.path.exists(f"{prefix}/{mark}") for mark in _WHOLE_PREFIX_MARKS):
        yield prefix
    elif prefix not in real_homes():
        yield from (prefix / name for name in ("lib", "lib64", "libexec", "include", "share"))


def _python_of(folder: Path) -> list[Path]:
    return [folder / "python"] if os.path.exists(folder.parent / "pyvenv.cfg") else []


def _led_to(program: Path) -> Iterator[Path]:
    """A link's target. A script's interpreter, and for a shell wrapper the programs that its `exec` names."""
    if program.is_symlink():
        yield Path(os.path.normpath(program.parent.resolve() / os.readlink(program)))
        return
    try:
        with open(program, "rb") as file:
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


_PLAIN = """
LANG LANGUAGE TZ TERM COLORTERM NO_COLOR FORCE_COLOR USER LOGNAME SHELL CI LD_LIBRARY_PATH PKG_CONFIG_PATH CC CXX
VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV JAVA_HOME PYENV_VERSION RBENV_VERSION RUSTUP_TOOLCHAIN GOTOOLCHAIN GOFLAGS
PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE PYTHONUTF8 PYTHONIOENCODING PIP_DISABLE_PIP_VERSION_CHECK PIP_DEFAULT_TIMEOUT
UV_PYTHON UV_NATIVE_TLS UV_SYSTEM_CERTS UV_OFFLINE GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME
GIT_COMMITTER_EMAIL LC_ALL LC_CTYPE LC_COLLATE LC_MESSAGES LC_MONETARY LC_NUMERIC LC_TIME
"""
CERTIFICATES = """
SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO PIP_CERT
CARGO_HTTP_CAINFO AWS_CA_BUNDLE NIX_SSL_CERT_FILE NPM_CONFIG_CAFILE npm_config_cafile
""".split()
_INDEXES = """
PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_FIND_LINKS PIP_TRUSTED_HOST PIP_NO_INDEX UV_INDEX UV_INDEX_URL UV_DEFAULT_INDEX
UV_EXTRA_INDEX_URL UV_FIND_LINKS NPM_CONFIG_REGISTRY npm_config_registry COREPACK_NPM_REGISTRY GOPROXY GOSUMDB
GONOSUMDB GOPRIVATE RUSTUP_DIST_SERVER
""".split()
URL = r"https?://[^\s,|\"'`()<>\\]+"
_ALLOWED = {*_PLAIN.split(), *CERTIFICATES, *filter(None, _TOOLCHAINS.values())}
_NEVER = ("HGUARD_", "XDG_")  # alert addresses, and the way to the record


def allowed_variables(host: Mapping[str, str], patterns: Sequence[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in host.items()
        if not name.startswith(_NEVER)
        and (
            name in _ALLOWED
            or (name in _INDEXES and "@" not in value and "?" not in value)  # either may carry a password
            or any(fnmatchcase(name, pattern) for pattern in patterns)
        )
    }


def launcher_environment() -> dict[str, str]:
    """Some builds of Python cannot start without this."""
    return {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}


def named_indexes() -> list[str]:
    return [url for name in _INDEXES for url in re.findall(URL, os.environ.get(name, ""))]


def lent_by_variables() -> Iterator[Path]:
    """The user's CA bundles and folders of wheels."""
    return filter(None, map(_absolute, (*CERTIFICATES, "PIP_FIND_LINKS", "UV_FIND_LINKS")))


def prepare_environment(backend: Backend, policy: Policy, tmp: Path, network: Mapping[str, str]) -> dict[str, str]:
    workspace = backend.seen_at(policy.workspace)

    def in_workspace(paths: str) -> str:
        return re.sub(rf"(?<![^:]){re.escape(str(policy.workspace.target))}(?![^/:])", lambda _: str(workspace), paths)

    variables = {name: in_workspace(value) for name, value in allowed_variables(os.environ, policy.pass_env).items()}
    home = backend.home_at(policy.home)
    variables["UV_TOOL_DIR"] = f"{home}/.local/share/uv/own-tools"  # the user's is read-only, and even uvx writes there
    if os.geteuid() == 0:  # tar would restore owners, which root cannot do here, and fail
        variables.setdefault("TAR_OPTIONS", "--no-same-owner")
    if not backend.keeps_paths:  # /tmp and the real home are closed; these two do not heed TMPDIR, nor Java HOME
        java = f'{variables.get("JAVA_TOOL_OPTIONS", "")} -Djava.io.tmpdir="{tmp}" -Duser.home="{home}"'
        variables |= {"TMUX_TMPDIR": str(tmp), "JAVA_TOOL_OPTIONS": java.strip()}
    joined = {name: f"{network[name]} {variables[name]}" for name in network if "_OPTS" in name and name in variables}
    variables |= {"HOME": str(home), "TMPDIR": str(tmp), **network, **joined, **policy.env}
    host_path = in_workspace(os.environ.get("PATH", "") + ":/usr/local/bin:/usr/bin:/bin")
    folders = [folder for folder in policy.env.get("PATH", host_path).split(":") if folder.startswith("/")]
    variables["PATH"] = ":".join(dict.fromkeys([*map(str, policy.path_first), *folders]))
    variables["PWD"] = str(workspace / policy.subfolder)
    # A login shell runs /etc/profile, which sets PATH anew, and then one of these.
    profile = os.fsencode(f"export PATH={shlex.quote(variables['PATH'])}\n")
    for name in (".profile", ".zprofile"):
        if read_inside(policy.home, name, len(profile)) != profile:
            write_inside(policy.home, name, profile)
    if read_inside(policy.home, ".gitconfig", 1 << 20) is None:
        project = policy.workspace.target
        is_users = project != policy.workspace.source and project.is_dir()
        write_inside(policy.home, ".gitconfig", _git_identity(project if is_users else Path("/"), real_home()))
    return variables


@lru_cache(maxsize=1)
def _git_identity(project: Path, home: Path) -> bytes:
    """The name and address that the user commits under in this project, and nothing else of their settings."""
    identity = {"name": "hguard agent", "email": "agent@hguard.invalid"}
    with suppress(OSError):
        argv = ["git", "config", "-z", "--get-regexp", r"^user\.(name|email)$"]
        listed = subprocess.run(argv, cwd=project, stdin=subprocess.DEVNULL, capture_output=True)
        for entry in os.fsdecode(listed.stdout).split("\0"):
            key, _, value = entry.partition("\n")
            if value:
                identity[key.removeprefix("user.")] = value
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": " "})
    return os.fsencode("[user]\n" + "".join(f'\t{k} = "{v.translate(escapes)}"\n' for k, v in identity.items()))
