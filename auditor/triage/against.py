"""A change against the streams of a store: only what it adds counts."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from auditor.core.wording import few
from auditor.errors import AuditorError
from auditor.store.schema import AUDIT_TABLES
from auditor.triage.identity import COMMIT, from_json, is_among
from auditor.triage.judgement import judge
from auditor.triage.results import Results
from auditor.triage.store import Store
from auditor.triage.verdicts import GATES

_STREAMS_SHOWN = 5


@dataclass(frozen=True)
class Baseline:
    """`known` has each `fingerprint` that is open or suppressed in the `streams`, with a `reason` that says so."""

    store: str
    streams: list[str]
    known: pl.DataFrame


def baseline_of(url: str, labels: Mapping[str, str]) -> Baseline:
    """A stream is chosen if one of its dumps has all the labels, apart from the commit and the notes."""
    store = Store(url)
    results, url = store.standing(), store.folder.url()
    if results.scan("dumps").select(pl.col("stream").has_nulls()).collect().item():  # it predates streams
        results = store.refolded()
    dumps = pl.concat(results.scan(table).select("stream", "labels") for table in ("dumps", "earlier_dumps"))
    seen, notes = dumps.unique().collect(engine="streaming"), [COMMIT, *results.manifest["settings"]["note_labels"]]
    wanted = {key: value for key, value in labels.items() if not is_among(key, notes) or _names_one(seen, key)}
    streams = sorted({stream for stream, own in seen.iter_rows() if wanted.items() <= from_json(own).items()})
    if not streams:
        given = ", ".join(f"{key}={value}" for key, value in wanted.items())
        names = few([name or "one without labels" for name in seen["stream"].unique().sort()], _STREAMS_SHOWN, "; ")
        raise AuditorError(f"{url}: no stream has the labels {given}; it has {names}")
    faults = results.scan("faults").filter(
        pl.col("state").is_in(["open", "suppressed"]), pl.col("stream").is_in(streams)
    )
    where = pl.when(stream="").then("case").otherwise(pl.format("{} of {}", "case", "stream"))
    reason = pl.format("already {} in {} since {}", "state", where, pl.col("opened_at").dt.date())
    known = faults.sort("opened_at").select(fingerprint="fingerprints", reason=reason).explode("fingerprint")
    return Baseline(url, streams, known.unique("fingerprint", keep="first", maintain_order=True).collect())


def judged_against(results: Results, baseline: Baseline) -> Results:
    """Each cause that the baseline knows is accepted as by a suppression, and any other counts by its severity."""
    found = results.scan("violations").filter(pl.col("suppressed").is_null()).select("fingerprint").unique()
    entries = baseline.known.join(found.collect(engine="streaming"), on="fingerprint", how="semi").to_dicts()
    settings = dict(results.manifest["settings"])
    settings["suppress"] = [*settings["suppress"], *entries]
    if settings["fail_on"] in GATES:
        settings["fail_on"] = "error"
    record = results.manifest | {
        "settings": settings,
        "against": {"store": baseline.store, "streams": baseline.streams, "known": len(entries)},
    }
    return judge({table: results.scan(table) for table in AUDIT_TABLES}, record)


def _names_one(seen: pl.DataFrame, key: str) -> bool:
    """A user's own `case_labels` can make a note name streams."""
    return bool(("," + seen["stream"]).str.contains(f",{key}=", literal=True).any())
