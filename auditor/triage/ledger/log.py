"""Readings merged into one log, with each dump and each sighting once.

The log is narrow: long names are hashed, and read again from the readings for the few rows that need them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

import polars as pl

from auditor.triage.ledger.readings import LOST, ROOT, Reading, address, hashed
from auditor.triage.policy import Policy
from auditor.triage.streaming import COPIED_TEXT, in_portions
from auditor.triage.suppressions import first_fitting

IS_DUMP = pl.col("kind").is_not_null()  # and not a folder or an archive that could not be opened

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
    """`names` has the text of each reading's dumps, with the range in which their `row` lies.

    Of `dumps`, `case` is a hash, `copy` is shared by the copies of a dump in different places, and `time` is in
    microseconds. `accepted` and `retired` are indexes of suppressions. `sightings` repeat their dump's keys.
    `overlaps` has each pair of roots from which one dump was read. Where the labels `keys` tell cases apart,
    `plain` is the log without the `ending` that they give to some.
    """

    names: list[tuple[range, pl.LazyFrame]]
    dumps: pl.DataFrame
    sightings: pl.DataFrame
    overlaps: list[tuple[str, str]]
    plain: "Log | None" = None
    keys: Sequence[str] = ()

    def split(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The dumps that this run lacks, and its own."""
        earlier = len(self.dumps) - int(self.dumps["is_present"].sum())
        return self.dumps[:earlier], self.dumps[earlier:]

    def named(self, rows: pl.DataFrame, *columns: str) -> pl.LazyFrame:
        """These rows, one for each dump and ordered by `row`, with some of their text in place of its hash."""
        if self.plain and "case" in columns:
            named = self.plain.named(self._with(rows, "ending"), *columns)
            return named.with_columns(case=_ended("ending")).drop("ending")
        parts: list[pl.LazyFrame] = []
        for span, dumps in self.names:
            start, stop = rows["row"].search_sorted(pl.Series([span.start, span.stop], dtype=pl.UInt32))
            if stop > start or not (parts or len(rows)):
                parts.append(
                    in_portions(stop - start, partial(_named, rows[start:stop], dumps.select(columns), span.start))
                )
        return pl.concat(parts)

    def selectable(self, rows: pl.DataFrame) -> pl.LazyFrame:
        """These rows with the text by which a suppression selects their case."""
        if not self.plain:
            return self.named(rows, "case")
        named = self.plain.named(self._with(rows, "ending", "variant"), "case")
        return named.with_columns(path="case", case=_ended("ending"), spelled=_ended("variant")).drop(
            "ending", "variant"
        )

    def _with(self, rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
        return rows.with_columns(self.dumps.select(columns)[self.dumps["row"].search_sorted(rows["row"])])


def _named(rows: pl.DataFrame, text: pl.LazyFrame, first_row: int, offset: int, length: int) -> pl.LazyFrame:
    rows = rows.slice(offset, length)
    start, stop = (rows["row"][0], rows["row"][-1] + 1) if len(rows) else (first_row, first_row)
    text = text.slice(start - first_row, stop - start)
    if stop - start > len(rows):
        text = text.with_row_index("row", start).filter(pl.col("row").is_in(rows["row"].implode())).drop("row")
        text = text.with_columns(COPIED_TEXT)
    return pl.concat([rows.lazy().drop(*text.collect_schema(), strict=False), text], how="horizontal")


def has_finished(rule: str = "rule", rules: str = "rules") -> pl.Expr:
    padded = (" " + pl.col(name).cast(pl.String) + " " for name in (rules, rule))
    return next(padded).str.contains(next(padded), literal=True)


def _ended(ending: str) -> pl.Expr:
    case = pl.when((pl.col("case") != ".") | pl.col(ending).is_null()).then("case")
    return pl.concat_str(case, ending, separator="/", ignore_nulls=True)


def entries_for(policy: Policy, labels: Sequence[str] = ()) -> dict[str, pl.Expr]:
    """Of dumps with the text of their `case`."""
    entries, today = policy.suppressions, policy.now.date()
    return {
        "accepted": first_fitting(entries, "gaps", today, labels=labels),
        "retired": first_fitting(entries, "retired", today, labels=labels),
    }


def load(reading: Reading, policy: Policy) -> Loaded:
    time, reason = pl.col("dumped_at").dt.epoch("us"), pl.col("reason")
    dumps = reading.dumps.select(
        pl.col(_SHORT).cast(pl.Categorical),
        root=ROOT.cast(pl.Categorical),
        address=address(),
        copy=hashed("case", "kind", time, pl.col("name").str.split("/").list.last()),
        case=pl.col("case").hash(),
        time=time,
        is_lasting=IS_DUMP | pl.col("trace").str.starts_with(LOST),
        has_gap=reason.is_not_null(),
        stopped_by=reason.str.extract(r"^[^;]*?(\S+) keeps the later rules").cast(pl.Categorical),
        **entries_for(policy),
    )
    sightings = reading.sightings.with_columns(
        pl.col(*_SIGHTING_NAMES, *_SIGHTING_RUNS).cast(pl.Categorical),
        pl.col("dump", "findings").cast(pl.UInt32),
    )
    return Loaded(reading, dumps.collect(engine="streaming"), sightings.collect(engine="streaming"))


def merge(loaded: Sequence[Loaded]) -> Log:
    """The readings are in the order of their runs, and the last is the present one."""
    dump_id = hashed("address", "time")
    dumps = pl.concat(one.dumps.with_columns(reading=pl.lit(at, pl.UInt16)) for at, one in enumerate(loaded))
    dumps = dumps.with_row_index("row").with_columns(id=dump_id, is_present=pl.col("reading") == len(loaded) - 1)
    sightings = pl.concat(
        one.sightings.with_columns(id=one.dumps[one.sightings["dump"]].select(dump_id).to_series(), reading=at)
        for at, one in enumerate(loaded)
    )
    overlaps: list[tuple[str, str]] = []
    if len(loaded) > 1:
        sightings = _merged_sightings(sightings, dumps, loaded)
        dumps, overlaps = _merged_dumps(dumps)
    keys = dumps.select(
        "id", "row", "address", "copy", "case", "kind", "kernel", "time", "shapes", "rules", "is_present"
    )
    keys = keys.filter(pl.col("id").is_in(sightings["id"].implode()))
    sightings = sightings.drop("dump", "reading").join(keys, on="id", maintain_order="left").drop("id")
    ends = list(accumulate(len(one.dumps) for one in loaded))
    names = [(range(end - len(one.dumps), end), one.reading.dumps) for one, end in zip(loaded, ends, strict=True)]
    return Log(names, dumps.drop("id", "reading"), sightings, overlaps)


def without_labels_before(log: Log, run: str, forgotten_until: int) -> Log:
    """A dump that the log may have forgotten is not known to be seen first by this run."""
    is_ours = pl.col("first_run") == run
    old = log.dumps.select("row", "case", "time", "first_run").filter(is_ours, pl.col("time") <= forgotten_until)
    if old.is_empty():
        return log
    known = log.dumps.filter(~is_ours).group_by("case").agg(newest=pl.col("time").max())
    doubtful = old.join(known, on="case").filter(pl.col("time") <= pl.col("newest"))["row"]
    labels = (
        pl.when(pl.col("row").is_in(doubtful.implode())).then(pl.lit("{}", pl.Categorical)).otherwise("scan_labels")
    )
    return replace(log, dumps=log.dumps.with_columns(scan_labels=labels))


def _alike(keys: pl.Series) -> tuple[pl.Series, pl.Series]:
    """For each row the first with its key, and whether it is the last. A sort needs far less memory than a join."""
    row, key = pl.col("row"), pl.col(keys.name)
    ordered = keys.to_frame().with_row_index("row").sort(key, maintain_order=True)
    first = ordered.select(pl.when(key.ne_missing(key.shift())).then(row).forward_fill()).to_series()
    last = ordered.select(row.filter(key.ne_missing(key.shift(-1)))).to_series()
    return first.clone().scatter(ordered["row"], first), pl.repeat(False, len(keys), eager=True).scatter(last, True)


def _merged_dumps(dumps: pl.DataFrame) -> tuple[pl.DataFrame, list[tuple[str, str]]]:
    """The last reading of a dump counts, but a poorer one does not undo what an earlier one checked."""
    dumps = dumps.with_columns(pl.col("first_run", "scan_labels").gather(_alike(dumps["copy"])[0]))
    first, is_last = _alike(dumps["id"])

    def differs(column: str) -> pl.Series:
        return dumps[column].to_physical().ne_missing(dumps[column].gather(first).to_physical())

    overlaps = dumps.select("root", other=pl.col("root").gather(first)).filter(differs("root")).unique().rows()
    changed = dumps["id"].filter(differs("rules") | differs("kernel"))
    merged = dumps.filter(is_last, pl.col("is_present") | pl.col("is_lasting"))  # an obstacle is no dump
    if len(changed):
        rules = pl.col("rules").cast(pl.String).str.split(" ").explode().unique(maintain_order=True).str.join(" ")
        versions = dumps.filter(pl.col("id").is_in(changed.implode())).group_by("id")
        merged = merged.update(
            versions.agg(pl.col("kernel", "shapes").drop_nulls().last(), rules.cast(pl.Categorical)), on="id"
        )
    return merged, overlaps


def without_outdated_gaps(log: Log, night: int) -> Log:
    """A dump that was still being uploaded has since been read again, with a later time or in another place.

    What another branch writes to the same path is another dump.
    """
    dumps, place = log.dumps, hashed("address", "ending") if log.plain else pl.col("address")
    keys = dumps.lazy().select("row", "copy", "time", "has_gap", "is_present", address=place)
    gone, present = keys.filter("has_gap", ~pl.col("is_present")).collect(), keys.filter("is_present")
    if gone.is_empty():
        return log
    rewritten = present.join(gone.lazy(), on="address", suffix="_gone").filter(
        pl.col("time") - pl.col("time_gone") < night
    )
    moved = present.join(gone.lazy(), on="copy", suffix="_gone")
    outdated = pl.concat(rows.select("row_gone") for rows in (rewritten, moved)).collect(engine="streaming").to_series()
    return replace(log, dumps=dumps.with_columns(pl.col("has_gap") & ~pl.col("row").is_in(outdated.implode())))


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
