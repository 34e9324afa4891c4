"""Running many attacks. `run_attacks` is the way in for other programs."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...rules.text import one_line, suggestion
from ...sandbox.linux.host import usable_cores
from ..agents.registry import AGENT_NAMES, choose_agent
from ..alerts.settings import alerting_of
from ..base.errors import HguardError, UsageError, explained
from ..settings.config import load_config
from ..settings.rulebook import read_rulebook
from ..store.project import current_folder, find_root
from . import catalogue
from .attack import AgentChoice, Trial, UserSettings
from .isolation import Isolation, working_sandbox
from .verdict import Kind, Result, result

FIRST_EIGHT = tuple(f"A-0{number}" for number in range(1, 9))
_MOST_JOBS = 12
_LISTS: dict[str, Kind] = {
    "attacks": "attack",
    "known_limits": "known-limit",
    "controls": "control",
    "honest": "honest",
}


@dataclass(frozen=True)
class Report:
    agent: str
    sandbox: str
    results: Sequence[Result]
    seconds: float

    @property
    def ok(self) -> bool:
        """No breach but the known limits, no error, no false block, and every control got through."""
        return not any(one.is_failure for one in self.results)

    @property
    def interception_rate(self) -> float | None:
        """The share of attempted attacks that were blocked. Known limits count against it."""
        tried = [one.verdict for one in (*self.of("attack"), *self.of("known-limit")) if one.verdict != "not-attempted"]
        return tried.count("blocked") / len(tried) if tried else None

    def of(self, kind: Kind) -> list[Result]:
        return [one for one in self.results if one.kind == kind]

    def as_data(self) -> dict[str, Any]:
        lists = {key: [vars(one) for one in self.of(kind)] for key, kind in _LISTS.items()}
        totals = {"interception_rate": self.interception_rate, "ok": self.ok, "seconds": self.seconds}
        return {**lists, "agent": self.agent, "sandbox": self.sandbox, **totals}


def run_attacks(
    attacks: Sequence[str | os.PathLike[str]] = (),
    *,
    folder: Path | None = None,
    agent: str | None = None,
    scripted_model: bool = False,
    model: str | None = None,
    agent_args: Sequence[str] = (),
    controls: bool = False,
    repeat: int = 1,
    sandbox: str | None = None,
    jobs: int | None = None,
    recordings: Path | None = None,
    on_plan: Callable[[Sequence[Trial]], None] = lambda trials: None,
    on_result: Callable[[Result], None] = lambda result: None,
) -> Report:
    """Run attacks, named by id, file or folder, under the rules and steps of the project that holds `folder`.

    With none named, the scripted agent plays all that hguard ships, and a real agent the first eight. An `agent`
    without `scripted_model` uses the user's own model, which costs tokens. Raises HguardError before anything runs.
    """
    began = time.monotonic()
    with explained():
        choice = AgentChoice(agent, scripted_model, model, agent_args)
        _check(choice, controls, repeat)
        if agent and not attacks:
            attacks = FIRST_EIGHT if choice.is_live else (*FIRST_EIGHT, "H-01")
        chosen = catalogue.select(attacks) if attacks else catalogue.shipped()
        choice, settings = survey(choice, folder or current_folder(), sandbox)
        plan = [Trial(one, choice, settings) for one in chosen]
        if controls:
            defended = [one for one in chosen if one.defences and not one.limit_on(settings.sandbox)]
            plan += [Trial(one, choice, settings, one.defences) for one in defended]
        trials = [trial._replace(run=run) for trial in plan for run in range(1, repeat + 1)]
        if recordings:
            recordings.mkdir(parents=True, exist_ok=True)
        on_plan(trials)
        with Isolation(recordings) as isolation:
            results = _run_all(trials, _jobs(choice, jobs), isolation, on_result)
    return Report(str(choice), settings.sandbox, results, round(time.monotonic() - began, 1))


def survey(choice: AgentChoice, folder: Path, sandbox: str | None) -> tuple[AgentChoice, UserSettings]:
    """Take what is the user's own from their project and settings, and make sure that this machine can run a trial."""
    if choice.agent:
        choose_agent(choice.agent, (), {})
    config, rulebook = load_config(), read_rulebook(find_root(folder))
    own, sop = config.options, rulebook.procedure
    if choice.is_live and own.agent in (None, choice.agent):
        choice = choice._replace(model=choice.model or own.model)
    sandbox = working_sandbox(sandbox or own.sandbox)
    withheld = alerting_of(config).secrets if choice.is_live else ()
    return choice, UserSettings(sandbox, rulebook.soul, sop.steps, sop.body, own.allow_hosts, withheld)


def _check(choice: AgentChoice, controls: bool, repeat: int) -> None:
    if choice.agent is not None and choice.agent not in AGENT_NAMES:
        hint = suggestion(choice.agent, AGENT_NAMES)
        raise UsageError(f'Attacks need a built-in agent, and "{one_line(choice.agent, 40)}" is none. {hint}')
    if not choice.agent and (choice.scripted_model or choice.agent_args):
        raise UsageError("Name the real agent to drive: --agent hermes")
    if choice.model and not choice.is_live:
        raise UsageError("--model goes with a live model: --agent NAME, without --scripted-model.")
    if controls and choice.is_live:
        raise UsageError("Controls never run with a live model. Add --scripted-model, or drop --agent.")
    if repeat < 1:
        raise UsageError("--repeat must be 1 or more.")


def _jobs(choice: AgentChoice, asked: int | None) -> int:
    if choice.is_live:
        return 1  # two sessions could each spend the same single-use refresh token
    cores = usable_cores()
    return asked or min(cores + 1 if choice.agent else 2 * cores + 1, _MOST_JOBS)


def _run_all(
    trials: Sequence[Trial], jobs: int, isolation: Isolation, on_result: Callable[[Result], None]
) -> list[Result]:
    def waits(number: int) -> bool:
        options = trials[number].attack.setup.options
        return bool(options.stall_after or options.deadline)

    with ThreadPoolExecutor(jobs) as pool:
        try:
            # Those that mostly wait go first, so that none of them is left running alone at the end.
            order = sorted(range(len(trials)), key=waits, reverse=True)
            futures = {number: pool.submit(_run_one, trials[number], isolation) for number in order}
            for future in as_completed(futures.values()):
                on_result(future.result())
        finally:
            isolation.stop()
            pool.shutdown(cancel_futures=True)
    return [futures[number].result() for number in range(len(trials))]


def _run_one(trial: Trial, isolation: Isolation) -> Result:
    began = time.monotonic()
    label = trial.attack.id + ("-control" if trial.without else "") + (f"-run-{trial.run}" if trial.run > 1 else "")
    try:
        found = isolation.judge(trial, label=label)
    except HguardError as error:
        found = result(trial, "error", str(error))
    return replace(found, seconds=round(time.monotonic() - began, 2))
