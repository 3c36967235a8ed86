"""Each dump's test, stream and build.

A dump's `at` is the place of its build in time. One dump is of a later build than another if its `at` is greater by the
`margin` of both: by anything for commits, and by a night without them.
"""

from dataclasses import replace
from itertools import accumulate

import polars as pl

from auditor.store.schema import TIME
from auditor.triage.identity import COMMIT, as_json, from_json, stream_of
from auditor.triage.ledger.log import FIRST_SEEN, Log, first_of
from auditor.triage.ledger.readings import hashed
from auditor.triage.policy import Policy

# The name of a dump's build.
BUILD = pl.coalesce(pl.col("commit").cast(pl.String), pl.col("time").cast(TIME).dt.date().cast(pl.String))
# Other rows stand for a folder, an archive or a run that is not whole.
IS_DUMP = pl.col("kind").is_not_null()
_LABELS = ("scan_labels", "path_labels", "recorded_labels")


def is_later(one: str, other: str) -> pl.Expr:
    """Of rows with two builds, whose `at` and `margin` have these prefixes."""
    return pl.col(f"{one}at") - pl.col(f"{other}at") >= pl.max_horizontal(f"{one}margin", f"{other}margin")


def newest(prefix: str) -> list[pl.Expr]:
    """Aggregates dumps to their newest build."""
    return [pl.col("at").max().alias(f"{prefix}at"), pl.col("margin").max_by("at").alias(f"{prefix}margin")]


def with_builds(log: Log, run: str, forgotten_until: int | None, policy: Policy) -> Log:
    """Adds `labels`, `stream`, `test`, `commit`, `at` and `margin`.

    `named` is the stream if labels name it. Commits have one order within a `history`, which is a stream together with
    the sources that lie in it.
    """
    log = _with_lost_records(log)
    dumps = _with_tests(log.dumps, policy)
    first = dumps.select(first_of("copy", *FIRST_SEEN, "time")) if dumps["copy"].is_duplicated().any() else None
    if first is not None:
        dumps = _with_tests(log.dumps.with_columns(first), policy)
    if forgotten_until is not None:  # a dump that the log may have forgotten is not of this scan's commit
        is_old = (pl.col("first_run") == run) & (pl.col("time") <= forgotten_until)
        if given := dumps.filter(is_old)["scan_labels"].first():
            bare = as_json({key: value for key, value in from_json(str(given)).items() if key != COMMIT})
            labels = pl.when(is_old).then(pl.lit(bare, pl.Categorical)).otherwise("scan_labels")
            dumps = _with_tests(log.dumps.with_columns(dumps.select(*FIRST_SEEN[::2], scan_labels=labels)), policy)
    dumps = dumps.with_columns(history=pl.col("stream").cast(pl.String).replace(_outermost(dumps)).hash())
    dumps = dumps.join(_commits(dumps), on=("history", "commit"), how="left", maintain_order="left").with_columns(
        at=pl.coalesce("at", "time"),
        margin=pl.when(pl.col("commit").is_null()).then(policy.night).otherwise(1).cast(pl.Int64),
    )
    return replace(log, dumps=dumps)


def streams(dumps: pl.DataFrame) -> pl.DataFrame:
    """For each stream its newest build, with the prefix `stream_`, and the run `since` which the store has had that."""
    runs = dumps.filter(IS_DUMP).group_by("stream", "named", "first_run").agg(newest(""))
    runs = runs.with_columns(pl.col("first_run").cast(pl.String)).drop_nulls("first_run")
    joined = _joined_sources(runs.filter(named="").select("stream", "first_run").rows(), _outermost(dumps))
    runs = runs.with_columns(group=pl.col("stream").cast(pl.String).replace(joined))
    runs = runs.join(runs.group_by("group").agg(newest("stream_")), on="group")
    since = pl.col("first_run").filter(~is_later("stream_", "")).min().over("group")
    return runs.select("stream", "stream_at", "stream_margin", since=since).unique("stream")


def _with_lost_records(log: Log) -> Log:
    """A dump that was cut may have lost its record. A copy of it, or another dump of its run, has the same labels."""
    is_lost = pl.col("has_gap") & pl.col("recorded_labels").is_null()
    if not (log.dumps["recorded_labels"].count() and log.dumps.select(is_lost.any()).item()):
        return log
    rows = log.dumps.filter(is_lost | pl.col("recorded_labels").is_not_null()).select("row", "recorded_labels")
    texts = log.text(rows, "trace", "output").with_columns(run=pl.col("trace").str.extract("^(.*)/case="))
    labels = pl.col("recorded_labels")
    shared = (
        pl.when(pl.col(key).is_not_null()).then(labels.drop_nulls().first().over(key)) for key in ("output", "run")
    )
    found = texts.select("row", pl.coalesce(labels, *shared)).collect(engine="streaming")
    return replace(log, dumps=log.dumps.update(found, on="row"))


def _with_tests(dumps: pl.DataFrame, policy: Policy) -> pl.DataFrame:
    """Where labels disagree, the record knows better than the path, and the path better than the scan."""
    given, facts = dumps.select(_LABELS).unique(), []
    for texts in given.iter_rows():
        labels = {key: value for text in texts for key, value in from_json(text).items() if value}
        facts.append((as_json(labels), stream_of(labels, policy.case_labels, policy.note_labels), labels.get(COMMIT)))
    named = pl.DataFrame(facts, dict.fromkeys(("labels", "named", "commit"), pl.Categorical), orient="row")
    dumps = dumps.join(given.hstack(named), on=_LABELS, how="left", nulls_equal=True, maintain_order="left")
    is_by_path = (pl.col("named") == "") & ~pl.col("ignores_source")
    test = pl.when(is_by_path).then("path").otherwise(hashed("named", "case"))
    return dumps.with_columns(
        stream=pl.when(is_by_path).then("origin").otherwise("named"), test=test, copy=hashed(test, "copy")
    )


def _commits(dumps: pl.DataFrame) -> pl.DataFrame:
    """Each commit stands at its first dump, but before every commit that a record says is younger."""
    commits = dumps.drop_nulls("commit").group_by("history", "commit").agg(pl.col("time", "commit_time").min())
    commits = commits.sort("commit_time", "time", descending=True)
    is_timed = pl.col("commit_time").is_not_null()
    commits = commits.with_columns(at=pl.when(is_timed).then("time").cum_min().over("history"))
    turn = pl.struct("commit_time", "time").rle_id().over("history", "at")
    return commits.select("history", "commit", at=pl.coalesce(pl.col("at") - turn, "time"))


def _outermost(dumps: pl.DataFrame) -> dict[str, str]:
    """For each source without labels, the outermost one in which it lies."""
    sources = set(dumps["stream"].filter(dumps["named"] == "").unique())
    return {
        source: next(above for above in accumulate(source.split("/"), "{}/{}".format) if above and above in sources)
        for source in sources - {""}
    }


def _joined_sources(seen: list[tuple[str, str]], outermost: dict[str, str]) -> dict[str, str]:
    """Sources without labels have their builds in common if one lies in another, or one scan has brought both."""
    heads = {"": ""} | outermost

    def head(source: str) -> str:
        while heads[source] != source:
            heads[source] = heads[heads[source]]
            source = heads[source]
        return source

    first_of_run: dict[str, str] = {}
    for source, run in seen:
        heads[head(source)] = head(first_of_run.setdefault(run, source))
    return {source: head(source) for source in heads}
