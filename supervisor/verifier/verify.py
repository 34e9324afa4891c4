"""From `done` to a report."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...rules.record import RECORD_FILES
from ...rules.verdict import claim as rules
from ...rules.verdict.claim import Claim
from ...rules.verdict.content import judge_inline_tests, judge_patch
from ...rules.verdict.findings import Finding, Outcome, outcome
from ...rules.verdict.harness import judge_paths
from ..settings.options import Options
from ..settings.rulebook import Rulebook
from ..store.journal import Journal
from ..workspace import outputs
from ..workspace.create import stranded_work
from ..workspace.export import ExportError, changes, export
from ..workspace.sandboxes import Confinement
from .checking import Checking

_MAX_PATCH = 8 * 1024 * 1024
_MOST_FILES_LISTED = 200
_NO_CHECK = "no check was found, so nothing shows that the work is right. Name one in .hermes.md, or set checks: []"


class Report(NamedTuple):
    findings: list[Finding]
    claim: Claim
    checks: Sequence[dict[str, Any]] = ()
    ran_checks: bool = False

    @property
    def outcome(self) -> Outcome:
        return outcome(self.findings)

    def as_data(self) -> dict[str, Any]:
        changed = [*self.claim.changes, *self.claim.outputs]
        return {
            "outcome": self.outcome,
            "commit": self.claim.head,
            "findings": [finding._asdict() for finding in self.findings],
            "checks": self.checks,
            "files": [{"status": change.status, "path": change.path} for change in changed[:_MOST_FILES_LISTED]],
            "file_count": len(changed),
        }


class Verifier:
    def __init__(
        self, journal: Journal, confinement: Confinement, checking: Checking, rulebook: Rulebook, options: Options
    ) -> None:
        self._journal, self._confinement, self._checking = journal, confinement, checking
        self._sop, self._options = rulebook.procedure, options
        self._has_checks = bool(rulebook.checks or options.holdout)

    def verify(self, named: str | None, summary: str) -> Report:
        task = self._journal.task
        assert task.base
        if self._options.no_commit:
            return Report(rules.judge_answer(task, summary), Claim(task.base, None))
        try:
            claim = self._observe(task.base, named)
        except ExportError as error:
            return Report([rules.judge_steps(task), Finding("commit_hash", "fail", str(error))], Claim(task.base, None))
        findings = rules.judge_claim(self._journal.task, claim, self._sop.output_dir)
        if not claim.head or outcome(findings) == "failed":
            return Report(findings, claim)
        self._journal.record("verifying", commit=claim.head)
        checked, figures = (
            self._checking.judge(claim, claim.head) if self._has_checks else ([self._without_checks()], [])
        )
        return Report([*findings, *checked, *self._judge_content(claim, claim.head)], claim, figures, ran_checks=True)

    def _observe(self, base: str, named: str | None) -> Claim:
        exported, imports = export(self._confinement, base, named), self._confinement.borrowed.imports()
        head = exported.head
        descends = head is not None and imports.is_ancestor(base, head)
        delivered, left_out = outputs.collect(self._confinement, head or base)
        claim = Claim(
            base,
            head,
            named,
            exported.named,
            named_is_older=exported.named is not None and imports.is_ancestor(exported.named, base),
            descends=descends,
            foreign=head is not None and descends and head != base and self._is_in_the_project(head),
            uncommitted=exported.uncommitted,
            changes=changes(imports, base, head) if head else (),
            outputs=delivered,
            left_out=left_out,
            stranded=stranded_work(self._confinement.folder),
            base_links={**imports.links(base), **self._linked_rules()},
        )
        seen = [*(change.path for change in (*claim.changes, *claim.outputs)), *claim.uncommitted]
        if seen and not self._journal.task.worked:
            self._journal.record("work", files=seen[:5], count=len(seen))
        return claim

    def _linked_rules(self) -> dict[str, str]:
        """These may be links that git does not track."""
        root = self._confinement.repository.root
        return {
            name: os.path.relpath((root / name).resolve(), root) for name in RECORD_FILES if (root / name).is_symlink()
        }

    def _is_in_the_project(self, commit: str) -> bool:
        git = self._confinement.repository.git
        if not git.succeeds("cat-file", "-e", commit):
            return False
        holders = git("for-each-ref", "--format=%(refname)", "--contains", commit).splitlines()
        # A session that died just after its verdict may have left this task's own branch.
        return any(self._journal.task_id not in ref for ref in holders)

    def _without_checks(self) -> Finding:
        if self._sop.checks is None:
            return Finding("checks", "review", _NO_CHECK)
        return Finding("checks", "note", "none was run: .hermes.md has checks: [], so the other evidence decides")

    def _judge_content(self, claim: Claim, commit: str) -> list[Finding]:
        imports = self._confinement.borrowed.imports()
        patch = imports.head_of_output(_MAX_PATCH, "diff-tree", "-r", "-p", "-U0", claim.base, commit)
        findings = judge_paths([*claim.changes, *claim.outputs], self._sop.protected, claim.base_links)
        if any(change.path.endswith(".rs") for change in claim.changes):
            whole_files = ("diff-tree", "-r", "-p", "--text", f"-U{_MAX_PATCH}")
            rust = imports.with_patterns().head_of_output(_MAX_PATCH, *whole_files, claim.base, commit, "--", "*.rs")
            findings += judge_inline_tests(rust.decode(errors="replace"), len(rust) < _MAX_PATCH)
        return findings + judge_patch(patch.decode(errors="replace"))
