"""What the tests show beyond passing. The witness, gutting and the canary share a checkout and a run."""

from contextlib import closing

from ....rules.findings import Finding, outcome
from ..case import Case
from ..side_by_side import Ahead
from ..trials import Trials
from . import holdout
from .canary import Canaries, new_canary
from .gutting import gutting
from .witness import Witness


def head_start(case: Case) -> list[Finding]:
    """Its first runs go beside the checks, where they can leave tests out and so end no later than those."""
    if case.beside.is_allowed and outcome(case.findings) != "failed":
        case.beside.start(lambda: _run_ahead(case))
    return []


def _run_ahead(case: Case) -> bool:
    trials = Trials(case, is_ahead=True)
    if not trials.edits or trials.is_too_large or not trials.spare:
        return False
    ahead = case.beside.ahead = Ahead(new_canary(), [])
    Witness(trials, Canaries(trials)).run_ahead()
    return bool(ahead.runs)


def proof(case: Case) -> list[Finding]:
    if outcome(case.findings) == "failed":
        return []
    findings = _by_own_tests(case) if case.runs else []
    if not case.has_witness and outcome(findings) == "verified" and (held_out := holdout.witness(case)):
        case.has_witness = True
        return [*held_out, *(found for found in findings if found.name != "witness")]
    return findings


def _by_own_tests(case: Case) -> list[Finding]:
    with closing(case.bench):
        trials = Trials(case)
        canaries = Canaries(trials)
        witness = Witness(trials, canaries)
        witness.look()
        gutted = gutting(trials, witness)
        witness.confirm_alone()
        witness.look_beyond_functions()
        planted = canaries.judge()
    case.has_witness = bool(witness.confirmed) and outcome(planted) == "verified"
    return [*witness.findings(), *gutted, *planted] if outcome(planted) == "verified" else planted
