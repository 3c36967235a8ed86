"""From outcomes to the rows of the store."""

import json
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import polars as pl

from auditor.core.findings import SEVERITIES, Finding, Outcome, Skip
from auditor.core.wording import few
from auditor.errors import UnavailableError
from auditor.kinds.registry import lasting_name_of
from auditor.scanning.audit import Audited
from auditor.scanning.shards import Shard
from auditor.store.schema import INPUTS, TRACES, VIOLATIONS, Tables
from auditor.triage.cases import case_of
from auditor.triage.verdicts import verdict

_REASONS_SHOWN = 6


def tabulate(shard: Shard, results: Iterable[Audited], case_pattern: str | None) -> Tables:
    ordered = sorted(results, key=lambda result: result.url)
    retried = {result.item for result in ordered if isinstance(result.outcome.failure, UnavailableError)}
    stamps = [None if index in retried else stamp for index, stamp in enumerate(shard.stamps)]
    traces, violations, inputs = (list[tuple[Any, ...]]() for _ in range(3))
    for result in ordered:
        outcome, name = result.outcome, _storable(result.name)
        identity = (
            _storable(result.url),
            name,
            case_of(name, case_pattern, lasting_name_of(result.kind)),
            outcome.kernel,
            result.kind,
        )
        severities = [finding.severity for finding in outcome.findings]
        counts = (severities.count("error"), severities.count("warning"), outcome.tasks, outcome.sequences, result.size)
        traces.append(
            (
                *identity,
                "unreadable" if outcome.failure else None,
                _reason(outcome),
                outcome.rules_run,
                *counts,
                result.seconds,
            )
        )
        violations += (
            (*identity, *_violation(finding, outcome.kernel)) for finding in sorted(outcome.findings, key=_order)
        )
        inputs.append(
            (
                identity[0],
                result.kind,
                result.modified,
                stamps[result.item],
                shard.share,
                shard.shares,
                _skipped(*outcome.skipped.items()),
                outcome.shapes,
            )
        )
    empty = set(range(len(stamps))) - {result.item for result in ordered}
    inputs += ((None, None, None, stamps[index], shard.share, shard.shares, None, None) for index in sorted(empty))
    judged = _frame(traces, TRACES).with_columns(verdict=verdict(pl.col("verdict").is_not_null()))
    return Tables(_frame(violations, VIOLATIONS), judged, _frame(inputs, INPUTS))


def _reason(outcome: Outcome) -> str | None:
    """What went unchecked, even where an error decides the verdict."""
    reasons = [str(outcome.failure)] if outcome.failure else outcome.gaps
    if not reasons and not outcome.rules_run:
        reasons = ["none of the enabled rules applies to it"]
    return _storable(few(reasons, _REASONS_SHOWN, "; ", last="; and ")) or None


@lru_cache(maxsize=256)  # most traces skip the same rules
def _skipped(*skips: tuple[str, Skip]) -> str | None:
    return json.dumps({rule: skip._asdict() for rule, skip in skips}) if skips else None


def _order(finding: Finding) -> tuple[Any, ...]:
    place = finding.launch or 0, finding.seq or 0, finding.tasks
    return SEVERITIES.index(finding.severity), finding.rule, *place, finding.message


def _violation(finding: Finding, kernel: str | None) -> tuple[Any, ...]:
    return (
        *(finding.rule, finding.severity, finding.message, finding.fingerprint(kernel), finding.occurrences),
        *(finding.launch, finding.seq, finding.tasks, finding.slot, finding.cells),
        *(
            finding.tensor,
            finding.function,
            finding.source,
            None,
            msgspec.json.encode(finding.evidence.document()).decode(),
        ),
    )


def _frame(rows: Sequence[tuple[Any, ...]], schema: pl.Schema) -> pl.DataFrame:
    return pl.DataFrame(rows, schema, orient="row")


def _storable(text: str) -> str:
    """A file name that is not UTF-8 reaches Python with surrogates, which Parquet cannot hold."""
    return text.encode(errors="backslashreplace").decode()
