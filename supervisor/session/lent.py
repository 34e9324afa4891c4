"""The read-only folder in which an agent finds its brief and the gate."""

import os
import shlex
import threading
from pathlib import Path

from ...sandbox.backend import interpreter
from ...sandbox.files import remove_tree, write_inside
from ...sandbox.policy import Mount
from ..workspace.workspace import Workspace
from .brief import Brief


class Lent:
    def __init__(self, workspace: Workspace, brief: Brief) -> None:
        self.workspace, self.brief, self.folder = workspace, brief, workspace.folder.lent
        self._mount = Mount(self.folder, Path("/run/hguard"))
        self.inside = workspace.backend.seen_at(self._mount)
        self.hook = f"{shlex.quote(str(self.inside / 'bin' / 'hguard'))} hook"
        self._names = workspace.repository.record_files
        self._writing = threading.Lock()
        remove_tree(self.folder)
        write_inside(self.folder, "bin/hguard.py", (Path(__file__).parents[1] / "gate" / "client.py").read_bytes())
        client = shlex.join([str(interpreter()), "-IS", str(self.inside / "bin" / "hguard.py")])
        write_inside(self.folder, "bin/hguard", os.fsencode(f'#!/bin/sh\nexec {client} "$@"\n'), 0o755)

    def refresh(self) -> dict[str, str]:
        """In place: a rename would part a file from its mount, and leave the agent one that it can write."""
        with self._writing:
            texts = self.brief.files()
            whole = {"context.md": "\n".join(filter(None, [texts["context.md"], self.brief.news()]))}
            for name, text in (texts | whole).items():
                with open(os.open(self.folder / name, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
                    file.write(text.encode())
                    file.truncate()
        return texts

    def mounts(self) -> list[Mount]:
        checkout = self.workspace.folder.workspace
        return [self._mount, *(self.workspace.lay_over(checkout, name, self.folder / name) for name in self._names)]

    def replaced_files(self) -> list[str]:
        """Where links stand in for mounts, the agent can put its own file in a link's place. This undoes that."""
        if self.workspace.backend.keeps_paths:
            return []
        files = {name: self.workspace.folder.workspace / name for name in self._names}
        gone = [name for name, file in files.items() if os.path.realpath(file) != str(self.folder / name)]
        replaced = [name for name in gone if os.path.lexists(files[name])]
        if gone:
            self.mounts()
        return replaced
