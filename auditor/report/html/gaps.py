"""The traces on which some rule did not run to the end, each with the reason."""

import json
from collections import defaultdict
from typing import Any

import polars as pl

from auditor.core.case_folders import readable_name
from auditor.store.reader import if_undamaged
from auditor.triage.results import Results

Record = dict[str, Any]

_UNRECORDED = "this run did not record why"


def gaps(results: Results, most: int) -> tuple[list[Record], list[Record]]:
    """The traces that were not fully checked. Then the others, grouped by the rules that did not apply and why."""
    traces = results.traces.select("trace", "name", "kind", "verdict", "reason", "rules_run")
    traces = traces.join(_skipped(results), on=("trace", "kind"), how="left", nulls_equal=True, maintain_order="left")
    enabled = results.manifest["rules"]
    unchecked = [
        row | {"name": readable_name(row["name"]), "skips": _skips(row, enabled)}
        for row in traces.filter(pl.col("reason").is_not_null()).head(most).iter_rows(named=True)
    ]
    alike = traces.filter(pl.col("reason").is_null()).group_by("kind", "skipped", "rules_run", maintain_order=True)
    groups: dict[tuple[str, tuple[str, ...]], list[pl.Series]] = defaultdict(list)
    for _, own in alike:
        for skip in _skips(own.row(0, named=True), enabled):
            groups[skip["why"], tuple(skip["rules"])].append(own["name"])
    inapplicable, room = [], 2 * most
    # The smallest groups come first, and leave what room they do not need to the larger.
    for number, ((why, rules), parts) in enumerate(sorted(groups.items(), key=lambda group: sum(map(len, group[1])))):
        names = pl.concat(parts)
        shown = list(map(readable_name, names.head(room // (len(groups) - number))))
        inapplicable.append({"why": why, "rules": rules, "count": len(names), "names": shown})
        room -= len(shown)
    return unchecked, inapplicable


def _skipped(results: Results) -> pl.DataFrame:
    """A copy of a store may hold only the public tables."""
    columns = dict.fromkeys(("trace", "kind", "skipped"), pl.String)
    rows = if_undamaged(lambda: results.scan("inputs").select(*columns).drop_nulls("skipped").collect())
    return pl.DataFrame(schema=columns) if rows is None else rows.unique(("trace", "kind"))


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
