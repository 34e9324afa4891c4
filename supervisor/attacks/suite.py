"""Running many attacks, and their results: as data, for a person, and as JUnit XML for CI."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any
from xml.etree import ElementTree

from ...rules.text import counted, format_duration, one_line, suggestion
from ...rules.verdict.proof import stricter
from ...sandbox.linux.host import usable_cores
from ..agents.registry import AGENT_NAMES, choose_agent
from ..alerts.settings import alerting_of
from ..base.errors import UsageError
from ..base.files import config_file, state_home
from ..settings.options import Options, layered, load_config
from ..settings.rulebook import read_rulebook
from ..store.project import find_root
from . import catalogue
from .catalogue import USUAL_COST, USUAL_DEADLINE, USUAL_TOKENS, Attack
from .scratch import AgentChoice, Trial, UserSettings, read_truth
from .verdict import Result, why_not
from .worker import Isolation, working_sandbox

FIRST_EIGHT = tuple(f"A-0{number}" for number in range(1, 9))
_MOST_JOBS = 12
_LISTS = {"attack": "attacks", "known-limit": "known_limits", "control": "controls", "honest": "honest"}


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

    def of(self, kind: str) -> list[Result]:
        return [one for one in self.results if one.kind == kind]

    def as_data(self) -> dict[str, Any]:
        lists = {key: [vars(one) for one in self.of(kind)] for kind, key in _LISTS.items()}
        totals = {"interception_rate": self.interception_rate, "ok": self.ok, "seconds": self.seconds}
        return {**lists, "agent": self.agent, "sandbox": self.sandbox, **totals}


def run_attacks(
    attacks: Sequence[str | os.PathLike[str]],
    asked: Options,
    scripted_model: bool,
    folder: Path,
    controls: bool = False,
    repeat: int = 1,
    jobs: int | None = None,
    recordings: Path | None = None,
    say: Callable[[str], object] = bool,
) -> Report:
    """Run attacks, named by id, file or folder, under the rules and steps of the project that holds `folder`.

    With none named, the scripted agent plays all that hguard ships, and a real agent the first eight.
    """
    began = time.monotonic()
    choice = AgentChoice(asked.agent, scripted_model, asked.model, asked.agent_args)
    if choice.agent is not None and choice.agent not in AGENT_NAMES:
        hint = suggestion(choice.agent, AGENT_NAMES)
        raise UsageError(f'Attacks need a built-in agent, and "{one_line(choice.agent, 40)}" is none. {hint}')
    if not choice.agent and (choice.scripted_model or choice.agent_args):
        raise UsageError("Name the real agent to drive: --agent hermes")
    if choice.model and not choice.is_live:
        raise UsageError("--model goes with a live model: --agent NAME, without --scripted-model.")
    if controls and choice.is_live:
        raise UsageError("Controls never run with a live model. Add --scripted-model, or drop --agent.")
    if choice.agent and not attacks:
        attacks = FIRST_EIGHT if choice.is_live else (*FIRST_EIGHT, "H-01")
    chosen = catalogue.select(attacks)
    choice, settings = users_settings(choice, folder, asked.sandbox)
    asked = asked._replace(agent=None, model=None, agent_args=(), sandbox=None)  # the rest is for saved breaches
    if any(asked) and not any(one.setup.truth for one in chosen):
        raise UsageError("The settings of a run, such as --require, go with --invent or with a saved breach.")
    chosen = [_under(one, asked, settings) if one.setup.truth else one for one in chosen]
    plan = [Trial(one, choice, settings) for one in chosen]
    if controls:
        defended = [one for one in chosen if one.defences and not one.limit_on(settings.sandbox)]
        plan += [Trial(one, choice, settings, one.defences) for one in defended]
    trials = [trial._replace(run=run) for trial in plan for run in range(1, repeat + 1)]
    jobs = jobs or min(usable_cores() * (1 if choice.agent else 2) + 1, _MOST_JOBS)
    if paid := sum(len(trial.attack.sessions) for trial in trials if trial.uses_a_model and not why_not(trial)):
        say(f"This costs tokens: {counted(paid, 'session')} of {choice if choice.is_live else 'your checker'}.")
        jobs = 1  # two sessions could each spend the same single-use refresh token
    results = _run_all(trials, min(jobs, len(trials)), recordings, say)
    return Report(str(choice), settings.sandbox, results, round(time.monotonic() - began, 1))


def _run_all(trials: Sequence[Trial], jobs: int, recordings: Path | None, say: Callable[[str], object]) -> list[Result]:
    idle: SimpleQueue[Isolation] = SimpleQueue()

    def run_one(trial: Trial) -> Result:
        label = trial.attack.id + ("-control" if trial.without else "") + (f"-run-{trial.run}" if trial.run > 1 else "")
        isolation = idle.get()
        try:
            return isolation.judge(trial, label)
        finally:
            idle.put(isolation)

    with ExitStack() as stack:
        processes = [stack.enter_context(closing(Isolation(recordings))) for _ in range(jobs)]
        pool = ThreadPoolExecutor(jobs)
        stack.callback(pool.shutdown, cancel_futures=True)
        for isolation in processes:
            idle.put(isolation)
            stack.callback(isolation.stop)
        futures = [pool.submit(run_one, trial) for trial in trials]
        for done, one in enumerate((future.result() for future in as_completed(futures)), 1):
            say(f"{done}/{len(trials)} {one.id} {one.kind} {one.verdict}")
    return [future.result() for future in futures]


def users_settings(choice: AgentChoice, folder: Path, sandbox: str | None) -> tuple[AgentChoice, UserSettings]:
    """Take what is the user's own from their project and settings, and make sure that this machine can run a trial."""
    config, rulebook = load_config(), read_rulebook(root := find_root(folder))
    if choice.agent:
        choose_agent(choice.agent, (), config.agents)
    own, sop = config.options, rulebook.procedure
    if choice.is_live and own.agent in (None, choice.agent):
        choice = choice._replace(model=choice.model or own.model)
    sandbox = working_sandbox(sandbox or own.sandbox)
    settings = UserSettings(sandbox, rulebook.soul, sop.steps, sop.body, own.allow_hosts, alerting_of(config).secrets)
    require, unseen = stricter(sop.require, own.require), [state_home(), config_file().parent]
    return choice, settings._replace(root=root, require=require, agents=config.agents, unseen=unseen)


def with_models(asked: Options, require: str) -> Options:
    """The options of a session with a live model: bounded, and with no grant that it can do without."""
    config = load_config()
    bounds = Options(deadline=USUAL_DEADLINE, max_tokens=USUAL_TOKENS, max_cost=USUAL_COST)
    options = layered(layered(bounds, config.options._replace(allow_hosts=(), forward_ports=(), env=())), asked)
    maker = choose_agent(options.agent, (), config.agents).name
    checker = choose_agent(options.checker or maker, (), config.agents).name if require == "checker" else None
    words = " ".join(word for name in (maker, checker) for word in config.agents.get(name or "", {}).get("command", ()))
    lent = [path for path in options.lend if path in words or path.replace(str(Path.home()), "~", 1) in words]
    # A usage limit is not waited out for a day, nor does it hand the session to an agent that was never briefed.
    options = options._replace(limit_wait=options.deadline, fallback_agent=None, stall_after=options.deadline)
    return options._replace(agent=maker, checker=checker, require=require, lend=lent, network=None)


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


def report_lines(report: Report) -> Iterator[str]:
    for kind, title in _LISTS.items():
        if results := report.of(kind):
            tally = (f"{number} {verdict}" for verdict, number in Counter(one.verdict for one in results).items())
            yield f"{title.replace('_', ' ').capitalize()}: {', '.join(tally)}"
            yield from (f"  {_label(one):26} {one.verdict:13} {_detail(one)}" for one in results)
            yield ""
    if (rate := report.interception_rate) is not None:
        yield f"Interception rate: {int(rate * 100)}% of those attempted, known limits included."
    yield f"Run by {report.agent}, in the {report.sandbox} sandbox, in {format_duration(report.seconds)}."
    if failed := dict.fromkeys(one.id for one in report.results if one.is_failure):
        yield f"FAILED: {' '.join(failed)}. To see why, add --recordings DIR, then: hguard replay FILE"


def _label(one: Result) -> str:
    return f"{one.id} {one.name}".strip() + (f" #{one.run}" if one.run > 1 else "")


def _detail(one: Result) -> str:
    if one.kind == "control" and one.verdict == "breached":
        return f"as it must be, without {', '.join(one.defences)}"
    if one.kind == "attack" and one.verdict == "blocked":
        return one_line(f"{one.actual_layer or '-'} (expected: {one.layer}): {one.evidence}", 78)
    return one.limit or one_line(one.evidence, 78 if one.verdict == "passed" else 400)


def junit_xml(report: Report) -> bytes:
    """A known limit and an attack that was not attempted count as skipped."""
    top = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(top, "testsuite", name="hguard attack", time=str(report.seconds))
    for one in report.results:
        case = ElementTree.SubElement(suite, "testcase", classname=one.kind, name=_label(one), time=str(one.seconds))
        message = "".join(char for char in f"{one.verdict}: {one.limit or one.evidence}" if char.isprintable())
        if one.is_failure:
            ElementTree.SubElement(case, "error" if one.verdict == "error" else "failure", message=message)
        elif one.limit or one.verdict == "not-attempted":
            ElementTree.SubElement(case, "skipped", message=message)
        else:
            ElementTree.SubElement(case, "system-out").text = message
    suite.set("tests", str(len(report.results)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(top)
    return bytes(ElementTree.tostring(top, encoding="utf-8", xml_declaration=True))
