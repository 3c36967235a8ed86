"""All that is known of store formats 1 and 2.

A command that reads sees an old run as one of today's format, and writes nothing. The first scan or prune stores that
view, run by run, each with its manifest last. The view of a migrated table is that table, so a migration
that was killed is simply done again. `traces` and `violations` are never rewritten.
"""

import json
import posixpath
from collections.abc import Callable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import polars as pl

from auditor.store.folder import Folder
from auditor.store.schema import FORMAT_VERSION, LOST_LEDGER, SCHEMAS, TESTS

# Format 2 set the ledger of pruned runs of format 1 aside here, laid out like a store.
SET_ASIDE = "_pruned"
# Format 1 did not name the figure, but each of the kinds that it knew had only one.
_FORMAT_1_FIGURES = {"runtime": "tasks", "graph": "ops", "superkernel": "queues"}
_LATER_SETTINGS: dict[str, Any] = {
    "night": "6h",
    "max_age": None,
    "labels": {},
    "label_pattern": None,
    "case_labels": None,
    "note_labels": ["job", "build", "pipeline", "run", "date", "pypto"],
}
# The folder in which `auditor run` kept its dumps.
_CAPTURE = r"/\d{8}_\d{6}_\d{6}/?$"

Read = Callable[[str, pl.Schema], pl.LazyFrame]


def set_aside(folder: Folder) -> Folder:
    return replace(folder, root=posixpath.join(folder.root, SET_ASIDE))


def evidence_document(row: Mapping[str, Any]) -> dict[str, Any]:
    """The `evidence` of a finding of any release, as a document that `Evidence.of` accepts."""
    document: dict[str, Any] = json.loads(row["evidence"] or "{}")
    if "problem" not in document:
        return document | {"figure": "group", "problem": row["message"]}
    return document if "figure" in document else document | {"figure": _FORMAT_1_FIGURES[row["kind"]]}


def upgraded_manifest(old: dict[str, Any]) -> dict[str, Any]:
    """It keeps its `format_version` until it is stored. One of format 1 has no `ledger`."""
    if old["format_version"] == FORMAT_VERSION:
        return old
    is_capture = pl.Series(old["sources"], dtype=pl.String).str.contains(_CAPTURE).all()
    settings = _LATER_SETTINGS | {"ignore_source": is_capture} | old["settings"]
    new = (
        {"case_version": 0, "suppressions": []}
        | old
        | {"settings": settings, "totals": {"accepted_gaps": 0} | old["totals"]}
    )
    if diff := old.get("diff"):
        numbers = "new_error_causes", "new_errors", "open_errors", "errors_not_rechecked", "unchecked", "missing"
        new["diff"] = dict.fromkeys(numbers, 0) | {"causes": diff["counts"]} | diff
    if ledger := old.get("ledger"):
        naming = {"version": 0, "case_pattern": None, "label_pattern": None}
        kept = {key: ledger[key] for key in ("includes", "forgotten_until", "damaged")}
        new["ledger"] = kept | {"naming": naming, "withdrawn": 0, "proposal": None}
    return new


def upgraded_table(table: str, read: Read, settings: Mapping[str, Any]) -> pl.LazyFrame:
    """Of a run of format 1 or 2. `read` gives a table with the columns asked for, null where it lacks them."""
    if table == "tests":
        return TESTS.to_frame().lazy()
    if table == "sightings":
        return _sightings(read)
    rows = read(table, SCHEMAS[table])
    if table == "faults":
        return rows.with_columns(build=_build("last_labels", "last_seen"))
    if table == "earlier_dumps":
        rows = _with_later_labels(rows, read, settings["case_labels"] or [])
    return _dumps(rows) if table in ("dumps", "earlier_dumps") else rows


def _build(labels: str, time: str) -> pl.Expr:
    return pl.coalesce(pl.col(labels).str.json_path_match("$.commit"), pl.col(time).dt.date().cast(pl.String))


def _dumps(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Their `stream` and place stay null. The next ledger works those out, as it does after any change of naming."""
    is_lost = pl.col("trace").str.starts_with(f"{LOST_LEDGER}/")
    root = pl.col("trace").str.strip_suffix(pl.col("name"))
    return rows.with_columns(
        build=_build("labels", "dumped_at"),
        stamped_at="dumped_at",
        stopped_by=pl.col("reason").str.extract(r"^[^;]*?(\S+) keeps the later rules from running"),
        ignores_source=root.str.contains(_CAPTURE),
        kind=pl.when(is_lost).then(pl.lit(LOST_LEDGER)).otherwise("kind"),
        recorded_case=pl.when(is_lost).then("name"),
    )


def _with_later_labels(rows: pl.LazyFrame, read: Read, patterns: list[str]) -> pl.LazyFrame:
    """In format 2, a dump without a `branch` label could share a case with later ones that have it. It gets theirs."""
    both = pl.concat([rows, read("dumps", SCHEMAS["dumps"])])
    newest = both.group_by("case").agg(later=pl.col("scan_labels").max_by("dumped_at"))
    rows = rows.join(newest, on="case", how="left", maintain_order="left")
    pairs = rows.select("scan_labels", "later").unique().collect()

    def merged(own: str, later: str) -> str:
        given = json.loads(later or "{}").items()
        added = {key: value for key, value in given if any(fnmatchcase(key.lower(), one.lower()) for one in patterns)}
        return json.dumps(
            dict(sorted((added | json.loads(own or "{}")).items())), ensure_ascii=False, separators=(",", ":")
        )

    pairs = pairs.with_columns(merged=pl.Series([merged(*pair) for pair in pairs.iter_rows()], dtype=pl.String))
    rows = rows.join(pairs.lazy(), on=("scan_labels", "later"), how="left", nulls_equal=True, maintain_order="left")
    return rows.with_columns(scan_labels="merged").drop("later", "merged")


def _sightings(read: Read) -> pl.LazyFrame:
    """A fault that was fixed stays fixed, though today's rules might not tell that from the dumps in the log."""
    rows = read("sightings", pl.Schema(SCHEMAS["sightings"] | {"fault": pl.String()}))
    dumps = pl.concat(read(table, SCHEMAS[table]) for table in ("dumps", "earlier_dumps")).with_row_index("row")
    dumps = dumps.select(pl.col("row").cast(pl.Int64), "case", "trace", "kind", "dumped_at")
    fixes = (
        read("faults", SCHEMAS["faults"])
        .filter(pl.col("fixed_at") > pl.col("last_seen"))
        .select("case", "kind", fault="first_fingerprint", trace="fixed_trace", dumped_at="fixed_at")
        .join(dumps, on=("case", "trace", "kind", "dumped_at"))
        .unique(("case", "fault"))
    )
    return (
        rows.join(dumps.select("case", dump="row"), on="dump", how="left", maintain_order="left")
        .join(fixes.select("case", "fault", "row"), on=("case", "fault"), how="left", maintain_order="left")
        .with_columns(fixed_by=pl.coalesce("fixed_by", "row"), found_in="first_run")
        .unique(("dump", "fingerprint"), keep="first", maintain_order=True)
        .select(*SCHEMAS["sightings"])
    )
