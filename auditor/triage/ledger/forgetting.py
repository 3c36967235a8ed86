"""Keeping the log bounded, so that a ledger takes no longer after a year than after a month."""

import polars as pl

from auditor.triage.ledger.builds import is_later
from auditor.triage.ledger.log import Log

# How many dumps that are no longer in the corpus the log holds, of cases with faults and again of the others.
REMEMBERED = 50_000


def forgotten(log: Log, cases: pl.DataFrame, faults: pl.DataFrame) -> pl.DataFrame:
    """The `row` and `time` of the oldest dumps, for which there is no room.

    Each test keeps its newest build, what has come since, and the builds that matter in a fault's life. Each commit
    keeps its first dump.
    """
    gone = log.dumps.filter(~pl.col("is_present")).select("row", "test", "time", "at", "margin")
    if len(gone) <= REMEMBERED:
        return gone.clear()
    old = gone.join(cases.select("test", "test_at", "test_margin"), on="test")
    old = old.filter(is_later("test_", ""), pl.col("time") < pl.col("test_at"))
    is_faulty = pl.col("test").is_in(faults["test"].implode())
    ages = [old.filter(is_faulty == faulty).sort("at", "row", descending=True) for faulty in (True, False)]
    spare = pl.concat(some.slice(REMEMBERED) for some in ages)
    # A clean dump would pass for a fix if the rest of its build were forgotten.
    edges = ages[0].head(REMEMBERED).unique("test", keep="last")
    firsts = log.dumps.drop_nulls("commit").group_by("history", "commit").agg(pl.col("row").min_by("time"))
    rows = pl.concat([faults["landmarks"].explode(), firsts["row"], edges["row"], log.sightings["fixed_by"]])
    kept = log.dumps.filter(pl.col("row").is_in(rows.implode())).select("test", kept_at="at", kept_margin="margin")
    spare = spare.sort("at").join_asof(
        kept.sort("kept_at"), left_on="at", right_on="kept_at", by="test", strategy="nearest", check_sortedness=False
    )
    return spare.filter((is_later("kept_", "") | is_later("", "kept_")).fill_null(True))


def with_forgotten_counts(faults: pl.DataFrame, before: pl.DataFrame) -> pl.DataFrame:
    """The log cannot count dumps that it has forgotten, so the counts go on from those of the faults `before`."""
    key, counts = ("first_trace", "first_fingerprint"), ("seen", "checked")
    return faults.join(
        before.group_by(key).agg(pl.col(counts).max()), on=key, how="left", maintain_order="left"
    ).with_columns(
        pl.max_horizontal(count, pl.col(f"{count}_right") + pl.col(f"fresh_{count}").fill_null(0)) for count in counts
    )
