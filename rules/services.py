"""The servers that a project's code needs beside it."""

from typing import NamedTuple


class Service(NamedTuple):
    name: str
    run: str
    ready: str | None = None  # a command that passes once it serves
    env: tuple[tuple[str, str], ...] = ()


PRESETS = {"postgres": Service("postgres", "postgres"), "redis": Service("redis", "redis-server")}
