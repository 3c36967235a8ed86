"""Labels such as `branch`, which tell apart cases that share a path.

One value of each such label holds the *plain* case, so that a store with one branch has the cases of its paths. Any
other value ends the case, as in `test_gdr/branch=dev`. A dump's labels are those of the scan that saw it first, so the
ending is added after the readings are merged, and taken off when a ledger is read.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from auditor.triage.labels import as_json, from_json
from auditor.triage.ledger.log import IS_DUMP, Log, entries_for
from auditor.triage.ledger.readings import Reading
from auditor.triage.ledger.splits import Split, goes_without_saying
from auditor.triage.policy import Policy

_NO_TEXT = pl.lit("", pl.Categorical)
_CASE = "case", "ending"


def with_variants(log: Log, splits: Sequence[Split], policy: Policy) -> Log:
    """Gives each dump its `ending`, and its `variant`, which also spells out the plain values."""
    if not splits:
        return log
    keys = [key for split in splits for key in split.plain if policy.tells_cases_apart(key)]
    dumps = log.dumps.select("row", "case", "kind", "time", "first_run", "scan_labels", "is_lasting")
    dumps = dumps.with_columns(ending=_NO_TEXT, variant=_NO_TEXT, is_heir=False, is_earlier=False)
    for split in splits:
        dumps = _parted(dumps, split, keys)
    # What could not be opened before the split stood for the cases of every value.
    variant = pl.when(IS_DUMP | ~pl.col("is_earlier")).then("variant")
    own = dumps.select("is_heir", variant, pl.when(pl.col("ending") != "").then("ending"))
    log = replace(log, dumps=log.dumps.hstack(own), plain=log, keys=keys)

    is_named = any(entry.names_a_label(keys) for entry in policy.suppressions)
    changed = log.dumps.select("row", "kernel", "ending").filter(pl.col("ending").is_not_null() | is_named)
    if changed.is_empty():
        return log
    named = log.selectable(changed.drop("ending"))
    changes = named.select("row", pl.col("case").hash(), **entries_for(policy, keys)).collect(engine="streaming")
    return replace(
        log,
        dumps=log.dumps.update(changes, on="row", include_nulls=True),
        sightings=log.sightings.update(changes["row", "case"], on="row"),
    )


def without_variants(reading: Reading, keys: Sequence[str]) -> Reading | None:
    """Of a ledger whose cases may end in these labels. None if a path has such a part of its own."""
    is_spelled = pl.col("trace").str.contains_any([f"{key}=" for key in keys])
    if reading.dumps.select(is_spelled.any()).collect(engine="streaming").item():
        return None
    case = ("./" + pl.col("case")).str.replace(f"(?s)/(?:{'|'.join(map(pl.escape_regex, keys))})=.*", "")
    return replace(reading, dumps=reading.dumps.with_columns(case=case.str.strip_prefix("./")))


def _parted(dumps: pl.DataFrame, split: Split, keys: Sequence[str]) -> pl.DataFrame:
    """A case from before the split goes on with the values of its newest dump then, which `is_heir`.

    So the tests that only one branch or chip has keep their cases too.
    """
    values = {text: as_json(split.values_in(from_json(text))) for text in dumps["scan_labels"].unique().drop_nulls()}
    own = pl.col("scan_labels").cast(pl.String).replace_strict(values, default="{}", return_dtype=pl.String)
    is_lost_ledger = ~IS_DUMP & pl.col("is_lasting")
    is_earlier = (pl.col("first_run").cast(pl.String) < split.since).fill_null(True) | is_lost_ledger
    dumps = dumps.with_columns(own=own.cast(pl.Categorical), is_earlier=is_earlier)

    is_favoured = pl.col("own") == as_json(split.favoured)
    earlier = dumps.filter("is_earlier", IS_DUMP)
    contested = earlier.join(earlier.filter(~is_favoured), on=_CASE, how="semi")
    ranked = contested.sort(pl.col("time") + is_favoured.cast(pl.Int64) * split.lead, pl.col("own").cast(pl.String))
    heirs = ranked.unique(_CASE, keep="last").select(*_CASE, heir="own", heir_row="row")
    dumps = dumps.join(heirs, on=_CASE, how="left", maintain_order="left")

    facts = "ending", "variant", "own", "heir", "is_earlier"
    kinds = dumps.select(facts).unique()
    texts = []
    for ending, variant, own_values, heir_values, was_earlier in kinds.iter_rows():
        endings, variants = [ending], [variant]
        for key in (key for key in split.plain if key in keys):
            usual = split.plain[key]
            holder = from_json(heir_values).get(key) or usual
            unsaid = next((one for one in (holder, usual) if goes_without_saying(key, one)), "")
            value = holder if was_earlier else from_json(own_values).get(key) or unsaid
            variants.append(f"{key}={value}")
            endings += [] if value == holder else variants[-1:]
        texts.append(["/".join(filter(None, parts)) for parts in (endings, variants)])
    made = pl.DataFrame(texts, {"new_ending": pl.Categorical, "new_variant": pl.Categorical}, orient="row")
    return (
        dumps.join(kinds.hstack(made), on=facts, how="left", nulls_equal=True, maintain_order="left")
        .with_columns(
            ending="new_ending",
            variant="new_variant",
            is_heir=pl.col("is_heir") | pl.col("row").eq_missing(pl.col("heir_row")),
        )
        .drop("own", "heir", "heir_row", *made.columns)
    )
