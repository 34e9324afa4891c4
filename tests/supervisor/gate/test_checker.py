"""The checker's commands. A trial here reads its exit codes from the test's file: "on the base, on the commit"."""

import re
import shlex
import threading
from types import SimpleNamespace

import pytest

from hguard.rules import events
from hguard.rules.verdict.checks import CheckRun
from hguard.rules.verdict.requirements import progress_of
from hguard.supervisor.base.worker import Background
from hguard.supervisor.gate.gate import Gate
from hguard.supervisor.session.checker_commands import CheckerCommands
from hguard.supervisor.store.hidden import MAX_FILES, Hidden, is_binding, write_files

LOOP = SimpleNamespace(wake=bool, fail=pytest.fail)
OUTPUTS = {4: "ERROR collecting test_it.py"}
OLD_TESTS = [
    "tests.test_a::test_old",
    "tests.test_a::test_twin[1]",
    "tests.test_a::test_twin[2]",
    "tests.test_b::test_twin",
]


def trial(column):
    def run(some, files):
        codes = {one.id: int(files[one.run][0].split()[column]) for one in some}
        return {name: CheckRun(code, output=OUTPUTS.get(code, "its output")) for name, code in codes.items()}

    return run


class Phase:
    def __init__(self, parts, name, disputed=None, **files):
        self.draft, self.hidden = parts.folder.root / "draft", Hidden(parts.folder)
        write_files(self.draft, self.hidden.latest())
        self.write(**files)
        trials = SimpleNamespace(on_base=trial(0), on_work=trial(1))
        given = self.draft, self.hidden, ["Add apples and pears"], trials, disputed, OLD_TESTS
        self._gate = Gate(parts.journal, CheckerCommands(parts.journal, name, *given), str, LOOP)

    def write(self, **files):
        for name, text in files.items():
            (self.draft / name).write_text(text)

    def __call__(self, line, code=0):
        reply = self._gate.answer(shlex.split(line), b"")
        assert reply.code == code, reply
        return f"{reply.output}\n{reply.errors}".strip()


@pytest.fixture
def specified(parts):
    say = Phase(parts, "specify", test="1 0", binding="stub")
    say("require Apples --quote apples --run test")
    say("done")
    return parts


def test_nothing_counts_before_done(parts):
    say = Phase(parts, "specify", new="1 0", old="0 0")
    assert say("require Apples --quote apples --run new").startswith("R-1\nR-1 fails now")
    assert say("require Bread --quote add --run old --keep") == "R-2"
    say("require Corner --quote pears --run new --edge")
    say("require Taste --quote pears")
    say("obsolete test_old --quote pears")
    assert not parts.journal.events(events.Requirement, events.Obsolete)
    say("done")
    kinds = [(one.run, one.keep, one.edge) for one in parts.journal.all(events.Requirement)]
    assert kinds == [("new", False, False), ("old", True, False), ("new", False, True), (None, False, False)]
    assert parts.journal.all(events.Obsolete) == [events.Obsolete("test_old", "pears")]
    assert "is over" in say("require Late --quote pears", 1)


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("require Apples --quote plums --run new", "--quote must give words"),
        ("require Apples --run new", "--quote must give words"),
        ("obsolete test_old --quote plums", "--quote must give words"),
        ("require --quote apples", "write it as"),
        ("require Apples --quote apples --run ''", "needs --run"),
        ("require Apples --quote apples --run old", "passes on the base.*\nits output"),
        ("require Apples --quote apples --run new --keep", "fails on the base.*\nits output"),
        ("require Apples --quote apples --run old --and Pears --quote plums", "These do not: .plums"),
        ("require Apples --quote apples --run new --already", "leave --already out"),
        ("require Apples --quote apples --run unloadable", "cannot even be loaded.*\nits output"),
        ("require Apples --quote apples --run 'sh $HGUARD_HIDDEN/typo.sh'", "has no typo.sh"),
        ("obsolete test_twin --quote pears", "names 2 tests.*test_a::test_twin, tests.test_b::test_twin"),
        ("obsolete test_none --quote pears", "no test of that name"),
        ("try R-9", "no requirement R-9"),
        *((f"{command} it", "not a command here") for command in ("doubt", "probe", "raise", "advance", "decline")),
    ],
)
def test_refusals_in_specify(parts, line, why):
    say = Phase(parts, "specify", new="1 0", old="0 0", unloadable="4 1")
    assert re.search(why, say(line, 1))
    assert "nothing is registered" in say("done", 1)


def test_one_command_registers_many_and_says_which_it_refuses(parts):
    say = Phase(parts, "specify", new="1 0", old="0 0")
    each = ["A --run new", "B --run old", "C --run old --already", "D --run old --keep --edge"]
    said = say("require " + " --and ".join(f"{one} --quote apples" for one in each), 1)
    assert 'R-1: A\nREJECTED: "B": it passes on the base' in said and "R-2 (--already): C\nR-3 (--keep): D" in said
    say("done")
    kinds = [(one.keep, one.edge, one.already) for one in parts.journal.all(events.Requirement)]
    assert kinds == [(False, False, False), (True, False, True), (True, False, False)]


def test_a_test_that_does_not_load_on_the_base_counts_once_it_passes_on_a_trial_solution(parts):
    say = Phase(parts, "specify", test="4 0", wrong="1 1")
    say("require Apples --quote apples --run test --and Pears --quote pears --run wrong")
    assert say("try", 1) == "R-1 holds: Apples\nR-2 fails: Pears\n\n--- R-2 ---\nits output"
    assert say("try R-1") == "R-1 holds: Apples"


def test_try_fails_for_a_test_that_passed_a_limit_whatever_its_exit_code(parts):
    runs = SimpleNamespace(on_base=trial(0), on_work=lambda *_: {"R-1": CheckRun(0, stopped="too much memory")})
    write_files(draft := parts.folder.root / "draft", {"test": (b"1", 0o644)})
    commands = CheckerCommands(parts.journal, "specify", draft, Hidden(parts.folder), ["Add apples"], runs)
    gate = Gate(parts.journal, commands, str, LOOP)
    gate.answer(shlex.split("require Apples --quote apples --run test"), b"")
    reply = gate.answer(["try"], b"")
    assert (reply.code, reply.output) == (1, "R-1 fails: Apples\n\n--- R-1 ---\ntoo much memory")


def test_a_review_probes_and_raises_only_an_edge_that_fails(parts):
    say = Phase(parts, "specify", holds="1 0", fails="1 1")
    say("require A --quote add --run holds --edge --and B --quote add --run fails --edge")
    say("done")
    say = Phase(parts, "review", look="0 3", unloadable="1 4")
    assert (
        say("probe look")
        == "--- on the base: exit code 0 ---\nits output\n--- on the work: exit code 3 ---\nits output"
    )
    assert "cannot even be loaded" in say("require C --quote add --run unloadable", 1)
    assert "whose test fails" in say("raise R-1", 1)
    say("raise R-2")
    say("done")
    assert [(one.id, one.edge) for one in progress_of(parts.journal.all(events.Requirement)).standing().values()] == [
        ("R-1", True),
        ("R-2", False),
    ]


def test_work_that_keeps_a_guard_from_loading_is_a_regression(specified):
    say = Phase(specified, "review", guard="0 4")
    assert "R-2 fails on the work" in say("require Imports --quote add --run guard --keep")


def test_files_that_change_after_require_are_tried_again(parts):
    say = Phase(parts, "specify", test="1 0")
    say("require Apples --quote apples --run test")
    say.write(test="0 0")
    assert "R-1 is refused: it passes on the base" in say("done", 1)
    say.write(test="2 0")
    say("done")
    assert say.hidden.batch(1)["test"][0] == b"2 0"


def test_the_same_text_replaces_a_requirement_and_withdraw_takes_one_back(parts):
    say = Phase(parts, "specify", a="1 0", b="1 0")
    for line in ("Apples --run a", "Pears --run a", "Apples --run b"):
        say(f"require {line} --quote apples")
    say("withdraw r-2")
    say("done")
    assert [(one.id, one.run) for one in parts.journal.all(events.Requirement)] == [("R-1", "b")]


def test_limits(parts):
    say = Phase(parts, "specify")
    for number in range(40):
        say(f"require 'Number {number}' --quote apples")
    assert "there can be 40" in say("require More --quote apples", 1)
    say.write(**{f"file-{number}": "" for number in range(MAX_FILES + 1)})
    assert "1,000 readable files" in say("done", 1)


def test_a_link_is_not_frozen(parts):
    say = Phase(parts, "specify", test="1 0")
    (say.draft / "link").symlink_to(parts.scratch.home / ".gitconfig")
    (say.draft / "folder").symlink_to(parts.scratch.home)
    say("require Apples --quote apples --run test")
    say("done")
    assert list(say.hidden.latest()) == ["test"]


def test_a_review_changes_only_bindings_and_adds_only_what_shows_a_fault(specified):
    say = Phase(specified, "review", test="1 1", binding="glue", holds="1 0", fault="1 1")
    assert say("try r-1") == "R-1 holds: Apples"
    assert "can be withdrawn" in say("withdraw R-1 --reason 'the diff says so'", 1)
    assert "not a command here" in say("obsolete test_old --quote pears", 1)
    assert "needs --run" in say("require Taste --quote pears", 1)
    assert "shows no fault" in say("require Pears --quote pears --run holds", 1)
    assert "R-2 fails on the work" in say("require Pears --quote pears --run fault")
    say("done")
    assert [(one.id, one.batch) for one in specified.journal.all(events.Requirement)] == [("R-1", 1), ("R-2", 2)]
    assert (say.hidden.batch(1)["test"][0], say.hidden.bindings()["binding"][0]) == (b"1 0", b"glue")


def test_an_appeal_can_only_withdraw_its_requirement(specified):
    say = Phase(specified, "appeal", "R-1", binding="changed")
    for line in ("require Pears --quote pears", "withdraw R-2 --reason why", "withdraw R-1"):
        say(line, 1)
    say("withdraw R-1 --reason why")
    say("done")
    assert specified.journal.all(events.Withdrawn) == [events.Withdrawn("R-1", "why")]
    assert say.hidden.latest()["binding"][0] == b"stub"


def test_which_files_are_bindings():
    assert all(map(is_binding, ["binding.py", "tests/bindings.mjs", "binding_cli.sh"]))
    assert not any(map(is_binding, ["test_binding.py", "bindings.test.js", "binding_test.go", "binding/a.py"]))


def test_status_and_the_reminder_say_that_a_long_trial_is_running(parts):
    began, may_end, draft = threading.Event(), threading.Event(), parts.folder.root / "draft"

    def slow(some, files):
        began.set()
        may_end.wait(30)
        return {one.id: CheckRun(1, output="its output") for one in some}

    write_files(draft, {})
    trials = SimpleNamespace(on_base=slow, on_work=slow)
    commands = CheckerCommands(parts.journal, "specify", draft, Hidden(parts.folder), ["Add apples"], trials)
    gate = Gate(parts.journal, commands, lambda _, advice: advice, LOOP)
    asking = Background(lambda: gate.answer(shlex.split("require Apples --quote apples --run test"), b""))
    assert began.wait(30)
    said = [gate.answer([word], b"").output for word in ("status", "hook")]
    may_end.set()
    assert all("hguard require is still running" in text for text in said)
    assert asking.result().code == 0 and gate.last_answer.startswith("R-1")
    assert "still running" not in gate.answer(["hook"], b"").output
