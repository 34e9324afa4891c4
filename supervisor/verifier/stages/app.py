"""Opens the application's pages, on the base and on the commit. The browser has a sandbox without the work's code."""

import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from msgspec import DecodeError, json, msgpack

from ....rules import events
from ....rules.findings import outcome
from ....rules.formats.procedure import App, Check
from ....rules.text import one_line
from ....rules.verdict.checks import helpful_part
from ....rules.verdict.contract import concerned, judge_not_run
from ....rules.verdict.pages import ABSENT, Tour, Visit, base_warnings, judge_pages, new_errors
from ....sandbox.policy import Network
from ....sandbox.process import run
from ...base.errors import Cancelled, MachineError, UsageError
from ...base.files import keep_among, locked, read_or_empty, write_atomically
from ..case import Case, Found, Stage
from ..runner import File, Needs, Runner
from ..serving import COMMAND, REMEDY, Browser, Server

_FOR_A_PAGE = 300  # seconds: two visits that use up all their patience
_TOURS_KEPT = 20


def app(case: Case, so_far: Found) -> Found:
    runner, settings = case.runner, case.runner.rulebook.procedure.app
    if not settings or so_far.has_failed:
        return Found()
    changed, contract = [change.path for change in (*case.claim.changes, *case.claim.outputs)], case.contract
    as_check = Check("app", settings.run, paths=settings.paths)
    if not (case.added_pages or concerned([as_check], changed, contract.altered, contract.base)):
        return Found(judge_not_run(["app"], []))
    settings = settings._replace(pages=tuple(dict.fromkeys([*settings.pages, *case.added_pages])))
    before = base_tour(runner, settings, case.claim.base)
    after = _tour(runner, settings, case.commit, "change", contract.needs(), outputs := case.outputs())
    if not (outputs or after.failure):  # the next task of a night starts from here
        keep_among(_TOURS_KEPT, _file(runner, settings, case.commit), msgpack.encode(after))
    folder, pictures = case.workspace.folder.pictures, []
    for page in settings.pages:
        files = (_saved(folder, tour.visits.get(page, Visit()).png) for tour in (before, after))
        errors = [one_line(error.partition("\n")[0], 300) for error in new_errors(page, before, after)]
        pictures.append(events.Picture(page, next(files), next(files), errors))
    return Found([judge_pages(before, after)], pictures=pictures)


def early_app(case: Case) -> Stage:
    """What goes wrong beside other runs is looked at again, unless the work fails anyway."""
    is_sound = outcome((found := app(case, Found())).findings) == "verified"
    return lambda _, so_far: found if is_sound or so_far.has_failed else app(case, so_far)


def prepare(runner: Runner, base: str) -> list[str]:
    """Take the base's pictures. Returns what the user should know of them."""
    if not (settings := runner.rulebook.procedure.app):
        return []
    tour = base_tour(runner, settings, base)
    if tour.is_hopeless and not runner.workspace.options.allow_failing:
        way = "Install what is missing, or mend app and setup in .hermes.md. If that is the task, add --allow-failing."
        raise UsageError(f"The app cannot start, so no agent was run: {tour.failure}\n{tour.output}\n{way}")
    return base_warnings(tour)


def base_tour(runner: Runner, settings: App, base: str) -> Tour:
    """Tasks that start together wait for the first one's. A failure to start holds for one session."""
    file = _file(runner, settings, base)
    failure = runner.workspace.folder.scratch / "tours" / file.name
    with locked(file.parent.with_name("baseline-locks") / f"app-{file.name[:2]}", cancel=runner.cancel):
        with suppress(DecodeError):
            kept = msgpack.decode(read_or_empty(failure) or read_or_empty(file), type=Tour)
            if kept.failure or {*settings.pages} <= kept.visits.keys():
                return kept
        tour = _tour(runner, settings, base, "base", Needs(), ())
        keep_among(_TOURS_KEPT, failure if tour.failure else file, msgpack.encode(tour))
        return tour


def _file(runner: Runner, settings: App, commit: str) -> Path:
    """Where nothing is known of the surroundings, a tour holds for one task."""
    workspace, procedure = runner.workspace, runner.rulebook.procedure
    around = runner.surroundings or workspace.folder.root, procedure.setup, procedure.services
    seen = around, workspace.options.browser, settings.run, workspace.task_git.tree(commit)
    return workspace.folder.root.with_name("tours") / sha256(ascii(seen).encode()).hexdigest()


def _saved(folder: Path, png: bytes) -> str | None:
    if not png:
        return None
    folder.mkdir(exist_ok=True)
    write_atomically(file := folder / f"{sha256(png).hexdigest()[:16]}.png", png)
    return str(file)


def _tour(
    runner: Runner, settings: App, commit: str, purpose: events.Purpose, needs: Needs, files: Iterable[File]
) -> Tour:
    browser = Browser(runner.workspace.options.browser)
    with runner.checkout(commit, purpose, [Check("app", settings.run)], needs, files) as checkout:
        if failed := runner.set_up(checkout, purpose):
            return Tour({}, failed.stopped or "", failed.output, is_hopeless=True)
        runner.log.record(events.Check("app", purpose, "running"))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        with Server(runner, checkout, port) as server:
            failure = server.wait_to_listen()
            visits = _open(runner, browser, server, () if failure else settings.pages)  # which tries the browser
    is_sound = not failure and not any(visit.errors for visit in visits.values())
    runner.log.record(events.Check("app", purpose, "passed" if is_sound else "failed"))
    return Tour(visits, failure, helpful_part(runner.log.mask(server.output)), server.launch.exit_code() in (126, 127))


def _open(runner: Runner, browser: Browser, server: Server, pages: Sequence[str]) -> dict[str, Visit]:
    workspace, port = runner.workspace, server.port
    # The pages reach the hosts that the checks do, and of this machine only the app.
    hosts = {"host": ("*",), "none": ("localhost",)}.get(workspace.network.mode, workspace.network.allow_hosts)
    network = Network("private", hosts, (port, *workspace.network.forward_ports), servers=((port, server.serve),))
    with workspace.scratch("browser") as scratch:
        mounts = browser.lay_into(folder := scratch / "pages", workspace.backend)
        policy = workspace.policy(folder, scratch, mounts=mounts, network=network)
        argv, log = [f"./{COMMAND}", "--open", f"http://localhost:{port}", *pages], scratch / "output"
        limit = _FOR_A_PAGE * max(len(pages), 1)
        outcome = run(workspace.backend, policy, argv, timeout=limit, stdout=log, max_output=8192, cancel=runner.cancel)
        if runner.cancel.is_set():
            raise Cancelled
        if not (folder / "started").exists():
            said = helpful_part(log.read_text(errors="replace"), 9)
            raise MachineError(f"{browser.program} does not work in the sandbox. {REMEDY}\n{said}")
        # A page can bring the browser down, or hold it for ever.
        lost = Visit(exceptions=[f"the browser did not get through it: {outcome.exceeded or 'it crashed or hung'}"])
        return {page: _read(folder / str(number), runner) or lost for number, page in enumerate(pages)}


def _read(stem: Path, runner: Runner) -> Visit | None:
    if not (found := read_or_empty(stem.with_suffix(".json"))):
        return None
    status, *texts, shown = json.decode(found)
    server_errors, exceptions, lacks = ([*map(runner.log.mask, some)] for some in texts)
    # A framework's page for an error may list the whole environment, and reports are passed on.
    png = stem.with_suffix(".png").read_bytes() if status not in ABSENT and runner.log.mask(shown) == shown else b""
    return Visit(status, server_errors, exceptions, lacks, png, bool(shown))
