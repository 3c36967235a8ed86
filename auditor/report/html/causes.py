"""Which causes a page lists, and all that it says of each."""

from collections import defaultdict
from typing import Any

import polars as pl

from auditor.core.case_folders import readable_name
from auditor.core.evidence import Evidence
from auditor.core.wording import count
from auditor.report.excerpts import excerpts
from auditor.report.html.pictures import pictures_of
from auditor.report.lives import life
from auditor.report.source_files import SourceRoot
from auditor.triage.causes import records, with_parsed_evidence
from auditor.triage.diff import Diff

Record = dict[str, Any]

_CAUSE = "fingerprint", "state"
# So many of each state, severity and rule come before all others, so that a flood of one sort hides no other.
_OF_EACH_SORT = 3
_SPREAD = {
    "since": pl.col("opened_at").min(),
    "tests": pl.col("case").n_unique(),
    "streams": pl.col("stream").n_unique(),
}


def told_causes(
    story: Diff, causes: pl.DataFrame, root: SourceRoot, has_past: bool, most: int, most_drawn: int, most_names: int
) -> list[Record]:
    """The first of the `causes`, in the order of their rank."""
    ranked = causes.with_row_index("place")
    turn = pl.int_range(pl.len()).over("state", "severity", "rule").clip(upper_bound=_OF_EACH_SORT)
    chosen = ranked.sort(turn, "place").head(most).with_columns(is_drawn=pl.int_range(pl.len()) < most_drawn)
    chosen = chosen.sort("place").drop("place")
    spread = story.scan("faults").group_by(_CAUSE).agg(**_SPREAD).collect(engine="streaming")
    chosen = chosen.join(spread, on=_CAUSE, how="left", maintain_order="left")
    faults = _faults(story, chosen, most_names, has_past)
    anchors: set[str] = set()
    told = []
    for cause in with_parsed_evidence(story.with_examples(chosen)):
        key = fingerprint, state = cause["fingerprint"], cause["state"]
        anchors.add(anchor := f"{fingerprint}-{state}" if fingerprint in anchors else fingerprint)
        earlier = {one for fault in faults[key] for one in fault["fingerprints"]}
        known_as = sorted({fingerprint, *earlier, *(one["fingerprint"] for one in cause["consequences"])})
        about = {"anchor": anchor, "known_as": known_as, "faults": faults[key], "spread": _spread(cause, has_past)}
        told.append(_told(cause, root) | about)
    return told


def _told(cause: Record, root: SourceRoot) -> Record:
    evidence = Evidence.of(cause["evidence"])
    # The lines of a fixed fault have changed since.
    has_lines = cause["is_drawn"] and cause["state"] != "fixed"
    shown = excerpts(evidence, cause["source"], cause["kernel"], cause["name"], root) if has_lines else []
    return cause | {
        "evidence": evidence,
        "name": readable_name(cause["name"]),
        "excerpts": [excerpt.dedented() for excerpt in shown if excerpt.lines],
        "pictures": pictures_of(evidence) if cause["is_drawn"] else None,
        "terms": sorted({cause["tensor"], *(party.source for party in evidence.involved)} - {None}),
        "witness": [party.deed for party in evidence.involved if party.deed],
    }


def _spread(cause: Record, has_past: bool) -> str:
    if not has_past:
        return count(cause["traces"], "trace")
    when = f"fixed {cause['fixed_at'][:10]}" if cause["state"] == "fixed" else f"since {cause['since'][:10]}"
    places = [count(cause[key], noun) for key, noun in (("tests", "case"), ("streams", "stream")) if cause[key] > 1]
    return " · ".join([*places, when])


def _faults(story: Diff, causes: pl.DataFrame, most: int, has_past: bool) -> dict[Any, list[Record]]:
    """Each cause's faults, with the `names` of their traces, newest first. Causes take turns at what room there is."""
    faults = story.scan("faults").join(causes.lazy().select(_CAUSE), on=_CAUSE, how="semi").sort("case", "stream")
    turn = pl.int_range(pl.len())
    kept = faults.sort(turn.over(_CAUSE), maintain_order=True).head(max(most // 2, len(causes))).collect()
    kept = kept.with_row_index("fault")
    own = kept.lazy().select("fault", "case", "stream", fingerprint="fingerprints").explode("fingerprint")
    streams = story.current.scan("dumps").select("trace", "kind", "stream")
    names = story.current.scan("violations").select("fingerprint", "case", "name", "trace", "kind")
    names = names.join(streams, on=("trace", "kind")).join(own, on=("fingerprint", "case", "stream"), nulls_equal=True)
    names = names.select("fault", "name").unique().sort("name", descending=True)
    names = names.with_columns(named=pl.len().over("fault")).sort(turn.over("fault"), maintain_order=True).head(most)
    named = names.group_by("fault").agg(names="name", named=pl.first("named")).collect(engine="streaming")
    result = defaultdict(list)
    for fault in records(kept.join(named, on="fault", how="left", maintain_order="left")):
        shown = list(map(readable_name, fault["names"] or [fault["name"]]))
        result[fault["fingerprint"], fault["state"]].append(
            {
                "case": fault["case"],
                "stream": fault["stream"],
                "suppressed": fault["suppressed"] if fault["state"] == "suppressed" else None,
                "life": life(_without_stream(fault), with_case=False) if has_past else None,
                "names": shown,
                "unnamed": (fault["named"] or 1) - len(shown),
                "fingerprints": fault["fingerprints"],
            }
        )
    return result


def _without_stream(fault: Record) -> Record:
    """Its dumps with only the labels that tell their builds apart, since the stream stands beside the case."""
    shared = {pair.partition("=")[0] for pair in (fault["stream"] or "").split(",")}
    dumps = {key: labels for key, labels in fault.items() if key.endswith("_labels") and labels}
    return fault | {key: {name: own[name] for name in own if name not in shared} for key, own in dumps.items()}
