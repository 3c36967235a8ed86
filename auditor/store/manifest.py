"""The manifest of a run: its keys and their types. `docs/store.md` says what they mean."""

from collections.abc import Sequence
from typing import Any, TypedDict

# A manifest names this many of the runs that its ledger includes. The older ones go without saying.
NAMED_RUNS = 100


class Totals(TypedDict):
    traces: int
    verdicts: dict[str, int]
    unchecked: int
    accepted_gaps: int
    findings: dict[str, int]
    suppressed: int
    tasks: int
    sequences: int
    bytes: int


class DiffTotals(TypedDict):
    """`counts` and the errors are of faults, `unchecked` and `missing` of cases. People are told the `causes`."""

    exit_code: int
    baseline: str | None
    counts: dict[str, int]
    causes: dict[str, int]
    new_error_causes: int
    new_errors: int
    open_errors: int
    errors_not_rechecked: int
    unchecked: int
    missing: int


class Naming(TypedDict):
    """How cases were made."""

    version: int
    case_pattern: str | None
    label_pattern: str | None


class Proposal(TypedDict):
    """The two `examples` would be one test if the `setting` had, or also had, the `value`."""

    examples: list[str]
    setting: str
    value: str


class LedgerRecord(TypedDict):
    includes: list[str]
    forgotten_until: int | None
    damaged: list[str]
    naming: Naming
    withdrawn: int
    proposal: Proposal | None


class Manifest(TypedDict, total=False):
    """It grows as a run goes on. A check has no `run`, and has a `ledger` and a `diff` only if it needed them."""

    format_version: int
    run: str
    tool_version: str
    code_version: str
    fingerprint_version: int
    case_version: int
    reuse_key: str
    started: str
    seconds: float
    sources: list[str]
    settings: dict[str, Any]
    rules: dict[str, list[str]]
    audited: int
    totals: Totals
    suppressions: list[dict[str, Any]]
    ledger: LedgerRecord
    diff: DiffTotals
    against: "Against"


class Against(TypedDict):
    """The store and the streams that a check was held against, and how many of its causes they have."""

    store: str
    streams: list[str]
    known: int


def left_out_by(manifest: Manifest, runs: Sequence[str]) -> list[str]:
    """The runs that this one's ledger does not include, since they ended later."""
    if "ledger" not in manifest:
        return list(runs)
    named = manifest["ledger"]["includes"]
    return [run for run in runs if run not in named and (len(named) < NAMED_RUNS or run > named[0])]
