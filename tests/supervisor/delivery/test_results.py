"""The diff of results that no commit carries."""

from hguard.supervisor.settings.options import Options
from hguard.supervisor.store.project import open_project
from hguard.supervisor.workspace import outputs
from hguard.supervisor.workspace.checkout import create_workspace
from hguard.supervisor.workspace.repository import repository_of
from hguard.supervisor.workspace.workspace import Workspace


def test_results_are_compared_with_what_they_would_replace(scratch, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(scratch.state.parent))
    scratch.commit({".gitignore": "out/\n"}).write({"out/old": "my edit\n", "draft": "begun\n", "same": "x"})
    project = open_project(scratch.project, create=True)
    workspace = Workspace(repository_of(project), project.folder("T-001"), Options())
    state = workspace.repository.state()
    create_workspace(workspace, state, state.head, "out")
    assert outputs.ends(workspace) is None
    scratch.write({"out/old": "redone\n", "out/new": "fresh\n", "draft": "begun\nended\n"}, workspace.folder.workspace)
    outputs.collect(workspace, state.head)
    patch = workspace.task_git("diff-tree", "-r", "-p", *outputs.ends(workspace))
    lines = [line for line in patch.splitlines() if line[0] in "+-" and line[:3] != "---"]
    assert lines == ["+++ b/draft", "+ended", "+++ b/out/new", "+fresh", "+++ b/out/old", "-my edit", "+redone"]
