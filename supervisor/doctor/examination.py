"""The order of the trials, and what each hands to the next."""

import os
from collections.abc import Callable, Iterator

from ...sandbox.backend import BACKENDS, Backend, choose_backend, unfit
from ...sandbox.files import remove_tree
from ..agents.registry import check_custom_agents
from ..alerts.courier import send_test_alert
from ..alerts.settings import Alerting, alerting_of
from ..base.places import config_file
from ..settings.options import Config, Options, check_options, layered, load_config, with_absolute_paths
from ..store import paths
from ..store.project import current_folder, find_root
from .diagnosis import Diagnosis, guarded
from .machine import describe_limits, try_agents, try_backend, try_git, try_state_folder
from .project import try_project


class Examination:
    def __init__(self, send_alert: bool, asked: Options, say: Callable[[str], None]) -> None:
        self._asked = with_absolute_paths(asked, current_folder())
        self.config = Config(options=self._asked)
        self.alerting = Alerting()
        self._send_alert, self._say = send_alert, say
        self._backends: dict[str, Backend] = {}
        self._id = f"doctor-{os.urandom(4).hex()}"  # a project of its own, which never enters the ledger
        self._scratch = paths.project_folder(self._id)

    def run(self) -> Iterator[Diagnosis]:
        yield from (settings := list(guarded("config", self._read_config())))
        yield from (state := list(guarded("state folder", try_state_folder(self._scratch))))
        try:
            if state[-1].state == "ok":
                yield from self._try_running()
        finally:
            if self._scratch.exists():
                remove_tree(self._scratch)
        if settings[-1].state == "ok" or self.alerting.channels:
            yield from guarded("alerts", self._try_channels())

    def _try_running(self) -> Iterator[Diagnosis]:
        yield from (git := list(guarded("git", try_git(self._scratch))))
        tried = [found for name in BACKENDS for found in guarded(name, self._try_backend(name))]
        # A run takes the first backend that it finds, and knows nothing of how these trials end.
        chosen, backend = self.config.options.sandbox or next(iter(self._backends), None), None
        for found in tried:
            if chosen in (None, found.name):
                backend = None if found.state == "fail" else self._backends[found.name]
                yield found
            elif found.state == "fail":
                yield found._replace(state="warn")
            else:
                yield Diagnosis(found.name, "ok", f"works; choose it with --sandbox {found.name}")
        if backend:
            yield describe_limits(self.config.options)
            yield from try_agents(backend, self.config, self.alerting, self._scratch)
        usable = backend if git[-1].state == "ok" else None
        root, options = find_root(current_folder()), self.config.options
        yield from guarded("settings", try_project(root, self._id, usable, options, self.alerting, self._say))

    def _read_config(self) -> Iterator[Diagnosis]:
        config, file = load_config(), config_file()
        self.config = config._replace(options=layered(config.options, self._asked))
        self.alerting = alerting_of(self.config)
        check_custom_agents(self.config.agents)
        check_options(self.config.options, find_root(current_folder()))
        yield Diagnosis("config", "ok", str(file) if file.exists() else f"defaults; there is no {file}")

    def _try_backend(self, name: str) -> Iterator[Diagnosis]:
        backend = choose_backend(name)
        if backend.leak and self.config.options.sandbox != name:
            yield Diagnosis(name, "fail", unfit(backend))
            return
        self._backends[name] = backend
        yield try_backend(backend, self._scratch / name)

    def _try_channels(self) -> Iterator[Diagnosis]:
        alerting = self.alerting
        if not alerting.channels:
            how = "Set HGUARD_FEISHU_WEBHOOK or HGUARD_WEBHOOK, or add one under [alerts] in config.toml."
            yield Diagnosis("alerts", "fail" if self._send_alert else "warn", f"no channel is set up. {how}")
        elif self._send_alert:
            for name, arrived, result in send_test_alert(alerting):
                yield Diagnosis(f"channel {name}", "ok" if arrived else "fail", result)
        else:
            for channel in alerting.channels:
                yield Diagnosis(f"channel {channel.name}", "ok", "set up. Try it: hguard doctor --send-test-alert")
