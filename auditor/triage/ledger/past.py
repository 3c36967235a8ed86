"""The earlier runs from which a ledger is made: as a rule just the last one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import polars as pl

from auditor.errors import AuditorError, StorageError
from auditor.store.manifest import NAMED_RUNS, Naming, left_out_by
from auditor.store.reader import start_of
from auditor.store.schema import DUMPS, LOST_LEDGER, SIGHTINGS, conformed
from auditor.triage.ledger.log import Loaded, load
from auditor.triage.ledger.readings import Reading, from_audit, from_ledger, located
from auditor.triage.results import Results

Result = TypeVar("Result")

_LOSS = (
    "open faults were lost with this run's damaged ledger; scan their dumps again, "
    "then accept the loss in a [[suppress]] entry with this case and gaps = true"
)


@dataclass
class Past:
    """`loaded` and `results` are in the order of their runs. `damaged` says why the ledger of a run could not be read.

    The log may lack dumps up to `forgotten_until`, and then `counts` has those of the last `faults`.
    """

    includes: Sequence[str] = ()
    loaded: list[Loaded] = field(default_factory=list)
    results: list[Results] = field(default_factory=list)
    forgotten_until: int | None = None
    counts: pl.DataFrame | None = None
    damaged: list[str] = field(default_factory=list)


def gather(runs: Sequence[str], open_run: Callable[[str], Results], naming: Naming) -> Past:
    """Back from the last run until a ledger includes the rest. A run without a whole one gives what it still has."""
    past, wanted = Past(includes=runs[-NAMED_RUNS:]), list(runs)

    def take(results: Results, read: Callable[[Results, Naming], Reading]) -> bool:
        if loaded := attempt(lambda: load(read(results, naming)), past.damaged):
            past.loaded.insert(0, loaded)
            past.results.insert(0, results)
        return loaded is not None

    def take_run(results: Results) -> None:
        nonlocal wanted
        if (record := results.manifest.get("ledger")) is None:
            take(results, from_audit)
            return
        forgotten_until = record["forgotten_until"]
        if take(results, from_ledger):
            wanted = left_out_by(results.manifest, wanted)
        elif take(results, from_audit) and set(record["includes"][-1:]) <= set(runs):
            return  # the runs that its ledger was made from are all here
        elif take(results, _from_faults):
            forgotten_until = past.loaded[0].dumps.select(pl.col("time").max()).item()
        elif results.manifest["diff"]["open_errors"]:
            take(results, _loss)
        if forgotten_until is not None and past.forgotten_until is None:
            counts = "first_trace", "first_fingerprint", "seen", "checked"
            past.forgotten_until = forgotten_until
            past.counts = attempt(lambda: results.scan("faults").select(counts).collect(), past.damaged)

    while wanted:
        if results := attempt(lambda: open_run(wanted.pop()), past.damaged):
            take_run(results)
    return past


def attempt(read: Callable[[], Result], damaged: list[str]) -> Result | None:
    """Storage that refuses or fails is no damage. To go on without it would forget faults that are still there."""
    try:
        return read()
    except StorageError:
        raise
    except (AuditorError, OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        damaged.append(str(error).partition("\n")[0])
    return None


def _from_faults(results: Results, naming: Naming) -> Reading:
    """Stands in for a lost log with the dumps that the faults name, each as deep in its source as its fault's last."""
    faults = results.scan("faults").filter(pl.col("state") != "withdrawn").collect()
    times = {"fixed": "fixed_at", "first": "first_seen", "opened": "opened_at", "last": "last_seen"}
    depth = pl.col("name").str.count_matches("/") + 1
    rows = pl.concat(
        faults.with_columns(
            trace=f"{dump}_trace",
            name=pl.col(f"{dump}_trace").str.split("/").list.tail(depth).list.join("/"),
            dumped_at=time,
            scan_labels=f"{dump}_labels",
            fingerprint="first_fingerprint" if dump == "first" else "fingerprint",
            is_shown=dump != "fixed",
        )
        for dump, time in times.items()
    )
    rows = rows.drop_nulls("trace").with_columns(
        rules="rule",
        stamped_at="dumped_at",
        first_run="last_run",
        found_in="last_run",
        ignores_source=pl.col("stream") == "",
    )
    dumps = rows.unique(("trace", "kind", "dumped_at"), maintain_order=True).with_row_index("dump")
    shown = rows.filter("is_shown").join(dumps["trace", "kind", "dumped_at", "dump"], on=("trace", "kind", "dumped_at"))
    return located(
        Reading(results.run or "", conformed(dumps.lazy(), DUMPS), conformed(shown.lazy(), SIGHTINGS)), naming
    )


def _loss(results: Results, naming: Naming) -> Reading:
    """A gap that no dump can close, for a run whose faults nothing else tells."""
    run = results.run or ""
    row = dict.fromkeys(("trace", "name", "recorded_case"), f"{LOST_LEDGER}/{run}")
    times = dict.fromkeys(("dumped_at", "stamped_at"), start_of(run))
    dumps = pl.LazyFrame([row | times | {"kind": LOST_LEDGER, "reason": _LOSS, "ignores_source": False}])
    return located(Reading(run, conformed(dumps, DUMPS), SIGHTINGS.to_frame().lazy()), naming)
