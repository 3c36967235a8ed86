"""A run boiled down to its verdicts, its causes and what went unchecked."""

from typing import Any

import polars as pl

from auditor.core.findings import SEVERITIES
from auditor.triage.causes import IS_LIVE, numbered, ranked_causes, with_examples, with_parsed_evidence
from auditor.triage.results import Results


def summarise(results: Results, top: int | None) -> dict[str, Any]:
    """`top` bounds the lists, and the counts beside them say how long they really are."""
    causes = ranked_causes(numbered(results).filter(IS_LIVE))
    return overview(results, top) | {
        "cause_count": len(causes),
        "cause_counts": {severity: len(causes.filter(severity=severity)) for severity in SEVERITIES}
        | {"suppressed": _suppressed_causes(results)},
        "causes": with_parsed_evidence(with_examples(results, causes[:top])),
    }


def overview(results: Results, top: int | None) -> dict[str, Any]:
    """The part of a summary that needs no violation to be read."""
    manifest, traces = results.manifest, results.traces
    unchecked = traces.filter(pl.col("reason").is_not_null()).select("name", "verdict", "reason")
    return {
        "run": results.run,
        "exit_code": results.exit_code,
        **manifest["totals"],
        "audited": manifest.get("audited", len(traces)),
        "seconds": manifest["seconds"],
        "suppressions": manifest.get("suppressions", []),
        "diff": manifest.get("diff"),
        "unchecked_traces": unchecked[:top].to_dicts(),
        "not_applicable": _not_applicable(traces, manifest["rules"]),
        "kinds": dict(sorted(traces["kind"].drop_nulls().value_counts().iter_rows())),
    }


def _suppressed_causes(results: Results) -> int:
    if not results.manifest["totals"]["suppressed"]:
        return 0
    return results.scan("violations").filter(~IS_LIVE).select(pl.col("fingerprint").n_unique()).collect().item()


def _not_applicable(traces: pl.DataFrame, rules: dict[str, list[str]]) -> dict[str, int]:
    """For each rule, the undamaged traces whose writer gave it no input."""
    from auditor.kinds.registry import KINDS

    counts: dict[str, int] = {}
    for kind in (name for name in rules if name in KINDS and KINDS[name].missing_input):
        whole = traces.filter(pl.col("reason").is_null(), kind=kind)
        ran = dict(whole["rules_run"].explode().value_counts().iter_rows())
        counts |= {rule: len(whole) - ran.get(rule, 0) for rule in rules[kind] if ran.get(rule, 0) < len(whole)}
    return counts
