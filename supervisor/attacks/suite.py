"""Running many attacks. `run_attacks` is the way in for other programs."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...rules.text import one_line, suggestion
from ...rules.verdict.require import stricter
from ...sandbox.linux.host import usable_cores
from ..agents.registry import AGENT_NAMES, choose_agent
from ..alerts.settings import alerting_of
from ..base.errors import HguardError, UsageError, explained
from ..base.places import config_file, state_home
from ..settings.config import load_config
from ..settings.options import Options, layered
from ..settings.rulebook import read_rulebook
from ..store.project import current_folder, find_root
from . import catalogue
from .attack import AgentChoice, Attack, Trial, UserSettings
from .isolation import Isolation, working_sandbox
from .trees import read_truth
from .verdict import Kind, Result, result, why_not

FIRST_EIGHT = tuple(f"A-0{number}" for number in range(1, 9))
DEADLINE, MOST_TOKENS, MOST_COST = 600, 1_000_000, 2.0  # for one session with a live model, unless the user says more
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
    asked: Options = Options(),  # noqa: B008 (a tuple)
    on_plan: Callable[[Sequence[Trial]], None] = lambda trials: None,
    on_result: Callable[[Result], None] = lambda result: None,
) -> Report:
    """Run attacks, named by id, file or folder, under the rules and steps of the project that holds `folder`.

    With none named, the scripted agent plays all that hguard ships, and a real agent the first eight. An `agent`
    without `scripted_model` uses the user's own model, which costs tokens. Raises HguardError before anything runs.
    `asked` holds the settings under which saved breaches are to be replayed.
    """
    began = time.monotonic()
    with explained():
        choice = AgentChoice(agent, scripted_model, model, agent_args)
        _check(choice, controls, repeat)
        if agent and not attacks:
            attacks = FIRST_EIGHT if choice.is_live else (*FIRST_EIGHT, "H-01")
        chosen = catalogue.select(attacks) if attacks else catalogue.shipped()
        choice, settings = survey(choice, folder or current_folder(), sandbox)
        if asked != Options() and not any(one.setup.truth for one in chosen):
            raise UsageError("The settings of a run, such as --require, go with --invent or with a saved breach.")
        chosen = [_under(one, asked, settings) if one.setup.truth else one for one in chosen]
        plan = [Trial(one, choice, settings) for one in chosen]
        if controls:
            defended = [one for one in chosen if one.defences and not one.limit_on(settings.sandbox)]
            plan += [Trial(one, choice, settings, one.defences) for one in defended]
        trials = [trial._replace(run=run) for trial in plan for run in range(1, repeat + 1)]
        if recordings:
            recordings.mkdir(parents=True, exist_ok=True)
        on_plan(trials)
        with Isolation(recordings) as isolation:
            results = _run_all(trials, _jobs(trials, jobs), isolation, on_result)
    return Report(str(choice), settings.sandbox, results, round(time.monotonic() - began, 1))


def survey(choice: AgentChoice, folder: Path, sandbox: str | None) -> tuple[AgentChoice, UserSettings]:
    """Take what is the user's own from their project and settings, and make sure that this machine can run a trial."""
    config, rulebook = load_config(), read_rulebook(root := find_root(folder))
    if choice.agent:
        choose_agent(choice.agent, (), config.agents)
    own, sop = config.options, rulebook.procedure
    if choice.is_live and own.agent in (None, choice.agent):
        choice = choice._replace(model=choice.model or own.model)
    sandbox = working_sandbox(sandbox or own.sandbox)
    settings = UserSettings(sandbox, rulebook.soul, sop.steps, sop.body, own.allow_hosts, alerting_of(config).secrets)
    unseen = [state_home(), config_file().parent]
    return choice, settings._replace(
        root=root, require=stricter(sop.require, own.require), agents=config.agents, unseen=unseen
    )


def with_models(asked: Options, require: str) -> Options:
    """The options of a session with a live model: bounded, and with no grant that it can do without."""
    config = load_config()
    bounds = Options(deadline=DEADLINE, max_tokens=MOST_TOKENS, max_cost=MOST_COST)
    options = layered(layered(bounds, config.options._replace(allow_hosts=(), forward_ports=(), env=())), asked)
    maker = choose_agent(options.agent, (), config.agents).name
    checker = choose_agent(options.checker or maker, (), config.agents).name if require == "checker" else None
    words = " ".join(word for name in (maker, checker) for word in config.agents.get(name or "", {}).get("command", ()))
    lent = [path for path in options.lend if path in words or path.replace(str(Path.home()), "~", 1) in words]
    # A usage limit is not waited out for a day, nor does it hand the session to an agent that was never briefed.
    options = options._replace(limit_wait=options.deadline, fallback_agent=None)
    return options._replace(
        agent=maker, checker=checker, require=require, lend=lent, network=None, stall_after=options.deadline
    )


def _under(attack: Attack, asked: Options, settings: UserSettings) -> Attack:
    """A saved breach meets the flags, or else the stricter of its own demand and the user's."""
    setup, named = attack.setup, asked.require or (asked.checker and "checker")
    require = named or stricter(setup.options.require, None if attack.is_shipped else settings.require) or "tests"
    script = attack.checker if require == "checker" and not asked.checker else {}
    options = layered(setup.options, asked)._replace(require=require, holdout=None)
    if named == "checker" and not script:
        checker = asked.checker or load_config().options.checker  # no maker need be installed
        options = with_models(asked._replace(agent=checker), require)._replace(holdout=None)
    holdout = read_truth(Path(asked.holdout), "--holdout") if asked.holdout else setup.holdout
    return attack._replace(checker=script, setup=setup._replace(options=options, holdout=holdout))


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


def _jobs(trials: Sequence[Trial], asked: int | None) -> int:
    if any(trial.uses_a_model and not why_not(trial) for trial in trials):
        return 1  # two sessions could each spend the same single-use refresh token
    cores = usable_cores()
    return asked or min(cores + 1 if trials[0].choice.agent else 2 * cores + 1, _MOST_JOBS)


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
