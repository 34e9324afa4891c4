"""What the presets add to the start of a sandbox, with the copy of an empty cluster and without it."""

import statistics
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from hguard.rules.services import Service
from hguard.sandbox.backend import choose_backend
from hguard.sandbox.policy import Mount, Policy
from hguard.sandbox.process import run
from hguard.supervisor.workspace.services import with_commands

ROUNDS = 7


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, backend = Path(name), choose_backend()
        (folder / "project").mkdir()

        def seconds(policy: Policy) -> float:
            began = time.monotonic()
            run(backend, policy, ["true"], timeout=60, stdout=folder / "log", max_output=4096)
            return time.monotonic() - began

        bare = Policy(Mount(folder / "project", folder / "project"), folder / "home", folder / "scratch")
        postgres = with_commands(bare, backend, [Service("postgres")])
        seconds(replace(postgres, services_save_to=folder / "empty"))
        policies = {
            "no service": bare,
            "redis": with_commands(bare, backend, [Service("redis")]),
            "postgres, from a copy": replace(postgres, services_start_from=folder / "empty"),
            "postgres, with initdb": postgres,
        }
        rounds = [[seconds(policy) for policy in policies.values()] for _ in range(ROUNDS)]
        for what, times in zip(policies, zip(*rounds, strict=True), strict=True):
            print(f"{what}: {statistics.median(times):.2f} s")


if __name__ == "__main__":
    main()
