"""The user's package registries, as their own variables, package managers and indexes name them.

The managers run outside any project, so no file that came with one can name a host.
"""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from ..environment import URL, allowed_variables
from .fetch import fetch
from .judgement import places

_DOWNLOAD = rf'(?:"tarball": ?"|"dl": ?"|href="(?=[^"]*\.(?:whl|tar\.gz)[#?"]))({URL})'
_PATIENCE = 60  # seconds, for a manager
_KEPT_FOR = 600  # so that an index which was down is asked again
_OFFLINE = {"COREPACK_ENABLE_NETWORK": "0", "GOTOOLCHAIN": "local", "npm_config_update_notifier": "false"}
_asking = threading.Lock()


class Manager(NamedTuple):
    """Each question is a shell command that prints the addresses of indexes, and connects to nothing."""

    in_a_sandbox: str  # where it has none of the user's files of settings
    as_the_user: str
    sample: str = ""  # a path below an index, whose reply tells where the files are


_UV = 'uv pip compile --offline --no-cache --emit-index-url --emit-find-links --python "$PYTHON" /dev/null'
_NPM = r"npm config list --long | grep -E '^(@.*:)?registry ='"
_YARN = "yarn config get registry; yarn config get npmRegistryServer"
_GO = r"go env GOPROXY; go env GOSUMDB | sed -n '/\./ { s/+.*//; s,^,https://,p; }'"
# Cargo and Maven have no command that tells. Each names its index when it cannot reach it.
_CARGO = """printf '[package]\nname="a"\n[lib]\npath="a"\n[dependencies]\nlibc="*"' > "$SCRATCH/Cargo.toml"
no_proxy= NO_PROXY= CARGO_HOME=$SCRATCH CARGO_NET_RETRY=0 CARGO_HTTP_PROXY=none://none \
cargo generate-lockfile --manifest-path "$SCRATCH/Cargo.toml" 2>&1 | sed -n s/config.json.$//p"""
_MAVEN = 'mvn --offline --batch-mode -Dmaven.repo.local="$SCRATCH" a:b:1:c {} | grep -o "access .* in offline"'
_MANAGERS = (
    Manager(
        'PIP_CONFIG_FILE=/dev/null COLUMNS=999 "$PYTHON" -m pip install --help | grep -e "-i, --index-url"',
        '"$PYTHON" -m pip config list | grep -E "(index-url|find-links)="',
        "pip/",
    ),
    Manager(f"npm_config_userconfig=/dev/null {_NPM}", _NPM, "npm/latest"),
    Manager(f"{_UV} --no-config", _UV, "pip/"),
    Manager(
        _CARGO,
        "{ env | grep ^CARGO_; cat ${CARGO_HOME:-~/.cargo}/config.toml; } | grep -o '^[^#]*sparse+.*'",
        "config.json",
    ),
    # A proxy serves small modules itself, and may send a large one from elsewhere.
    Manager(f"export GOENV=off; {_GO}", _GO, "golang.org/x/text/@v/v0.14.0.zip"),
    Manager(f"export COREPACK_HOME=~/.cache/node/corepack HOME=$SCRATCH; {_YARN}", _YARN, "npm/latest"),
    Manager("gem sources --norc", "gem sources"),
    Manager(
        'echo "<settings/>" > "$SCRATCH/none.xml"; ' + _MAVEN.format('--settings "$SCRATCH/none.xml"'),
        "test -f ~/.m2/settings.xml && " + _MAVEN.format(""),
    ),
)


def is_registry(host: str, port: int) -> bool:
    """The managers take seconds in all, so each is asked only when those before it have not named the host."""
    with _asking:
        return any((host, port) in places(urls) for urls in _answers(int(time.monotonic() / _KEPT_FOR)))


def _answers(period: int) -> Iterator[list[str]]:
    for manager in _MANAGERS:
        yield (indexes := _indexes(manager, period))
        for index in indexes if manager.sample else ():
            yield _downloads(f"{index.rstrip('/')}/{manager.sample}", period)


@lru_cache
def _indexes(manager: Manager, period: int) -> list[str]:
    let_in = allowed_variables(os.environ, ["HOME", "PATH"])
    return list(dict.fromkeys([*_ask(manager.in_a_sandbox, let_in), *_ask(manager.as_the_user, os.environ)]))


def _ask(question: str, variables: Mapping[str, str]) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch, suppress(subprocess.TimeoutExpired):
        env = {**variables, **_OFFLINE, "PYTHON": sys.executable, "SCRATCH": scratch}
        said = subprocess.run(question, shell=True, cwd="/", env=env, input=b"", capture_output=True, timeout=_PATIENCE)
        return [re.sub(r"//[^/]*@", "//", url) for url in re.findall(URL, said.stdout.decode(errors="replace"))]
    return []


@lru_cache
def _downloads(sample: str, period: int) -> list[str]:
    """Where the reply came from, where it says that the files are, and where the last of those leads."""
    found = []
    with suppress(OSError):
        source, body = fetch(sample)
        found += [source, *(links := re.findall(_DOWNLOAD, body))]
        found += [fetch(link, "HEAD")[0] for link in links[-1:]]
    return found
