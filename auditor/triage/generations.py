"""Which traces of a run speak for their case, since a growing bucket keeps its old dumps.

A generation is the traces of one case and kernel that are equally new. It has several where one
process compiled two kernels of one name, or two functions that differ only by generated numbers.
"""

from functools import cached_property

import polars as pl

from auditor.errors import AuditorError, OutageError
from auditor.store.schema import INPUTS
from auditor.triage.cases import case_of, origin_of, time_in
from auditor.triage.results import Results

# A container gets the same process id every night, so dumps this far apart are of two processes.
PROCESS_SECONDS = 3600
# Without a folder of its own, a test is told from its neighbours by nothing. So a whole night's are peers.
NIGHT_SECONDS = 6 * 3600
_TEST = "case", "kernel"
_HAS_NO_FOLDER = pl.col("case").str.contains(r"^(?:\.$|Pass_|computation_graph/)")
_DATE = pl.col("name").map_batches(lambda names: pl.Series(list(map(time_in, names)), dtype=pl.Float64), pl.Float64)


class Generations:
    """`traces` has each trace's generation as its `time` and `size`, and says whether it `is_newest`."""

    def __init__(self, results: Results) -> None:
        self.traces = _dated(results)

    @cached_property
    def cleared(self) -> pl.DataFrame:
        """Each `trace` and `rule` whose findings are out of date, since a newer generation ran that rule."""
        older = self.traces.filter(~pl.col("is_newest")).select("trace", *_TEST, "scope", "time", "size")
        if older.is_empty():
            return pl.DataFrame(schema={"trace": pl.String, "rule": pl.String})
        latest = _checks(self.traces).group_by(*_TEST, "scope", "rule", "size").agg(pl.col("time").max())
        pairs = older.join(latest, on=(*_TEST, "scope"), nulls_equal=True, suffix="_check")
        is_cleared = (pl.col("time_check") > pl.col("time")) & (pl.col("size_check") >= pl.col("size"))
        return pairs.filter(is_cleared).select("trace", "rule").unique()

    @property
    def stale(self) -> pl.Series:
        """The traces for which a newer one exists, or may: a damaged trace does not name its kernel."""
        return self.traces.filter(~pl.col("is_newest") | pl.col("is_shadowed"))["trace"]

    def rechecked(self, earlier: "Generations", traces: pl.Series) -> pl.DataFrame:
        """Those of the earlier run's `traces`, each with every `rule` that its case's newest traces here finished."""
        fresh = self.traces.filter("is_newest", ~pl.col("is_shadowed"))
        # An old dump that is newest only because a later one was deleted proves nothing.
        fresh = fresh.join(earlier.traces.filter(~pl.col("is_newest")), on=("name", "time"), how="anti")
        before = earlier.traces.with_columns(peers=pl.col("is_newest").sum().over(_TEST))
        before = before.filter(pl.col("trace").is_in(traces.implode())).with_columns(date=_DATE)
        fresh = fresh.join(before, on=_TEST, how="semi", nulls_equal=True)
        rules = fresh.with_columns(peers=pl.len().over(_TEST), date=_DATE).explode("rules_run")
        checks = rules.group_by(*_TEST, "peers", rule="rules_run").agg(pl.len(), pl.col("date").max())
        pairs = before.join(
            checks.filter(pl.col("len") == pl.col("peers")), on=_TEST, nulls_equal=True, suffix="_check"
        )
        is_no_older = (pl.col("date_check") >= pl.col("date")).fill_null(True)
        is_no_fewer = pl.col("peers_check") >= pl.max_horizontal("peers", "size")
        return pairs.filter(is_no_older, is_no_fewer).select("trace", "rule").unique()


def _dated(results: Results) -> pl.DataFrame:
    traces = results.traces.select("trace", "name", "kind", *_TEST, "reason", "rules_run")
    traces = traces.join(_modified(results), on="trace", how="left")
    # Most cases have one trace, and its name need not be looked into.
    has_rivals = pl.col("case").is_duplicated()
    kinds = dict(traces.filter(has_rivals)["name", "kind"].iter_rows())
    names = list(kinds)
    facts = pl.DataFrame(
        {"name": names, "origin": [_origin(*trace) for trace in kinds.items()], "named": list(map(time_in, names))},
        {"name": pl.String, "origin": pl.String, "named": pl.Float64},
    )
    # A copy or an upload resets a file's time, so the time in a name counts for more.
    named, written = pl.col("named"), pl.col("modified").fill_null(0)
    moment = pl.when(named.is_not_null().all().over("case")).then(named).otherwise(written)
    traces = traces.join(facts, on="name", how="left").with_columns(moment=moment)
    source = pl.col("trace").str.strip_suffix(pl.col("name"))
    traces = traces.with_columns(source=source)
    sources = {own: case_of(own) for own in traces.filter(_HAS_NO_FOLDER)["source"].unique()}
    # For tests without folders, the source is the folder, but only within one run.
    traces = traces.with_columns(
        scope=pl.when(_HAS_NO_FOLDER).then(pl.col("source").replace(sources)).otherwise(pl.lit("")),
        writer=pl.when(~_HAS_NO_FOLDER).then(pl.col("source") + pl.col("origin")),
        gap=pl.when(_HAS_NO_FOLDER).then(NIGHT_SECONDS).otherwise(PROCESS_SECONDS),
    ).sort(*_TEST, "scope", "writer", "moment")
    differs = (pl.col(key).ne_missing(pl.col(key).shift()) for key in (*_TEST, "scope", "writer"))
    starts = pl.any_horizontal(*differs, pl.col("moment").diff().fill_null(0) >= pl.col("gap"))
    time, is_nameless = pl.col("time"), pl.col("kernel").is_null()
    return (
        traces.with_columns(process=starts.cum_sum())
        .with_columns(time=pl.col("moment").max().over("process"))
        .with_columns(
            size=pl.len().over(*_TEST, "scope", "time"),
            is_newest=(time == time.max().over(*_TEST, "scope"))
            & (~is_nameless | (time > time.max().over("case", "scope") - pl.col("gap"))),
            is_shadowed=~is_nameless & (pl.when(is_nameless).then(time).max().over("case") >= time).fill_null(False),
        )
    )


def _origin(name: str, kind: str | None) -> str:
    from auditor.kinds.registry import lasting_name_of

    return origin_of(name, lasting_name_of(kind))


def _modified(results: Results) -> pl.DataFrame:
    """A copy of a store may hold only the public tables. Traces that their names do not date are then equally new."""
    try:
        inputs = results.scan("inputs")
    except OutageError:
        raise
    except AuditorError:
        inputs = pl.LazyFrame(schema=INPUTS)
    return inputs.select("trace", "modified").unique("trace").collect()


def _checks(traces: pl.DataFrame) -> pl.DataFrame:
    """Each generation with each `rule` that all its traces finished."""
    rules = traces.select(*_TEST, "scope", "time", "size", rule="rules_run").explode("rule").drop_nulls("rule")
    return rules.group_by(rules.columns).len().filter(pl.col("len") == pl.col("size")).drop("len")
