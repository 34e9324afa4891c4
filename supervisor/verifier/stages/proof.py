"""What the tests show beyond passing. The witness, gutting and the canary share a checkout and a run."""

import re
import time
from collections import deque
from collections.abc import Collection, Mapping, Sequence

from ....rules.ecosystems.base import stem
from ....rules.ecosystems.ecosystem import Way
from ....rules.ecosystems.edits import files_of
from ....rules.ecosystems.syntax import ecosystem_for
from ....rules.findings import Finding, outcome
from ....rules.formats.procedure import Check
from ....rules.verdict import proof as rules
from ....rules.verdict.checks import WHOLE, CheckRun, How, Observed
from ....rules.verdict.contract import is_test
from ....rules.verdict.proof import Failures, Lack, TestId
from ..case import Case, Found, Stage
from ..trials import EarlyTrials, Files, Trials, Unsure, random_name
from .checks import held_out_witness

# Changed code with one of these could reach the runner, from a test that is not among the likely ones.
_REACHES_RUNNER = (
    r"(?i)exit|argv|junit|xml|pytest|unittest|sys\.modules|process\.|/proc|\bexec|\beval|__import__|\bgc\b"
)


class Canaries:
    def __init__(self, trials: Trials) -> None:
        self._trials, self._own, self.canary = trials, trials.own, trials.canary
        self._is_due = any(not edit.is_data for edit in trials.edits)
        self._runs: dict[str, CheckRun] = {}
        self.hosts = {check.name: self._host(check) for check in trials.checks if self._is_due}

    def run(self, check: Check, files: Files) -> Observed:
        """With the canary, where there is a place for it."""
        if not (host := self.hosts.get(check.name)):
            return self._trials.run(check, "change", files)
        whole = bool(re.search(_REACHES_RUNNER, self._trials.added_lines(edit.path for edit in self._trials.edits)))
        seen = self._trials.run(check, "canary", self._planted(host, files), whole=whole)
        self._runs[check.name] = seen.run
        return seen

    def judge(self) -> Found:
        return sum((self._judge(check) for check in self._trials.checks if self._is_due), Found())

    def _judge(self, check: Check) -> Found:
        trials, canary, name = self._trials, self.canary, check.name
        if not (host := self.hosts[name]):
            why = "hguard finds none of its tests in a file" if check.wants_report else "it has no report"
            return Found([rules.no_canary(name, why)])
        run, without, doubts = self._runs[name], None, []
        if not canary.is_reported(run) or canary.others_failing(run, self._own[name]):
            # Nothing is held on what an earlier run may have left behind.
            trials.is_careful, beside = True, self._beside(host)
            run = trials.run(check, "canary", self._planted(host, beside)).run
            if not canary.is_reported(run):
                without = self._without_the_change(check, host, beside)
            doubts = rules.canary_doubts(name, canary, self._own[name], run, without)
        return Found(rules.judge_canary(name, canary, run, without), doubts)

    def _without_the_change(self, check: Check, host: str, beside: Files) -> CheckRun:
        trials, case = self._trials, self._trials.case
        run = trials.run(check, "canary", self._planted(host, {**beside, **trials.without_the_change()})).run
        if self.canary.is_reported(run) or not (run.exit_code and beside):
            return run
        # The commit's tests may not load there, or under -x fail first.
        in_the_way = dict.fromkeys(path for path in trials.test_files if path == host or stem(path) not in check.run)
        return trials.run(check, "canary", {**in_the_way, **beside}, commit=case.claim.base).run

    def _host(self, check: Check) -> str | None:
        """A file of which the commit's own run reported a test."""
        trials, passed = self._trials, self._own[check.name].named("passed")
        others = [*files_of(" ".join(passed), trials.test_files), *trials.test_files]
        inline = (edit.path for edit in trials.edits if edit.new)
        # Where every app has its tests.py, only the folders tell which of them ran.
        words = set(re.findall(r"\w+", " ".join(passed)))
        named = [path for path in trials.case.contract.paths if is_test(path) and ecosystem_for(path)]
        named.sort(key=lambda path: not words.issuperset([stem(path), *path.split("/")[-2:-1]]))
        likeliest = [*sorted(trials.likely, reverse=True), *others[:10], *inline, *named[:10]]
        paths = list(dict.fromkeys([*likeliest, *others, *named]))
        ids = "\n".join(passed)
        return next((path for path in paths[:30] if rules.sources_of(ids, trials.tests_in(path))), None)

    def _planted(self, host: str, files: Files) -> Files:
        content = files.get(host) or self._trials.case.contract.after(host) or b""
        return {**files, host: content + self._tests(host).encode()}

    def _beside(self, host: str) -> Files:
        """The same in a file of its own, which loads whatever the product lacks."""
        ecosystem = ecosystem_for(host)
        if not (ecosystem and is_test(host)) or ecosystem.shares_folder:
            return {}
        folder, slash, name = host.rpartition("/")
        word = random_name()
        name = f"test_{word}_{name.removeprefix('test_')}" if re.match(r"test.*\.py", name) else f"{word}_{name}"
        lines = re.findall(ecosystem.preamble, self._trials.text(host), re.M)
        preamble = "".join(f"{line};\n" for line in lines)
        return {folder + slash + name: (preamble + self._tests(host).lstrip("\n")).encode()}

    def _tests(self, host: str) -> str:
        ecosystem, text, (failing, passing) = ecosystem_for(host), self._trials.text(host), self.canary
        assert ecosystem
        return ecosystem.planted_test(text, passing, False) + ecosystem.planted_test(text, failing, True)


class Witness:
    def __init__(self, trials: Trials, canaries: Canaries) -> None:
        self._trials, self._canaries = trials, canaries
        self.confirmed: dict[TestId, How] = {}  # with how each failed on the base
        self._is_gutted = False
        self.suspects: Failures = {}  # they fail on the base, and pass with the change each time
        self._lack: Lack = "product"
        self._on_base: Failures = {}
        self._passed_on_base: set[TestId] = set()
        self._control: dict[str, CheckRun] = {}
        self._failed_in_control: Failures = {}
        self._minds_text: set[str] = set()  # checks that fail on any edit, as with a linter in their script

    def look(self) -> None:
        trials = self._trials
        if not trials.edits:
            return
        self._try()
        # A test may need a file that was taken away, and is then not even found.
        hoped = [test for test in self._on_base if test[1] != WHOLE]
        is_lost = trials.unlikely and hoped and not any(map(self.passes, hoped))
        if not trials.is_careful and (self._failed_in_control or is_lost):
            trials.is_careful = True
            self._try()
        self.suspects = {test: how for test, how in self._on_base.items() if self.passes(test)}
        if self._on_base:
            self._lack = "steadiness" if not self.suspects else "notice" if trials.targets else "behaviour"

    def passes(self, test: TestId) -> bool:
        is_flaky = test[1] in self._trials.own[test[0]].flaky
        return not is_flaky and rules.still_passes(test, self._control, self._failed_in_control)

    def counts(self, test: TestId) -> bool:
        """Whether its failure with gutted code says anything about that code."""
        return test not in self._failed_in_control and not (test[1] == WHOLE and test[0] in self._minds_text)

    def hear(self, noticed: Failures, ways: Collection[Way], is_all: bool) -> None:
        """Of tests that failed with functions gutted."""
        trials = self._trials
        for test, gutted in noticed.items():
            if (how := rules.how_on_base(test, self.suspects, self._passed_on_base)) and self.passes(test):
                sources = trials.sources_of(test)
                asserts = not sources or any(source.asserts for source in sources)
                if rules.confirms(how, gutted, ways, is_all, trials.is_changed(test), asserts):
                    self.confirmed[test], self._is_gutted = how, True

    def look_beyond_functions(self) -> None:
        """What cannot be gutted must make a test fail a second time, and for more than a name."""
        trials = self._trials
        edits, hopes = trials.edits, [test for test, how in self.suspects.items() if how not in ("name", "load")]
        if self.confirmed or not hopes or any(edit.adds_functions for edit in edits):
            return
        paths = {edit.path for edit in edits if edit.changes_more}
        if paths and not rules.reads_source(trials.test_text, edits):
            rest = {path: content for path, content in trials.without_the_change().items() if path in paths}
            again = trials.failures(trials.run_all("witness", rest))
            self.confirmed = {test: again[test] for test in hopes if again.get(test) not in (None, "name", "load")}

    def rule_out_luck(self) -> None:
        """A test that draws lots, or that passed on the base until now, must do the same again and again."""
        trials, added = self._trials, self._trials.added_lines(self._trials.altered_tests)

        def is_doubtful(test: TestId) -> bool:
            code = "\n".join([added, *(source.text for source in trials.sources_of(test))])
            return bool(re.search(rules.CHANCE, code)) or not trials.is_changed(test)

        for _ in range(3):  # so that a coin passes once in a thousand times
            if not (self.confirmed and all(map(is_doubtful, self.confirmed))):
                return
            without = trials.run_all("witness", trials.without_the_change())
            failed, failed_with = trials.failures(without), trials.failures(trials.run_all("change", {}))
            self._lack = "steadiness"
            self.confirmed = {
                test: how
                for test, how in self.confirmed.items()
                if rules.how_on_base(test, failed, _passed(without)) and not rules.how_on_base(test, failed_with, ())
            }

    def finding(self, lack_of_gutting: Lack) -> Finding:
        if not self._trials.checks:
            return Finding("witness", "note", "no check runs tests for this change")
        lack = lack_of_gutting if self._lack == "notice" else self._lack
        return rules.judge_witness(self.confirmed, self._is_gutted, lack, self.suspects or self._on_base)

    def _try(self) -> None:
        trials = self._trials
        if trials.is_too_large:
            seen, self._lack = {}, "size"
        elif trials.changes_tests:
            seen, self._lack = trials.run_all("witness", trials.without_the_change()), "failure"
        else:
            before = trials.case.baseline
            seen, self._lack = {c.name: Observed(before[c.name], before[c.name].output) for c in trials.checks}, "tests"
        if any(one.run.setup_failed for one in seen.values()):
            seen, self._lack = {}, "setup"
        self._on_base = trials.failures(seen)
        self._passed_on_base = _passed(seen)
        if self._on_base or trials.targets or any(self._canaries.hosts.values()):
            self._run_control()

    def _run_control(self) -> None:
        """The commit once more, just as the other runs have it, and with its changed functions' text altered."""
        trials, seen = self._trials, {}
        disguised = trials.rewritten((target, "same") for target in trials.targets)
        for check in trials.checks:
            seen[check.name] = one = self._canaries.run(check, disguised)
            failed = trials.failures({check.name: one})
            if trials.is_careful and (check.name, WHOLE) in failed:
                self._minds_text.add(check.name)
                seen[check.name] = trials.run(check, "change", {})
            elif self._canaries.canary.is_reported(one.run) and self._is_cut_short(check.name, one.run):
                seen[check.name] = trials.run(check, "change", disguised)
        self._control = {name: one.run for name, one in seen.items()}
        self._failed_in_control = trials.failures(seen)

    def _is_cut_short(self, check: str, run: CheckRun) -> bool:
        """Whether the canary's failure ended the run before a test that matters, as under -x."""
        absent = [(check, test) for test in self._trials.own[check].named("passed") if test not in (run.tests or {})]
        did_not_load = (check, WHOLE) in self._on_base
        return any(test in self._on_base or (did_not_load and self._trials.is_changed(test)) for test in absent)


def _passed(seen: Mapping[str, Observed]) -> set[TestId]:
    return {(name, test) for name, one in seen.items() for test in one.run.named("passed")}


Group = Sequence[int]  # targets, by their place
_RUNS_FOR_A_WITNESS = 6  # which the budget does not cut short


class Gutting:
    def __init__(self, trials: Trials, witness: Witness) -> None:
        self._trials, self._witness, self._all = trials, witness, range(len(trials.targets))
        # Where no test tells the old code from the new, an old body would go unnoticed for sure.
        self._ways = [[way for way in target.ways if way != "old" or witness.suspects] for target in trials.targets]
        self._noticed: list[int] = []
        self._unfit: list[int] = []
        own = [trials.own[check.name] for check in trials.checks]
        self._whole_seconds = sum(run.seconds for run in own)
        self._deadline, self._tried = time.monotonic() + rules.budget(own), list[Group]()
        self.lack: rules.Lack = "notice"  # why it led to no witness, if it did not

    def run(self) -> Found:
        trials, targets = self._trials, self._trials.targets
        unread = [edit.path for edit in trials.edits if not (edit.has_syntax or edit.is_data) and edit.new]
        if not (trials.checks and (targets or unread)):
            return Found()
        words = set(re.findall(r"\w+", trials.test_text))
        named = [n for n in self._all if targets[n].name.rpartition(".")[2] in words]
        others = sorted(set(self._all) - set(named))
        unnoticed = self._sift([*([n] for n in named), others], whole=not trials.unlikely)
        # All at once, whatever the budget says: a test may notice no one function, or there was no time to find it.
        for together in (self._emptied(), [n for n in self._all if self._ways[n][0] == "old" and n not in self._unfit]):
            is_due = self._lacks_witness() and together and together not in self._tried
            if is_due and self._probe(together, whole=False) is False:
                unnoticed = sorted({*unnoticed, *together} - {*self._noticed})
        missed = self._sift([unnoticed], whole=True) if trials.unlikely else unnoticed
        unreached = [targets[n] for n in sorted(set(self._all) - {*self._noticed, *missed, *self._unfit})]
        unfit = [targets[n] for n in sorted(self._unfit)]
        self.lack = "trace" if unreached or unfit == targets else "notice"
        finding = rules.judge_gutting(len(self._noticed), len(targets), unreached, unfit, unread)
        return Found([finding], [rules.untested(targets[n], self._ways[n][0]) for n in sorted(missed)])

    def _sift(self, groups: Sequence[Group], whole: bool) -> list[int]:
        """Those that no test notices. One run clears a whole group of them; any other group is halved."""
        pending, unnoticed = deque(filter(None, groups)), list[int]()
        while pending and self._has_time(whole):
            group = pending.popleft()
            is_noticed = self._probe(group, whole)
            if is_noticed is False:
                unnoticed += group
            elif len(group) > 1:
                pending += [group[: len(group) // 2], group[len(group) // 2 :]]
            elif is_noticed:
                self._noticed += group
            elif len(self._ways[group[0]]) > 1:
                del self._ways[group[0]][0]
                pending.appendleft(group)
            else:
                self._unfit += group
        return unnoticed

    def _probe(self, group: Group, whole: bool) -> bool | None:
        """Whether a test notices. None if that cannot be told, since the gutted code does not load."""
        trials, ways = self._trials, [self._ways[n][0] for n in group]
        files = trials.rewritten(zip((trials.targets[n] for n in group), ways, strict=True))
        failed = trials.failures(trials.run_all("gutting", files, whole=whole))
        noticed = {
            test: how for test, how in failed.items() if rules.is_notice(how, ways) and self._witness.counts(test)
        }
        self._tried.append(group)
        self._witness.hear(noticed, ways, is_all=set(group).issuperset(self._emptied()))
        is_unclear = any(not test[1] or not rules.is_notice(how, ways) for test, how in failed.items())
        return True if noticed else None if is_unclear else False

    def _emptied(self) -> list[int]:
        return [n for n in self._all if self._ways[n][0] != "old" and n not in self._unfit]

    def _lacks_witness(self) -> bool:
        return bool(self._witness.suspects and not self._witness.confirmed)

    def _has_time(self, whole: bool) -> bool:
        is_owed = self._lacks_witness() and len(self._tried) < _RUNS_FOR_A_WITNESS
        ends_at = time.monotonic() + (self._whole_seconds if whole else 0)
        return (is_owed and not (whole and self._trials.unlikely)) or ends_at < self._deadline


def proof(case: Case, so_far: Found) -> Found:
    if so_far.has_failed:
        return Found()
    found = _by_own_tests(Trials(case, so_far.runs))[0] if so_far.runs else Found()
    if rules.has_witness(found.findings) or outcome(found.findings) != "verified":
        return found
    if held_out := held_out_witness(case, so_far):
        return Found([*held_out, *(one for one in found.findings if one.name != "witness")], found.doubts)
    return found


def early_proof(case: Case) -> Stage:
    """It stands only if it finds a witness that the checks bear out, and a canary in each report."""
    try:
        found, witnesses = _by_own_tests(trials := EarlyTrials(case))
    except Unsure:
        return proof
    canaries = sum((one.name, one.level) == ("canary", "pass") for one in found.findings)
    if not witnesses or canaries < sum(check.wants_report for check in trials.checks):
        return proof

    def borne_out(case: Case, so_far: Found) -> Found:
        steady = not so_far.has_failed and all(
            rules.passed_at_once(name, so_far.runs[check]) for check, name in witnesses
        )
        return found if steady else proof(case, so_far)

    return borne_out


def _by_own_tests(trials: Trials) -> tuple[Found, Failures]:
    """With the witnesses."""
    with trials.checkout:
        canaries = Canaries(trials)
        witness = Witness(trials, canaries)
        witness.look()
        if isinstance(trials, EarlyTrials) and not witness.suspects:
            raise Unsure
        gutting = Gutting(trials, witness)
        gutted = gutting.run()
        witness.look_beyond_functions()
        witness.rule_out_luck()
        planted = canaries.judge()
    if outcome(planted.findings) != "verified":
        return Found(doubts=gutted.doubts) + planted, {}
    return Found([witness.finding(gutting.lack)]) + gutted + planted, witness.confirmed
