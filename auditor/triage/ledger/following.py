"""Which fault each sighting is of. A fault is known by its first fingerprint, and followed when that changes."""

from collections.abc import Iterable

import polars as pl

from auditor.core.evidence import Evidence
from auditor.store.evidence import evidence_document

_CAUSE = ["case", "fingerprint"]
_KIN = ["case", "kernel", "rule", "loops"]
_FINDINGS_AT_ONCE = 5000


def with_loops(sightings: pl.DataFrame, violations: Iterable[pl.LazyFrame]) -> pl.DataFrame:
    """The evidence of one finding is read for each fingerprint that the log has not met."""
    known = sightings.select("fingerprint", "loops").drop_nulls().unique("fingerprint")
    for findings in violations:
        wanted = sightings.join(known, on="fingerprint", how="anti")["fingerprint"].unique().cast(pl.String)
        if wanted.is_empty():
            break
        for batch in (
            one_finding_each(findings, wanted)
            .select("fingerprint", "kind", "message", "evidence")
            .collect_batches(chunk_size=_FINDINGS_AT_ONCE)
        ):
            loops = pl.Series(map(_loops, batch.iter_rows(named=True)), dtype=pl.String)
            known = pl.concat([known, batch.select("fingerprint", loops=loops).cast(pl.Categorical)])
    return sightings.drop("loops").join(known, on="fingerprint", how="left", maintain_order="left")


def one_finding_each(findings: pl.LazyFrame, fingerprints: pl.Series) -> pl.LazyFrame:
    """The last finding of each of these fingerprints, which in a growing bucket is the newest."""
    numbered = findings.with_row_index("row")
    chosen = numbered.filter(pl.col("fingerprint").is_in(fingerprints.implode())).group_by("fingerprint")
    rows = chosen.agg(pl.col("row").max()).collect(engine="streaming")["row"]
    return numbered.filter(pl.col("row").is_in(rows.implode())).drop("row") if len(rows) else findings.clear()


def with_faults(sightings: pl.DataFrame, night: int) -> pl.DataFrame:
    """A fingerprint that takes the place of several is a sighting of each of their faults."""
    if not sightings["fault"].has_nulls():
        return sightings
    links = sightings.select(*_CAUSE, "fault").drop_nulls("fault").unique()
    sightings = sightings.drop("fault").filter(pl.struct("row", "fingerprint").is_first_distinct())
    ordered = sightings.with_row_index("order").join(
        links.select(_CAUSE).unique().with_columns(is_known=True), on=_CAUSE, how="left"
    )
    heirs = _heirs(ordered, night)
    unknown = ordered.filter(pl.col("is_known").is_null()).select(_CAUSE).unique()
    links = pl.concat([links, unknown.join(heirs, on=_CAUSE, how="anti").with_columns(fault="fingerprint")])
    while len(heirs):  # one scan can hold several changes in a row
        found = heirs.join(links, left_on=("case", "earlier"), right_on=_CAUSE).select(*_CAUSE, "fault")
        links = pl.concat([links, found.unique()])
        heirs = heirs.join(found, on=_CAUSE, how="anti")
    return sightings.join(links, on=_CAUSE, how="left", maintain_order="left")


def _loops(finding: dict[str, str]) -> str:
    from auditor.kinds.registry import KINDS

    kind = KINDS.get(finding["kind"])
    return " ".join(sorted(kind.loops_of(Evidence.of(evidence_document(finding))))) if kind else ""


def _heirs(sightings: pl.DataFrame, night: int) -> pl.DataFrame:
    """Each fingerprint that is new to its case, with every `earlier` one that it takes the place of."""
    time, run = pl.col("time"), pl.col("first_run").cast(pl.String)
    has_past = (time - time.min().over(_KIN) >= night) | (run > run.min().over(_KIN))
    first = sightings.with_columns(has_past=has_past).filter(pl.col("is_known").is_null()).sort("time", "order")
    first = first.filter(pl.struct(_CAUSE).is_first_distinct(), "has_past")
    if first.is_empty():
        return first.select(*_CAUSE, earlier="fingerprint")

    def old(column: str) -> pl.Expr:
        return pl.col(f"{column}_old")

    def is_alike(column: str) -> pl.Expr:
        return (pl.col(column) == old(column)).fill_null(True)

    # Without program.json a tensor may have no name, and then its slot stands for it.
    is_one_tensor = (pl.col("tensor") == old("tensor")).fill_null(is_alike("slot"))
    pairs = first.join(sightings, on=_KIN, suffix="_old", nulls_equal=True)
    pairs = pairs.filter(pl.col("fingerprint") != old("fingerprint"), is_one_tensor)
    distance, came_before = (time - old("time")).abs(), old("first_run").cast(pl.String) < run
    is_still_there = (pl.col("row") == old("row")) & (old("last_run").cast(pl.String) >= run)
    is_beside = (distance < night) & (~came_before | is_still_there)
    is_forerunner = (
        pl.when(distance >= night)
        .then((old("time") < time) | old("is_known").is_not_null())
        .otherwise((old("time") <= time) & is_alike("shapes"))
    )
    pairs = pairs.filter(is_forerunner, ~is_beside.any().over(*_CAUSE, "fingerprint_old"))
    pairs = pairs.with_columns(distance=distance).filter(
        pl.col("distance") < pl.col("distance").min().over(_CAUSE) + night
    )
    pairs = pairs.sort("distance", "order_old").filter(pl.struct(*_CAUSE, "fingerprint_old").is_first_distinct())
    return _paired_off(pairs).select(*_CAUSE, earlier="fingerprint_old")


def _paired_off(pairs: pl.DataFrame) -> pl.DataFrame:
    """Of several that change at once, those on one line belong together, and equally many keep their order."""
    is_same_line = (pl.col("source") == pl.col("source_old")).fill_null(False)
    has_own_line = is_same_line.any().over(_CAUSE) | is_same_line.any().over("case", "fingerprint_old")
    pairs = pairs.filter(is_same_line | ~has_own_line)
    group = [*map(pl.col, (*_KIN, "row", "tensor")), pl.when(is_same_line).then("source")]

    def rank(side: str) -> pl.Expr:
        line = pl.col(f"source{side}").cast(pl.String).str.extract(r":(\d{1,9})$").cast(pl.Int64).fill_null(0)
        return (line * (1 << 32) + pl.col(f"order{side}")).rank("dense").over(group)

    pairs = pairs.with_columns(rank=rank(""), rank_old=rank("_old"))
    are_equally_many = pl.col("rank").max().over(group) == pl.col("rank_old").max().over(group)
    return pairs.filter(~are_equally_many | (pl.col("rank") == pl.col("rank_old")))
