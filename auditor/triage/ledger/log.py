"""Readings merged into one log, with each dump and each sighting once.

The log is narrow: long names are hashed, and read again from the readings for the few rows that need them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from auditor.triage.ledger.readings import Reading, hashed
from auditor.triage.streaming import COPIED_TEXT

# A dump's whole cleaned path, by which it is known if no label names its stream.
PATH = pl.when(case=".").then("origin").otherwise(pl.concat_str("origin", "case", separator="/"))
# What the scan that first sees a dump gives it for good.
FIRST_SEEN = ("first_run", "scan_labels", "ignores_source")
_SHORT = (
    *("kind", "kernel", "shapes", "rules", "stopped_by", "origin", "first_run"),
    *("scan_labels", "path_labels", "recorded_labels", "recorded_run"),
)


@dataclass(frozen=True)
class Loaded:
    """A reading in narrow form. Loading it has shown that its files are whole."""

    reading: Reading
    dumps: pl.DataFrame
    sightings: pl.DataFrame


@dataclass(frozen=True)
class Log:
    """A dump's `row` is its place in the readings, and a sighting has the `row` of its dump. Times are microseconds.

    Of the hashes, `spot` is a trace's path and kind, and `address` the dump that lay there at one time.
    """

    readings: Sequence[Reading]
    dumps: pl.DataFrame
    sightings: pl.DataFrame

    def text(self, rows: pl.DataFrame, *columns: str) -> pl.LazyFrame:
        """These rows, which are distinct and in order, with some of their long columns."""
        texts = pl.concat(reading.dumps.select(columns) for reading in self.readings).with_row_index("row")
        chosen = texts.filter(pl.col("row").is_in(rows["row"].implode())).select(columns).with_columns(COPIED_TEXT)
        return pl.concat([rows.lazy().drop(columns, strict=False), chosen], how="horizontal")

    def with_text(self, rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
        """The same for any rows."""
        texts = self.text(rows.select(pl.col("row").unique().sort()), *columns).collect(engine="streaming")
        return rows.drop(columns, strict=False).join(texts, on="row", how="left", maintain_order="left")


def has_finished() -> pl.Expr:
    """Whether a `rule` is among a dump's `rules`."""
    rules, rule = (" " + pl.col(name).cast(pl.String) + " " for name in ("rules", "rule"))
    return rules.str.contains(rule, literal=True)


def first_of(key: str, *columns: str) -> pl.Expr:
    """These columns of the first row with the same key."""
    return pl.col(columns).first().over(key)


def load(reading: Reading) -> Loaded:
    address = hashed("trace", "kind", "stamped_at")
    # An `output_*` name is unique, so a trace of that name in another place is a copy.
    copy = hashed("kind", "part", "output", "stamped_at", pl.col("trace").str.split("/").list.last())
    dumps = reading.dumps.select(
        pl.col(_SHORT).cast(pl.Categorical),
        pl.col("case", "part", "output").hash(),
        "ignores_source",
        pl.col("commit_time").dt.epoch("us"),
        spot=hashed("trace", "kind"),
        address=address,
        path=PATH.hash(),
        copy=pl.when(pl.col("output").is_null()).then(address).otherwise(copy),
        # A scan of a subfolder gives the same dump another name.
        id=hashed(address, "name"),
        time=pl.col("dumped_at").dt.epoch("us"),
        has_gap=pl.col("reason").is_not_null(),
        passed_with=pl.when(outcome="passed").then("recorded_dumps"),
    ).collect(engine="streaming")
    numbers = "dump", "fixed_by", "findings", "occurrences", "slot"
    sightings = reading.sightings.with_columns(
        pl.col(numbers).cast(pl.Int64), pl.exclude(numbers).cast(pl.Categorical)
    ).collect(engine="streaming")
    own = {name: dumps[name].gather(sightings["dump"]) for name in ("id", "address")}
    return Loaded(reading, dumps, sightings.with_columns(**own, fixed_by=dumps["id"].gather(sightings["fixed_by"])))


def merge(loaded: Sequence[Loaded]) -> Log:
    """The readings are in the order of their runs, and the last is the present one."""
    reading = [pl.lit(at, pl.UInt16).alias("reading") for at in range(len(loaded))]
    dumps = pl.concat(one.dumps.with_columns(at) for one, at in zip(loaded, reading, strict=True)).with_row_index("row")
    sightings = pl.concat(one.sightings.with_columns(at) for one, at in zip(loaded, reading, strict=True))
    dumps = dumps.with_columns(is_present=pl.col("reading") == len(loaded) - 1)
    if len(loaded) > 1:
        audits = {at: one.reading.run for at, one in enumerate(loaded) if one.reading.is_audit}
        sightings, dumps = _merged_sightings(sightings, dumps, audits), _merged_dumps(dumps)
    sightings = sightings.join(dumps.select("id", "row"), on="id", maintain_order="left")
    sightings = sightings.with_columns(
        pl.col("fixed_by").replace_strict(dumps["id"], dumps["row"], default=None)
        if sightings["fixed_by"].count()
        else pl.lit(None, pl.UInt32).alias("fixed_by")
    )
    return Log([one.reading for one in loaded], dumps.drop("id"), sightings.drop("id", "address", "dump", "reading"))


def _merged_dumps(dumps: pl.DataFrame) -> pl.DataFrame:
    """The last reading of a dump counts, but one with fewer rules does not undo what an earlier one checked."""
    if dumps["address"].n_unique() == len(dumps):
        return dumps
    dumps = dumps.with_columns(first_of("address", *FIRST_SEEN, "time"), first_of("id", "rules").alias("first_rules"))
    changed = dumps.filter(pl.col("id").is_in(pl.col("id").filter(pl.col("rules") != pl.col("first_rules")).implode()))
    rules = pl.col("rules").cast(pl.String).str.split(" ").explode().unique(maintain_order=True).str.join(" ")
    known = changed.group_by("id").agg(pl.col("kernel", "shapes").drop_nulls().last(), rules.cast(pl.Categorical))
    return dumps.filter(pl.col("id").is_last_distinct()).drop("first_rules").update(known, on="id")


def _merged_sightings(sightings: pl.DataFrame, dumps: pl.DataFrame, audits: dict[int, str]) -> pl.DataFrame:
    """A sighting is withdrawn if the same dump is audited again, finishes the rule and lacks it."""
    sightings = sightings.with_columns(key=hashed("address", "fingerprint"))
    sightings = sightings.with_columns(
        first_of("key", "first_run", "found_in", "fixed_by"),
        pl.col("reading", "withdrawn_in").last().over("key"),
    ).filter(hashed("id", "fingerprint").is_last_distinct())
    audited = dumps.filter(
        pl.col("reading").is_in(audits.keys()), pl.col("address").is_in(sightings["address"].implode())
    )
    audited = audited.select("address", "rules", again="reading").unique("address", keep="last")
    run = pl.col("again").replace_strict(audits, default=None, return_dtype=pl.String).cast(pl.Categorical)
    withdrawn = pl.when(pl.col("again") > pl.col("reading"), has_finished()).then(run)
    return (
        sightings.join(audited, on="address", how="left", maintain_order="left")
        .with_columns(withdrawn_in=pl.coalesce("withdrawn_in", withdrawn))
        .drop("key", "rules", "again")
    )
