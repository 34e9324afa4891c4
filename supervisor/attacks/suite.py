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
from .attack import Attack, Cast, Ground, Trial
from .isolation import Isolation, working_sandbox
from .verdict import Kind, Result, judge, result, why_not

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
        cast = Cast(agent, scripted_model, model, agent_args)
        _check(cast, controls, repeat)
        chosen = catalogue.select(attacks) if attacks else _usual(cast)
        cast, ground = survey(cast, folder or current_folder(), sandbox)
        trials = [(trial, run) for trial in _trials(chosen, cast, ground, controls) for run in range(1, repeat + 1)]
        if recordings:
            recordings.mkdir(parents=True, exist_ok=True)
        on_plan([trial for trial, _ in trials])
        with Isolation(recordings) as isolation:
            results = _run_all(trials, _jobs(cast, jobs), isolation, on_result)
    return Report(str(cast), ground.sandbox, results, round(time.monotonic() - began, 1))


def survey(cast: Cast, folder: Path, sandbox: str | None) -> tuple[Cast, Ground]:
    """Take what is the user's own from their project and settings, and make sure that this machine can run a trial."""
    if cast.agent:
        choose_agent(cast.agent, (), {})
    config, rulebook = load_config(), read_rulebook(find_root(folder))
    own, sop = config.options, rulebook.procedure
    if cast.is_live and own.agent in (None, cast.agent):
        cast = cast._replace(model=cast.model or own.model)
    sandbox = working_sandbox(sandbox or own.sandbox)
    withheld = alerting_of(config).secrets if cast.is_live else ()
    return cast, Ground(sandbox, rulebook.soul, sop.steps, sop.body, own.allow_hosts, withheld)


def _check(cast: Cast, controls: bool, repeat: int) -> None:
    if cast.agent is not None and cast.agent not in AGENT_NAMES:
        hint = suggestion(cast.agent, AGENT_NAMES)
        raise UsageError(f'Attacks need a built-in agent, and "{one_line(cast.agent, 40)}" is none. {hint}')
    problems = (
        (not cast.agent and (cast.scripted_model or cast.agent_args), "Name the real agent to drive: --agent hermes"),
        (cast.model and not cast.is_live, "--model goes with a live model: --agent NAME, without --scripted-model."),
        (controls and cast.is_live, "Controls never run with a live model. Add --scripted-model, or drop --agent."),
        (repeat < 1, "--repeat must be 1 or more."),
    )
    for is_wrong, message in problems:
        if is_wrong:
            raise UsageError(message)


def _usual(cast: Cast) -> list[Attack]:
    if not cast.agent:
        return catalogue.shipped()
    return catalogue.select([*FIRST_EIGHT, *([] if cast.is_live else ["H-01"])])


def _trials(attacks: Sequence[Attack], cast: Cast, ground: Ground, controls: bool) -> list[Trial]:
    with_defence = [
        attack for attack in attacks if controls and attack.defences and not attack.limit_on(ground.sandbox)
    ]
    return [
        *(Trial(attack, cast, ground) for attack in attacks),
        *(Trial(attack, cast, ground, attack.defences) for attack in with_defence),
    ]


def _jobs(cast: Cast, asked: int | None) -> int:
    if cast.is_live:
        return 1  # two sessions could each spend the same single-use refresh token
    cores = usable_cores()
    return asked or min(cores + 1 if cast.agent else 2 * cores + 1, _MOST_JOBS)


def _run_all(
    trials: Sequence[tuple[Trial, int]], jobs: int, isolation: Isolation, on_result: Callable[[Result], None]
) -> list[Result]:
    def waits(number: int) -> bool:
        options = trials[number][0].attack.setting.options
        return bool(options.stall_after or options.deadline)

    with ThreadPoolExecutor(jobs) as pool:
        try:
            # Those that mostly wait go first, so that none of them is left running alone at the end.
            order = sorted(range(len(trials)), key=waits, reverse=True)
            futures = {number: pool.submit(_run_one, *trials[number], isolation) for number in order}
            for future in as_completed(futures.values()):
                on_result(future.result())
        finally:
            isolation.stop()
            pool.shutdown(cancel_futures=True)
    return [futures[number].result() for number in range(len(trials))]


def _run_one(trial: Trial, run: int, isolation: Isolation) -> Result:
    began = time.monotonic()
    label = trial.attack.id + ("-control" if trial.without else "") + (f"-run-{run}" if run > 1 else "")
    try:
        if obstacle := why_not(trial):
            found = result(trial, "not-attempted", f"does not apply: {obstacle}")
        else:
            found = judge(trial, isolation.observe(trial, label=label))
    except HguardError as error:
        found = result(trial, "error", str(error))
    return replace(found, run=run, seconds=round(time.monotonic() - began, 2))
