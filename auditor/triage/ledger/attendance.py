"""How each case stands: when it last dumped, and whether its newest night was fully checked."""

import polars as pl

from auditor.triage.ledger.log import IS_DUMP, Log
from auditor.triage.policy import Policy, microseconds

_TIME = pl.col("time")


def attendance(log: Log, retirements: pl.DataFrame, run: str, policy: Policy) -> pl.DataFrame:
    """A row for each `case`, with its `newest` time. Its `state` is null if nothing is amiss.

    `row` is its newest dump, or the one that was not fully checked. `retirements` has the last ledger's `retired_at`.
    """
    by_label = [at for at, entry in enumerate(policy.suppressions) if entry.names_a_label(log.keys)]
    is_new_branch = pl.col("retired").is_in(by_label) & (pl.col("first_run") == run) if by_label else pl.lit(False)
    dumps = log.dumps.lazy().select(
        "case", "row", "time", "kind", "has_gap", "accepted", "retired", is_new_branch=is_new_branch
    )
    newest = (
        dumps.filter(IS_DUMP)
        .group_by("case")
        .agg(pl.col("row").max_by("time"), pl.col("retired").min(), pl.col("is_new_branch").all(), newest=_TIME.max())
    )
    gaps = dumps.filter("has_gap", pl.col("accepted").is_null(), IS_DUMP | pl.col("retired").is_null())
    gaps = gaps.group_by("case").agg(gap_row=pl.col("row").max_by("time"), gap_time=_TIME.max())
    cases = newest.join(gaps, on="case", how="full", coalesce=True).join(retirements.lazy(), on="case", how="left")
    if log.dumps["kind"].has_nulls():
        cases = cases.join(_newest_below(log), on="case", how="left")
    else:
        cases = cases.with_columns(newest_below=pl.lit(None, pl.Int64))

    last = pl.col("newest")
    is_missing = (
        (last < microseconds(policy.now) - policy.max_age).fill_null(False) if policy.max_age else pl.lit(False)
    )
    is_unchecked = pl.col("gap_time") > pl.max_horizontal(last, "newest_below", "gap_time") - policy.night
    # An entry for short-lived branches is older than their cases, and retires each only once it is missing.
    since = pl.when("is_new_branch").then(last - policy.night).otherwise(last)
    retired_at = pl.when(pl.col("retired").is_not_null()).then(pl.coalesce("retired_at", since))
    # An entry that retires a case must not hide its faults if it dumps again.
    state = (
        pl.when(retired_at.is_not_null() & (is_missing | (last < retired_at + policy.night))).then(pl.lit("retired"))
        .when(is_missing).then(pl.lit("missing"))
        .when(is_unchecked).then(pl.lit("unchecked"))
        .when(retired_at.is_not_null()).then(pl.lit("resumed"))
    )  # fmt: skip
    return cases.select(
        "case",
        "newest",
        row=pl.when(state == "unchecked").then("gap_row").otherwise("row"),
        state=state.cast(pl.Categorical),
        retired=pl.when(state == "retired").then("retired"),
        retired_at=retired_at,
    ).collect()


def _newest_below(log: Log) -> pl.LazyFrame:
    """For the case of what could not be opened, the newest dump of the cases that it would have held.

    One branch's dump does not make up for what another could not open.
    """
    paths, variant = log.plain or log, pl.col("variant") if log.plain else pl.lit(None, pl.Categorical)
    rows = log.dumps.select("row", "time", is_dump=IS_DUMP, key="case", variant=variant)
    newest = rows.filter(~pl.col("is_dump")).sort("time", "row").unique("key", keep="last").sort("row")
    obstacles = paths.named(newest.select("row", "key", wanted="variant"), "case").drop("row").collect()
    depths = obstacles["case"].str.count_matches("/").unique()
    parts = pl.col("case").str.split("/")
    holders = [pl.lit("."), *(parts.list.head(depth + 1).list.join("/").str.strip_suffix("!") for depth in depths)]
    dumps = paths.named(rows.filter("is_dump").select("row", "time", "variant"), "case")
    held = dumps.select("time", "variant", case=pl.concat_list(holders)).explode("case")
    held = held.join(obstacles.lazy(), on="case").filter((pl.col("variant") == pl.col("wanted")).fill_null(True))
    return held.group_by(case="key").agg(newest_below=_TIME.max()).collect(engine="streaming").lazy()
