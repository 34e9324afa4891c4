"""What Hermes needs of its installation, most of which lies inside its own folder of settings."""

import json
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from ...sandbox.files import link_inside, write_inside
from ...sandbox.policy import Mount
from ...sandbox.toolchains import installation
from .base import Launch
from .fields import dig, parse, read, table, text
from .folder import user_folder


def lend_installation(program: Path, launch: Launch) -> list[Mount]:
    """Each part is shown in its own place, to which its files refer, and linked into the private folder."""
    root = user_folder("HERMES_HOME", ".hermes")
    root = root.parents[1] if root.parent.name == "profiles" else root
    in_installs = [path for path in root.glob("installs/*/*") if path.name != "environments"]
    parts = [root / "hermes-agent", root / "tools", *in_installs, *root.glob("installs/*/environments/*")]
    parts = [part for part in parts if part.is_dir()]
    if launch.home_inside / ".hermes" != root:
        for part in parts:
            link_inside(launch.home, ".hermes" / part.relative_to(root), part)
    for facts in root.glob("installs/*/facts.json"):
        _select_packages(parse(read(facts)), ".hermes" / facts.parent.relative_to(root), launch)
    return [Mount(folder, folder) for folder in dict.fromkeys([*parts, *_sources(program)])]


def _select_packages(facts: dict[str, object], install: Path, launch: Launch) -> None:
    """As it starts, it writes a lock and a lease beside its packages. So it gets them in a folder of links."""
    selected = table(facts, "packages", "venv")
    if text(selected, "environment") and (real := Path(text(selected, "environment"))).is_dir():
        private = install / "environments/hguard" / real.name
        for entry in real.iterdir():
            link_inside(launch.home, private / entry.name, entry)
        selected["environment"] = str(launch.home_inside / private)
    write_inside(launch.home, install / "facts.json", json.dumps(facts).encode())


def _sources(program: Path) -> Iterator[Path]:
    """A checkout elsewhere: one that holds its launcher, or that is installed in a virtualenv to be edited."""
    for folder in installation(program):
        if folder.parts[-2:] == (".hermes", "bin") and (folder.parents[1] / "hermes_cli").is_dir():
            yield folder.parents[1]
        for file in folder.glob("lib/python*/site-packages/hermes_agent-*.dist-info/direct_url.json"):
            source = Path(unquote(text(origin := parse(read(file)), "url").removeprefix("file://")))
            if dig(origin, "dir_info", "editable") and source.is_dir():
                yield source
