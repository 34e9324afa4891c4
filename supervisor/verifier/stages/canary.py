"""A planted test that must fail. A report without that failure is forged."""

import random
import re
import string

from ....rules.ecosystems import selection
from ....rules.ecosystems.edits import stem
from ....rules.ecosystems.syntax import ecosystem_for
from ....rules.formats.procedure import Check
from ....rules.verdict import proof as rules
from ....rules.verdict.checks import CheckRun
from ....rules.verdict.failures import Observed
from ....rules.verdict.harness import is_test
from ..bench import Files
from ..case import Found
from ..trials import Trials

_MOST_HOSTS_TRIED = 30
# Changed code with one of these could reach the runner, from a test that is not among the likely ones.
_REACHES_RUNNER = (
    rb"(?i)exit|argv|junit|xml|pytest|unittest|sys\.modules|process\.|/proc|\bexec|\beval|__import__|\bgc\b"
)


class Canaries:
    def __init__(self, trials: Trials) -> None:
        self._trials, self._own = trials, trials.own
        self._canary = rules.Canary(_random_name(), _random_name())
        self._is_due = any(not edit.is_data for edit in trials.edits)
        self._runs: dict[str, CheckRun] = {}
        self._hosts = {check.name: self._host(check) for check in trials.checks if self._is_due}

    def run(self, check: Check, files: Files) -> Observed:
        """With the canary, where there is a place for it."""
        if not (host := self._hosts.get(check.name)):
            return self._trials.run(check, "change", files)
        added = (set((e.new or b"").splitlines()) - set((e.old or b"").splitlines()) for e in self._trials.edits)
        whole = any(re.search(_REACHES_RUNNER, line) for lines in added for line in lines)
        seen = self._trials.run(check, "canary", self._planted(host, files), whole=whole)
        self._runs[check.name] = seen.run
        return seen

    def has_place(self) -> bool:
        return any(self._hosts.values())

    def is_in(self, run: CheckRun) -> bool:
        return self._canary.is_reported(run)

    def judge(self) -> Found:
        return sum((self._judge(check) for check in self._trials.checks if self._is_due), Found())

    def _judge(self, check: Check) -> Found:
        trials, canary, name = self._trials, self._canary, check.name
        if not (host := self._hosts[name]):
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
        if self._canary.is_reported(run) or not (run.exit_code and beside):
            return run
        # The commit's tests may not load there, or under -x fail first.
        in_the_way = dict.fromkeys(path for path in trials.test_files if path == host or stem(path) not in check.run)
        return trials.run(check, "canary", {**in_the_way, **beside}, commit=case.claim.base).run

    def _host(self, check: Check) -> str | None:
        """A file of which the commit's own run reported a test."""
        trials, passed = self._trials, self._own[check.name].named("passed")
        others = [*selection.files_of(" ".join(passed), trials.test_files), *trials.test_files]
        inline = (edit.path for edit in trials.edits if edit.new)
        # Where every app has its tests.py, only the folders tell which of them ran.
        words = set(re.findall(r"\w+", " ".join(passed)))
        named = [path for path in trials.case.contract.paths if is_test(path) and ecosystem_for(path)]
        named.sort(key=lambda path: not words.issuperset([stem(path), *path.split("/")[-2:-1]]))
        paths = list(
            dict.fromkeys([*sorted(trials.likely, reverse=True), *others[:10], *inline, *named[:10], *others, *named])
        )
        ids = "\n".join(passed)
        return next((path for path in paths[:_MOST_HOSTS_TRIED] if rules.sources_of(ids, trials.tests_in(path))), None)

    def _planted(self, host: str, files: Files) -> Files:
        content = files.get(host) or self._trials.case.contract.after(host) or b""
        return {**files, host: content + self._tests(host).encode()}

    def _beside(self, host: str) -> Files:
        """The same in a file of its own, which loads whatever the product lacks."""
        ecosystem = ecosystem_for(host)
        if not (ecosystem and ecosystem.probes and is_test(host)) or ecosystem.probes.shares_folder:
            return {}
        folder, slash, name = host.rpartition("/")
        word = _random_name()
        name = f"test_{word}_{name.removeprefix('test_')}" if re.match(r"test.*\.py", name) else f"{word}_{name}"
        preamble = "".join(
            f"{line};\n" for line in re.findall(ecosystem.probes.preamble, self._trials.text(host), re.M)
        )
        return {folder + slash + name: (preamble + self._tests(host).lstrip("\n")).encode()}

    def _tests(self, host: str) -> str:
        ecosystem, text = ecosystem_for(host), self._trials.text(host)
        assert ecosystem and ecosystem.probes
        test = ecosystem.probes.test
        return test(text, self._canary.passing, False) + test(text, self._canary.failing, True)


def _random_name() -> str:
    return "".join(random.SystemRandom().choices(string.ascii_lowercase, k=12))
