"""The project's services as a sandbox starts them: from the user's installed programs, with no data of another's."""

import os
import pwd
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from ...rules.services import PRESETS, Service, variables_of
from ...sandbox.backend import Backend
from ...sandbox.policy import Network, Policy, ServiceCommand, ServiceError
from ...sandbox.process import run
from ..base.files import read_or_empty
from .environments import Environments
from .workspace import Workspace

_NEEDS_AN_ACCOUNT = (
    "Many servers refuse root, or a user without an account, and Landlock cannot give them another. Give the project "
    "to an ordinary account with chown -R, as hguard then works as that user; or use --sandbox bubblewrap."
)


def with_services(
    policy: Policy, workspace: Workspace, services: Sequence[Service], data: Path | None = None, saves: bool = False
) -> Policy:
    """They start empty, or from a copy of what another sandbox has saved in `data`. One that `saves` makes `data`."""
    if not services:
        return policy
    policy = with_commands(policy, workspace.backend, services)
    if data and data.exists():
        return replace(policy, services_start_from=data)
    return replace(policy, services_start_from=_empty(workspace, services), services_save_to=data if saves else None)


def presets_among(services: Sequence[Service]) -> list[Service]:
    """Only these are sure to run none of the project's code."""
    return [service for service in services if not service.run]


def programs_of(services: Sequence[Service]) -> dict[str, Path]:
    """Of the presets. Raises ServiceError if one is not installed."""
    return {service.name: _program(service.name, os.environ.get("PATH", "")) for service in presets_among(services)}


def stamps_of(services: Sequence[Service]) -> list[tuple[str, int]]:
    """They change when a preset's program does."""
    return [(str(program), program.stat().st_ctime_ns) for program in programs_of(services).values()]


def with_commands(policy: Policy, backend: Backend, services: Sequence[Service]) -> Policy:
    programs, commands = programs_of(services), []
    for service in services:
        if service.run:
            advice = "Install what it needs, or mend it under services in .hermes.md."
            command = ServiceCommand(service.name, service.run, service.ready, variables_of(service), None, advice)
        else:
            command = _preset_command(service, programs[service.name])
        if not (backend.has_namespaces or _is_ordinary_user()):
            command = replace(command, advice=f"{_NEEDS_AN_ACCOUNT} Otherwise: {command.advice}")
        commands.append(command)
    return replace(policy, services=tuple(commands), programs=(*policy.programs, *programs.values()))


def _is_ordinary_user() -> bool:
    with suppress(KeyError):
        return pwd.getpwuid(os.geteuid()).pw_uid != 0
    return False


def _preset_command(service: Service, program: Path) -> ServiceCommand:
    def filled(script: str) -> str:
        return script.replace("{program}", shlex.quote(str(program))).replace("{bin}", shlex.quote(str(program.parent)))

    preset = PRESETS[service.name]
    env = [*variables_of(service), ("PATH", f"$PATH:{program.parent}")]  # for its clients, such as psql
    ready = filled(service.ready or preset.ready or "")
    advice = f"Install {program} again, or put the folder of another on PATH."
    return ServiceCommand(service.name, filled(preset.run), ready, env, preset.port, advice)


def _empty(workspace: Workspace, services: Sequence[Service]) -> Path | None:
    """The presets' data after one start without the project. benchmarks/services.py shows what it saves."""
    if not (presets := presets_among(services)):
        return None
    kept, commands = Environments(workspace.folder.environments), [PRESETS[one.name] for one in presets]
    key = sha256(ascii((presets, commands, stamps_of(presets))).encode()).hexdigest()
    with kept.holding(key, None):
        if not kept.find(key):
            with workspace.scratch("services") as scratch:
                (scratch / "nothing").mkdir()
                policy = workspace.policy(scratch / "nothing", scratch, network=Network("none"))
                policy = replace(with_commands(policy, workspace.backend, presets), services_save_to=scratch / "data")
                run(workspace.backend, policy, ["true"], timeout=60, stdout=scratch / "log", max_output=4096)
                kept.add(key, scratch / "data")
        return kept.find(key)


@cache
def _program(name: str, path: str) -> Path:
    preset = PRESETS[name]
    listed = os.fsdecode(subprocess.run(preset.folders, shell=True, cwd="/", capture_output=True).stdout).splitlines()
    conda = os.fsdecode(read_or_empty(Path.home() / ".conda/environments.txt")).splitlines()
    folders = [*path.split(":"), *listed, *(f"{one}/bin" for one in (os.environ.get("CONDA_PREFIX"), *conda) if one)]
    for found in (Path(folder, program) for folder in folders for program in preset.programs):
        if found.is_absolute() and shutil.which(found):
            among_its_own = found.resolve().with_name(found.name)
            return among_its_own if among_its_own.exists() else found
    raise ServiceError(
        f'The service "{name}" needs the program {" or ".join(preset.programs)}, which is not installed. Install it '
        f"(on Debian or Ubuntu: sudo apt-get install {preset.package}), or put its folder on PATH."
    )
