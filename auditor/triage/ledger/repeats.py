"""Noticing that cases do not repeat from night to night, since then no fault can ever be fixed."""

from typing import Any

import polars as pl

from auditor.triage.cases import case_of
from auditor.triage.ledger.log import Log

_SAMPLE = 200
_DEEPEST = 8
_REST = r"(.+?)(?:/output_\d[^/]*(?:/(.+))?)?$"


def unrepeated_cases(log: Log, night: int) -> dict[str, Any] | None:
    """Two examples of a `case`, and a `case_pattern` that would make most repeat. None if all is well."""
    dumps, time = log.dumps.lazy().drop_nulls("kind").select("case", "row", "time"), pl.col("time")
    if not dumps.select(time.max() - time.min() >= night).collect().item():
        return None
    spans = dumps.group_by("case").agg(pl.col("row").max(), time.max(), repeats=time.max() - time.min() >= night)
    cases = spans.with_columns(is_newest=time > time.max() - night).collect()
    once = cases.filter(~pl.col("repeats")).sort("time", "row", descending=True)
    newest, older = (once.filter(is_newest=side).head(most) for side, most in ((True, _SAMPLE), (False, 50 * _SAMPLE)))
    if (
        newest.is_empty()
        or older.is_empty()
        or len(once.filter("is_newest")) <= len(cases.filter("repeats", "is_newest"))
    ):
        return None
    new, old = (log.named(some.select("row").sort("row"), "name", "case").collect() for some in (newest, older))
    # The times of files that come in one scan may be those of a copy, and no nights.
    if log.dumps["first_run"].n_unique() == 1 and not new["name"].str.contains(r"(?:^|/)output_\d").all():
        return None
    pattern = _proposal(new["name"].to_list(), old["name"].to_list())
    # One night of other tests, as from a scan of another part of the corpus, is nothing to speak of.
    is_third_night = older["time"][0] - older["time"][-1] >= night
    if pattern is None and (cases["repeats"].any() or not is_third_night):
        return None
    earlier = {case_of(name, pattern): case for name, case in old["name", "case"].iter_rows()}
    pairs = ([earlier.get(case_of(name, pattern)), case] for name, case in new["name", "case"].iter_rows())
    return {"examples": next(filter(all, pairs), [old["case"][-1], new["case"][-1]]), "case_pattern": pattern}


def _proposal(new: list[str], old: list[str]) -> str | None:
    """Leaves out one folder of the names, or all up to it, and still tells one night's cases apart."""
    candidates = []
    for depth in range(min(_DEEPEST, max(name.count("/") for name in new))):
        before = "/".join(["[^/]+"] * depth)
        candidates += [f"^({before})/[^/]+/{_REST}", f"^{before}/[^/]+/{_REST}"] if depth else [f"^[^/]+/{_REST}"]
    for pattern in candidates:
        cases = {case_of(name, pattern) for name in new}
        if len(cases) == len(new) and not any(case.startswith("output_") for case in cases):
            repeated = cases.intersection(case_of(name, pattern) for name in old)
            if 2 * len(repeated) > len(cases):
                return pattern
    return None
