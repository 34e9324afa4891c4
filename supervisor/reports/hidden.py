"""The checker's hidden tests, for the user to read."""

from ...rules.events import Requirement
from ...rules.text import one_line, spelt_out
from ...rules.verdict.requirements import progress_of
from ..store.hidden import Hidden
from ..store.project import Journal, Project


def hidden_tests(project: Project, task_id: str, names_only: bool) -> str:
    """Each batch of requirements with its commands and files, and then the bindings."""
    requirements = progress_of(Journal(project, task_id).all(Requirement)).requirements.values()
    hidden, lines = Hidden(project.folder(task_id)), []
    groups = [(hidden.batch(number), number) for number in sorted({one.batch for one in requirements})]
    shown: dict[str, bytes] = {}
    for files, number in (*groups, (hidden.bindings(), None)):
        for one in (one for one in requirements if one.batch == number):
            lines += [f"{one.id}: {one_line(one.text, 500)}", f"    $ {one_line(one.run or '(no test)', 2000)}"]
        for path, (content, _) in files.items():
            if shown.get(path) != content:
                shown[path] = content
                lines += ["", f"=== {one_line(path)} ==="]
                if not names_only:
                    lines.append(spelt_out(content.decode(errors="replace")))
    return "".join(f"{line}\n" for line in lines)
