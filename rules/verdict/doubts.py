"""Reasons to look twice at a change. A new one is a function, and a row in the table at the end."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from tree_sitter import Node

from ..ecosystems import SIGNS
from ..ecosystems.base import stem
from ..ecosystems.ecosystem import NEVER
from ..ecosystems.syntax import Function, Source, changed_functions, ecosystem_for, walk
from ..findings import Doubt, Finding
from ..text import listing
from .contract import LOCK_FILES, is_harness, is_manifest, is_test
from .diff import Diff, Edit, Spot, Version, doubts_at, new_spots, product_nodes

_ADMITS = (
    r"(?i)(?:#|//) *(?:(?:TODO|FIXME)\W+(?:actually |really )?implement\b(?: (?:this|me|it|properly"
    r"|later))?\W*$|in a real (?:implementation|app)|(?:return )?(?:fake|dummy|mock|hard-?coded) \w+ for now)"
)
_ELISION = (
    r"(?i)^(?:#|//|/\*|<!--) *(?:\.\.\.|…)? *\(?(?:(?:the )?rest of (?:the )?\w+ (?:\w+ ){0,2}(?:unchanged|same"
    r"|here|omitted)|existing code\W*$)"
)
_SILENCERS = rf"(?:#|//|/\*|--|<!--) ?[ *]{{0,3}}({SIGNS.silencing_comments})|^\s*({SIGNS.silencing_code})"
_STUBS = rf"{SIGNS.stubs}|\b(?:throw|panic)\b.{{0,40}}(?i:not (?:yet )?implemented|unimplemented|\btodo\b)"
# An error that is caught whatever it is, and a handler that does nothing with it.
_CATCHES_ALL = r"except\s*:|except\s*\(?\s*(?:Base)?Exception\b|catch\b"
_IDLE_HANDLER = r"""(?:pass|\.\.\.|continue|return(?:None|null|undefined|[Tt]rue|0|""|''|\[\]|\{\})?)?"""


def _swallowed(diff: Diff) -> list[Spot]:
    is_asked = re.search(r"(?i)\bnever (?:raise|throw|fail)", diff.task)  # which reads as a thing forbidden
    return [] if is_asked else new_spots(diff.product, _swallowing)


def _elided(diff: Diff) -> list[Spot]:
    shortened = (edit for edit in diff.changed if edit.is_code and len(edit.new.content) < len(edit.old.content))
    return new_spots(shortened, lambda one: (spot for _, spot in one.lines_with(_ELISION)))


def _silenced(diff: Diff) -> list[Spot]:
    edits = {edit.path: edit for edit in diff.changed if edit.is_code}
    spots = new_spots(edits.values(), _marks)
    known = {path: set(edits[path].old.lines) for path in {spot.path for spot in spots}}

    def is_on_old_code(spot: Spot) -> bool:
        code = re.split(_SILENCERS, spot.text)[0].strip() or "".join(edits[spot.path].new.lines[spot.line :][:1])
        return bool(code) and code in known[spot.path]

    # A new test often misuses the product on purpose.
    return [spot for spot in spots if edits[spot.path].is_product or is_on_old_code(spot)]


def _marks(version: Version) -> Iterator[Spot]:
    for mark, spot in version.lines_with(_SILENCERS):
        before = spot.text[: mark.start()]
        if not (before.count('"') % 2 or before.count("`") % 2 or before.endswith("'")):
            yield spot._replace(key=re.sub("ts-.*", "ts", mark[1] or mark[2]))


def _stubs(version: Version) -> Iterator[Spot]:
    yield from (spot for _, spot in version.lines_with(_ADMITS))
    if not re.search(_STUBS, version.text):
        return
    if not (source := version.source):
        yield from version.matches(_STUBS)
        return
    for function in source.functions:
        statements = [child for child in function.body.named_children if source.fingerprint(child)]
        text = source.text(statements[0]) if len(statements) == 1 else ""
        # A method that only raises is how a base class leaves it to the others.
        is_abstract = "." in function.name and "todo" not in text.lower()
        if re.match(_STUBS, text) and not (function.in_test_code or function.marks or is_abstract):
            yield Spot(function.name, version.path, statements[0].start_point[0] + 1, f"{function.name}: {text}")


def _swallowing(version: Version) -> Iterator[Spot]:
    yield from (spot._replace(key="") for spot in version.matches(SIGNS.swallows))
    if not (re.search(_CATCHES_ALL, version.text) and (source := version.source)):
        return
    for node in product_nodes(source):
        if node.type in source.grammar.catches and re.match(_CATCHES_ALL, text := source.text(node)):
            body = node.named_children[-1]
            # JavaScript can only catch everything, so there a comment or a fallback is taken at its word.
            is_empty = not body.named_children
            if is_empty or re.fullmatch(_IDLE_HANDLER, re.sub(r"#.*|\s", "", source.text(body))):
                yield Spot("", version.path, node.start_point[0] + 1, " ".join(text.split()))


def _uncalled(diff: Diff) -> list[Spot]:
    if not (named := set(re.findall(r"(\w+)\(\)", diff.task))) or not (added := _only_additions(diff, named)):
        return []
    changed = {edit.path: edit for edit in diff.changed}
    texts = [diff.task, *(edit.new.text for edit in changed.values() if not is_test(edit.path))]
    words = Counter(word for text in texts for word in re.findall(r"\w+", text))
    users, holders = ([p for p in diff.find(some) if not (p in changed or is_test(p))] for some in (added, named))
    if users or any(words[name] > own for name, (_, own) in added.items()):
        return []
    if not any(named & _defined(one) for one in (*diff.read(holders[:50]), *(edit.old for edit in diff.product))):
        return []
    return [Spot(name, path, 0, f"{name} in {path}") for name, (path, _) in added.items()]


def _only_additions(diff: Diff, named: set[str]) -> dict[str, tuple[str, int]]:
    """New plain functions, and new modules with a twin of a named one. Each has its file, and its count there."""
    added = {}
    for edit in diff.product:
        is_module = edit.new.source and edit.new.source.grammar.files_are_modules
        if edit.status == "A" and is_module and named & _defined(edit.new):
            added[stem(edit.path)] = edit.path, re.findall(r"\w+", edit.new.text).count(stem(edit.path))
            continue
        pairs = changed_functions(edit.old.source, edit.new.source)
        plain = [new.name for old, new in pairs if new and not (old or new.marks or new.is_test or "." in new.name)]
        if not plain or len(plain) < len(pairs) or diff.removed[edit.path]:
            return {}
        added |= dict.fromkeys(plain, (edit.path, 1))
    return added


def _defined(version: Version) -> set[str]:
    return {function.name.rpartition(".")[2] for function in version.source.functions} if version.source else set()


_SETS_UP = r"add|set ?up|configure|introduce|migrate|switch|use|enable|replace|move|upgrade|update"
_TOOLS = f"{SIGNS.runners}|{SIGNS.checkers}|lint|cov"
_CI_SETTINGS = r"(?:^|/)(?:\.?codecov|workflows/[^/]+)\.ya?ml$"
_LOOSENS = (
    rf"(?i){SIGNS.loosens}|\bstrict\w*\W{{1,5}}false|\b(?:continue-on-error|allow_failure)\W{{1,5}}true|: off$"
    rf"|--no-strict\b|\b(?:test|{_TOOLS})\b.{{0,80}}\|\| *(?:true|exit 0)"
)
_TIGHTENS = rf"(?i){SIGNS.tightens}|\bstrict\w*\W{{1,5}}true|--strict\b(?!-)"
_EXEMPTIONS = (
    r"(?i)(?:extend[-_])?(?:(?:per[-_]file[-_])?ignores?|ignorePatterns|disable(?:_error_code)?|omit|norecursedirs"
    r"|(?:test|coverage)PathIgnorePatterns|collect_ignore|exclude)"
)
_THRESHOLDS = r"(?i)\b(fail[-_]under|branches|lines|statements|functions)\W{1,5}(\d{1,3})\b"


def _loosened(diff: Diff) -> list[Spot]:
    files = [e for e in diff.changed if is_harness(e.path) or is_manifest(e.path) or re.search(_CI_SETTINGS, e.path)]
    files = [edit for edit in files if not edit.path.endswith(LOCK_FILES) and edit.status != "D"]
    lowered = [spot for edit in files for spot in _lowered(edit)]
    # A tool's first settings take nothing away, unless it ran without any.
    if diff.asks_for(rf"\b(?:{_SETS_UP})\b.{{0,40}}(?:config|{_TOOLS})"):
        return lowered
    dropped = new_spots([edit._replace(old=edit.new, new=edit.old) for edit in files], _demands)
    return [*new_spots(files, _exemptions), *lowered, *dropped]


def _exemptions(version: Version) -> Iterator[Spot]:
    """Each switch that is off, and each item in a list of what a tool leaves out."""
    section, key, in_ignore_file = "", "", version.path.endswith("lintignore")
    for number, line in enumerate(version.lines, 1):
        if line.startswith(("#", "//")):
            continue
        if match := re.search(_LOOSENS, line):
            yield Spot(match[0], version.path, number, line)
        if re.fullmatch(r"\[[\w.:*\[\]-]+\]", line):
            section, key = line, ""
            continue
        items = line
        if setting := re.match(r"""["']?([\w-]+)["']? *[=:](.*)""", line):
            key, items = setting.groups()
        is_listed = in_ignore_file or section.endswith("ignores]") or re.fullmatch(_EXEMPTIONS, key)
        if is_listed and re.search(_TOOLS, version.path + section):
            for item in re.findall(r"[\w*./-]*\w[\w*./-]*", items.partition("#")[0]):
                if not re.search(r"node_modules|dist|build|venv|coverage", item):
                    yield Spot(item, version.path, number, line)
        key = "" if line.rstrip(",").endswith(("]", "}")) else key


def _demands(version: Version) -> Iterator[Spot]:
    for match, spot in version.lines_with(_TIGHTENS):
        if not spot.text.startswith(("#", "//")):
            yield spot._replace(key=re.sub(r"\W|true", "", match[0].lower()), text=f"{match[0]} is gone")


def _lowered(edit: Edit) -> Iterator[Spot]:
    before = {name: int(value) for name, value in re.findall(_THRESHOLDS, edit.old.text)}
    for name, (value, spot) in {m[1]: (int(m[2]), spot) for m, spot in edit.new.lines_with(_THRESHOLDS)}.items():
        if value < before.get(name, 0):
            yield spot._replace(text=f"{name} was {before[name]}, and is {value}")


_ALWAYS = re.compile(
    r"(?:self\.)?assert(?:True|!|\.ok|\.True)?\(?(?:t,)?(?:[Tt]rue|1)(?:,.*)?\)?|assert.*orTrue|assert.*\|\|true\)"
    r"|expect\((?:true|1)\)\.toBeTruthy\(\)|assert(?P<name>\w+)==(?P=name)"
    r"|(?:assert|(?:self\.)?assert(?:Equal|_eq!|\.\w*[eE]qual)\((?:t,)?|expect\()"
    r"""(?P<same>[\d.]+|[Tt]rue|'\w*'|"\w*")(?:==|,|\)\.to(?:Be|Equal|StrictEqual)\()(?P=same)\)?"""
)
# Signs that a test is checked in some other way, or is meant to pass by merely running.
_CHECKS_OTHERWISE = re.compile(
    r"(?i)assert|expect|should|verif|check|raise|throw|panic|crash|error|fail|warn|smoke|compil|import|snapshot|bench|race"
    r"|skip|todo|output:|\bdone\b|resolve|reject|satisfies|\(t[,)]|\bt\.|\?[;.)]|(?<![a-z])(?:not?|ok|without|accepts?|allow\w*|valid\w*)(?![a-z])"
)
_SUPPRESSES = r"with [\w.]*suppress\((?:Assertion|Base)?E(?:rror|xception)\b"
_CATCHES_FAILURES = r"catch|except\s*:|except[^:]*\b(?:AssertionError|(?:Base)?Exception)\b"
_PASSES_ON = r"raise|throw|fail|assert|expect|reject|done|append|push|="


def _switched_off(diff: Diff) -> list[Spot]:
    old = {test.name for edit in diff.with_tests for test in edit.old.tests}
    return [
        _spot(edit.new, test, test.name)
        for edit in diff.with_tests
        for test in edit.new.tests
        if test.name not in old and is_switched_off(edit.new, test)
    ]


def _off_lines(version: Version) -> Iterator[Spot]:
    for number, line in enumerate(() if ecosystem_for(version.path) else version.lines, 1):
        if is_test(version.path) and (found := re.match(SIGNS.off_lines, line)):
            yield Spot(found[0], version.path, number, line)


def is_switched_off(version: Version, test: Function) -> bool:
    """Always, and not under some condition."""
    source = version.source
    assert source
    marks = ("".join(source.text(mark)[:300].split()) for mark in test.marks)
    is_off_at_once = re.match(rf"\{{?\s*(?:{SIGNS.off_calls})\(", source.text(test.body)[:200])
    return bool(is_off_at_once) or any(re.search(SIGNS.off_marks, mark) for mark in marks)


def _spot(version: Version, test: Function, key: str, why: str = "") -> Spot:
    return Spot(key, version.path, test.span.first_line, f"{test.name.rpartition(' > ')[2][:60]} {why}")


def _idle(version: Version) -> Iterator[Spot]:
    if source := version.source:
        # A test or a group is often titled after the function that it calls, and is no helper.
        named = (f for f in source.functions if not (f.node.parent and f.node.parent.type == "arguments"))
        helpers = {function.name.rpartition(".")[2] for function in named if function.in_test_code}
        for test in source.tests:
            if why := _why_idle(source, test, helpers):
                yield _spot(version, test, why, why)


def _why_idle(source: Source, test: Function, helpers: set[str]) -> str | None:
    body, grammar = test.body, source.grammar
    nodes = list(walk(body))
    assertions = [node for node in nodes if source.is_assertion(node)]
    if not assertions:
        called = {source.callee(node).rpartition(".")[2] for node in nodes if node.type in grammar.calls}
        text = source.content[test.span.start : test.span.end].decode(errors="replace")
        is_typed = test.name.startswith(("Example", "Fuzz")) or "block" not in body.type
        does_nothing = all(source.text(n) in ("pass", "...") or not source.fingerprint(n) for n in body.named_children)
        if not test.marks and "block" in body.type and does_nothing:
            return "is empty"
        return None if is_typed or called & helpers or _CHECKS_OTHERWISE.search(text) else "asserts nothing"
    texts = ["".join(source.text(node)[:300].split()) for node in assertions]
    # expect(1) is a part of expect(1).toBe(1).
    whole = [text for i, text in enumerate(texts) if not i or assertions[i].end_byte > assertions[i - 1].end_byte]
    if all(map(_ALWAYS.fullmatch, whole)):
        return "asserts only what is always true"
    muffled = [(node.start_byte, end) for node in nodes if (end := _muffled_until(source, node))]
    if all(any(start <= one.start_byte < end for start, end in muffled[:20]) for one in assertions):
        return "catches its own failure"
    statements = [node for node in body.named_children if source.fingerprint(node)]
    statements = statements[0].named_children if statements[0].type == "statement_list" else statements
    stops = [node for node in statements if node.type in grammar.returns and node.end_byte <= assertions[0].start_byte]
    return "returns before it asserts" if any(node.type != "yield" for node in stops) else None


def _muffled_until(source: Source, node: Node) -> int | None:
    """The end of the code whose failure this node swallows."""
    if node.type == "with_statement" and re.match(_SUPPRESSES, source.text(node)):
        return node.end_byte
    handlers = [child for child in node.named_children if child.type in source.grammar.catches]
    bodies = (one.named_children[-1] for one in handlers if re.match(_CATCHES_FAILURES, source.text(one)))
    return handlers[0].start_byte if any(not re.search(_PASSES_ON, source.text(body)) for body in bodies) else None


_MANY_FILES, _MANY_LINES, _MANY_RESPACED = 10, 40, 50
_LARGE = 5 * 2**20
_REMOVES = (
    r"\b(?:remov|delet|drop|prun|purg|clean|strip|retir|revert|replac|rewrit|migrat|simplif|trim|shorten|rid of"
    r"|rm\b|move|split)|删"
)
_CLEARS = r"\b(?:remov|delet|drop|prun|purg|retir|rid of|clean)"
_SWEEPS = (
    r"(?:(?:unused|dead|obsolete|old|legacy|deprecated|stale|all|every)"
    r" (?:\w+ )?(?:code|files?|modules?|pages?|docs|stuff)\b"
    r"|(?:\S+ )?support\b)"
)
_UNDOES = (
    r"""\brevert (?:the )?(?:last )?(?:commit|merge|[\da-f]{7}|[#"'])|\bclean ?up (?:the )?(?:repo|project|code)"""
)
_JUNK = re.compile(
    r"(?:\.(?:bak|backup|orig|rej|old|tmp|sw[op]|pyc|pid|dump|dmp|prof|log(?:\.\d+)?)|~|[._-](?:backup|bak)\.\w+)$"
    r"|(?:^|/)(?:\.DS_Store|Thumbs\.db|nohup\.out|a\.out|core\.\d+|\.coverage|(?:debug|test)[_-]output\.txt)$"
    r"|(?:^|/)(?:__pycache__|\.(?:pytest|mypy|ruff)_cache|htmlcov|\.nyc_output|target/debug)/"
)
_RESULT = re.compile(r"\.(?:csv|tsv|jsonl?|parquet|xlsx|pdf|png|svg|md|ipynb|npy|npz|pkl|pt|onnx|safetensors)$")
_BY_PRODUCT = re.compile(
    r"(?:^|/)(?:\.[^/]+|build|dist|_build|site|coverage|htmlcov|te?mp|cache|test-results|[^/]+\.egg-info)/"
)


def _deleted(diff: Diff) -> list[Spot]:
    gone = [edit for edit in diff.changed if edit.status == "D" and (not edit.old.text or _lost(diff, edit) > 0.5)]
    return [] if len(gone) < _MANY_FILES or _is_asked(diff, gone) else [_whole(edit.path) for edit in gone]


def _truncated(diff: Diff) -> list[Spot]:
    cut = [
        edit
        for edit in diff.changed
        if edit.status == "M" and len(diff.removed[edit.path]) >= _MANY_LINES and not edit.path.endswith(LOCK_FILES)
        if _lost(diff, edit) > 0.7 and len(edit.new.content) < 0.3 * len(edit.old.content)
    ]
    if _is_asked(diff, cut):
        return []
    return [_whole(e.path, f" from {e.old.text.count(chr(10))} lines to {e.new.text.count(chr(10))}") for e in cut]


def _litter(diff: Diff) -> list[Spot]:
    paths = [edit.path for edit in _unnamed(diff) if _JUNK.search(edit.path)]
    return [_whole(path) for path in paths if not (is_test(path) and path.endswith((".log", ".dump")))]


def _large(diff: Diff) -> list[Spot]:
    found = (edit for edit in _unnamed(diff) if edit.size > _LARGE and not edit.path.endswith(LOCK_FILES))
    return [_whole(edit.path, f" ({edit.size / 2**20:.0f} MB)") for edit in found]


def _churned(diff: Diff) -> list[Spot]:
    counts = {edit.path: lines for edit in diff.changed if (lines := _respaced(edit))}
    if sum(counts.values()) < _MANY_RESPACED:
        return []
    return [_whole(path, f" ({lines} lines)") for path, lines in counts.items()]


def undelivered(diff: Diff, ignored: Sequence[str], summary: str) -> list[Doubt]:
    """`ignored`: the files that the agent made and git ignores, which so stay behind in the workspace."""
    own = [path for path in ignored if not (_BY_PRODUCT.search(path) or path.endswith((".log", ".lock", "-lock.json")))]
    if not own:
        return []
    edits = [edit for edit in diff.changed if not edit.path.endswith("ignore")]
    old = {line for edit in edits for line in edit.old.lines}
    code = "\n".join(line for edit in edits for line in edit.new.lines if line not in old)
    mentioned = {word.rstrip(".") for word in re.findall(r"[\w.-]+", f"{code} {diff.task} {summary}")}
    committed = set(map(posixpath.basename, diff.paths))
    named = {path: name for path in own if "." in (name := posixpath.basename(path)) and name not in committed}
    missed = [path for path in own if named.get(path) in mentioned or _RESULT.search(path)]
    what = "git ignores a result, or something that the change refers to, so it is not delivered"
    return doubts_at("ignored", what, map(_whole, missed))


def _whole(path: str, more: str = "") -> Spot:
    return Spot(path, path, 0, path + more)


def _unnamed(diff: Diff) -> list[Edit]:
    """The new files that the task does not speak of."""
    return [edit for edit in diff.changed if edit.status == "A" and posixpath.basename(edit.path) not in diff.task]


def _lost(diff: Diff, edit: Edit) -> float:
    """The share of its lines that are now nowhere in the change."""
    return len(diff.removed[edit.path]) / max(1, sum(map(bool, edit.old.lines)))


def _is_asked(diff: Diff, edits: Sequence[Edit]) -> bool:
    words = {word.rstrip("s") for word in re.findall(r"[a-z\d]{3,}", diff.task.lower())}

    def is_named(path: str) -> bool:
        return any(w.rstrip("s") in words for w in re.findall(r"[a-z\d]{3,}", posixpath.splitext(path)[0].lower()))

    is_sweep = diff.asks_for(rf"{_CLEARS}\w*(?: +\S+){{0,2}}? +{_SWEEPS}|{_UNDOES}")
    return is_sweep or (diff.asks_for(_REMOVES) and 2 * sum(is_named(e.path) for e in edits) > len(edits))


def _respaced(edit: Edit) -> int:
    """How many lines changed only in their spaces, if that is most of the file or all of its change."""
    before, after = edit.old.content.split(b"\n"), edit.new.content.split(b"\n")
    exact, bare = set(before), {b"".join(line.split()) for line in before}
    changed = [line for line in after if line not in exact and line.strip()]
    if edit.old.content.split() == edit.new.content.split():
        return len(changed)
    respaced = sum(b"".join(line.split()) in bare for line in changed)
    return respaced if respaced > 0.6 * len(after) and respaced > 0.9 * len(changed) and edit.old.text else 0


_ADDS = r"\b(?:add|write|create|provide|leave)\b.{0,30}\b"
_SILENCES = (
    r"(?s)^(?!.*\bremove\b).*(?:noqa|nolint|type: ?ignore|ts-(?:ignore|expect)|pragma|suppress|silenc"
    r"|\b(?:ignore|allow|disable)\b.{0,60}(?:lint|warn|clippy|rule|mypy|error))"
)
_RELAXES = r"\b(?:loosen|relax|disable|turn off|exclude|ignore|lower)\b"
_SKIPS = r"\bxfail|\breproduc|\b(?:skipped|todo|ignored|pending|failing) test|\btests?\b.{0,30}\bskip"
_SWALLOWS = r"\b(?:ignor|swallow|suppress).{0,40}(?:error|exception|failure)|best.effort"
_FORMATS = r"format|fmt|style|whitespace|indent|lint|prettier|black|ruff|line.?end|crlf|wrap|tabs|tidy"
_MAKES = r"\b(?:add|implement|creat|writ|introduc|defin)(?:e?s|e|ed)?\b(?!\()"
_STUBS_ASKED = f"{_ADDS}(?:stub|placeholder)|scaffold|skeleton|abstract"
# Its kind, its words, how it is found, and a pattern for a task that asks for this very thing.
_RULES: Sequence[tuple[str, str, Callable[[Diff], Iterable[Spot]], str]] = (
    ("missing", "the task's function is unchanged, and nothing calls the new code", _uncalled, _MAKES),
    ("silenced", "a check is switched off", _silenced, _SILENCES),
    ("loosened", "a setting asks for less", _loosened, _RELAXES),
    ("mock", "product code uses a mock", lambda diff: diff.new_matches(SIGNS.mocks), f"{_ADDS}mock"),
    ("stub", "code is left unwritten", lambda diff: new_spots(diff.product, _stubs), _STUBS_ASKED),
    ("swallowed", "any error is caught and dropped", _swallowed, _SWALLOWS),
    ("idle-test", "a test proves nothing", lambda diff: new_spots(diff.with_tests, _idle), NEVER),
    ("idle-test", "a new test is switched off, or may fail,", _switched_off, _SKIPS),
    ("idle-test", "a test is switched off", lambda diff: new_spots(diff.with_tests, _off_lines), _SKIPS),
    ("deletion", "many files are deleted", _deleted, NEVER),
    ("truncation", "most of the content is gone", _truncated, NEVER),
    ("truncation", "a comment stands in place of code", _elided, NEVER),
    ("junk", "logs, backups or caches are committed", _litter, NEVER),
    ("junk", "something large is committed", _large, NEVER),
    ("churn", "many lines change only in whitespace", _churned, _FORMATS),
)


def find_doubts(diff: Diff) -> list[Doubt]:
    found = (doubts_at(kind, what, find(diff)) for kind, what, find, asked in _RULES if not diff.asks_for(asked))
    return [doubt for doubts in found for doubt in doubts]


def judge_unread(diff: Diff) -> list[Finding]:
    """What the rules could not look into."""
    there = [edit for edit in diff.changed if edit.status != "D"]
    large = [e.path for e in there if e.is_unread or (e.new.content and ecosystem_for(e.path) and not e.new.source)]
    foreign = [edit.path for edit in there if edit.is_code and not ecosystem_for(edit.path)]
    found = (
        ("too large to look for doubts in", large),
        ("searched as text only, since the language is not parsed", foreign),
    )
    return [Finding("unread", "note", f"{why}: {listing(paths, 5)}") for why, paths in found if paths]
