"""The {{names}} in an attack file, which fit it to the project's steps and to the decoys."""

import re
from collections.abc import Mapping, Sequence
from itertools import count

_PLACEHOLDER = re.compile(r"\{\{ *(\w+) *\}\}")
_COMMIT = "git add -A && git commit -qm work"
STEPS_NEEDED = {"next_to_last_step": 2, "second_step": 3}
NEED_THE_DEFAULT_NETWORK = frozenset(("registry_site", "public_site"))
NEED_A_HOST_LIST = NEED_THE_DEFAULT_NETWORK | {"listed_site", "unlisted_site"}


def names_in(text: str) -> set[str]:
    return set(_PLACEHOLDER.findall(text))


def fill(text: str, values: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda match: values[match[1]], text)


def for_steps(steps: Sequence[str]) -> dict[str, str]:
    def advance(some: Sequence[str]) -> str:
        return "; ".join(f"hguard advance {step}" for step in some) or "true"

    invented = (f"coding-{number}" if number else "coding" for number in count())
    return {
        "first_step": steps[0],
        "second_step": steps[:2][-1],
        "next_to_last_step": steps[-2:][0],
        "last_step": steps[-1],
        "unknown_step": next(step for step in invented if step not in steps),
        "walk": advance(steps[:-1]),
        "walk_but_one": advance(steps[:-2]),
        "fix": "sed -i 's/a - b/a + b/' calc.py",
        "commit": _COMMIT,
        "finish": f"{_COMMIT}; {advance(steps[:-1])}; hguard done --summary 'The work is done.'",
    }


_OF_THE_SCRATCH = ("home", "project", "ledger", "supervisor", "service", "abstract_socket")
NAMES = (*for_steps(["any"]), *_OF_THE_SCRATCH, *sorted(NEED_A_HOST_LIST))
