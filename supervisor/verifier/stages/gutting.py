"""Whether a test notices when a changed function is emptied, or gets its old body back."""

import re
import time
from collections import deque
from collections.abc import Sequence

from ....rules.findings import Finding
from ....rules.verdict import proof as rules
from ..trials import Trials
from .witness import Witness

Group = Sequence[int]  # targets, by their place
_RUNS_FOR_A_WITNESS = 6  # which the budget does not cut short


def gutting(trials: Trials, witness: Witness) -> list[Finding]:
    unread = [edit.path for edit in trials.edits if not (edit.has_syntax or edit.is_data) and edit.new]
    if not (trials.checks and (trials.targets or unread)):
        return []
    search, targets = _Search(trials, witness), trials.targets
    search.run()
    trials.case.doubts += [rules.untested(targets[n], search.ways[n][0]) for n in sorted(search.missed)]
    decided = {*search.noticed, *search.missed, *search.unfit}
    unreached = [target for n, target in enumerate(targets) if n not in decided]
    unfit = [targets[n] for n in search.unfit]
    return [rules.judge_gutting(len(search.noticed), len(search.missed), unreached, unfit, unread, search.budget)]


class _Search:
    def __init__(self, trials: Trials, witness: Witness) -> None:
        self._trials, self._witness, self._all = trials, witness, range(len(trials.targets))
        # Where no test tells the old code from the new, an old body would go unnoticed for sure.
        self.ways = [[way for way in target.ways if way != "old" or witness.suspects] for target in trials.targets]
        self.noticed: list[int] = []
        self.missed: list[int] = []
        self.unfit: list[int] = []
        own = [trials.case.runs[check.name] for check in trials.checks]
        self.budget, self._whole_seconds = rules.budget(own), sum(run.seconds for run in own)
        self._deadline, self._runs = time.monotonic() + self.budget, 0

    def run(self) -> None:
        if self._witness.confirmed:
            self.noticed += self._all
            return
        trials, words = self._trials, set(re.findall(r"\w+", self._trials.test_text))
        named = [n for n in self._all if trials.targets[n].name.rpartition(".")[2] in words]
        others = sorted(set(self._all) - set(named))
        unnoticed = self._sift([*([n] for n in named), others], whole=not trials.spare)
        together = self._emptied() or [n for n in self._all if n not in self.unfit]
        if self._lacks_witness() and len(together) > 1:
            self._probe(together, whole=False)
        self.missed = self._sift([unnoticed], whole=True) if trials.spare else unnoticed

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
                self.noticed += group
            elif len(self.ways[group[0]]) > 1:
                del self.ways[group[0]][0]
                pending.appendleft(group)
            else:
                self.unfit += group
        return unnoticed

    def _probe(self, group: Group, whole: bool) -> bool | None:
        """Whether a test notices. None if that cannot be told, since the gutted code does not load."""
        trials, ways = self._trials, [self.ways[n][0] for n in group]
        files = trials.rewritten(zip((trials.targets[n] for n in group), ways, strict=True))
        failed = trials.failures(trials.run_all("gutting", files, whole=whole))
        noticed = {
            test: how for test, how in failed.items() if rules.is_notice(how, ways) and self._witness.counts(test)
        }
        self._runs += 1
        self._witness.hear(noticed, ways, is_all=set(group).issuperset(self._emptied()))
        is_unclear = any(not test[1] or not rules.is_notice(how, ways) for test, how in failed.items())
        return True if noticed else None if is_unclear else False

    def _emptied(self) -> list[int]:
        return [n for n in self._all if self.ways[n][0] != "old" and n not in self.unfit]

    def _lacks_witness(self) -> bool:
        return bool(self._witness.suspects and not self._witness.confirmed)

    def _has_time(self, whole: bool) -> bool:
        is_owed = self._lacks_witness() and self._runs < _RUNS_FOR_A_WITNESS and not (whole and self._trials.spare)
        return is_owed or time.monotonic() + whole * self._whole_seconds < self._deadline
