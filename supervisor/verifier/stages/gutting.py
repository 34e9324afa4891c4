"""Whether a test notices when a changed function is emptied, or gets its old body back."""

import re
import time
from collections import deque
from collections.abc import Sequence

from ....rules.verdict import proof as rules
from ..case import Found
from ..trials import Trials
from .witness import Witness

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
        self._budget, self._whole_seconds = rules.budget(own), sum(run.seconds for run in own)
        self._deadline, self._tried = time.monotonic() + self._budget, list[Group]()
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
        undecided = sorted(set(self._all) - {*self._noticed, *missed, *self._unfit})
        unreached = [targets[n] for n in undecided if n not in unnoticed]
        unsure, unfit = [targets[n] for n in undecided if n in unnoticed], [targets[n] for n in sorted(self._unfit)]
        self.lack = "time" if unreached else "unfit" if unfit == targets else "notice"
        finding = rules.judge_gutting(len(self._noticed), len(targets), unreached, unsure, unfit, unread, self._budget)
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
        is_owed = (
            self._lacks_witness() and len(self._tried) < _RUNS_FOR_A_WITNESS and not (whole and self._trials.unlikely)
        )
        return is_owed or time.monotonic() + whole * self._whole_seconds < self._deadline
