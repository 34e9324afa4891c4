"""The servers that a project's code needs beside it, and those that hguard can start by their name alone.

In `run`, `ready` and `env`, the sandbox fills in {port} and {data}. Where others share its loopback, a preset must ask
for {password}, which is also $HGUARD_PASSWORD and part of a URL's {login}. Elsewhere those three are empty.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple


class Service(NamedTuple):
    name: str
    run: str | None = None  # None: it is the preset of this name
    ready: str | None = None  # a command that passes once it serves. None: its port tells
    env: tuple[tuple[str, str], ...] = ()  # a value may use the variables before it


class Preset(NamedTuple):
    programs: Sequence[str]  # the first that is installed is {program}, and its folder is {bin}
    run: str
    env: Mapping[str, str]
    port: int  # the usual one
    package: str  # in Debian
    images: str  # a pattern for the names of its containers
    ready: str | None = None
    image_env: Mapping[str, str] = {}  # for a variable of those containers, the one that does the same here
    folders: str = ""  # a shell command that lists where else it may be installed, the best first
    missed: str = ""  # a pattern for what its clients say without it, where that names no port


_POSTGRES = """
alone() { {program} --single -F -D {data} -c dynamic_shared_memory_type=mmap postgres >/dev/null; }
if [ ! -d {data}/base ]; then
  {bin}/initdb -D {data} -U "$PGUSER" -A trust -E UTF8 --locale=C.UTF-8 --no-sync --wal-segsize=1 >/dev/null
  [ "$PGDATABASE" = postgres ] || echo "create database \\"$PGDATABASE\\"" | alone
fi
method=trust
if [ "$HGUARD_PASSWORD" ]; then
  method=password
  echo "alter role current_user password \\$pw\\$$PGPASSWORD\\$pw\\$" | alone
fi
echo "host all all all $method" >{data}/pg_hba.conf
exec {program} -F -D {data} -p {port} -k '' -c timezone=UTC -c full_page_writes=off -c dynamic_shared_memory_type=mmap
"""
_REDIS = """
exec {program} - --port {port} --dir {data} ${HGUARD_PASSWORD:+--bind 127.0.0.1} <<END
requirepass "$HGUARD_PASSWORD"
END
"""
PRESETS = {
    "postgres": Preset(
        programs=["postgres"],
        run=_POSTGRES,
        ready="{bin}/pg_isready -q",
        env={
            "PGHOST": "127.0.0.1",
            "PGPORT": "{port}",
            "PGUSER": "postgres",
            "PGPASSWORD": "postgres{password}",
            "PGDATABASE": "postgres",
            "PGSSLMODE": "disable",
            "DATABASE_URL": "postgresql://$PGUSER:$PGPASSWORD@$PGHOST:$PGPORT/$PGDATABASE",
        },
        port=5432,
        package="postgresql",
        images="postgres|postgresql|postgis|pgvector|timescaledb",
        image_env={"POSTGRES_USER": "PGUSER", "POSTGRES_DB": "PGDATABASE"},
        folders="pg_config --bindir; ls -dvr /usr/lib/postgresql/*/bin /usr/pgsql-*/bin",
        missed=r'\.s\.PGSQL\.\d+"|could not translate host name|psycopg.{0,40}failed to resolve host',
    ),
    "redis": Preset(
        programs=["redis-server", "valkey-server"],
        run=_REDIS,
        env={"REDIS_URL": "redis://{login}127.0.0.1:{port}"},
        port=6379,
        package="redis-server",
        images="redis|valkey",
        missed=r"connecting to [\w.-]+:6379\b",
    ),
}


def variables_of(service: Service) -> list[tuple[str, str]]:
    """Each of the project's follows the preset's of the same name, so that DATABASE_URL is made from its PGUSER."""
    given = [*(() if service.run else PRESETS[service.name].env.items()), *service.env]
    names = [name for name, _ in given]
    return sorted(given, key=lambda variable: names.index(variable[0]))


def advice_for(port_or_variable: str) -> str | None:
    """For a check that fails for want of what a preset gives."""
    for name, preset in PRESETS.items():
        if port_or_variable in (str(preset.port), *preset.env):
            return (
                f'It needs {name}. With "services: [{name}]" in .hermes.md, each run gets a new one, to which the '
                f"project must connect as these variables say: {', '.join(preset.env)}."
            )
    return None


def about_services(services: Iterable[Service]) -> list[str]:
    """Lines for an agent's brief."""
    named = [(one.name, " ".join(f"${name}" for name in dict(variables_of(one)))) for one in services]
    listed = ", ".join(f"{name} ({variables})" if variables else name for name, variables in named)
    lines = [
        f"These services run in your sandbox, and are new and empty whenever you start: {listed}.",
        "Checks and hidden tests get new ones too, with only what the project's setup puts in them.",
    ]
    return lines if named else []


def proposed(texts: Iterable[str]) -> list[Service]:
    """From compose files and CI's, which name containers as `image: postgres:16`, or GitLab's `- postgres:16`."""
    found: dict[str, Service] = {}
    for text in texts:
        for name, preset in PRESETS.items():
            image = rf"""["']?(?:[\w.-]++/)*+(?:{preset.images})"""
            if re.search(rf"""(?m)^[ -]*+image: ++{image}(?:[:@"'\s]|$)|^ *+- (?:name: )?{image}:\w""", text):
                literal = r"""(?m)^[ -]*+["']?{}(?:: ++|=)["']?(?:\$\{{\w+:-)?([\w-]++)[}}"' ]*+$"""
                values = {own: re.search(literal.format(theirs), text) for theirs, own in preset.image_env.items()}
                env = tuple((own, value[1]) for own, value in values.items() if value and value[1] != preset.env[own])
                found.setdefault(name, Service(name, env=env))
    return list(found.values())
