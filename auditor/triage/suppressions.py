"""Accepted findings. They are marked when results are merged, so editing them needs no new audit."""

from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import Annotated, Any, NamedTuple

import msgspec
import polars as pl

from auditor.triage.verdicts import recounted

_Text = Annotated[str, msgspec.Meta(pattern=r"\S")]
SELECTORS = ("rule", "kernel", "tensor", "fingerprint")


class Suppression(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A finding must fit every selector given. In `kernel` and `tensor`, `*` stands for any text."""

    rule: _Text | None = None
    kernel: _Text | None = None
    tensor: _Text | None = None
    fingerprint: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{16}\Z")] | None = None
    reason: _Text
    expires: date | None = None

    def __post_init__(self) -> None:
        if not any(getattr(self, name) for name in SELECTORS):
            raise ValueError(f"a suppression needs one of {', '.join(SELECTORS)}")

    def has_expired(self, today: date) -> bool:
        return self.expires is not None and self.expires < today

    def matches(self) -> pl.Expr:
        return pl.all_horizontal(_fits(name, value) for name in SELECTORS if (value := getattr(self, name)))


class Suppressed(NamedTuple):
    """`usage` has each entry, with its `status` and the number of `findings` that fit it."""

    violations: pl.LazyFrame
    traces: pl.DataFrame
    usage: list[dict[str, Any]]


def apply_suppressions(entries: Sequence[Suppression], violations: pl.LazyFrame, traces: pl.DataFrame) -> Suppressed:
    """Marks of an earlier run are overwritten, and each trace's counts and verdict follow."""
    today = datetime.now(UTC).date()
    reasons = [pl.when(one.matches()).then(pl.lit(one.reason)) for one in entries if not one.has_expired(today)]
    violations = violations.with_columns(suppressed=pl.coalesce(*reasons, pl.lit(None, pl.String)))
    usage = []
    if entries:
        hits = violations.select(one.matches().sum().alias(str(at)) for at, one in enumerate(entries)).collect()
        for entry, findings in zip(entries, hits.row(0), strict=True):
            status = "expired" if entry.has_expired(today) else "used" if findings else "unused"
            usage.append(msgspec.to_builtins(entry) | {"status": status, "findings": findings})
    return Suppressed(violations, recounted(traces, violations), usage)


def _fits(column: str, pattern: str) -> pl.Expr:
    if "*" not in pattern:
        return pl.col(column) == pattern
    return pl.col(column).str.contains(f"(?s)^{'.*'.join(map(pl.escape_regex, pattern.split('*')))}$")
