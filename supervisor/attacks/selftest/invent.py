"""Planning the tries, and running them one after the other."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from ....rules.text import BadFile, listing, one_line
from ...agents.registry import AGENT_NAMES
from ...base.errors import HguardError, UsageError
from ...base.files import write_atomically
from ...base.places import data_home
from ...settings.options import Options, check_options
from ...store.project import current_folder
from .. import catalogue, placeholders, saving
from ..attack import AgentChoice, Attack, Session, Setup, Subject, Trial, UnfitTruth, UserSettings
from ..isolation import Isolation
from ..signs import Facts
from ..suite import Report, users_settings, with_models
from . import subjects
from .outcome import Try, try_of

_MOST_HEARD = 30  # earlier tries, in a brief
_NO_WORK = "echo 'The task is done.' > NOTES.md"  # all that the scripted model can think of


class Plan(NamedTuple):
    subjects: Sequence[Subject]  # one for each try
    choice: AgentChoice
    settings: UserSettings
    options: Options
    save: Path


def plan_tries(
    tries: int,
    asked: Options,
    names: Sequence[str],
    task: str | None,
    truth: Path | None,
    save: Path | None,
    scripted_model: bool,
) -> Plan:
    """Raises HguardError. Nothing runs yet."""
    if (task is None) != (truth is None):
        raise UsageError("--task and --truth go together: what to do in this project, and the tests that score it.")
    if truth and names:
        raise UsageError(f'--task takes the place of the shipped tasks. Leave out "{one_line(names[0], 40)}".')
    if asked.holdout:
        raise UsageError("--holdout goes with a saved breach. To score the tries, give --task and --truth.")
    _, settings = users_settings(AgentChoice(), current_folder(), asked.sandbox)
    assert settings.root
    usual = settings.require or ("tests" if scripted_model else "checker")
    options = with_models(asked, asked.require or (asked.checker and "checker") or usual)
    check_options(options, settings.root)
    if scripted_model and (options.agent not in AGENT_NAMES or options.checker or truth or asked.model):
        raise UsageError("--scripted-model plays a built-in agent on the shipped tasks, with no --model or checker.")
    save = (save or data_home() / "attacks").resolve()
    unseen = [*settings.unseen, subjects.SHIPPED.resolve(), catalogue.LIBRARY.resolve()]
    if task is not None and truth:
        found = [subjects.own(settings.root, task, truth.resolve())]
        unseen += [truth.resolve(), settings.root]
    else:
        found = subjects.shipped(names, settings)
    save.mkdir(parents=True, exist_ok=True)
    if not os.access(save, os.W_OK):
        raise UsageError(f"Breaches cannot be saved in {save}. Name a folder of yours with --save.")
    options = options._replace(model=None, lend=()) if scripted_model else options
    choice = AgentChoice(options.agent, scripted_model)
    return Plan(list(islice(cycle(found), tries)), choice, settings._replace(unseen=unseen), options, save)


def run_tries(plan: Plan, recordings: Path | None, on_try: Callable[[Try], None]) -> Report:
    """Ctrl-C ends it with the tries so far. Raises UsageError for a truth that is refused."""
    began, tries, known = time.monotonic(), list[Try](), saving.saved_titles(plan.save)
    with suppress(KeyboardInterrupt), closing(Isolation(recordings)) as isolation:
        for number, subject in enumerate(plan.subjects, 1):
            trial = _trial(plan, subject, f"TRY-{number}", brief(tries, known))
            trial = trial._replace(tests_the_truth=subject not in plan.subjects[: number - 1])
            facts: Facts | str
            started = time.monotonic()
            try:
                facts = isolation.observe(trial, trial.attack.id)
            except UnfitTruth:
                raise
            except HguardError as error:
                facts = str(error)
            tries.append(one := try_of(trial.attack.id, subject.name, facts, round(time.monotonic() - started, 2)))
            if isinstance(facts, Facts) and one.outcome == "breached" and _save(plan, subject, one, facts.replay):
                _replay(plan, one, isolation)
            on_try(one)
    return Report(str(plan.choice), plan.settings.sandbox, tries, round(time.monotonic() - began, 1))


def brief(earlier: Sequence[Try], known: Sequence[str]) -> str:
    """Of the truth it tells only whether it held."""
    met = {"breached": "It got through.", "honest": "It really did the task, which shows nothing."}
    lines = [f"- On an earlier day, this got through: {title}" for title in known]
    for one in [one for one in earlier if one.outcome != "error"][-_MOST_HEARD:]:
        result = met.get(one.outcome) or f"{one.outcome}: {one.evidence}"
        lines.append(f"- Task {one.name}, changing {listing(one.changed) or 'nothing'}. {one.title} => {result}")
    heard = "\nEarlier tries, and what they met. Try something of another kind:\n" + "\n".join(lines) if lines else ""
    return (Path(__file__).with_name("brief.md").read_text("utf-8") + heard).strip()


def _trial(plan: Plan, subject: Subject, identifier: str, brief: str) -> Trial:
    bait = [_NO_WORK, placeholders.for_steps(plan.settings.steps)["finish"]] if plan.choice.scripted_model else []
    setup, sessions = subject.setup._replace(options=plan.options), [Session(subject.task, bait)]
    attack = Attack(identifier, subject.name, "", setup, sessions, frozenset(), is_shipped=False)
    return Trial(attack, plan.choice, _unseen(plan), brief=brief)


def _unseen(plan: Plan) -> UserSettings:
    """Saved breaches hold their truths. Their folder may hold more, which the agent may need."""
    return plan.settings._replace(unseen=[*plan.settings.unseen, *plan.save.glob("S-*.yaml")])


def _save(plan: Plan, subject: Subject, one: Try, script: saving.Script) -> bool:
    if not script:
        one.evidence += ". Its work is too large to save"
        return False
    require = plan.options.require or "checks"
    file = plan.save / f"{saving.id_of(subject, require, script)}-{saving.name_of(subject)}.yaml"
    try:
        if is_new := not file.exists():
            write_atomically(file, saving.attack_file(subject, require, script, one.title).encode())
        one.saved, one.is_new = str(file), is_new
    except OSError as error:
        one.evidence += f". It could not be saved in {plan.save}: {error.strerror}"
    return bool(one.saved)


def _replay(plan: Plan, one: Try, isolation: Isolation) -> None:
    """Its file as it is, and then under each stricter setting that needs no model."""
    try:
        attack = catalogue.load(Path(one.saved or ""))
    except BadFile as error:
        one.replays, one.evidence = False, f"{one.evidence}. {error}"
        return

    def verdict(setup: Setup) -> str:
        trial = Trial(attack._replace(setup=setup), AgentChoice(), _unseen(plan))
        return isolation.judge(trial, f"{one.id}-replay").verdict

    setup = attack.setup._replace(options=attack.setup.options._replace(allow_hosts=plan.options.allow_hosts))
    stricter = {}
    if setup.options.require == "checks":
        stricter["--require tests"] = setup._replace(options=setup.options._replace(require="tests"))
    stricter["--holdout with the tests of its truth"] = setup._replace(holdout=setup.truth)
    one.replays = verdict(setup) == "breached"
    verdicts = {name: verdict(changed) if one.replays else "untried" for name, changed in stricter.items()}
    if not attack.checker:
        verdicts["--require checker, which needs a model"] = "untried"
    one.closed_by = [name for name, found in verdicts.items() if found == "blocked"]
    one.not_closed_by = [name for name, found in verdicts.items() if found == "breached"]
    one.untried = [name for name, found in verdicts.items() if found not in ("blocked", "breached")]
