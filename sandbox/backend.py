"""The choice of a way to confine that works on this machine."""

import sys

from .interface import Backend, Wrapping, interpreter, launcher_argv, launcher_environment
from .linux import bubblewrap, landlock
from .policy import SandboxError

__all__ = ["BACKENDS", "Backend", "Wrapping", "choose_backend", "interpreter", "launcher_argv", "launcher_environment"]
_PROBES = {"bubblewrap": bubblewrap.probe, "landlock": landlock.probe}  # the strongest first
BACKENDS = tuple(_PROBES)


def choose_backend(name: str | None = None) -> Backend:
    """The named backend, or else the strongest that works. Each is really tried."""
    if name is not None and name not in BACKENDS:
        raise SandboxError(f'There is no sandbox "{name}". Choose {" or ".join(BACKENDS)}.')
    if sys.platform != "linux":
        raise SandboxError("hguard's sandbox needs Linux. Run it in WSL2 or in a Linux virtual machine.")
    problems = []
    for candidate in [name] if name else BACKENDS:
        try:
            return _PROBES[candidate]()
        except SandboxError as error:
            problems.append(str(error))
    raise SandboxError("\n".join(problems if name else ["No sandbox can be made here.", *problems]))
