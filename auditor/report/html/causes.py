"""Which causes a page lists, and all that it says of each."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import polars as pl

from auditor.core.case_folders import readable_name
from auditor.core.evidence import Evidence
from auditor.core.wording import count
from auditor.report.excerpts import excerpts
from auditor.report.html.pictures import pictures_of
from auditor.report.source_files import SourceRoot
from auditor.triage.causes import with_parsed_evidence
from auditor.triage.diff import Diff

Record = dict[str, Any]

_CAUSE = "fingerprint", "state"
# So many of each state, severity and rule come before all others, so that a flood of one sort hides no other.
_OF_EACH_SORT = 3


def told_causes(story: Diff, root: SourceRoot, most: int, most_drawn: int, most_names: int) -> list[Record]:
    """In the order of their rank."""
    ranked = story.ranked.with_row_index("place")
    turn = pl.int_range(pl.len()).over("state", "severity", "rule").clip(upper_bound=_OF_EACH_SORT)
    chosen = ranked.sort(turn, "place").head(most).with_columns(is_drawn=pl.int_range(pl.len()) < most_drawn)
    chosen = chosen.sort("place").drop("place")
    places, unnamed = _places(story, chosen, most_names)
    anchors: set[str] = set()
    causes = []
    for cause in with_parsed_evidence(story.with_examples(chosen)):
        key = fingerprint, state = cause["fingerprint"], cause["state"]
        anchors.add(anchor := f"{fingerprint}-{state}" if fingerprint in anchors else fingerprint)
        causes.append(_told(cause, root) | {"anchor": anchor, "places": places[key], "unnamed": unnamed.get(key, 0)})
    return causes


def _told(cause: Record, root: SourceRoot) -> Record:
    evidence = Evidence.of(cause["evidence"])
    # The lines of a fixed fault have changed since.
    has_lines = cause["is_drawn"] and cause["state"] != "fixed"
    shown = excerpts(evidence, cause["source"], cause["kernel"], root) if has_lines else []
    return cause | {
        "evidence": evidence,
        "name": readable_name(cause["name"]),
        "spread": " · ".join(_spread(cause)),
        "excerpts": [excerpt for excerpt in shown if excerpt.lines],
        "pictures": pictures_of(evidence) if cause["is_drawn"] else None,
        "witness": [party.deed for party in evidence.involved if party.deed] + evidence.background(),
    }


def _spread(cause: Record) -> Iterator[str]:
    yield count(cause["traces"], "trace")


def _places(story: Diff, causes: pl.DataFrame, most: int) -> tuple[dict[Any, list[Record]], dict[Any, int]]:
    """Each cause's cases with their traces, and the number for which there was no room. Causes take turns."""
    shown = story.current.scan("violations").select("fingerprint", "case", "name").unique()
    rows = shown.join(causes.lazy().select(_CAUSE), on="fingerprint").sort("case", "name").collect()
    rows = rows.sort(pl.int_range(pl.len()).over(_CAUSE), maintain_order=True)
    unnamed = {(fingerprint, state): left for fingerprint, state, left in rows[most:].group_by(_CAUSE).len().rows()}
    places = defaultdict(list)
    for row in rows[:most].group_by(*_CAUSE, "case", maintain_order=True).agg("name").iter_rows(named=True):
        names = list(map(readable_name, row["name"]))
        places[row["fingerprint"], row["state"]].append({"case": row["case"], "names": names, "story": None})
    return places, unnamed
