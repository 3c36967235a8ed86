"""The ledger and the commands that read it, on large stores of invented rows: `python -m benchmarks.triage [PART]`."""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

import auditor
from auditor.scanning.tuning import tune_process
from auditor.store.folder import Folder
from auditor.store.manifest import NAMED_RUNS
from auditor.store.schema import AUDIT_TABLES, LEDGER_TABLES, SCHEMAS, manifest_path, table_path
from auditor.store.writer import RunWriter, write_parquet
from auditor.triage.judgement import judge
from benchmarks.timing import AUDITOR, REPOSITORY, Timing, command, median, peak_kilobytes, report, run_once

RUNS, CASES, FAULTS, CAUSES = 365, 100_000, 10_000, 5_000
_GROUP_BY = """
import sys, polars as pl
pl.scan_parquet(sys.argv[1:]).group_by("fingerprint").agg(pl.len(), pl.col("trace").n_unique()).collect()
"""


def write_rows(folder: Path, nights: Sequence[int], cases: int, faulty: int, findings_each: int = 1) -> None:
    """What an audit of these nights would leave: a real trace and finding under invented names.

    The first `faulty` cases have faults, of which a twentieth do not show on any one night.
    """
    seed = auditor.check(REPOSITORY / "examples" / "war_buffer", select="runtime")
    dumps = pl.DataFrame({"night": nights}).join(pl.select(test=pl.int_range(cases)), how="cross")
    day = (pl.date(2026, 1, 1) + pl.duration(days="night")).dt.strftime("%Y%m%d")
    case = pl.format("suite_{}/test_{}", pl.col("test") % 100, "test")
    name = pl.format("{}/{}/output_{}_020000_000001_{}_host", day, case, day, "test")
    place = {"origin": pl.lit("s3://bucket/nightly"), "output": name.str.split("/").list.last()}
    dumps = dumps.with_columns(case=case, name=name, trace="s3://bucket/nightly/" + name, **place).sort("trace")
    shown = dumps.filter(pl.col("test") < faulty, (pl.col("test") * 7 + pl.col("night")) % 20 > 0)
    shown = shown.join(pl.select(seq=pl.int_range(findings_each)), how="cross", maintain_order="left")
    fingerprints = pl.Series([f"{value:016x}" for value in np.random.default_rng(0).integers(1 << 63, size=CAUSES)])
    shown = shown.with_columns(fingerprint=fingerprints[(shown["test"] * 7 + shown["seq"] % 10) % CAUSES])
    folder.mkdir(exist_ok=True)
    for table, rows in (("traces", dumps), ("inputs", dumps), ("violations", shown)):
        model = seed.scan(table).head(1).collect().drop(rows.columns, strict=False)
        with (folder / table).open("wb") as file:
            write_parquet((some.join(model, how="cross") for some in rows.iter_slices(20_000)), SCHEMAS[table], file)
    (folder / "record").write_text(json.dumps(seed.manifest | {"audited": len(dumps)}))


def publish(rows: Path, store: Path) -> dict[str, float]:
    """The end of a scan. The ledger's share is all of judging, and writing its own tables."""
    record = json.loads((rows / "record").read_text()) | {"started": datetime.now(UTC).isoformat()}
    record["settings"]["fail_on"] = "open"
    with RunWriter(Folder.at(str(store))) as run:
        started, processor = time.perf_counter(), time.process_time()
        results = judge(
            {table: pl.scan_parquet(rows / table) for table in AUDIT_TABLES}, record | {"run": run.run}, run
        )
        judged = time.perf_counter()
        run.write_tables(run.run, {table: results.scan(table) for table in AUDIT_TABLES})
        audit_written = time.perf_counter()
        run.write_tables(run.run, {table: results.scan(table) for table in LEDGER_TABLES})
        run.write_manifest(results.manifest)
        ledger = judged - started + time.perf_counter() - audit_written
    return {
        "ledger": ledger,
        "processor": time.process_time() - processor,
        "megabytes": peak_kilobytes(os.getpid()) / 1024,
    }


def publish_alone(rows: Path, store: Path) -> Timing:
    tune_process()  # for the child, as the command does for itself
    run_once(sys.executable, "-m", "benchmarks.triage", "--publish", rows, store)
    measured = json.loads((rows / "measured").read_text())
    return Timing(measured["ledger"], measured["megabytes"], 0, processor_seconds=measured["processor"])


def link_older_runs(store: Path, count: int) -> None:
    """Copies of the first run, before it. Its ledger includes them, as it would in a real store."""
    first = auditor.open_store(store).run()
    older = [f"{1500 + number}0101T020000Z-0" for number in range(count)]
    first.manifest["ledger"]["includes"] = older[-NAMED_RUNS:]
    (store / manifest_path(str(first.run))).write_text(json.dumps(first.manifest))
    for run in older:
        for table in SCHEMAS:
            (store / table_path(table, run)).parent.mkdir()
            (store / table_path(table, run)).hardlink_to(store / table_path(table, str(first.run)))
        (store / manifest_path(run)).hardlink_to(store / manifest_path(str(first.run)))


def ledger(scratch: Path) -> None:
    """The first run has 30 nights of the faulty cases, which is more than the log keeps."""
    rows, store = scratch / "rows", scratch / "store"
    write_rows(rows, range(30), FAULTS, FAULTS)
    publish(rows, store)
    link_older_runs(store, RUNS - 4)
    for night in range(30, 33):
        write_rows(rows, [night], CASES, FAULTS)
        last = publish_alone(rows, store)
    report(f"the ledger's share of run {RUNS}", last, target=Timing(2, 0, 0))
    fingerprint = auditor.history(store)["fingerprint"][0]
    for words in (("history", store), ("history", store, fingerprint), ("diff", store)):
        report(" ".join(map(str, words)).replace(str(store), "STORE"), command(*words), target=Timing(1, 0, 0))


def large(scratch: Path) -> None:
    """The second scan of a million traces, each a case, and of a million findings in 100,000 faults."""
    for title, cases, faulty, findings in (("traces", 1_000_000, 10_000, 1), ("findings", 10_000, 10_000, 105)):
        rows, store = scratch / title, scratch / f"{title}-store"
        for night in range(2):
            write_rows(rows, [night], cases, faulty, findings)
            timing = publish_alone(rows, store)
            report(
                f"the ledger of night {night + 1}, a million {title}", timing, ten_microseconds_each=Timing(10, 0, 0)
            )
        last = store / table_path("violations", auditor.open_store(store).runs[-1])
        plain = median(lambda last=last: run_once(sys.executable, "-c", _GROUP_BY, last))
        for words in (("summary",), ("diff",)):
            report(f"  {words[0]}", run_once(*AUDITOR, *words, store), group_by_process=plain)


def main() -> None:
    parts = {"ledger": ledger, "large": large}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--publish", nargs=2, type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.publish:
        (options.publish[0] / "measured").write_text(json.dumps(publish(*options.publish)))
        return
    for name in [options.part] if options.part else parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
