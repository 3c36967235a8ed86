"""The traces on which some rule did not run to the end, each with the reason."""

import json
from collections import defaultdict
from operator import itemgetter
from typing import Any

import polars as pl

from auditor.core.case_folders import readable_name
from auditor.store.reader import if_undamaged
from auditor.triage.diff import Diff
from auditor.triage.results import Results

Record = dict[str, Any]

_TRACE = "trace", "kind"
_TEST = "case", "stream"
_UNRECORDED = "this run did not record why"


def gaps(story: Diff, by_ledger: bool, most: int) -> tuple[list[Record], list[Record]]:
    """The traces that were not fully checked. Then the others, grouped by the rules that did not apply and why.

    `by_ledger`, a gap no longer `stands` once a later dump of its case has made up for it.
    """
    results = story.current
    skipped, enabled = _skipped(results), results.manifest["rules"]
    traces = results.scan("traces").select(*_TRACE, "name", "verdict", "reason", "rules_run")
    flawed = _flawed(story, traces, by_ledger).sort("stands", "dumped_at", "name", descending=[True, True, False])
    # A test that has the same gap night after night gets one row, so that it crowds out no other.
    same = pl.coalesce("case", "trace"), "stream", "kind", "reason", "stands", "accepted"
    flawed = flawed.with_columns(repeats=pl.len().over(same) - 1 if by_ledger else 0)
    flawed = flawed.filter(pl.struct(same).is_first_distinct()) if by_ledger else flawed
    rows = flawed.head(most).join(skipped, on=_TRACE, how="left", maintain_order="left").collect(engine="streaming")
    unchecked = [row | {"name": readable_name(row["name"]), "skips": _skips(row, enabled)} for row in rows.to_dicts()]

    lacks_a_rule = pl.any_horizontal(
        False,
        *((pl.col("kind") == kind) & (pl.col("rules_run").list.len() < len(own)) for kind, own in enabled.items()),
    )
    whole = traces.filter(pl.col("reason").is_null(), lacks_a_rule).join(skipped, on=_TRACE, how="left")
    alike = whole.sort("name").group_by("kind", "skipped", "rules_run", "verdict", "reason")
    groups: dict[tuple[str, tuple[str, ...]], Record] = {}
    for row in alike.agg(pl.len(), pl.col("name").head(2 * most)).collect().iter_rows(named=True):
        for skip in _skips(row, enabled):
            group = groups.setdefault((skip["why"], tuple(skip["rules"])), skip | {"count": 0, "names": []})
            group["count"] += row["len"]
            group["names"] += row["name"]
    # The smallest groups come first, and leave what room they do not need to the larger.
    inapplicable, room = sorted(groups.values(), key=itemgetter("count", "why", "rules")), 2 * most
    for number, group in enumerate(inapplicable):
        group["names"] = list(map(readable_name, sorted(group["names"])[: room // (len(groups) - number)]))
        room -= len(group["names"])
    return unchecked, inapplicable


def _flawed(story: Diff, traces: pl.LazyFrame, by_ledger: bool) -> pl.LazyFrame:
    """The traces with a gap. The ledger may add one of an earlier scan, which has no `verdict` here."""
    dumps = story.current.scan("dumps").select(*_TRACE, *_TEST, "dumped_at", "accepted")
    flawed = traces.drop_nulls("reason").join(dumps, on=_TRACE, how="left", nulls_equal=True)
    flawed = flawed.with_columns(stands=pl.col("accepted").is_null())
    if not by_ledger:
        return flawed
    cases = story.scan("cases")
    wanting = cases.filter(pl.col("state") != "retired").select(*_TEST, is_wanting=True).unique()
    flawed = flawed.join(wanting, on=_TEST, how="left", nulls_equal=True)
    flawed = flawed.with_columns(stands=pl.col("stands") & pl.col("is_wanting").is_not_null())
    earlier = cases.filter(state="unchecked").join(flawed.filter("stands"), on=_TEST, how="anti", nulls_equal=True)
    return pl.concat([flawed, earlier.drop("state").with_columns(stands=True)], how="diagonal")


def _skipped(results: Results) -> pl.LazyFrame:
    """A copy of a store may hold only the public tables."""
    columns = dict.fromkeys((*_TRACE, "skipped"), pl.String)
    rows = if_undamaged(lambda: results.scan("inputs").select(*columns).drop_nulls("skipped"))
    return pl.LazyFrame(schema=columns) if rows is None else rows


def _skips(trace: Record, enabled: dict[str, list[str]]) -> list[Record]:
    """The rules that did not finish, by `why`. That is None where the trace's reason says it already."""
    if trace["verdict"] == "unreadable" and not trace["rules_run"]:
        return []
    recorded, rules = json.loads(trace["skipped"] or "{}"), defaultdict(list)
    for rule in enabled.get(trace["kind"], ()):
        if rule not in trace["rules_run"]:
            why = recorded[rule]["why"] if rule in recorded else trace["reason"] or _UNRECORDED
            rules[None if why in (trace["reason"] or "") else why].append(rule)
    return [{"why": why, "rules": own} for why, own in sorted(rules.items(), key=lambda skip: bool(skip[0]))]
