"""What a confined process starts with: an allow-list of the host's variables, and a few files in its private home."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from .files import read_inside, write_inside
from .interface import Backend, real_home
from .policy import Policy
from .toolchains import LOCATION_VARIABLES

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
_ALLOWED = {*_PLAIN.split(), *CERTIFICATES, *LOCATION_VARIABLES}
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


def named_indexes() -> list[str]:
    return [url for name in _INDEXES for url in re.findall(URL, os.environ.get(name, ""))]


def lent_by_variables() -> Iterator[Path]:
    """The user's CA bundles and folders of wheels."""
    for name in (*CERTIFICATES, "PIP_FIND_LINKS", "UV_FIND_LINKS"):
        if (value := os.environ.get(name, "")).startswith("/"):
            yield Path(os.path.normpath(value))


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
