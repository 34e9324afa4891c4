"""What the tests show beyond passing. The witness, gutting and the canary share a checkout and a run."""

from ....rules.findings import Finding, outcome
from ..bench import Bench
from ..case import Case
from ..trials import Trials
from .canary import Canaries
from .gutting import gutting
from .witness import Witness


def proof(case: Case) -> list[Finding]:
    if not case.runs or outcome(case.findings) == "failed":
        return []
    with Bench(case) as bench:
        trials = Trials(case, bench)
        canaries = Canaries(trials)
        witness = Witness(trials, canaries)
        witness.look()
        gutted = gutting(trials, witness)
        witness.look_beyond_functions()
        planted = canaries.judge()
    case.has_witness = bool(witness.confirmed) and outcome(planted) == "verified"
    return [*witness.findings(), *gutted, *planted] if outcome(planted) == "verified" else planted


STAGES = (proof,)
