"""The lives of faults, from the last ledger."""

import re

import polars as pl

from auditor.core.findings import SEVERITIES
from auditor.errors import AuditorError
from auditor.triage.results import Results
from auditor.triage.suppressions import fits

_STATES = ("open", "suppressed", "fixed", "withdrawn")


def require_fingerprint(given: str) -> None:
    if not re.fullmatch(r"[0-9a-f]{4,16}", given):
        raise AuditorError(f"{given!r} is no fingerprint: give 4 to 16 of its hexadecimal digits")


def history(
    results: Results, fingerprint: str | None = None, case: str | None = None, stream: str | None = None
) -> pl.DataFrame:
    """Open faults first, and of those the worst and the latest. Any fingerprint that a fault has had finds it."""
    faults = results.scan("faults")
    for column, pattern in (("case", case), ("stream", stream)):
        if pattern is not None:
            faults = faults.filter(fits(column, pattern))
    if fingerprint is not None:
        require_fingerprint(fingerprint)
        own = pl.col("fingerprints").list.filter(pl.element().str.starts_with(fingerprint))
        faults = faults.filter(own.list.len() > 0).collect(engine="streaming").lazy()
        found = faults.select(own.explode().unique().sort()).collect().to_series()
        if found.is_empty():
            raise AuditorError(f"no fault{f' of the case {case}' if case else ''} has the fingerprint {fingerprint}")
        if len(found) > 1:
            raise AuditorError(f"{fingerprint} starts several fingerprints: {', '.join(found[:5])}")
    order = pl.col("state").cast(pl.Enum(_STATES)), pl.col("severity").cast(pl.Enum(SEVERITIES))
    latest = pl.coalesce("fixed_at", "opened_at")
    return faults.sort(*order, latest, descending=[False, False, True], maintain_order=True).collect()
