"""The table `tests`: each test that a record names, also those that dumped nothing."""

import polars as pl

from auditor.store.reader import if_undamaged
from auditor.store.schema import TESTS
from auditor.triage.identity import COMMIT, as_json, from_json, stream_of
from auditor.triage.policy import Policy
from auditor.triage.results import Results

_LISTED = pl.List(pl.Struct({"case": pl.String, "outcome": pl.String, "dumps": pl.Int64}))
_RUN = "recorded_run", "recorded_at"


def tests_table(results: Results, dumps: pl.LazyFrame, policy: Policy) -> pl.LazyFrame:
    """A dump that was moved away from its run's record still speaks for its own test."""
    facts = "stream", "build", "labels"
    dumped = dumps.drop_nulls(["recorded_run", "recorded_case"]).select(
        pl.col(facts).cast(pl.String), *_RUN, "case", "outcome", dumps="recorded_dumps"
    )
    runs = if_undamaged(lambda: results.scan("inputs").drop_nulls("run_record").collect())
    listed = [dumped]
    if runs is not None and len(runs):
        settings, own = results.manifest["settings"], []
        for origin, *texts in runs.select("origin", "path_labels", "recorded_labels").iter_rows():
            labels = settings["labels"] | {key: value for text in texts for key, value in from_json(text).items()}
            stream = stream_of(labels, policy.case_labels, policy.note_labels)
            own.append((stream or ("" if settings["ignore_source"] else origin), labels.get(COMMIT), as_json(labels)))
        rows = pl.DataFrame(own, dict.fromkeys(facts, pl.String), orient="row").with_columns(
            *runs[_RUN], test=runs["run_record"].str.json_decode(_LISTED)
        )
        # The run's dumps have the labels of the scan that first saw them, and its other tests go with them.
        known = rows.lazy().update(dumped.select("recorded_run", *facts).unique("recorded_run"), on="recorded_run")
        listed.append(known.explode("test").unnest("test").drop_nulls("case"))
    tests = pl.concat(listed, how="diagonal").unique(("recorded_run", "case"), keep="first", maintain_order=True)
    return tests.select(*TESTS).sort("case", "stream", "recorded_at")
