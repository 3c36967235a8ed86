"""The life of each fault, from the dumps of its case and kernel in the order of their times.

Every such dump is an event for the fault: it shows it, passes the rule without it, or could not be checked.
"""

from collections.abc import Iterator

import polars as pl

from auditor.triage.ledger.log import has_finished

# In this order where their times are equal, so that a dump which is no later than a sighting closes nothing.
_BLOCKED, _CLEAN, _SHOWS, _WITHDRAWN = range(4)
_EVENTS_AT_ONCE = 200_000
_EVENT = ("key", "time", "event", "run", "shapes", "row")
_COUNTS, _PARTS = ("seen", "checked"), ("recent", "settling")
_KEY, _TIME, _RUN = pl.col("key"), pl.col("time"), pl.col("run")
_IS_SHOWN, _IS_CLEAN, _IS_BLOCKED = (pl.col("event") == event for event in (_SHOWS, _CLEAN, _BLOCKED))


def replay(faults: pl.DataFrame, sightings: pl.DataFrame, dumps: pl.DataFrame, night: int) -> pl.DataFrame:
    """A row for each `key` of the faults. Rows of dumps are named after their part in the fault's life.

    Up to a fault's `settled_until` the log has lost dumps. What was decided then, its `closings`, stands.
    """
    dumps = dumps.filter(pl.col("case").is_in(faults["case"].implode()))
    lives = []
    for some in _portions(faults, dumps):
        is_own = pl.col("case").is_in(some["case"].implode())
        events = _events(some, sightings.lazy().filter(is_own), dumps.lazy().filter(is_own)).collect()
        lives.append(_lives(_with_closings(events, some, night).collect(), some).collect())
    return pl.concat(lives)


def _portions(faults: pl.DataFrame, dumps: pl.DataFrame) -> Iterator[pl.DataFrame]:
    if len(faults) * len(dumps) <= _EVENTS_AT_ONCE:
        yield faults
        return
    group = "case", "kernel"
    sized = faults.join(dumps.group_by(group).len(), on=group, how="left", nulls_equal=True).sort("case")
    portion = pl.col("len").fill_null(1).cast(pl.Int64).cum_sum() // _EVENTS_AT_ONCE
    for _, some in sized.group_by(portion.alias("portion")):
        yield some.drop("len")


def _events(faults: pl.DataFrame, sightings: pl.LazyFrame, dumps: pl.LazyFrame) -> pl.LazyFrame:
    own = faults.lazy().select("key", "case", "kind", "kernel", "rule")
    run, withdrawn = (pl.col(name).cast(pl.String) for name in ("first_run", "withdrawn_in"))
    shown = sightings.join(own, on="key", how="semi")
    shown = shown.group_by("key", "copy").agg(
        pl.col("time", "shapes", "row").first(),
        run=run.min(),
        withdrawn_in=withdrawn.max(),
        is_withdrawn=withdrawn.is_not_null().all(),
    )
    named = own.join(dumps, on=("case", "kind", "kernel"), nulls_equal=True)
    # A damaged dump may not say which kernel it is of.
    nameless = own.drop("kind", "kernel").join(dumps.filter(pl.col("kernel").is_null(), "has_gap"), on="case")
    is_blocked = pl.col("has_gap") & pl.col("accepted").is_null()
    others = pl.concat(
        [
            named.with_columns(event=pl.when(has_finished()).then(_CLEAN).when(is_blocked).then(_BLOCKED)),
            nameless.with_columns(event=pl.when(is_blocked).then(_BLOCKED)),
        ],
        how="diagonal",
    )
    others = others.drop_nulls("event").join(shown, on=("key", "copy"), how="anti").with_columns(run=run)
    return pl.concat(
        [
            others.unique(("key", "copy", "event")).select(*_EVENT, is_withdrawn=False),
            shown.with_columns(event=_SHOWS).select(*_EVENT, "is_withdrawn"),
            shown.filter("is_withdrawn")
            .with_columns(event=_WITHDRAWN, run="withdrawn_in")
            .select(*_EVENT, "is_withdrawn"),
        ]
    ).with_columns(run=_RUN.rank("dense"), shapes=pl.col("shapes").to_physical().cast(pl.Int64).fill_null(-1))


def _nearest(value: pl.Expr, among: pl.Expr, *, after: bool = False, within: pl.Expr = _KEY) -> pl.Expr:
    """The `value` of the last such event so far, or of the next. Much quicker than a window for each fault."""

    def filled(column: pl.Expr) -> pl.Expr:
        return pl.when(among).then(column).fill_null(strategy="backward" if after else "forward")

    return pl.when(filled(within) == within).then(filled(value))


def _with_closings(events: pl.DataFrame, faults: pl.DataFrame, night: int) -> pl.LazyFrame:
    def is_near(among: pl.Expr, after: bool = False) -> pl.Expr:
        return (_nearest(_TIME, among, after=after) - _TIME).abs() < night

    def came_no_later(among: pl.Expr, after: bool = False) -> pl.Expr:
        return _nearest(_RUN, among, after=after) <= _RUN

    # A clean dump proves nothing if it comes with a faulty or an unchecked one of its own night.
    is_retry = (_nearest(_RUN, _IS_BLOCKED) < _RUN) & (_nearest(pl.col("shapes"), _IS_SHOWN) == pl.col("shapes"))
    is_in_doubt = pl.any_horizontal(
        is_near(_IS_SHOWN, after=True) & came_no_later(_IS_SHOWN, after=True),
        is_near(_IS_BLOCKED, after=True) & came_no_later(_IS_BLOCKED, after=True),
        is_near(_IS_BLOCKED) & came_no_later(_IS_BLOCKED) & ~is_retry,
    ).fill_null(False)
    is_last_word = (pl.col("event") == _WITHDRAWN) & ~came_no_later(_IS_SHOWN, after=True).fill_null(False)
    order = "time", "event", "run", "row"
    judged = events.lazy().sort("key", *order).with_columns(is_proof=(_IS_CLEAN & ~is_in_doubt) | is_last_word)

    # A sighting stands for a night, unless a later scan brings a clean dump of the same shapes before that.
    test = pl.col("test")
    answers = pl.col("is_proof") & (_nearest(_RUN, _IS_SHOWN, within=test) < _RUN)
    lapse = pl.min_horizontal(_TIME + night, _nearest(_TIME, pl.col("answers"), after=True, within=test))
    judged = (
        judged.sort("key", "shapes", *order)
        .with_columns(test=pl.struct("key", "shapes").rle_id())
        .with_columns(answers=answers.fill_null(False))
        .with_columns(lapse=pl.when(_IS_SHOWN).then(pl.when("is_withdrawn").then(_TIME).otherwise(lapse)))
        .sort("key", *order)
    )
    stands_until = _nearest(pl.col("lapse").cum_max().over("key"), _IS_SHOWN)
    closings = faults.lazy().select("key", time="closings").explode("time").unique().with_columns(has_closed=True)
    is_settled = (pl.col("settled_until") + night >= _TIME).fill_null(False)
    closes = (
        pl.when(is_settled)
        .then(pl.col("has_closed") & ~_IS_SHOWN & ~_IS_BLOCKED)
        .otherwise(pl.col("is_proof") & (stands_until <= _TIME))
    )
    return (
        judged.join(faults.lazy().select("key", "settled_until", "settles_until"), on="key", maintain_order="left")
        .join(closings, on=("key", "time"), how="left", maintain_order="left")
        .with_columns(closes=closes.fill_null(False))
    )


def _lives(events: pl.DataFrame, faults: pl.DataFrame) -> pl.LazyFrame:
    row = pl.col("row")
    was_open = (_KEY.shift() == _KEY) & _IS_SHOWN.shift()
    turns = (
        events.lazy()
        .with_columns(passed=_nearest(row, _IS_CLEAN))
        .filter(_IS_SHOWN | pl.col("closes"))
        .filter(was_open.fill_null(False) != _IS_SHOWN)
    )
    closing = {name: pl.when(_KEY.shift(-1) == _KEY).then(pl.col(name).shift(-1)) for name in ("time", "row", "run")}
    spells = turns.with_columns(fixed_at=closing["time"], fixed=closing["row"], fixed_run=closing["run"])
    spells = spells.filter(_IS_SHOWN).group_by("key").agg(
        pl.col("fixed_at", "fixed", "passed").last(),
        first_seen=_TIME.first(),
        first=row.first(),
        clean=pl.col("passed").first(),
        opened_at=_TIME.last(),
        opened=row.last(),
        fixed_run=pl.col("fixed_run").last(),
        reopened=pl.len() - 1,
        spells=pl.struct(opened_at=_TIME, fixed_at="fixed_at"),
        turning_rows=row.append(pl.col("fixed")),
    )  # fmt: skip

    is_check = _IS_SHOWN | (_IS_CLEAN & _nearest(_TIME, _IS_SHOWN).is_not_null())
    is_recent = (pl.col("settled_until") < _TIME).fill_null(True)
    is_settling = is_recent & (pl.col("settles_until") >= _TIME).fill_null(False)
    marked = events.lazy().with_columns(seen=_IS_SHOWN, checked=is_check, recent=is_recent, settling=is_settling)
    counts = marked.group_by("key").agg(
        *((pl.col(count) & pl.col(part)).sum().alias(f"{part}_{count}") for count in _COUNTS for part in _PARTS),
        pl.col(_COUNTS).sum(),
        last_seen=pl.when(_IS_SHOWN).then(_TIME).max(),
        last_run=_RUN.max(),
    )
    totals = {
        name: value
        for count in _COUNTS
        for name, value in (
            (count, pl.max_horizontal(count, pl.col(f"settled_{count}") + pl.col(f"recent_{count}"))),
            (f"settled_{count}", pl.col(f"settled_{count}") + pl.col(f"settling_{count}")),
        )
    }
    return (
        faults.lazy()
        .select("key", "settled_seen", "settled_checked")
        .join(counts, on="key")
        .join(spells, on="key")
        .with_columns(**totals, is_last_news=pl.col("fixed_run") == pl.col("last_run"))
        .drop("fixed_run", "last_run", "^(recent|settling)_.*$")
    )
