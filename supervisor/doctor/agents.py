"""Starts each installed agent in the sandbox, with its own settings and no network, and asks for its version."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ...rules.text import one_line, plain
from ...sandbox.backend import Backend
from ...sandbox.policy import Mount, Network
from ...sandbox.process import run
from ..agents.base import Launch
from ..agents.registry import choose_agent, installed_agents
from ..alerts.settings import Alerting
from ..settings.config import Config
from .diagnosis import Diagnosis, guarded
from .machine import scratch_policy

_PATIENCE = 90


def try_agents(backend: Backend, config: Config, alerting: Alerting, scratch: Path) -> Iterator[Diagnosis]:
    installed = installed_agents()
    chosen = config.options.agent or next(iter(installed), None)
    if not chosen and not config.agents:
        yield from guarded("agents", _try_agent(None, backend, config, alerting, scratch), "warn")
    for number, name in enumerate(dict.fromkeys(filter(None, [chosen, *installed, *config.agents]))):
        for found in guarded(f"agent {name}", _try_agent(name, backend, config, alerting, scratch / f"agent-{number}")):
            if name != chosen:
                yield found._replace(state="warn" if found.state == "fail" else found.state)
            else:
                yield found._replace(detail=f"{found.detail}; runs use it") if found.state == "ok" else found


def _try_agent(
    name: str | None, backend: Backend, config: Config, alerting: Alerting, scratch: Path
) -> Iterator[Diagnosis]:
    agent = choose_agent(name, (), config.agents)
    policy = scratch_policy(scratch, Network("none"))
    lent = Mount(scratch / "lent", Path("/run/hguard"))
    for folder in (policy.workspace.source, policy.home, lent.source):
        folder.mkdir(parents=True)
    command = agent.command(
        Launch(
            prompt="",
            context="",
            context_file=backend.seen_at(lent) / "context.md",
            interactive=False,
            conversation=None,
            model=config.options.model if name == config.options.agent else None,
            arguments=(),
            lent=lent.source,
            lent_inside=backend.seen_at(lent),
            home=policy.home,
            home_inside=backend.home_at(policy.home),
            hook="true",
            withheld=alerting.secrets,
        )
    )
    users = [Mount(Path(path), Path(path)) for path in config.options.lend]
    policy = replace(policy, mounts=(lent, *users, *command.mounts), programs=tuple(command.programs), env=command.env)
    program = installed_agents().get(agent.name)
    # Nothing is known of a custom agent's flags, so it is only looked for.
    argv = [str(program), "--version"] if program else ["sh", "-c", 'command -v "$0"', command.argv[0]]
    outcome = run(backend, policy, argv, timeout=_PATIENCE, stdout=scratch / "log", max_output=1 << 14)
    masker = alerting.masker()
    masker.add(command.secrets)
    lines = plain(masker.text((scratch / "log").read_text(errors="replace"))).strip().splitlines() or [""]
    if outcome.exit_code == 0:
        version = next((line for line in lines if any(map(str.isdigit, line)) and "WARN" not in line), lines[0])
        yield Diagnosis(f"agent {name}", "ok", one_line(version, 100))
        return
    fix = (
        "If it works outside the sandbox, add the folder that it misses to lend in config.toml. Otherwise reinstall it."
    )
    ending = "did not answer" if outcome.timed_out else f"ended with {outcome.exit_code}"
    yield Diagnosis(f"agent {name}", "fail", "\n".join([f"in the sandbox it {ending}:", *lines[-4:], fix]))
