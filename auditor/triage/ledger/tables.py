"""The ledger as tables of the store. They are lazy, and get their long names back only as they are written."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from auditor.store.schema import FAULT_DUMPS, LEDGER, VIOLATIONS
from auditor.triage.labels import labels_of
from auditor.triage.ledger.following import one_finding_each
from auditor.triage.ledger.log import Log
from auditor.triage.ledger.past import whole_findings
from auditor.triage.policy import Policy
from auditor.triage.results import Results
from auditor.triage.suppressions import reason_of

_FAULTS_AT_ONCE = 20_000


def as_table(rows: pl.LazyFrame, table: str) -> pl.LazyFrame:
    return rows.select(pl.col(name).cast(dtype) for name, dtype in LEDGER[table].items())


def dumps_table(log: Log, dumps: pl.DataFrame, policy: Policy) -> pl.LazyFrame:
    return log.named(dumps, "trace", "name", "case", "reason").with_columns(
        dumped_at="time",
        labels=labels_of(policy.label_pattern),
        reason=pl.when("has_gap").then("reason"),
        accepted=pl.when("has_gap").then(reason_of(policy.suppressions, "accepted")),
    )


def sightings_table(log: Log, kept: pl.Series) -> pl.LazyFrame:
    """`kept` has the rows of the run's dumps and then of the earlier ones."""
    dumps = kept.to_frame().with_row_index("dump").filter(pl.col("row").is_in(log.sightings["row"].implode()))
    return log.sightings.lazy().join(dumps.lazy(), on="row", maintain_order="left")


def cases_table(log: Log, cases: pl.DataFrame, policy: Policy) -> pl.LazyFrame:
    """Only those about which there is something to say."""
    named = log.named(cases.drop_nulls("state").sort("row"), "case", "name", "reason", "dumped_at")
    why = pl.when(pl.col("state") == "unchecked").then("reason").otherwise(reason_of(policy.suppressions, "retired"))
    return named.with_columns(reason=why)


def faults_table(log: Log, faults: pl.DataFrame, policy: Policy) -> pl.LazyFrame:
    """Ordered by case and fingerprint."""
    wanted = pl.concat(faults[dump] for dump in FAULT_DUMPS).unique()
    dumps = log.dumps.select("row", "time", "scan_labels").filter(pl.col("row").is_in(wanted.implode()))
    named = log.named(dumps, "trace", "name", "case").with_columns(labels=labels_of(policy.label_pattern))
    dumps = named.collect(engine="streaming")

    def of(dump: pl.Series, fact: str) -> pl.Series:
        return dumps[fact].gather(dumps["row"].search_sorted(dump).set(dump.is_null(), None))

    def portion(rows: pl.Series) -> pl.DataFrame:
        some = faults[rows]
        return some.with_columns(
            pl.col("spells").cast(LEDGER["faults"]["spells"]),
            **{f"{dump}_{fact}": of(some[dump], fact) for dump in FAULT_DUMPS for fact in ("trace", "labels")},
            **{f"{dump}_at": of(some[dump], "time") for dump in ("clean", "passed")},
            **{fact: of(some["last"], fact) for fact in ("case", "name")},
            first_fingerprint="fault",
            suppressed=reason_of(policy.suppressions, "suppressed"),
        )

    order = faults.select(pl.arg_sort_by(of(faults["last"], "case"), "fingerprint")).to_series()
    schema = portion(order.clear()).schema
    starts = range(0, max(len(order), 1), _FAULTS_AT_ONCE)
    return pl.concat(pl.defer(partial(portion, order.slice(start, _FAULTS_AT_ONCE)), schema=schema) for start in starts)


def examples_table(sightings: pl.DataFrame, run: str, past: Sequence[Results]) -> pl.LazyFrame:
    """A finding for each fingerprint that this run's own violations lack, so that reports can still argue it."""
    presence = sightings.group_by("fingerprint").agg(is_shown=(pl.col("last_run") == run).any())
    wanted = presence.filter(~pl.col("is_shown"))["fingerprint"].cast(pl.String)
    examples = VIOLATIONS.to_frame()
    for results in reversed(past):
        if len(wanted := wanted.filter(~wanted.is_in(examples["fingerprint"].implode()))):
            examples = pl.concat([examples, *whole_findings(results, partial(one_finding_each, fingerprints=wanted))])
    return examples.unique("fingerprint", keep="first").sort("fingerprint").lazy()
