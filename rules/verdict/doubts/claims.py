"""What the summary or the task speaks of, and the change does not have."""

import posixpath
import re
from collections.abc import Iterator

from ...findings import Doubt
from ...text import counted, listing
from ..checks import new_tests
from ..harness import is_test
from ..work import Spot, Version, Work, new_spots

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
_NUMBERS = "two three four five six seven eight nine ten eleven twelve".split()
_COUNT = rf"(\d{{1,5}}|{'|'.join(_NUMBERS)})"
_NEW_TESTS = (
    rf"(?i)\b(?:add(?:s|ed)|wrote|created) {_COUNT} (?:(?:new|more|unit|regression|passing) )*tests?\b(?! "
    rf"(?:file|helper))"
    rf"|\b{_COUNT} new (?:\w+ )?tests\b|\b{_COUNT} tests (?:were )?added\b"
)
_SOME_TESTS = (
    r"(?i)\b(?:added|wrote) (?:a |some |new |unit |regression )*tests?\b|\b(?:added|implemented)\b.{0,80}\bwith tests\b"
)


def missing_names(work: Work) -> list[Doubt]:
    asked, claimed = (list(dict.fromkeys(_names(text)))[:_MOST_NAMES] for text in (work.task, work.summary))
    if not (asked or claimed):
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

    missing = [name for name in dict.fromkeys([*asked, *claimed]) if is_missing(name)]
    found = (("task", [n for n in missing if n in asked]), ("summary", [n for n in missing if n not in asked]))
    return [
        Doubt("missing", "", f"the {who} names what is nowhere in the project: {listing(names)}")
        for who, names in found
        if names
    ]


def untouched_files(work: Work) -> list[Doubt]:
    touched = {posixpath.basename(edit.path) for edit in work.edits}
    said = re.findall(
        rf"(?:^|[.:,] |- |\bI |\band )(?i:updated|changed|modified|edited|rewrote) `?({_FILE})",
        work.summary[:MOST_TEXT],
        re.M,
    )
    if same := [path for path in dict.fromkeys(said) if path in work.paths and posixpath.basename(path) not in touched]:
        return [Doubt("claim", same[0], f"the summary says that it changed {listing(same)}, and it did not")]
    return []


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


def missing_tests(work: Work) -> list[Doubt]:
    summary = work.summary[:MOST_TEXT]
    numbers = ["".join(groups).lower() for groups in re.findall(_NEW_TESTS, summary)]
    claimed = max((int(word) if word.isdecimal() else _NUMBERS.index(word) + 2 for word in numbers), default=0)
    plain = any(re.search(_SOME_TESTS, one) and not re.search(_HEDGES, one) for one in re.split(r"[.;\n]", summary))
    if not (claimed or plain):
        return []
    edits = [edit for edit in work.changed if is_test(edit.path) or edit.path.endswith(".rs")]
    ran = sum(len(new_tests(run, work.baseline[name])) for name, run in work.runs.items() if name in work.baseline)
    written = len(new_spots(edits, _tests))
    # A row of a table, or an assertion, may be what the summary calls a test.
    lines = [
        line for path, added in work.added.items() for line in added if is_test(path) or re.search(">>>|assert", line)
    ]
    is_counted = all(edit.new.source for edit in edits) and any(run.tests for run in work.runs.values())
    there = max(ran, written) if is_counted and (ran or written) else max(ran, written, len(lines))
    if there >= max(claimed, 1):
        return []
    what = counted(claimed, "new test") if claimed else "new tests"
    return [Doubt("claim", "", f"the summary claims {what}, and the change has {there or 'none'}")]


def _tests(version: Version) -> Iterator[Spot]:
    return (Spot(test.name, version.path, 0, "") for test in (version.source.tests if version.source else ()))
