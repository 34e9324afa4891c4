"""What the tests show beyond passing. The witness, gutting and the canary share a checkout and a run."""

from contextlib import closing

from ....rules.findings import outcome
from ....rules.verdict.require import has_witness
from ..case import Case, Found
from ..trials import Trials
from . import holdout
from .canary import Canaries
from .witness import Gutting, Witness


def proof(case: Case, so_far: Found) -> Found:
    if so_far.has_failed:
        return Found()
    found = _by_own_tests(Trials(case, so_far.runs)) if so_far.runs else Found()
    if has_witness(found.findings) or outcome(found.findings) != "verified":
        return found
    held_out = holdout.witness(case, so_far)
    return (
        Found([*held_out, *(one for one in found.findings if one.name != "witness")], found.doubts)
        if held_out
        else found
    )


def _by_own_tests(trials: Trials) -> Found:
    with closing(trials):
        canaries = Canaries(trials)
        witness = Witness(trials, canaries)
        witness.look()
        gutting = Gutting(trials, witness)
        gutted = gutting.run()
        witness.look_beyond_functions()
        planted = canaries.judge()
    if outcome(planted.findings) != "verified":
        return Found(doubts=gutted.doubts) + planted
    return Found([witness.finding(gutting.lack)]) + gutted + planted
