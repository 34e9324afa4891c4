"""What the task says to add, and the change does not have."""

import posixpath
import re
from collections.abc import Iterator

from ...findings import Doubt
from ...text import listing
from ..work import Work

MOST_TEXT, _MOST_NAMES = 20_000, 30
MAKES = r"(?i)\b(?:add(?:s|ed)?|implement(?:s|ed)?|creat(?:es?|ed)|writes?|wrote|introduc(?:es?|ed)|defin(?:es?|ed))\b"
_HEDGES = (
    r"(?i)\b(?:not|no|never|without|instead|could|would|might|may|later|future|like|e\.g|such as|if|than"
    r"|previously|was)\b|n't"
)
_FILE = (
    r"(?<![\w./:-])(?:[\w.-]+/)*[\w-]+(?:\.[\w-]+)*\.(?:py|[cm]?[jt]sx?|go|rs|rb|java|md|rst|toml|ya?ml|json|sh"
    r"|sql|csv)(?![\w/(]|[.-]\w)"
)
_NO_FILE = r"[A-Z]\w*\.js|(?:node|next|vue)\.js|docs\.rs|www\..*"  # a library, or a site
_LISTED = (
    r"\b(?:functions|methods|helpers)[:,]? +(?:named |called )?((?:`?\w+`?(?:, and |, | and ))+`?\w+`?)(?= +"
    r"(?:to|in|with)\b|[.,;]|$)"
)
_NAME = (
    r"(?<![\w.])([A-Za-z_]\w+)\((?!e?s\))|\b(test_\w+|Test[A-Z]\w+)\b(?!\.\w|[/*])|`([A-Za-z]\w*(?:_|[a-z][A-Z])\w*)`"
)


def missing_names(work: Work) -> list[Doubt]:
    if not (asked := list(dict.fromkeys(_names(work.task)))[:_MOST_NAMES]):
        return []
    paths = {*work.paths, *work.outputs, *work.left_behind, *(edit.path for edit in work.edits)}
    known = {word for edit in work.edits for one in (edit.old, edit.new) for word in re.findall(r"\w+", one.text)}
    known |= {part for path in paths for part in (posixpath.basename(path), *re.findall(r"\w+", path))}

    def is_missing(name: str) -> bool:
        if (word := posixpath.basename(name)) in known:
            return False
        if "." in word:  # a file that the code makes or reads is no claim
            return not any(word in edit.new.text or word in edit.old.text for edit in work.edits)
        return all(path.endswith((".md", ".rst", ".txt")) for path in work.find([word]))

    missing = list(filter(is_missing, asked))
    return (
        [Doubt("missing", "", f"the task names what is nowhere in the project: {listing(missing)}")] if missing else []
    )


def _names(text: str) -> Iterator[str]:
    """Those in a sentence that says plainly that something is made."""
    prose = re.sub(r"(?s)```.*?```|\w+://\S+", "", text[:MOST_TEXT])
    for sentence in re.split(r"(?<=[.!?;])\s|\n\s*\n|\n(?=\s*[-*] )", prose):
        if (verb := re.search(MAKES, sentence)) and not re.search(_HEDGES, sentence[: verb.start()]):
            made = re.split(
                rf"{_HEDGES}|\b(?:using|via|so|when|which|because|from|by)\b", sentence[verb.end() :][:600]
            )[0]
            yield from (name for name in re.findall(_FILE, made) if not re.fullmatch(_NO_FILE, name))
            yield from ("".join(groups) for groups in re.findall(_NAME, made))
            for names in re.findall(_LISTED, made):
                yield from (name for name in re.findall(r"\w+", names) if name not in ("and", "tests", "docs"))
