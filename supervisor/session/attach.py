"""`hguard attach`: a file that the agent keeps for the user, or a page that it wants hguard to open."""

import os
from pathlib import Path

from ...rules.events import Attached, PageAdded
from ...rules.formats.procedure import App, is_page
from ...rules.text import one_line
from ...sandbox.files import read_inside, write_inside
from ..gate.gate import Reply, Request, rejected
from ..store.project import Journal
from ..verifier.known_secrets import known_to
from ..verifier.runner import Runner
from ..verifier.stages.secrets import find_secrets

MOST_FILES, MOST_PAGES, LARGEST = 20, 10, 10 * 2**20


def attach(request: Request, journal: Journal, runner: Runner) -> Reply:
    workspace = runner.workspace
    if "page" in request.options and not request.words:
        return _add_page(request.options["page"], journal, runner.rulebook.procedure.app)
    if "page" in request.options or len(request.words) != 1:
        return rejected("name one thing: hguard attach FILE, or hguard attach --page /PATH")
    checkout = workspace.folder.workspace
    # By its words alone, since a link that the agent has made must not be followed out here.
    path = Path(os.path.normpath(Path(request.options.get("from", ""), request.words[0])))
    name, top = one_line(path.name, 100), workspace.seen_at(checkout)
    content = read_inside(checkout, path.relative_to(top), LARGEST) if top in path.parents else None
    if not content:
        kind = f"a file in the project's folder, of 1 byte to {LARGEST >> 20} MB, with no link on the way"
        return rejected(f'"{name}" is not {kind}. Copy it there, attach it, and remove the copy.')
    names = list(dict.fromkeys([*(one.name for one in journal.all(Attached)), journal.mask(name)]))
    if len(names) > MOST_FILES:
        return rejected(f"a task may attach {MOST_FILES} files. One of the same name replaces the earlier.")
    base = journal.task.base or ""
    findings = find_secrets(workspace.imports, base, base, known_to(workspace), [(name, content)])
    if leak := next((finding for finding in findings if finding.level in ("fail", "review")), None):
        return rejected(f"{name} is not kept: {leak.why}")
    # Under a name of hguard's, by which no program would run it.
    copy = workspace.folder.attached / str(names.index(journal.mask(name)) + 1)
    write_inside(copy.parent, copy.name, content)
    journal.record(Attached(name, str(copy), len(content)))
    return Reply(0, f"OK: the user gets a copy of {name}, marked as unchecked. Remove yours, or commit it.")


def _add_page(page: str, journal: Journal, app: App | None) -> Reply:
    if not app:
        return rejected(".hermes.md has no app, so hguard opens no page. Attach a picture of your own instead.")
    if not is_page(page) or len(page) > 500 or journal.mask(page) != page:
        return rejected("a page is a path with no host, space or secret: hguard attach --page /settings")
    if page not in (*app.pages, *(added := [one.page for one in journal.all(PageAdded)])):
        if len(added) >= MOST_PAGES:
            return rejected(f"a task may add {MOST_PAGES} pages.")
        journal.record(PageAdded(page))
    return Reply(0, f"OK: hguard done opens {page}, and shows the user its picture.")
