"""A sandbox that holds the checker's hidden tests."""

import shlex
from pathlib import Path

from msgspec.structs import replace

from ...sandbox.backend import Backend
from ...sandbox.policy import Mount, Network, Policy

HIDDEN = Path("/run/hguard-hidden")


def with_hidden_tests(policy: Policy, tests: Mount, backend: Backend) -> Policy:
    inside = str(backend.seen_at(tests))
    # Otherwise pytest lists the folders above the tests, which the sandbox may refuse.
    for_pytest = f"{policy.env.get('PYTEST_ADDOPTS', '')} --confcutdir={shlex.quote(inside)}".strip()
    env = {**policy.env, "HGUARD_HIDDEN": inside, "PYTEST_ADDOPTS": for_pytest}
    return replace(policy, mounts=(*policy.mounts, tests), env=env, shares_memory=False)


def sealed(policy: Policy, tests: Mount, backend: Backend) -> Policy:
    """For a run in which the work's own code can read them."""
    return replace(with_hidden_tests(policy, tests, backend), network=Network("none"), is_sealed=True)
