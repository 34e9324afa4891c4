"""The choice of a way to confine that works on this machine. No other module reaches those in linux/."""

import sys

from .linux import bubblewrap, landlock
from .linux.launch import Sandbox as Sandbox
from .linux.limits import limits_in_words as limits_in_words
from .policy import Backend as Backend
from .policy import SandboxError
from .policy import interpreter as interpreter

_PROBES = {"bubblewrap": bubblewrap.probe, "landlock": landlock.probe}  # the strongest first
BACKENDS = tuple(_PROBES)


def choose_backend(name: str | None = None) -> Backend:
    """The named backend, or else the strongest that works and keeps the network closed. Each is really tried."""
    if name is not None and name not in BACKENDS:
        raise SandboxError(f'There is no sandbox "{name}". Choose {" or ".join(BACKENDS)}.')
    if sys.platform != "linux":
        raise SandboxError("hguard's sandbox needs Linux. Run it in WSL2 or in a Linux virtual machine.")
    problems = []
    for candidate in [name] if name else BACKENDS:
        try:
            backend = _PROBES[candidate]()
        except SandboxError as error:
            problems.append(str(error))
            continue
        if name or not backend.leak:
            return backend
        problems.append(unfit(backend))
    raise SandboxError("\n".join(problems if name else ["No sandbox can be made here.", *problems]))


def unfit(backend: Backend) -> str:
    way = f"To run all the same, choose it with --sandbox {backend.name}"
    return f"The {backend.name} sandbox cannot keep the network closed here. {backend.leak} {way}"
