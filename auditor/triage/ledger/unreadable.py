"""Archives, folders and runs that are not whole. They have no case of their own, so what they hold decides."""

import polars as pl

from auditor.triage.ledger.builds import IS_DUMP, is_later, newest, streams
from auditor.triage.ledger.log import PATH, Log

_BUILD = "named", "commit", "at", "margin"


def standing_failures(log: Log) -> pl.Series:
    """The rows of those that nothing has made up for: neither a later build, nor a whole retry of the same commit."""
    failures = log.dumps.filter(~IS_DUMP)
    if failures.is_empty():
        return failures["row"]
    columns = "row", "test", "stream", "has_gap", "is_present", "kind", *_BUILD
    rows = log.text(log.dumps.select(columns), "trace", "name", "case", "origin").collect(engine="streaming")
    rows = rows.with_columns(path=PATH, root=pl.col("trace").str.strip_suffix(pl.col("name"))).drop("name", "origin")
    failures, dumps = rows.filter(~IS_DUMP), rows.filter(IS_DUMP)

    # What could still be read of one tells its build, since a record may state that.
    held = _below(dumps, failures, "trace").join(
        failures.select("trace", failure="row"), left_on="above", right_on="trace"
    )
    told = held.group_by(row="failure").agg(pl.col(*_BUILD, "stream").max_by("at"))
    failures = failures.update(told, on="row", include_nulls=True)
    whole = dumps.filter(~pl.col("has_gap"), ~pl.col("row").is_in(held["row"].implode()))

    lacking = held.join(whole, on=("test", "commit"), how="anti")["failure"]
    made_up = [failures.filter(pl.col("row").is_in(held["failure"].implode()), ~pl.col("row").is_in(lacking.implode()))]
    is_own = (pl.col("named") == "") | (pl.col("named") == pl.col("other_named"))
    for column, own in (("path", failures), ("case", failures.filter(pl.col("named") != ""))):
        later = _below(dumps, own, column).group_by("above", other_named="named").agg(newest("other_"))
        made_up.append(own.join(later, left_on=column, right_on="above").filter(is_own, is_later("other_", "")))
        # If nothing of it could be read, a whole archive of the same name is its retry.
        packed = _below(whole.filter(pl.col("trace").str.contains("!/")), own, column)
        retries = packed.select("above", "commit", other_named="named").unique()
        empty = own.join(told, on="row", how="anti")
        made_up.append(empty.join(retries, left_on=(column, "commit"), right_on=("above", "commit")).filter(is_own))

    # One that is gone counts until its source is scanned again or its stream has a later build.
    gone = failures.filter(~pl.col("is_present")).join(streams(log.dumps), on="stream", how="left")
    present = rows.filter("is_present")
    roots = present.select(trace=pl.col("root").str.strip_suffix("/").str.strip_suffix("!")).unique()
    made_up += [
        gone.filter(is_later("stream_", "")),
        _below(gone, roots, "trace"),
        gone.join(_below(present, gone, "trace"), left_on="trace", right_on="above", how="semi"),
    ]
    return failures["row"].filter(~failures["row"].is_in(pl.concat(some["row"] for some in made_up).implode()))


def _below(rows: pl.DataFrame, holders: pl.DataFrame, column: str) -> pl.DataFrame:
    """Each row with each of the holders' paths that is `above` its own, or is its own. All lie below `.`."""
    names, parts = holders[column].unique(), pl.col(column).str.split("/")
    depths = names.str.count_matches("/").unique()
    starts = [pl.lit("."), *(parts.list.head(depth + 1).list.join("/").str.strip_suffix("!") for depth in depths)]
    found = (rows.with_columns(above=start).filter(pl.col("above").is_in(names.implode())) for start in starts)
    return pl.concat(found)
