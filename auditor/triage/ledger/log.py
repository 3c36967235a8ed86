"""Readings merged into one log, with each dump and each sighting once.

The log is narrow: long names are hashed, and read again from the readings for the few rows that need them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from auditor.core.rule import STOPS_AUDIT
from auditor.triage.ledger.readings import ROOT, Reading, address, hashed
from auditor.triage.policy import Policy
from auditor.triage.suppressions import first_fitting

_SHORT = ("kind", "kernel", "shapes", "rules", "first_run", "scan_labels")
_SIGHTING_NAMES = ("fingerprint", "fault", "rule", "severity", "source", "tensor", "loops")
_SIGHTING_RUNS = ("first_run", "last_run", "withdrawn_in")


@dataclass(frozen=True)
class Loaded:
    """A reading in narrow form. Loading it has shown that its files are whole."""

    reading: Reading
    dumps: pl.DataFrame
    sightings: pl.DataFrame


@dataclass(frozen=True)
class Log:
    """`names` has the text of every reading's dumps, and a dump's `row` points into it.

    Of `dumps`, `case` is a hash, `copy` is shared by the copies of a dump in different places, and `time` is in
    microseconds. `accepted` and `retired` are indexes of suppressions. `sightings` repeat their dump's keys.
    `overlaps` has each pair of roots from which one dump was read.
    """

    names: pl.LazyFrame
    dumps: pl.DataFrame
    sightings: pl.DataFrame
    overlaps: list[tuple[str, str]]

    def named(self, rows: pl.DataFrame, *columns: str) -> pl.LazyFrame:
        """These rows, one for each dump and ordered by `row`, with some of their text in place of its hash."""
        first, span = (rows["row"][0], rows["row"][-1] - rows["row"][0] + 1) if len(rows) else (0, 0)
        text = self.names.select(columns).slice(first, span)
        if span > len(rows):
            text = text.with_row_index("row", first).filter(pl.col("row").is_in(rows["row"].implode())).drop("row")
        return pl.concat([rows.lazy().drop(columns, strict=False), text], how="horizontal")


def has_finished(rule: str = "rule", rules: str = "rules") -> pl.Expr:
    padded = (" " + pl.col(name).cast(pl.String) + " " for name in (rules, rule))
    return next(padded).str.contains(next(padded), literal=True)


def load(reading: Reading, policy: Policy) -> Loaded:
    time, reason, today = pl.col("dumped_at").dt.epoch("us"), pl.col("reason"), policy.now.date()
    dumps = reading.dumps.select(
        pl.col(_SHORT).cast(pl.Categorical),
        root=ROOT.cast(pl.Categorical),
        address=address(),
        copy=hashed("case", "kind", time, pl.col("name").str.split("/").list.last()),
        case=pl.col("case").hash(),
        time=time,
        has_gap=reason.is_not_null(),
        stopped_by=reason.str.extract(rf"^[^;]*?(\S+) {STOPS_AUDIT}").cast(pl.Categorical),
        accepted=first_fitting(policy.suppressions, "gaps", today),
        retired=first_fitting(policy.suppressions, "retired", today),
    )
    sightings = reading.sightings.with_columns(
        pl.col(*_SIGHTING_NAMES, *_SIGHTING_RUNS).cast(pl.Categorical),
        pl.col("dump", "findings").cast(pl.UInt32),
    )
    return Loaded(reading, dumps.collect(engine="streaming"), sightings.collect(engine="streaming"))


def merge(loaded: Sequence[Loaded], night: int) -> Log:
    """The readings are in the order of their runs, and the last is the present one."""
    dump_id = hashed("address", "time")
    dumps = pl.concat(one.dumps.with_columns(reading=pl.lit(at, pl.UInt16)) for at, one in enumerate(loaded))
    dumps = dumps.with_row_index("row").with_columns(id=dump_id, is_present=pl.col("reading") == len(loaded) - 1)
    sightings = pl.concat(
        one.sightings.with_columns(id=one.dumps[one.sightings["dump"]].select(dump_id).to_series(), reading=at)
        for at, one in enumerate(loaded)
    )
    overlaps = _overlaps(dumps)
    if len(loaded) > 1:
        sightings = _merged_sightings(sightings, dumps, loaded)
        dumps = _merged_dumps(dumps, night)
    keys = dumps.select(
        "id", "row", "address", "copy", "case", "kind", "kernel", "time", "shapes", "rules", "is_present"
    )
    keys = keys.filter(pl.col("id").is_in(sightings["id"].implode()))
    sightings = sightings.drop("dump", "reading").join(keys, on="id", maintain_order="left").drop("id")
    names = pl.concat(one.reading.dumps for one in loaded)
    return Log(names, dumps.drop("id", "address", "reading"), sightings, overlaps)


def without_labels_before(log: Log, run: str, forgotten_until: int) -> Log:
    """A dump that the log may have forgotten is not known to be seen first by this run."""
    is_ours = pl.col("first_run") == run
    is_old = pl.col("time") <= pl.min_horizontal(forgotten_until, pl.col("time").filter(~is_ours).max().over("case"))
    is_known_case = (~is_ours).any().over("case")
    labels = pl.when(is_ours, is_old, is_known_case).then(pl.lit("{}", pl.Categorical)).otherwise("scan_labels")
    return replace(log, dumps=log.dumps.with_columns(scan_labels=labels))


def _overlaps(dumps: pl.DataFrame) -> list[tuple[str, str]]:
    if dumps["root"].n_unique() < 2:
        return []
    twice = dumps.select("id", "root").filter(pl.col("id").is_duplicated()).group_by("id")
    roots = twice.agg(first=pl.col("root").first(), last=pl.col("root").last())
    return roots.select("first", "last").unique().rows()


def _merged_dumps(dumps: pl.DataFrame, night: int) -> pl.DataFrame:
    """The last reading of a dump counts, but a poorer one does not undo what an earlier one checked."""
    first = dumps.filter(pl.col("copy").is_first_distinct()).select("copy", "first_run", "scan_labels")
    versions = dumps.filter(hashed("id", "rules", "kernel").is_last_distinct())
    changed = versions.filter(pl.col("id").is_duplicated())
    is_lasting = pl.col("is_present") | pl.col("kind").is_not_null()  # what could not be opened is no dump
    merged = dumps.filter(pl.col("id").is_last_distinct(), is_lasting).drop("first_run", "scan_labels")
    merged = merged.join(first, on="copy", how="left", maintain_order="left")
    if len(changed):
        rules = pl.col("rules").cast(pl.String).str.split(" ").explode().unique(maintain_order=True).str.join(" ")
        best = changed.group_by("id").agg(pl.col("kernel", "shapes").drop_nulls().last(), rules.cast(pl.Categorical))
        merged = merged.update(best, on="id")
    # A dump that was still being uploaded has since been read again, with a later time or in another place.
    if len(gone := merged.filter("has_gap", ~pl.col("is_present"))):
        present = merged.filter("is_present")
        again = gone.join(present, on="address").filter(pl.col("time_right") - pl.col("time") < night)["row"]
        again.append(gone.join(present, on="copy", how="semi")["row"])
        merged = merged.with_columns(pl.col("has_gap") & ~pl.col("row").is_in(again.implode()))
    return merged


def _merged_sightings(sightings: pl.DataFrame, dumps: pl.DataFrame, loaded: Sequence[Loaded]) -> pl.DataFrame:
    """A sighting is withdrawn if the same dump is audited again, finishes the rule and lacks it."""
    sighting = hashed("id", "fingerprint")
    known = sightings.filter(pl.col("fault").is_not_null()).select("fault", "loops", key=sighting).unique()
    merged = sightings.with_columns(key=sighting).with_columns(pl.col("first_run").first().over("key"))
    merged = merged.filter(pl.col("key").is_last_distinct()).drop("fault", "loops")
    audits = {at: one.reading.run for at, one in enumerate(loaded) if one.reading.is_audit}
    last = dumps.filter(pl.col("id").is_in(merged["id"].implode()), pl.col("reading").is_in(audits.keys()))
    last = last.filter(pl.col("id").is_last_distinct()).select("id", "rules", last_reading="reading")
    run = pl.col("last_reading").replace_strict(audits, default=None, return_dtype=pl.String).cast(pl.Categorical)
    withdrawn = pl.when(pl.col("last_reading") > pl.col("reading"), has_finished()).then(run)
    return (
        merged.join(last, on="id", how="left", maintain_order="left")
        .with_columns(withdrawn_in=pl.coalesce("withdrawn_in", withdrawn))
        .join(known, on="key", how="left", maintain_order="left")
        .drop("key", "rules", "last_reading")
    )
