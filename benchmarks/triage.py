"""The triage commands on a large store, against a plain polars group-by: `python -m benchmarks.triage`."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import auditor
from auditor.store.schema import SCHEMAS, manifest_path, table_path
from auditor.store.writer import to_parquet
from benchmarks.timing import AUDITOR, REPOSITORY, Timing, median, report, run_once

TRACES, CAUSES = 10_000, 5_000
_GROUP_BY = """
import sys, polars as pl
pl.scan_parquet(sys.argv[1:]).group_by("fingerprint").agg(pl.len(), pl.col("trace").n_unique()).collect()
"""


def night(seed: pl.DataFrame, trace: pl.DataFrame, rows: int, number: int) -> dict[str, pl.DataFrame]:
    """Real findings under invented names. Each night a fiftieth of the causes go, and as many come."""
    random = np.random.default_rng(number)
    case = pl.format("suite/test_{}", pl.int_range(TRACES))
    name = case + f"/output_202701{number % 28 + 1:02}_020000_000001_{number}_host"
    identity = pl.select(trace="s3://bucket/nightly/" + name, name=name, case=case)
    owner = np.arange(rows) * TRACES // rows
    cause = (owner * 7 + random.integers(0, 10, rows)) % CAUSES
    cause += CAUSES * (cause < number * CAUSES // 50)
    fingerprints = pl.Series([f"{value:016x}" for value in np.random.default_rng(0).integers(1 << 63, size=2 * CAUSES)])
    return {
        "violations": seed[cause % len(seed)].with_columns(
            *identity[owner], fingerprint=fingerprints[cause], seq=random.integers(0, 500, rows)
        ),
        "traces": trace[[0] * TRACES].with_columns(*identity),
        "inputs": identity.select(
            "trace", kind=pl.lit("runtime"), modified=float(number), stamp=None, share=0, shares=1
        ),
    }


def build_store(store: Path, runs: int, rows: int) -> list[Path]:
    """Gives each run's violations. The runs before the last two are links to one more."""
    seed = auditor.scan(REPOSITORY / "examples", store / "seed")
    trace = seed.traces.filter(name="war_buffer")
    (store / "runs").mkdir()
    ids = [f"{2000 + number}0101T020000Z-0" for number in range(runs)]
    for number, run in enumerate(ids):
        tables = night(seed.violations, trace, rows, number) if number == 0 or number >= runs - 2 else {}
        for table, schema in SCHEMAS.items():
            path = store / table_path(table, run)
            path.parent.mkdir(parents=True)
            if tables:
                path.write_bytes(to_parquet([tables[table]], schema))
            else:
                path.hardlink_to(store / table_path(table, ids[0]))
        (store / manifest_path(run)).write_text(json.dumps(seed.manifest | {"run": run}))
    return [store / table_path("violations", run) for run in ids]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        store, page = Path(scratch), Path(scratch) / "report.html"
        files = build_store(store, options.runs, options.rows)
        polars_start = median(lambda: run_once(sys.executable, "-c", "import polars")).seconds
        for command, needed, *more in (("summary", 1), ("diff", 2), ("report", 2, "--out", page)):
            small, ours = (
                median(lambda where=where, own=(command, *more): run_once(*AUDITOR, *own, where))
                for where in (store / "seed", store)
            )
            plain = median(lambda some=files[-needed:]: run_once(sys.executable, "-c", _GROUP_BY, *some))
            allowance = Timing(3 * (plain.seconds - polars_start) + small.seconds, 0, 0)
            report(command, ours, group_by_process=plain, three_group_bys_plus_start_up=allowance)
        print(f"the HTML report has {page.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
