"""How each stream stands, such as one branch on one chip."""

from typing import Any

import polars as pl

from auditor.report.lives import is_named
from auditor.triage.causes import records
from auditor.triage.diff import Diff

MOST_STREAMS = 24
_TROUBLES = "new", "open", "unchecked", "missing"


def streams_of(story: Diff, causes: pl.DataFrame) -> list[dict[str, Any]]:
    """The worst first, each with its last dump and its errors among the `causes`. A lone source is none."""
    dumps = pl.concat(
        story.current.scan(table).drop_nulls(["kind", "stream"]).select("stream", "build", "dumped_at")
        for table in ("dumps", "earlier_dumps")
    )
    last = dumps.group_by("stream").agg(pl.col("build").max_by("dumped_at"), pl.col("dumped_at").max())
    errors = causes.lazy().filter(severity="error").select("fingerprint", "state")
    shown = story.scan("faults").join(errors, on=("fingerprint", "state"), how="semi")
    troubles = pl.concat(
        [
            shown.unique(["stream", "fingerprint", "state"]).select("stream", "state"),
            story.scan("cases").select("stream", "state"),
        ]
    )
    counts = troubles.group_by("stream").agg((pl.col("state") == state).sum().alias(state) for state in _TROUBLES)
    rows = last.join(counts, on="stream", how="left").with_columns(pl.col(_TROUBLES).fill_null(0))
    streams = records(rows.sort(*_TROUBLES, "stream", descending=[*[True] * len(_TROUBLES), False]).collect())
    return streams if len(streams) > 1 or any(is_named(one["stream"]) for one in streams) else []
