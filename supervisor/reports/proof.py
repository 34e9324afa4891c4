"""A proof in words, the same wherever it is shown."""

from ...rules.events import Evidence
from ...rules.task import Task
from ...rules.text import counted
from ...rules.verdict.requirements import tally

_WORDS = {
    "none": "unchecked",
    "checks": "checks pass; nothing shows that the task was done",
    "tests": "shown by the agent's tests",
    "checker": "confirmed by the checker's hidden tests",
}


def proof_words(task: Task, evidence: Evidence | None = None) -> str:
    words = tally(evidence.requirements) if evidence and task.proof == "checker" else _WORDS[task.proof]
    if task.verdict == "accepted":
        return "accepted by you" if task.proof == "none" else f"accepted by you; {words}"
    return words


def proof_label(task: Task, with_doubts: bool = True) -> str:
    """For a column."""
    word = {"none": "unchecked", "checks": "checks only"}.get(task.proof, task.proof)
    word = "accepted" if task.verdict == "accepted" else word
    doubts = f", {counted(len(task.doubts), 'doubt')}" if task.doubts and with_doubts else ""
    return word + doubts if task.verdict else "-"
