"""Views of the ledger as text: STATE.md, the timeline, a run's summary and a task's evidence."""
