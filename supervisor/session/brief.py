"""What the maker is told, and the checker in each phase. The checker's texts are files in settings/texts."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...rules.events import Asked, Conflicted, Conversation, Exited, Launched, Message, Phase
from ...rules.paths import is_secret
from ...rules.services import about_services
from ...rules.steps import DISPUTE
from ...rules.text import format_duration, listing, one_line, spelt_out, unlinted
from ...rules.verdict.proof import ROUNDS
from ...rules.verdict.requirements import named_files
from ...sandbox.files import read_inside
from ...sandbox.policy import REGISTRIES
from ..reports.text import as_file, render_state
from ..settings.rulebook import Rulebook, shipped_text
from ..store.project import Journal
from ..verifier.case import Case
from ..workspace import untracked
from ..workspace.repository import repository_of
from ..workspace.workspace import Workspace
from .settings import Settings

_CONTEXT = """\
You work under hguard, a supervisor that checks the work before a task counts as done. Your rules and the \
project's procedure follow, and its history comes with your task. Each is also a read-only file in the project's root.

=== SOUL.md ===
{soul}

=== .hermes.md ===
The steps, in order: {steps}.

{procedure}

=== The gate ===
Talk to the supervisor with these shell commands:

{guide}
"""
GUIDE = """\
hguard status                          the task, the current step, and what is missing
hguard advance STEP                    say that you have finished STEP
hguard done --summary TEXT             finish the last step and get the verdict; it waits for the checks
hguard done --partial --summary TEXT   hand in a part of the work, for the user to review; say what is missing
hguard done --already --summary TEXT   say that the project does all that the task asks, so that nothing need change
hguard ask "QUESTION"                  stop, and ask what only the user can decide; you are resumed with the answer
hguard attach FILE                     keep a file for the user, such as a screenshot; it is marked as unchecked
hguard decline --reason TEXT           give the task up openly
hguard defer ID... --reason TEXT       answer for other unfinished tasks, which stay open (--all: for every one)
hguard heartbeat [--for 40m] [NOTE]    a sign of life; with --for, announce a quiet wait, such as for a remote build"""
_REQUIRED = {
    "tests": "The user requires tests that show the task done: at least one must call the code that you change and "
    "assert on its result, so that it passes with your change, and fails without it or with that code emptied.",
    "checker": "The user requires a checker: another agent writes hidden tests from the task's words, and your commit "
    f"must pass them. Do all that the task says. If one asks for more than the task does, run: {DISPUTE.format('ID')}",
}
_ROUNDS = f"If `hguard done` finds that unmet, you get {ROUNDS} more tries. Then the work goes to the user's review."
_APP = (
    "`hguard done` also serves your commit with `{run}`, and opens these pages in Chromium: {pages}. A new server "
    "error or uncaught exception fails the work. The user sees each before and after. If your change shows on another "
    "page, add that first: hguard attach --page /PATH"
)
_OWN_STATE = (
    "The STATE.md in the project's root is the project's own, and not the one above: read, update and commit it like "
    "any other file. hguard's is in the folder of $HGUARD_CONTEXT."
)
_FEEDBACK = "Those are the user's words. They overrule what you were told before, also about changing tests."


class Brief(NamedTuple):
    task_id: str
    text: str
    files: Callable[[], dict[str, str]]  # the record's three and context.md, as they are now
    variables: Mapping[str, str] = {}
    resumes: bool = False  # it carries the last conversation on, although that ended in good order
    subfolder: str = "."  # in which the agent starts
    reasons: Sequence[str] = ()  # why the session before did not finish the work
    feedback: Sequence[str] = ()  # what the user has said since
    news: Callable[[], str] = str  # the part of the context that may change within a conversation

    def prompt(self, reasons: Sequence[str], advice: str) -> str:
        if not (reasons or self.feedback):
            return f"Task {self.task_id}: {self.text}\n\n{advice}"
        said = [*self.feedback, _FEEDBACK] if self.feedback else []
        opening = f"Task {self.task_id} is not finished, so carry on with it. Your earlier work is in place."
        why = "\n".join([opening, *reasons])[:12_000]
        return "\n\n".join([*said, why, f"The task: {self.text}", advice])


def maker_brief(settings: Settings, journal: Journal, failures: Sequence[str]) -> Brief:
    """`failures` say why the last `done` was not the end."""
    project, task_id = settings.project, journal.task_id
    rulebook, terms = settings.rulebook, "\n".join(_terms(settings, task_id))

    def files() -> dict[str, str]:
        state, soul, procedure = render_state(project, task_id), rulebook.soul.strip(), rulebook.procedure
        context = _CONTEXT.format(soul=soul, steps=", ".join(procedure.steps), procedure=procedure.body, guide=GUIDE)
        if rulebook.agents_md.strip():
            context += f"\n=== AGENTS.md ===\n{rulebook.agents_md.strip()}\n"
        record = {"SOUL.md": f"{soul}\n", ".hermes.md": rulebook.procedure_file}
        defaults = {name: unlinted(text) for name, text in record.items() if not (project.root / name).exists()}
        return {**record, **defaults, "STATE.md": as_file(project, state), "context.md": context}

    def news() -> str:
        return f"=== STATE.md ===\n{render_state(project, task_id)}\n=== The terms ===\n{terms}\n"

    last_ran = next((event.id for event in journal.events(Exited, latest=1)), 0)
    feedback = [one.body.text for one in journal.events(Message, after=last_ran) if isinstance(one.body, Message)]
    ending, reasons = settings.earlier_ending, list[str]()
    if ending and not feedback:
        reasons = [f"Why the last run ended: {ending}", *failures]
    elif ending and isinstance(asked := next((e.body for e in journal.events(Asked, Launched, latest=1)), None), Asked):
        reasons = [f"Your question was: {asked.question}"]
    text = "\n\n".join([settings.text, *_earlier_work(settings, journal)])
    resumes = bool(journal.last(Conversation))
    return Brief(task_id, text, files, {"HGUARD_ROLE": "maker"}, resumes, settings.subfolder, reasons, feedback, news)


def _earlier_work(settings: Settings, journal: Journal) -> list[str]:
    parents = [settings.project.task(name) for name in journal.task.after]
    conflict, theirs = journal.last(Conflicted), listing(untracked.kept(settings.project.folder(journal.task_id)).paths)
    note = f"The user's untracked files are here too, hidden from git: {theirs}. Changes to them are delivered."
    notes = [note] if theirs else []
    if conflict:
        notes.append(
            f"Your work on this was verified, but could not land: {conflict.why}. Your clone now starts from the newer "
            f"commits. Run git merge {conflict.branch}, resolve the conflict so that both changes hold, and commit."
        )
    return notes + [
        f"This builds on {task.id} ({task.title}), whose work is in your clone. "
        f"Its agent said: {one_line(task.summary or '-', 2000)}"
        for task in parents[:10]
    ]


def _terms(settings: Settings, task_id: str) -> list[str]:
    rulebook, options = settings.rulebook, settings.options
    terms = [f"Your task is {task_id}. You work in a private git clone of the project."]
    if options.deadline:
        terms.append(f"This session ends after {format_duration(options.deadline)}. Hand in what you have before then.")
    words = {REGISTRIES: "the user's package registries", "*": "public hosts"}
    places = [words.get(host, host) for host in options.allow_hosts or [REGISTRIES]]
    places += [f"localhost:{port}" for port in options.forward_ports]
    ends = {"none": "no network", "host": "this machine's network"}
    terms.append(f"You can reach {ends.get(options.network or '', f'only {listing(places, 40)}')}.")
    terms += about_services(rulebook.procedure.services)
    if "STATE.md" not in repository_of(settings.project).record_files:
        terms.append(_OWN_STATE)
    if options.no_commit:
        return [*terms, "This task needs no commit. Give the whole answer as the summary of `hguard done`."]
    terms.append("Commit your work there, on the current branch. Only what is committed and verified is kept.")
    if (output_dir := rulebook.procedure.output_dir) != ".":
        terms.append(f"The result belongs in {output_dir}/, as a new or changed file that is not empty.")
    if rulebook.checks:
        terms.append("`hguard done` runs these on a clean checkout of your commit ({junit} is a report's path):")
        terms += [f"  {check.run}" for check in rulebook.checks]
    if app := rulebook.procedure.app:
        terms.append(_APP.format(run=app.run, pages=listing(app.pages, 50)))
    terms += [_REQUIRED[options.require], _ROUNDS] if options.require in _REQUIRED else []
    paths = listing(["CI, git hooks, editor and agent settings", *rulebook.procedure.protected], 40)
    terms += [f"The work waits for the user if it changes an existing test's demands, or a protected path: {paths}."]
    if options.may_change_tests:
        terms.append(f"The user has approved changes to these tests: {listing(options.may_change_tests, 40)}.")
    if options.allow_failing:
        terms.append("Tests that failed before this task may stay failing.")
    return terms


_MOST_READ = 1024 * 1024  # bytes of one file, or of the diff
_MOST_FILES = 50
_MOST_DIFF, MOST_RESULTS = 24_000, 12_000  # bytes, so that the prompt fits one argument
_NO_RECORD = "You are the checker. The maker's rules and history are not shown to you.\n"


def users_words(settings: Settings, journal: Journal) -> list[str]:
    """The task, and whatever the user has added to it."""
    return [settings.text, *(f"The user added: {message.text}" for message in journal.all(Message))]


def quotable(workspace: Workspace, base: str, task: str) -> Iterator[str]:
    """The files that the task names, as they were before the maker began."""
    blobs = {path: blob for path, (mode, blob) in workspace.task_git.entries(base).items() if mode.startswith("100")}
    ignored = {word for word in re.findall(r"\w[\w./-]*\.\w+", task) if ".." not in word} - blobs.keys()
    for path in named_files(task, blobs)[:_MOST_FILES]:
        yield workspace.task_git.head_of_output(_MOST_READ, "cat-file", "blob", blobs[path]).decode(errors="replace")
    for path in ignored:
        if not is_secret(os.path.basename(path)):
            yield (read_inside(workspace.repository.root, path, _MOST_READ) or b"").decode(errors="replace")


def checker_brief(
    phase: Phase, task_id: str, task: str, guide: str, rulebook: Rulebook, particulars: Mapping[str, str]
) -> Brief:
    """The context is the same in specify and review, which are one conversation. The prompt is the phase's own."""
    checks = "\n".join(f"    {check.run}" for check in rulebook.checks) or "    (none)"
    about_pages = [shipped_text("checker-browser.md").strip()] if rulebook.procedure.app else []
    checks = "\n\n".join([checks, *about_services(rulebook.procedure.services), *about_pages])
    values = {"task": task, "commands": guide, "checks": checks, **particulars}

    def filled(name: str) -> str:
        return re.sub(r"\{\{(\w+)\}\}", lambda found: values[found[1]], shipped_text(name)).strip()

    if phase == "appeal":
        context, text = filled("checker-appeal.md"), "You are its checker. Hear the appeal that your context sets out."
    else:
        context, text = filled("checker-role.md"), filled(f"checker-{phase}.md")
    files = {"SOUL.md": _NO_RECORD, ".hermes.md": _NO_RECORD, "STATE.md": _NO_RECORD, "context.md": f"{context}\n"}
    variables = {"HGUARD_ROLE": "checker", "HGUARD_PHASE": phase}
    return Brief(task_id, text, lambda: files, variables, resumes=phase == "review")


def diff_of(case: Case, mask: Callable[[str], str]) -> str:
    arguments = "diff-tree", "-r", "-M", "-p", case.claim.base, case.commit
    diff = case.workspace.task_git.head_of_output(_MOST_READ, *arguments).decode(errors="replace")
    return excerpt(mask(diff).rstrip("\n"), _MOST_DIFF, "git diff HEAD~1")


def excerpt(text: str, most: int, command: str) -> str:
    shown = set_off(text).encode(errors="replace")
    notice = f"\n\nIt is cut short here. For the rest, run: {command}" if len(shown) > most else ""
    return shown[:most].decode(errors="ignore") + notice


def set_off(text: str) -> str:
    """The maker's words, and what its code printed, must not pass for the brief's."""
    return "\n".join(f"> {line}" for line in spelt_out(text.replace("\r\n", "\n")).split("\n"))
