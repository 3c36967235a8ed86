"""What each rule says about one small dump. Users' suppressions rest on these fingerprints.

A folder in `snapshots/` is named for its rule, with `.warning` added where the dump leaves the fault in doubt.
After a change that is meant, run with AUDITOR_UPDATE_SNAPSHOTS=1 and review the diff.
"""

import json
import os

import pytest

import auditor
from auditor.core.evidence import Evidence
from auditor.kinds.registry import KINDS, RULES
from auditor.store.migration import evidence_document
from tests.support import SNAPSHOTS

FOLDERS = sorted(SNAPSHOTS.iterdir())
PINNED = "severity", "fingerprint", "message", "occurrences", "tasks", "tensor", "function", "source", "evidence"


def test_every_rule_has_a_snapshot():
    assert {folder.stem for folder in FOLDERS} == set(RULES)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_snapshot(folder):
    results = auditor.check(folder / "dump", select=[folder.stem])
    rows = results.violations.select(PINNED).to_dicts()
    # The kernel's outline is not the rule's, and has tests of its own.
    documents = [{key: value for key, value in json.loads(row["evidence"]).items() if key != "outline"} for row in rows]
    findings = [
        row | {"evidence": {key: value for key, value in document.items() if key != "figure"}}
        for row, document in zip(rows, documents, strict=True)
    ]
    expected = folder / "findings.json"
    if os.environ.get("AUDITOR_UPDATE_SNAPSHOTS"):
        expected.write_text(json.dumps(findings, indent=1, sort_keys=True) + "\n")
    assert findings == json.loads(expected.read_text())
    assert (folder.suffix[1:] or RULES[folder.stem].severity) in {finding["severity"] for finding in findings}

    # Without the figure's name, this is what store format 1 holds.
    if RULES[folder.stem] in KINDS["program"].rules:  # which that format did not know
        return
    for row, document in zip(findings, documents, strict=True):
        stored = evidence_document(row | {"kind": results.traces["kind"][0], "evidence": json.dumps(row["evidence"])})
        assert Evidence.of(stored).message == row["message"]
        assert json.loads(json.dumps(Evidence.of(stored).document())) == document
