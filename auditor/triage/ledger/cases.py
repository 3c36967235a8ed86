"""How each case stands: whether it still dumps, and whether its newest build was fully checked."""

import polars as pl

from auditor.store.schema import LOST_LEDGER
from auditor.triage.ledger.builds import IS_DUMP, is_later, newest, streams
from auditor.triage.ledger.entries import entries_for
from auditor.triage.ledger.log import Log
from auditor.triage.ledger.unreadable import standing_failures
from auditor.triage.policy import Policy, microseconds


def latest_dumps(log: Log, policy: Policy) -> pl.DataFrame:
    """A row for each `test`, with its newest dump and the newest builds of it and of its stream.

    `retired` and `excused` are the entries that accept all of it, and only its absence.
    """
    cases = log.dumps.filter(IS_DUMP).group_by("test").agg(
        *newest("test_"), pl.col("row", "stream", "kind").max_by("time"), pl.col("time").max()
    )  # fmt: skip
    is_missing = pl.lit(False)
    if policy.max_age:
        is_missing = (pl.col("time") < microseconds(policy.now) - policy.max_age) & (pl.col("kind") != LOST_LEDGER)
    cases = cases.join(streams(log.dumps), on="stream", how="left").with_columns(is_missing=is_missing)
    return cases.with_columns(
        retired=pl.when(is_later("stream_", "test_")).then(entries_for(log, cases, "retired", policy)),
        excused=pl.when("is_missing").then(entries_for(log, cases, "absence", policy)),
    )


def gaps(log: Log, cases: pl.DataFrame, accepted: pl.DataFrame, policy: Policy) -> pl.DataFrame:
    """The rows with a gap, each with the entry that has `accepted` it and whether it still `stands`.

    `accepted` has the entry of each `test` and `fingerprint` that is suppressed.
    """
    rows = log.dumps.filter("has_gap").join(
        cases.select("test", "test_at", "test_margin", "retired"), on="test", how="left", maintain_order="left"
    )
    if rows.is_empty():
        return rows.with_columns(accepted=pl.lit(None, pl.Int32), stands=False)
    rows = rows.join(streams(log.dumps), on="stream", how="left", maintain_order="left")
    has_stopped = is_later("stream_", "")
    retired = pl.when(IS_DUMP).then("retired").when(has_stopped).then(entries_for(log, rows, "retired", policy))
    rows = rows.join(_stopped(log, rows, accepted), on="row", how="left", maintain_order="left")
    is_unfilled = ~is_later("test_", "") & ~pl.col("row").is_in(_filled(log, rows, policy).implode())
    stands = pl.when(IS_DUMP).then(is_unfilled).otherwise(pl.col("row").is_in(standing_failures(log).implode()))
    return rows.with_columns(
        accepted=pl.coalesce(entries_for(log, rows, "gaps", policy), retired, "entry"), stands=stands
    )


def cases_table(log: Log, cases: pl.DataFrame, gaps: pl.DataFrame) -> pl.DataFrame:
    """Those that are retired, missing or not fully checked, each with the dump to tell of."""
    unchecked = gaps.filter("stands", pl.col("accepted").is_null()).sort("time").unique("test", keep="last")
    told = pl.concat(
        rows.select("test", "row", "stream", "retired", state=pl.lit(state), dumped_at="time")
        for state, rows in (
            ("retired", cases.drop_nulls("retired")),
            ("missing", cases.filter("is_missing", pl.col("excused").is_null())),
            ("unchecked", unchecked),
            ("retired", cases.drop_nulls("excused").with_columns(retired="excused")),
        )
    )
    return log.with_text(told.unique("test", keep="first").sort("row"), "case", "name", "reason")


def _stopped(log: Log, rows: pl.DataFrame, accepted: pl.DataFrame) -> pl.DataFrame:
    """A fault such as a deadlock keeps later rules from running. Whoever accepts it and all errors accepts that."""
    shown = rows.select("row", "test", "stopped_by").drop_nulls().join(log.sightings, on="row")
    stops = pl.col("rule") == pl.col("stopped_by")
    shown = shown.filter(stops | (pl.col("severity") == "error")).join(accepted, on=("test", "fingerprint"), how="left")
    return (
        shown.filter(pl.col("entry").is_not_null().all().over("row"), stops).group_by("row").agg(pl.col("entry").min())
    )


def _filled(log: Log, rows: pl.DataFrame, policy: Policy) -> pl.Series:
    """The rows whose gap another dump makes up for."""
    whole = log.dumps.filter(IS_DUMP, ~pl.col("has_gap"), pl.col("test").is_in(rows["test"].implode()))
    copied = rows.join(whole, on="copy", how="semi")
    # A dump that was still being uploaded has since been read again, with a later time.
    again = log.dumps.filter("is_present").select("test", "spot", again="time")
    rewritten = rows.filter(~pl.col("is_present")).join(again, on=("test", "spot"))
    rewritten = rewritten.filter(pl.col("again") - pl.col("time") < policy.night)
    build = "test", "commit", "kind", "part"
    retried = rows.join(whole, on=(*build, "kernel"), how="semi")
    # One that is too damaged to name its kernel may lie beside another kernel's, so only another attempt will do.
    attempt = pl.struct(pl.col("trace").str.replace(r"/[^/]*$", ""), "first_run", "recorded_run").hash()
    nameless = log.with_text(rows.filter(pl.col("kernel").is_null()).drop_nulls("commit"), "trace")
    others = (
        log.with_text(whole.join(nameless, on=build, how="semi"), "trace").group_by(build).agg(others=attempt.unique())
    )
    nameless = nameless.join(others, on=build).filter(
        pl.col("others").list.len() > pl.col("others").list.contains(attempt)
    )
    return pl.concat(some["row"] for some in (copied, rewritten, retried, nameless))
