"""Labels such as `branch`, which tell apart cases that share a path.

One value of each such label is *plain*, so that a store with one branch has the cases of its paths. Any other value
ends the case, as in `test_gdr/branch=dev`. A dump's labels are those of the scan that saw it first, so the ending is
added after the readings are merged, and taken off when a ledger is read.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import polars as pl

from auditor.triage.ledger.log import Log, ended, entries_for
from auditor.triage.ledger.readings import Reading
from auditor.triage.policy import Policy

_TRUNKS = "main", "master", "trunk"


def plain_labels(manifests: Iterable[Mapping[str, Any]], policy: Policy) -> dict[str, str]:
    """The first value of each of the `case_labels` in these runs. It is empty where going without is plain."""
    plain: dict[str, str] = {}
    for at, manifest in enumerate(manifests):
        labels = manifest["settings"].get("labels", {}) | manifest.get("ledger", {}).get("plain_labels", {})
        for key, value in labels.items():
            if not plain.get(key) and any(fnmatchcase(key.lower(), one.lower()) for one in policy.case_labels):
                plain[key] = value if not at or _goes_without_saying(key, value) else ""
    return plain


def with_variants(log: Log, plain: Mapping[str, str], policy: Policy) -> Log:
    if not plain:
        return log
    scans = log.dumps["scan_labels"].unique().to_frame().with_columns(ending=_ending(plain).cast(pl.Categorical))
    if scans["ending"].is_null().all():
        return log
    dumps = log.dumps.join(scans, on="scan_labels", how="left", maintain_order="left")
    # What could not be opened keeps its path, by which the cases below it are found.
    dumps = dumps.with_columns(ending=pl.when(pl.col("kind").is_not_null()).then("ending"))
    named = log.named(dumps.select("row", "kernel", "ending").drop_nulls("ending"), "case")
    named = named.with_columns(case=ended(pl.col("ending")))
    changes = named.select("row", pl.col("case").hash(), **entries_for(policy)).collect(engine="streaming")
    return replace(
        log,
        dumps=dumps.update(changes, on="row", include_nulls=True),
        sightings=log.sightings.update(changes["row", "case"], on="row"),
        plain=log,
    )


def without_variants(reading: Reading, record: Mapping[str, Any]) -> Reading:
    """Of the ledger that has this `record`."""
    if not (plain := record.get("plain_labels")):
        return reading
    case, ending = pl.col("case"), _ending(plain)
    bare = ("./" + case).str.strip_suffix("/" + ending).str.strip_prefix("./")
    return replace(reading, dumps=reading.dumps.with_columns(case=pl.coalesce(bare, case)))


def _goes_without_saying(key: str, value: str) -> bool:
    """Whether dumps that lack the label may be taken to have this value. Of branches, only the trunk is likely."""
    return "branch" not in key.lower() or value.rpartition("/")[2].lower() in _TRUNKS


def _ending(plain: Mapping[str, str]) -> pl.Expr:
    """Of rows with `scan_labels`. Null where all are plain."""
    parts = []
    for key, usual in sorted(plain.items()):
        pattern = rf'[{{,]"{pl.escape_regex(_as_in_json(key))}":"((?:[^"\\]|\\.)+)"'
        value = pl.col("scan_labels").cast(pl.String).str.extract(pattern)
        value = value if _goes_without_saying(key, usual) else value.fill_null("")
        parts.append(pl.when(value != _as_in_json(usual)).then(f"{key}=" + value))
    return pl.concat_str(parts, separator="/", ignore_nulls=True).replace("", None)


def _as_in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
