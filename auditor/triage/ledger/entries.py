"""Which suppression fits a fault, a gap or a case."""

import polars as pl

from auditor.triage.ledger.log import Log
from auditor.triage.policy import Policy
from auditor.triage.suppressions import Subject, first_fitting


def entries_for(log: Log, rows: pl.DataFrame, subject: Subject, policy: Policy, expired: bool = False) -> pl.Series:
    """For rows with a `test` and the other selectors, the index of the first entry that fits, or null.

    A scan of a subfolder gives a test a shorter case, so an entry may fit any that the log has for it.
    """
    entries = policy.suppressions
    fitting = first_fitting(entries, subject, policy.now.date(), expired).alias("entry")
    if not any(entry.accepts(subject) and (entry.case or entry.stream) for entry in entries):
        return rows.with_columns(fitting)["entry"]
    names = log.dumps.filter(pl.col("test").is_in(rows["test"].implode()), pl.struct("test", "case").is_last_distinct())
    texts = log.text(names.select("row", "test", "stream"), "case").drop("row")
    own = rows.lazy().drop("case", "stream", strict=False).with_row_index("place").join(texts, on="test")
    return own.group_by("place").agg(fitting.min()).sort("place").collect(engine="streaming")["entry"]
