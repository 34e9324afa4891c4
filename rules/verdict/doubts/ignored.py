"""Results and data in files that git ignores, and that so stay behind in the workspace."""

import posixpath
import re

from ...findings import Doubt
from ...text import listing
from ..work import Work

_RESULT = re.compile(r"\.(?:csv|tsv|jsonl?|parquet|xlsx|pdf|png|svg|md|ipynb|npy|npz|pkl|pt|onnx|safetensors)$")
_BY_PRODUCT = re.compile(
    r"(?:^|/)(?:\.[^/]+|build|dist|_build|site|coverage|htmlcov|te?mp|cache|test-results|[^/]+\.egg-info)/"
)


def left_behind(work: Work) -> list[Doubt]:
    if not work.left_behind:
        return []
    code = (line for path, lines in work.added.items() if not path.endswith("ignore") for line in lines)
    used, told = (
        {word.rstrip(".") for word in re.findall(r"[\w.-]+", text)}
        for text in ("\n".join(code), f"{work.task} {work.summary}")
    )
    committed = set(map(posixpath.basename, work.paths))
    own = [
        path
        for path in work.left_behind
        if not _BY_PRODUCT.search(path) and not path.endswith((".log", ".lock", "-lock.json"))
    ]
    named = {path: name for path in own if "." in (name := posixpath.basename(path)) and name not in committed}
    needed = [path for path, name in named.items() if name in used]
    results = [
        path for path in own if named.get(path) not in used and (named.get(path) in told or _RESULT.search(path))
    ]
    found = ((needed, "the change refers to what git ignores"), (results, "a result lies where git ignores it"))
    return [
        Doubt("ignored", paths[0] * (len(paths) == 1), f"{what}, so it is not delivered: {listing(paths, 5)}")
        for paths, what in found
        if paths
    ]
