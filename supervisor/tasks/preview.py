"""`hguard preview`: a task's work, or a branch's, served from a sandbox to this machine's loopback."""

import os
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import reduce

from ...rules.formats.procedure import Check
from ...rules.task import Task
from ...rules.verdict.claim import Claim
from ...sandbox.files import remove_tree
from ...sandbox.network.acceptor import Acceptor
from ..base.errors import HguardError, UsageError
from ..base.masking import Masker
from ..delivery.landed import Stack
from ..settings.options import Options, layered, load_config, remembered
from ..settings.rulebook import read_rulebook
from ..store.project import Project, TaskFolder
from ..verifier.case import Case
from ..verifier.installer import Unrecorded
from ..verifier.known_secrets import known_to
from ..verifier.runner import Runner
from ..verifier.serving import Server
from ..workspace import outputs
from ..workspace.export import changes
from ..workspace.repository import repository_of
from ..workspace.workspace import Workspace
from .work import handed_over, workspace_of


def preview(project: Project, found: Task | Stack, port: int, say: Callable[[str], None]) -> None:
    """Until Ctrl-C, or the app's own end."""
    rulebook, repository = read_rulebook(project.root), repository_of(project)
    if not (app := rulebook.procedure.app):
        raise UsageError('.hermes.md has no app to serve. Add a line such as "app: npm run dev -- --port {port}".')
    tasks = [task for task in found.tasks if task.applied] if isinstance(found, Stack) else [found]
    commit = found.tip() if isinstance(found, Stack) else handed_over(project, found)
    folder = TaskFolder(f"preview-{os.urandom(4).hex()}", "T-001")
    folder.environments = project.folder("").environments
    workspace = Workspace(repository, folder, _options(project, tasks))
    workspace.ignored = repository.state().ignored
    log = Unrecorded(Masker(known_to(workspace)).text, say, lambda what: say(f"Running {what}"))
    runner = Runner(workspace, rulebook, log, threading.Event())
    with ExitStack() as stack:
        stack.callback(remove_tree, folder.root.parent)
        try:
            listener = stack.enter_context(socket.create_server(("127.0.0.1", port)))
        except OSError:
            raise UsageError(f"Port {port} is taken. Name another, or none.") from None
        port, base = listener.getsockname()[1], next((task.base for task in tasks if task.base), commit)
        claim = Claim(base, commit, changes=changes(workspace.task_git, base, commit))
        needs, owners = Case(runner, {}, claim, commit).contract.needs(), (workspace_of(project, t.id) for t in tasks)
        results = [file for own in owners for file in outputs.read(own.task_git, outputs.handed_in(own))]
        checkout = stack.enter_context(runner.checkout(commit, "change", [Check("app", app.run)], needs, results))
        if failed := runner.set_up(checkout, "change"):
            raise HguardError(f"The app cannot start, since {failed.stopped}\n{failed.output}")
        if not workspace.backend.has_namespaces:  # the app itself takes the port, on the loopback alone
            listener.close()
        server = stack.enter_context(Server(runner, checkout, port, lambda line: say(log.mask(line).rstrip())))
        if workspace.backend.has_namespaces:
            stack.enter_context(closing(Acceptor(server.serve, most=200))).listen(listener)
        if failure := server.wait_to_listen():
            raise HguardError(f"The app does not start: {failure}.")
        say(f"Serving {commit[:10]} at http://localhost:{port}/ until Ctrl-C")
        raise HguardError(f"The app has stopped: {server.wait_to_end()}.")


def _options(project: Project, tasks: list[Task]) -> Options:
    """With what the tasks were lent. On the host's network, the app could listen on any address."""
    asked = filter(None, (remembered(project.folder(task.id).request) for task in tasks))
    options = reduce(layered, (options for _, options in asked), load_config().options)
    return options._replace(network="private", allow_hosts=["*"]) if options.network == "host" else options
