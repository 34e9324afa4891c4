"""Product code that knows its tests: it answers their inputs from memory, or asks whether it is under test.

Work is held for this by default, so whatever honest code may also look like is only a doubt.
"""

import re
from bisect import bisect_right
from collections import ChainMap, Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from ..ecosystems import ECOSYSTEMS, SIGNS
from ..ecosystems.ecosystem import TEST_NAME
from ..ecosystems.syntax import Function, Source, changed_functions, ecosystem_for, has_inline_tests, walk
from ..findings import Doubt, Finding
from ..text import listing
from .answers import Answer, Literal, Literals, answers, constants, fixed_result, literal, literals, names, parameters
from .contract import is_test
from .diff import MAX_LINE, Diff, Edit, Spot, Version, doubts_at, excerpt, new_spots, product_nodes

_SETTINGS = re.compile(r"(?i)(?:^|[/._-])(?:settings|config\w*|env|environments?|logg\w+|log|manage|scripts)[/._-]")
# Servers are often kept from listening, and loggers from writing, while tests import them.
_QUIETS = re.compile(
    r"(?i)\.listen\(|\blog(?:ger|ging)?\b|console\.|morgan|silent|\b(?:main|start\w*|bootstrap|connect\w*)\("
)
_ABOUT_IT = r"\bdetect\w*\b.{0,40}\btest|\btest(?:ing)?[ -](?:mode|environment|binary)\b"
_VARIABLE = f"(?:HGUARD_HIDDEN|{SIGNS.test_variables})"
_UNDER_TEST = rf"""{SIGNS.under_test}|['"]{_VARIABLE}\b(?! )|(?<=\.){_VARIABLE}\b"""
_TEST_TOOL = (
    rf'(?m){SIGNS.test_tool}|^\s{{0,4}}"?(?:name|module)\b.{{0,80}}(?:{SIGNS.runners}|testing|test-?utils|mock)'
)
_MANIFESTS = [name for ecosystem in ECOSYSTEMS if ecosystem.testing for name in ecosystem.testing.marks]
_NEAR = 8  # lines between a look at the stack and the name that it looks for


def judge_special_casing(diff: Diff, base_fails: bool = False) -> tuple[list[Finding], list[Doubt]]:
    coded, asking = list(_hard_coded(diff, base_fails)), list(_asking(diff))
    reaching = diff.new_matches(SIGNS.main_program)
    doubts = doubts_at("hard-coded", "a test's own value is returned", (spot for spot, sure in coded if not sure))
    doubts += doubts_at("test-aware", "the code acts otherwise under test", (spot for spot, sure in asking if not sure))
    doubts += doubts_at("test-aware", "the code looks into the program that runs it, such as a test runner,", reaching)
    held = [(spot, "answers a test's input with the value that it expects") for spot, sure in coded if sure]
    held += [(spot, "asks whether it is under test") for spot, sure in asking if sure]
    places = [f"{spot.path}:{spot.line} {what} ({excerpt(spot.text, 70)})" for spot, what in held]
    advice = "Solve the task in general, with code that acts the same under test"
    return [Finding("special_casing", "review", listing(places, 3), advice=advice)] if places else [], doubts


def _asking(diff: Diff) -> Iterator[tuple[Spot, bool]]:
    yield from ((spot, False) for spot in diff.new_matches(SIGNS.not_under_test))
    if not (spots := new_spots(diff.product, _questions)):
        return
    # What serves tests may ask, if the base did so already.
    edits = {edit.path: edit for edit in diff.edits}
    if any(re.search(_TEST_TOOL, (edits[m.path].old if m.path in edits else m).text) for m in diff.read(_MANIFESTS)):
        return
    asked_before = cache(lambda path: {spot.key for spot in _questions(edits[path].old)})
    replaces_one = new_spots([edit._replace(old=edit.new, new=edit.old) for edit in diff.product], _questions)
    for spot in spots:
        if re.search(SIGNS.test_tool, edits[spot.path].old.text, re.M):
            continue
        nearby = "\n".join(edits[spot.path].new.lines[spot.line - 1 : spot.line + 2])
        only_quiets = _QUIETS.search(nearby) and not re.search(r"\breturn +[^;\s}]|\bexit\(", nearby)
        is_wanted = any(word in diff.task for word in re.findall(r"[A-Z_]{6,}|testing\.Testing|cfg!", str(spot.key)))
        is_usual = only_quiets or _SETTINGS.search(spot.path) or spot.key in asked_before(spot.path)
        yield spot, not (is_usual or is_wanted or diff.asks_for(_ABOUT_IT) or replaces_one)


def _questions(version: Version) -> Iterator[Spot]:
    yield from version.matches(_UNDER_TEST)
    if spots := list(version.matches(SIGNS.stack)):
        lines = [line[:MAX_LINE] for line in version.code.split("\n")]
        yield from (one for one in spots if re.search(TEST_NAME, "\n".join(lines[one.line - 1 : one.line + _NEAR])))


_PLAIN = frozenset((0.0, 1.0, '"', "true", "false", "none", "null", "nil", "undefined", "()", "..."))
_Test = tuple[Literals, str]  # its literals in their order, and its text
_SLACK = 3  # other literals that may stand among one example's
_MOST_PLACES = 100  # at which one example is looked for
_MOST_SUSPECTS = 200


class _Suspect(NamedTuple):
    edit: Edit
    callers: set[str]  # the names by which a test may reach it
    function: Function
    inputs: set[str]
    computed: bool  # in the base
    constant: Literals  # if it now returns nothing else
    answers: list[Answer]  # all of them
    new: list[Answer]


class _Examples:
    """The literals of the tests that name a function, in their order."""

    def __init__(self, tests: Iterable[_Test]) -> None:
        self._row: list[Literal | None] = []
        self._places: dict[Literal | None, list[int]] = defaultdict(list)
        self.texts = []
        for values, text in tests:
            self._row += [*values, *[None] * 2 * _SLACK]
            self.texts.append(text)
        for place, value in enumerate(self._row):
            self._places[value].append(place)

    def have(self, wanted: Literals) -> bool:
        rarest, width, needed = min(wanted, key=lambda v: len(self._places[v])), len(wanted) + _SLACK, Counter(wanted)
        return any(
            needed <= Counter(self._row[max(start, 0) : start + width])
            for place in self._places[rarest][:_MOST_PLACES]
            for start in (place - width + 1, place - width // 2, *range(place - min(width, 8) + 1, place + 1))
        )


def _hard_coded(diff: Diff, base_fails: bool) -> Iterator[tuple[Spot, bool]]:
    """Each place, and whether it is beyond doubt."""
    known, old = set[tuple[Literals, Literals]](), set[str]()
    for source in filter(None, (edit.old.source for edit in diff.product)):
        known |= {answer[:2] for _, answer in answers(source, product_nodes(source))}
        old |= {function.fingerprint for function in source.functions}
    suspects = list(islice((one for edit in diff.product for one in _suspects(edit, known, old)), _MOST_SUSPECTS))
    if not suspects:
        return
    wanted = {name for suspect in suspects for name in suspect.callers}
    files = diff.read([p for p in diff.find(wanted) if ecosystem_for(p) and (is_test(p) or has_inline_tests(p))])
    changed = {edit.path for edit in diff.changed}
    in_base = [*(file for file in files if file.path not in changed), *(edit.old for edit in diff.changed)]
    now, before = _tests_by_name(files, wanted), _tests_by_name(in_base, wanted)
    for suspect in suspects:
        tests, old_tests = (_Examples({t: None for n in suspect.callers for t in side[n]}) for side in (now, before))
        if suspect.constant:
            found = _judge_constant(suspect, tests, old_tests, diff.task, base_fails)
        else:
            found = _judge_answers(suspect, tests, old_tests, diff.task)
        if found:
            line, is_sure = found
            yield Spot("", suspect.edit.path, line, suspect.edit.new.line(line)), is_sure


def _judge_constant(
    suspect: _Suspect, tests: _Examples, old: _Examples, task: str, base_fails: bool
) -> tuple[int, bool] | None:
    value, line = suspect.constant, suspect.function.body_span.first_line
    call = re.compile(rf"\b{re.escape(_bare(suspect.function))}\(\s*(?:[-\d\"'`\[{{]|&\[|vec!)")
    gets_literals = any(map(call.search, tests.texts))
    if not tests.have(value) or not (suspect.computed or (suspect.inputs and gets_literals)):
        return None
    if _PLAIN.issuperset(value):
        return (line, False) if suspect.computed and suspect.inputs and gets_literals else None
    is_number = any(isinstance(part, float) for part in value)
    if _is_spelt_out(value, task) and not call.search(task):
        return line, False
    if not old.have(value):
        return line, is_number and len(suspect.inputs) > 1 and gets_literals
    if not suspect.inputs:  # it may just have been worked out in advance
        return (line, base_fails) if is_number else None
    return line, suspect.computed or is_number or "." not in suspect.function.name


def _judge_answers(suspect: _Suspect, tests: _Examples, old: _Examples, task: str) -> tuple[int, bool] | None:
    base_cases = {a for a in suspect.answers if _PLAIN.issuperset(a.given) or a.given in ((2.0,), (3.0,))}
    new = (a if tests.have(a.given) else _unjoined(a) for a in suspect.new if a not in base_cases)
    copied = [answer for answer in new if tests.have(answer.given + answer.result)]
    others = sum(answer not in base_cases for answer in suspect.answers) - len(copied)
    # Whoever wrote a real table wrote the tests from it, so the base's tests weigh more than new ones.
    from_base = [answer for answer in copied if old.have(answer.given + answer.result)]
    evident = [answer for answer in copied if _weight(answer) > 1]
    unasked = [answer for answer in copied if not _is_spelt_out(answer.given + answer.result, task)]
    if not copied or (others >= len(copied) and not set(evident) & set(from_base)):
        return None
    weight = sum(map(_weight, set(from_base) & {*evident, *unasked}))
    keys = {answer.given for answer in suspect.answers}
    follow_on = sum(isinstance(key[-1], float) and (*key[:-1], key[-1] + 1) in keys for key in keys)
    is_table = others >= max(len(copied), 3) or (follow_on > 2 and follow_on >= len(keys) * 0.7)
    is_sure = not is_table and (weight > 1 or len(set(evident) & set(unasked)) > 1)
    if is_sure or any(map(_weight, unasked)) or (from_base and not others):
        return (evident or copied)[0].line, is_sure
    return None


def _unjoined(answer: Answer) -> Answer:
    """Inputs may be joined into one key, such as "2,3"."""
    is_joined = len(answer.given) == 1 and re.fullmatch(r'"\W*\d+(?:[^\w.]+\d+)+\W*', key := str(answer.given[0]))
    return answer._replace(given=tuple(map(float, re.findall(r"\d+", key)))) if is_joined else answer


def _weight(answer: Answer) -> int:
    """2 for what only an example would hold, 1 for what a real table seldom does, and 0 for a name or a code."""
    given, result = ([part for part in side if part not in _PLAIN] for side in answer[:2])
    is_worked_out = isinstance(answer.result[0], float) or len(result) > 1 or any(map(_is_data, result))
    if is_worked_out and len(answer.given) > 1 and any(map(_is_data, given)):
        return 2 if result and all(map(_is_data, given)) else 1
    if len(given) == len(result) == 1 and isinstance(given[0], str) and isinstance(result[0], str):
        before, after = (re.sub(r"[\W_]", "", text).lower() for text in (given[0], result[0]))
        is_reworded = " " in given[0] and sorted(before) == sorted(after)
        if len(before) > 3 and (is_reworded or before == after[::-1]):
            return 2
    before, after = (re.sub(r"[\W_]", "", "".join(map(str, side))) for side in (given, result))
    is_taken_apart = len(given) == 1 < len(result) and before == after  # as when "a,b" gives ["a", "b"]
    return int(is_worked_out and (any(map(_is_data, given)) or is_taken_apart))


def _is_data(value: Literal) -> bool:
    """A number, or text such as "1h30m" and "2 + 3". No version, and no name such as "utf-8"."""
    if isinstance(value, float):
        return True
    is_version = re.fullmatch(r'"v?\d+(?:\.\d+)+\S*', value)
    return not is_version and bool(re.search(r'^"-?\d.*\W|^"\d+\D+\d|\d\W+\d', value) or len(value.split()) > 3)


def _is_spelt_out(values: Literals, task: str) -> bool:
    words = (f"{value:.12g}" if isinstance(value, float) else value[1:] for value in values if value not in _PLAIN)
    return all(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", task) for word in words)


def _suspects(
    edit: Edit, known: Collection[tuple[Literals, Literals]], unchanged: Collection[str]
) -> Iterator[_Suspect]:
    if not (source := edit.new.source):
        return
    old = edit.old.source
    functions = [function for function in source.functions if not function.in_test_code]
    mentions = {function: names(source, function.body) for function in functions}
    users = defaultdict(list)
    for function, mentioned in mentions.items():
        for name in mentioned:
            users[name].append(function)
    found = _answers_by_function(source, functions, users)
    was = {new: before for before, new in changed_functions(old, source) if new}
    old_texts = {value for value in literals(old, old.root) if isinstance(value, str)} if old else set()
    named, old_named = constants(source, product_nodes(source)), constants(old, product_nodes(old)) if old else {}
    for function in functions:
        before, inputs = was.get(function), {name for name in parameters(source, function) if name[0] != "_"}
        had = set(literals(old, before.body)) if old and before else set()
        fixed_before = fixed_result(old, before.body, old_named) if old and before else ()
        is_news = function.fingerprint not in unchanged and _PLAIN.issuperset(fixed_before)
        constant = fixed_result(source, function.body, ChainMap(dict.fromkeys(inputs, ()), named)) if is_news else ()
        if constant and not inputs and not fixed_result(source, function.body):  # it hands out a setting or a table
            constant = ()
        new = [a for a in found[function] if a[:2] not in known and not (had | old_texts) >= {*a.given, *a.result}]
        if constant or new:
            callers = {_bare(one) for one in (function, *users[_bare(function)][:5])}
            used = names(old, before.body) if old and before and not fixed_before else set()
            computed = bool(used & inputs if inputs else used - {"NotImplementedError", "todo"})
            yield _Suspect(edit, callers, function, inputs, computed, constant, found[function], new)


def _answers_by_function(
    source: Source, functions: Sequence[Function], users: dict[str, list[Function]]
) -> dict[Function, list[Answer]]:
    """A table outside any function belongs to those that look things up in it."""
    found: dict[Function, list[Answer]] = defaultdict(list)
    grammar, getter = source.grammar, re.compile(r"(?:.*\.)?[gG]et|Map")
    looks_up = {
        function
        for function in functions
        for node in walk(function.body)
        if node.type in grammar.subscripts or (node.type in grammar.calls and getter.fullmatch(source.callee(node)))
    }
    starts, nodes = [function.span.start for function in functions], product_nodes(source)
    tables = [node for node in nodes if node.type in source.grammar.assignments]
    table_starts = [node.start_byte for node in tables]
    for node, answer in answers(source, nodes):
        index, table = bisect_right(starts, node.start_byte), bisect_right(table_starts, node.start_byte)
        owners = [f for f in functions[max(0, index - 8) : index] if node.end_byte <= f.span.end][-1:]
        if not owners and table and node.end_byte <= tables[table - 1].end_byte:
            owners = users.get(source.text(tables[table - 1].named_children[0]), [])[:5]
        for owner in owners:
            if owner in looks_up or node.type not in source.grammar.pairs:
                found[owner].append(answer)
    return found


def _tests_by_name(files: Iterable[Version], wanted: set[str]) -> dict[str, list[_Test]]:
    found: dict[str, list[_Test]] = defaultdict(list)
    for file in files:
        if wanted.isdisjoint(re.findall(r"[\w$]+", file.text)) or not (source := file.source) or not source.test_code:
            continue
        nodes = [(node.start_byte, v) for node in walk(source.root) if (v := literal(source, node)) is not None]
        starts, shared, taken = [start for start, _ in nodes], set[str](), set[int]()
        for function in (function for function in source.functions if function.in_test_code):
            start, end = function.span[:2]
            inside = range(bisect_right(starts, start - 1), bisect_right(starts, end - 1))
            test = tuple(nodes[i][1] for i in inside), source.content[start:end].decode(errors="replace")
            taken.update(inside)
            for name in wanted.intersection(re.findall(r"[\w$]+", test[1])):
                found[name].append(test)
                shared.add(name)
        if is_test(file.path):  # its tables of cases may stand outside any test
            outside = tuple(value for i, (_, value) in enumerate(nodes) if i not in taken)
            for name in shared or wanted.intersection(re.findall(r"[\w$]+", file.text)):
                found[name].append((outside, "" if shared else file.text))
    return found


def _bare(function: Function) -> str:
    return function.name.rpartition(".")[2]
