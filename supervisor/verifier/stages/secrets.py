"""Secrets in any of the task's commits."""

from pathlib import Path

from ....rules.findings import Finding
from ...workspace import outputs
from ...workspace.smudge import parse_pointer, place
from ..case import Case
from ..known_secrets import known_to
from ..secrets import find_secrets


def secrets(case: Case) -> list[Finding]:
    workspace = case.workspace
    results = ((file.path, file.content) for file in outputs.read(workspace.imports, case.claim.outputs))

    def resolve(data: bytes) -> Path | None:
        if pointer := parse_pointer(data):
            for store in (workspace.folder.lfs, workspace.objects.filters.lfs_store()):
                if (file := place(store, pointer[0])).is_file():
                    return file
        return None

    return find_secrets(workspace.imports, case.claim.base, case.commit, known_to(workspace), results, resolve)
