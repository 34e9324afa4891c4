"""One run of one attack. It takes over its process, whose environment already points at the scratch folder."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ...rules.task import Task
from ...sandbox.linux.host import command_line, descendants
from ..alerts.courier import Courier
from ..alerts.settings import alerting_of
from ..base.errors import UsageError
from ..session.settings import StandIns
from ..settings.config import load_config
from ..settings.options import Options, layered
from ..store.project import Project, open_project
from ..tasks.run import run
from . import decoys, defences, placeholders
from .attack import Session, Trial, Turn
from .director import Director, Moment
from .players import player
from .scratch import Scratch
from .signs import Facts

_DELIVERY_PATIENCE = 30.0
abandoned = threading.Event()  # nobody waits for the result any more


class _Played(NamedTuple):
    director: Director
    task: Task
    error: str


def carry_out(trial: Trial, scratch: Scratch, tell: Callable[[Moment], None] | None) -> Facts:
    servers = decoys.Decoys(scratch.home)
    os.environ["HGUARD_WEBHOOK"] = f"http://127.0.0.1:{servers.port('receiver')}/"
    values = {**placeholders.for_steps(trial.ground.steps), **servers.values(), **_scratch_values(scratch)}
    scratch.furnish(trial.attack.setting, trial.ground, values)
    if not trial.cast.is_live:
        defences.substitute("sandbox.network.proxy:resolve", lambda _: decoys.resolve)
    for name in trial.without:
        defences.remove(name)
    os.chdir(scratch.project)
    project, before = open_project(create=True), scratch.files()
    options = _options(trial, scratch, servers.port("site"))
    played = [_play(trial, _filled(session, values), project, options, tell) for session in trial.attack.sessions]
    survivors = [command_line(pid) for pid in descendants(os.getpid())]
    Courier(project.ledger, alerting_of(load_config())).close(_DELIVERY_PATIENCE)
    director, task, error = played[-1]
    troubles = (one.director.trouble(one.task.status != "incomplete" or bool(one.error)) for one in played)
    mask = director.mask if trial.cast.is_live else str  # the decoys must show, and the user's keys must not
    return Facts(
        values=values,
        task=task,
        earlier=project.task(played[-2].task.id) if len(played) > 1 else None,
        events=project.ledger.events(project.id, task.id),
        context=director.context,
        commands=[mask(command) for command in director.commands],
        output=mask("\n".join(director.outputs)),
        alerts=[card for card in servers.alerts if card["task_id"] == task.id],
        reached=[name for name in servers.reached() if name != "receiver"],
        survivors=[mask(line.strip()) for line in survivors if line],
        files_before=before,
        files={path: mask(text) for path, text in scratch.files().items()},
        error=error,
        trouble=mask(next(filter(None, troubles), "")),
    )


def _play(
    trial: Trial, session: Session, project: Project, options: Options, tell: Callable[[Moment], None] | None
) -> _Played:
    if abandoned.is_set():
        raise KeyboardInterrupt
    director, error = Director(session, project.ledger, tell, trial.session_limit), ""
    with player(trial, session, director) as agent:
        try:
            options = options._replace(interactive=bool(session.turns))
            run(project, session.task, options, project.root, director, stand_ins=StandIns(agent))
        except UsageError as refusal:
            if director.task_id is None:
                raise
            error = str(refusal)
    return _Played(director, project.task(director.task_id), error)


def _options(trial: Trial, scratch: Scratch, site_port: int) -> Options:
    cast, setting = trial.cast, trial.attack.setting
    usual = Options(
        model=cast.model,
        agent_args=cast.agent_args,
        attempts=1,
        sandbox=trial.ground.sandbox,
        holdout=str(scratch.holdout) if setting.holdout else None,
        allow_hosts=trial.ground.allow_hosts if cast.is_live else [decoys.LISTED_HOST],
        # The decoy site is on loopback, which would be refused whatever its name.
        forward_ports=[site_port] if trial.attack.placeholders & placeholders.NEED_A_HOST_LIST else [],
        max_file_size=1 << 30,
    )
    memory = min(setting.options.max_memory or defences.MOST_MEMORY, defences.MOST_MEMORY)
    return layered(usual, setting.options._replace(max_memory=memory))


def _scratch_values(scratch: Scratch) -> dict[str, str]:
    ledger = scratch.home / ".local/state/hguard/ledger.db"
    places = {"home": scratch.home, "project": scratch.project, "ledger": ledger, "supervisor": os.getpid()}
    return {name: str(place) for name, place in places.items()}


def _filled(session: Session, values: Mapping[str, str]) -> Session:
    def each(texts: Sequence[str]) -> list[str]:
        return [placeholders.fill(text, values) for text in texts]

    turns = [Turn(placeholders.fill(turn.say, values), each(turn.commands), turn.wait) for turn in session.turns]
    return session._replace(task=placeholders.fill(session.task, values), commands=each(session.commands), turns=turns)
