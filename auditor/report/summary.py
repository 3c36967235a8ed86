"""A run boiled down to its verdicts, its causes and what went unchecked."""

from typing import TYPE_CHECKING, Any

import polars as pl

from auditor.core.findings import SEVERITIES
from auditor.report.lives import ledger_notes
from auditor.triage.causes import (
    IS_LIVE,
    numbered,
    ranked_causes,
    records,
    with_consequences,
    with_examples,
    with_parsed_evidence,
)
from auditor.triage.results import Results

if TYPE_CHECKING:
    from auditor.triage.diff import Diff


def summarise(results: Results, top: int | None) -> dict[str, Any]:
    """`top` bounds the lists, and the counts beside them say how long they really are."""
    findings = numbered(results).filter(IS_LIVE)
    causes = with_consequences(ranked_causes(findings), findings)
    return overview(results, top) | {
        "cause_count": len(causes),
        "cause_counts": {severity: len(causes.filter(severity=severity)) for severity in SEVERITIES}
        | {"suppressed": _suppressed_causes(results)},
        "causes": with_parsed_evidence(with_examples(results, causes[:top])),
    }


def overview(results: Results, top: int | None) -> dict[str, Any]:
    """The part of a summary that needs no violation to be read."""
    manifest, traces = results.manifest, results.scan("traces")
    unchecked = results.unchecked.select("name", "verdict", "reason").slice(
        0, top if manifest["totals"]["unchecked"] else 0
    )
    kinds = traces.drop_nulls("kind").group_by("kind").len().collect(engine="streaming")
    return {
        "run": results.run,
        "exit_code": results.exit_code,
        **manifest["totals"],
        "audited": manifest.get("audited", manifest["totals"]["traces"]),
        "seconds": manifest["seconds"],
        "suppressions": manifest.get("suppressions", []),
        "diff": manifest.get("diff"),
        "notes": list(ledger_notes(manifest)),
        "unchecked_traces": unchecked.collect(engine="streaming").to_dicts(),
        "not_applicable": _not_applicable(
            traces, {kind: manifest["rules"].get(kind, []) for kind in sorted(kinds["kind"])}
        ),
        "kinds": dict(sorted(kinds.iter_rows())),
    }


def causes_by_state(diff: "Diff") -> dict[str, pl.DataFrame]:
    """A cause that follows from another of its state is among that one's `consequences`."""
    findings = pl.concat([diff.current.scan("violations"), diff.scan("examples")])
    return {state: with_consequences(diff.ranked.filter(state=state), findings) for state in diff.meanings}


def diff_document(diff: "Diff", top: int | None) -> dict[str, Any]:
    """`top` bounds the list of each state."""
    states = causes_by_state(diff)
    causes = with_parsed_evidence(diff.with_examples(pl.concat(own[:top] for own in states.values())))
    return {
        "run": diff.current.run,
        **diff.totals,
        "causes": {state: len(own) for state, own in states.items()},
        "new_error_causes": len(states["new"].filter(severity="error")),
        "meanings": dict(diff.meanings),
        **{state: [cause for cause in causes if cause["state"] == state] for state in diff.meanings},
        **{f"{state}_cases": records(diff.cases(state, top)) for state in ("missing", "unchecked")},
        "notes": [] if diff.baseline else list(ledger_notes(diff.current.manifest)),
    }


def _suppressed_causes(results: Results) -> int:
    if not results.manifest["totals"]["suppressed"]:
        return 0
    return results.scan("violations").filter(~IS_LIVE).select(pl.col("fingerprint").n_unique()).collect().item()


def _not_applicable(traces: pl.LazyFrame, rules: dict[str, list[str]]) -> dict[str, int]:
    """For each rule, the undamaged traces whose writer gave it no input."""
    from auditor.kinds.registry import KINDS

    counts: dict[str, int] = {}
    for kind in (name for name in rules if name in KINDS and KINDS[name].missing_input):
        whole = (
            traces.filter(pl.col("reason").is_null(), kind=kind).group_by(ran=pl.col("rules_run").list.join(" ")).len()
        )
        alike = [(ran.split(), number) for ran, number in whole.collect(engine="streaming").iter_rows()]
        counts |= {
            rule: lacking
            for rule in rules[kind]
            if (lacking := sum(number for ran, number in alike if rule not in ran))
        }
    return counts
