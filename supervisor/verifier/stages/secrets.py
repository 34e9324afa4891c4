"""Secrets in any of the task's commits."""

from ....rules.findings import Finding
from ...workspace import outputs
from ...workspace.smudge import parse_pointer, place
from ..case import Case
from ..known_secrets import known_to
from ..secrets import find_secrets

_MOST_OF_LFS = 16 * 2**20  # larger files are data sets and media, which would use up the search's budget


def secrets(case: Case) -> list[Finding]:
    workspace = case.workspace
    results = outputs.collected(workspace.folder)

    def resolve(data: bytes) -> bytes:
        if pointer := parse_pointer(data):
            for store in (workspace.folder.lfs, workspace.objects.filters.lfs_store()):
                if (file := place(store, pointer[0])).is_file() and file.stat().st_size <= _MOST_OF_LFS:
                    return file.read_bytes()
        return data

    return find_secrets(workspace.imports, case.claim.base, case.commit, known_to(workspace), results, resolve)
