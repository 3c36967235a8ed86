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


def told_causes(
    story: Diff, root: SourceRoot, has_past: bool, most: int, most_drawn: int, most_names: int
) -> list[Record]:
    """In the order of their rank."""
    ranked = story.ranked.with_row_index("place")
    turn = pl.int_range(pl.len()).over("state", "severity", "rule").clip(upper_bound=_OF_EACH_SORT)
    chosen = ranked.sort(turn, "place").head(most).with_columns(is_drawn=pl.int_range(pl.len()) < most_drawn)
    chosen = chosen.sort("place").drop("place")
    faults = _faults(story, chosen, most_names, has_past)
    anchors: set[str] = set()
    causes = []
    for cause in with_parsed_evidence(story.with_examples(chosen)):
        key = fingerprint, state = cause["fingerprint"], cause["state"]
        anchors.add(anchor := f"{fingerprint}-{state}" if fingerprint in anchors else fingerprint)
        known_as = sorted({one for fault in faults[key] for one in fault["fingerprints"]} | {fingerprint})
        about = {"anchor": anchor, "known_as": known_as, "faults": faults[key], "spread": _spread(cause, has_past)}
        causes.append(_told(cause, root) | about)
    return causes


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
    when = f"fixed {cause['fixed_at'][:10]}" if cause["state"] == "fixed" else f"since {cause['opened_at'][:10]}"
    return f"{cause['cases']:,} cases · {when}" if cause["cases"] > 1 else when


def _faults(story: Diff, causes: pl.DataFrame, most: int, has_past: bool) -> dict[Any, list[Record]]:
    """Each cause's faults, with the `names` of their traces, newest first. Causes take turns at what room there is."""
    faults = story.scan("faults").join(causes.lazy().select(_CAUSE), on=_CAUSE, how="semi").sort("case")
    turn = pl.int_range(pl.len())
    kept = faults.sort(turn.over(_CAUSE), maintain_order=True).head(max(most // 2, len(causes))).collect()
    kept = kept.with_row_index("fault")
    own = kept.lazy().select("fault", "case", fingerprint="fingerprints").explode("fingerprint")
    names = story.current.scan("violations").select("fingerprint", "case", "name").join(own, on=("fingerprint", "case"))
    names = names.select("fault", "name").unique().sort("name", descending=True)
    names = names.with_columns(named=pl.len().over("fault")).sort(turn.over("fault"), maintain_order=True).head(most)
    named = names.group_by("fault").agg(names="name", named=pl.first("named")).collect(engine="streaming")
    result = defaultdict(list)
    for fault in records(kept.join(named, on="fault", how="left", maintain_order="left")):
        shown = list(map(readable_name, fault["names"] or [fault["name"]]))
        result[fault["fingerprint"], fault["state"]].append(
            {
                "case": fault["case"],
                "life": life(fault, with_case=False) if has_past else None,
                "names": shown,
                "unnamed": (fault["named"] or 1) - len(shown),
                "fingerprints": fault["fingerprints"],
            }
        )
    return result
