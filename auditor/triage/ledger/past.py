"""The earlier runs from which a ledger is made: as a rule just the last one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import polars as pl

from auditor.errors import AuditorError, StorageError
from auditor.store.reader import NAMED_RUNS, left_out_by
from auditor.store.schema import CASES, FAULTS
from auditor.triage.ledger import salvage
from auditor.triage.ledger.log import Loaded, load
from auditor.triage.ledger.naming import Naming
from auditor.triage.ledger.readings import Reading, from_ledger
from auditor.triage.ledger.splits import Split, recorded_splits
from auditor.triage.ledger.variants import without_variants
from auditor.triage.policy import Policy
from auditor.triage.results import Results
from auditor.triage.streaming import COPIED_TEXT

Result = TypeVar("Result")

_FAULT_MEMORY = ("settled_seen", "settled_checked", "settled_until", "expired_at")
_RUNS_SEARCHED = 50


def _fault_memory(faults: pl.LazyFrame) -> pl.DataFrame:
    closings = pl.col("spells").list.eval(pl.element().struct.field("fixed_at").cast(pl.Int64))
    fault = pl.col("first_fingerprint").cast(pl.Categorical)
    memory = faults.select(pl.col("case").hash(), pl.col(_FAULT_MEMORY).cast(pl.Int64), fault=fault, closings=closings)
    return memory.filter(pl.any_horizontal(pl.col("settled_until", "expired_at").is_not_null())).collect(
        engine="streaming"
    )


def _retirements(cases: pl.LazyFrame) -> pl.DataFrame:
    return cases.select(pl.col("case").hash(), pl.col("retired_at").cast(pl.Int64)).drop_nulls().collect()


@dataclass
class Past:
    """`loaded` and `results` are in the order of their runs. `faults`, `retirements` and `splits` are what the last
    ledger decided that its log cannot tell. `damaged` says why the ledger of a run could not be read.
    """

    includes: Sequence[str] = ()
    loaded: list[Loaded] = field(default_factory=list)
    results: list[Results] = field(default_factory=list)
    faults: pl.DataFrame = field(default_factory=lambda: _fault_memory(FAULTS.to_frame().lazy()))
    retirements: pl.DataFrame = field(default_factory=lambda: _retirements(CASES.to_frame().lazy()))
    splits: Sequence[Split] = ()
    forgotten_until: int | None = None
    damaged: list[str] = field(default_factory=list)


def last_manifest(runs: Sequence[str], open_run: Callable[[str], Results]) -> dict[str, Any]:
    return (runs and _attempt(lambda: open_run(runs[-1]).manifest, [])) or {}


def gather(runs: Sequence[str], open_run: Callable[[str], Results], naming: Naming, policy: Policy) -> Past:
    """Back from the last run until a ledger includes the rest. A run without a whole one gives what it still has."""
    past, wanted, has_memory = Past(includes=runs[-NAMED_RUNS:]), list(runs), False

    def attempt(read: Callable[..., Result], *arguments: object) -> Result | None:
        return _attempt(read, past.damaged, *arguments)

    def take(results: Results, read: Callable[[], Reading]) -> bool:
        if loaded := attempt(lambda: load(read(), policy)):
            past.loaded.insert(0, loaded)
            past.results.insert(0, results)
        return loaded is not None

    def take_run(results: Results) -> None:
        nonlocal wanted, has_memory
        if not (record := results.manifest.get("ledger")):
            take(results, lambda: naming.reading_of(results))
            return
        faults, renamed = partial(results.scan, "faults"), partial(_renamed, record=record, naming=naming)
        if take(results, lambda: renamed(from_ledger(results))):
            wanted = left_out_by(results.manifest, wanted)
        elif take(results, lambda: naming.reading_of(results)) and set(record["includes"][-1:]) <= set(runs):
            return  # the runs that its ledger was made from are all here
        elif take(results, lambda: renamed(salvage.from_faults(faults().collect(), results.run or ""))):
            faults = partial(salvage.all_settled, faults())
        elif results.manifest.get("diff", {}).get("open_errors"):
            take(results, lambda: salvage.loss(results.run or ""))
            return
        if not has_memory:
            has_memory, past.forgotten_until = True, record["forgotten_until"]
            if (memory := attempt(lambda: _fault_memory(faults()))) is not None:
                past.faults = memory
            if (retirements := attempt(lambda: _retirements(results.scan("cases")))) is not None:
                past.retirements = retirements

    while wanted:
        if results := attempt(open_run, wanted.pop()):
            take_run(results)
    past.splits = recorded_splits(_variant_records(past.results, runs, open_run))
    return past


def _renamed(reading: Reading, record: dict[str, Any], naming: Naming) -> Reading:
    made, variants = Naming(**record["naming"]), record.get("variants", {})
    if variants.get("endings") and (bare := without_variants(reading, variants["endings"])):
        return naming.renamed(bare, replace(made, version=variants["case_version"]))
    return naming.renamed(reading, made)


def _variant_records(
    taken: Sequence[Results], runs: Sequence[str], open_run: Callable[[str], Results]
) -> list[dict[str, Any]]:
    """An older release that scans in between does not pass the record on, so it is looked for in the runs before."""

    def records(manifests: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        return filter(None, (manifest.get("ledger", {}).get("variants") for manifest in manifests))

    before = (last_manifest([run], open_run) for run in reversed(runs[-_RUNS_SEARCHED:]))
    return list(records(one.manifest for one in taken)) or list(islice(records(before), 1))


def whole_findings(results: Results, select: Callable[[pl.LazyFrame], pl.LazyFrame]) -> list[pl.DataFrame]:
    """What `select` takes from each table of a run's findings that is not damaged."""
    tables = ("violations", "examples") if "ledger" in results.manifest else ("violations",)
    found = (
        _attempt(
            lambda name: select(results.scan(name)).with_columns(COPIED_TEXT).collect(engine="streaming"), [], table
        )
        for table in tables
    )
    return [rows for rows in found if rows is not None]


def _attempt(read: Callable[..., Result], damaged: list[str], *arguments: object) -> Result | None:
    """Storage that refuses or fails is no damage. To go on without it would forget faults that are still there."""
    try:
        return read(*arguments)
    except StorageError:
        raise
    except (AuditorError, OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        damaged.append(str(error).partition("\n")[0])
    return None
