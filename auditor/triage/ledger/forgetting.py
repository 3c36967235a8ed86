"""Keeping the log bounded, so that a ledger takes no longer after a year than after a month."""

import polars as pl

from auditor.triage.ledger.log import Log

# How many dumps that are no longer in the corpus the log holds, of cases with faults and of the others.
# Those of the last two nights of each case, and those that matter in a fault's life, come on top.
REMEMBERED = {True: 150_000, False: 50_000}


def surplus(log: Log, cases: pl.DataFrame, faulty_cases: pl.Series, night: int) -> pl.DataFrame:
    """The `row`, `case` and `time` of the oldest dumps, for which there is no room."""
    gone = log.split()[0].select("row", "case", "time")
    if len(gone) <= min(REMEMBERED.values()):
        return gone.clear()
    old = gone.join(cases.select("case", "newest"), on="case").filter(pl.col("time") <= pl.col("newest") - 2 * night)
    is_faulty = pl.col("case").is_in(faulty_cases.implode())
    return pl.concat(
        old.filter(is_faulty == faulty).sort("time", "row", descending=True).slice(most).drop("newest")
        for faulty, most in REMEMBERED.items()
    )


def remembered(log: Log, spare: pl.DataFrame, landmarks: pl.Series) -> pl.DataFrame:
    """The earlier dumps that stay. The last whole one of each kernel may be the last clean one of a fault to come."""
    gone = log.split()[0]
    if spare.is_empty():
        return gone
    gapless = log.dumps.lazy().filter(~pl.col("has_gap"))
    whole = gapless.group_by("case", "kernel").agg(pl.col("row").max_by("time")).collect()["row"]
    row = pl.col("row")
    return gone.filter(~row.is_in(spare["row"].implode()) | row.is_in(pl.concat([landmarks, whole]).implode()))
