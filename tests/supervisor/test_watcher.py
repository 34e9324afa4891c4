from hguard.rules import events
from hguard.supervisor.watch.watcher import Watcher


def test_a_file_that_changes_in_the_same_tick_as_a_scan_is_seen_by_the_next(parts, monkeypatch):
    parts.folder.workspace.mkdir(parents=True, exist_ok=True)
    (file := parts.folder.workspace / "late.txt").write_text("written just after the scan had passed")
    monkeypatch.setattr(Watcher, "_file_clock", lambda _: file.stat().st_ctime_ns)
    watcher = Watcher(parts.journal, parts.folder, 60, lambda _: None, [])
    watcher.launched(0, list, 1, 2)
    watcher.look(1, 0, 0)
    assert parts.journal.all(events.Worked) == [events.Worked(["late.txt"], 1)]
