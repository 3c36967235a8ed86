"""A stitch names an undeclared op, or a slot that gives its two ends no reason to wait.

**Proves:** the runtime joined two iterations over a slot that is not one that both loop bodies use and at
least one writes, or it named an op that was never compiled. Read-after-write, write-after-write and
write-after-read edges all pass, as do tensors bound to several slots. `reuse` edges have no slot.

**Can miss:** a stitch on the right slot between the wrong tasks, since slots are declared for a loop
body as a whole. The race rules find the edge that is then missing.

**Remedy:** this is a fault of the runtime's stitcher, not of the kernel. Report it to PyPTO with `auditor extract`.
"""

import polars as pl

from auditor.core.evidence import Evidence
from auditor.core.figures import Tasks
from auditor.core.findings import Detection
from auditor.kinds.runtime.evidence.tensors import slot_name, slot_term, slot_text
from auditor.kinds.runtime.evidence.witness import Row, loop_label, root_name, task_evidence
from auditor.kinds.runtime.formats.tables import STATIC, STITCHES, TOPO
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.rule import Detections, RuntimeRule, detection_about

_LINK = ("dump_index", "kind", "slot", "producer_root", "consumer_root", "has_producer", "has_consumer")


def check(batch: Batch) -> Detections:
    if not len(stitches := batch.stitches):
        return
    stitches = stitches.with_columns(
        has_producer=batch.declares(*stitches.arrays("dump_index", "producer_root", "producer_op")),
        has_consumer=batch.declares(*stitches.arrays("dump_index", "consumer_root", "op")),
    )
    links = stitches.groups(*_LINK)
    faults = [
        _flaw(batch.dumps[link["dump_index"]], link, batch.stitch_kinds[link["kind"]])
        for link in stitches.select(*_LINK).take(links.firsts).records()
    ]
    if not any(faults):
        return
    rows = stitches.frame().with_columns(fault=pl.Series(faults, dtype=pl.String).gather(links.number))
    illegal = _with_producers(batch, rows.drop_nulls("fault"))
    site = "sequence", "slot", "producer_root", "consumer_root", "fault"
    illegal = illegal.with_columns(count=pl.len().over(site)).sort(pl.col("producer").is_null(), "dump_index", "line")
    for row in illegal.unique(site, keep="first", maintain_order=True).iter_rows(named=True):
        yield _fault_of(batch, row)


def _flaw(dump: Dump, link: Row, kind: str) -> str | None:
    if not (link["has_producer"] and link["has_consumer"]):
        end = "consumer" if link["has_producer"] else "producer"
        # Only the tasks that ran show that the compiled ops are not cut short.
        is_sure = dump.is_intact(STATIC) and dump.is_intact(TOPO)
        return f"its {end} is not declared in {STATIC.file}" if is_sure else None
    if kind.lower() == "reuse":
        return None
    slot, roots = link["slot"], {end: dump.roots[link[f"{end}_root"]] for end in ("producer", "consumer")}
    if strangers := [end for end, root in roots.items() if slot not in root.reads and slot not in root.writes]:
        return f"the root of its {' and of its '.join(strangers)} neither reads nor writes that slot"
    return None if any(slot in root.writes for root in roots.values()) else "both roots only read that slot"


def _with_producers(batch: Batch, rows: pl.DataFrame) -> pl.DataFrame:
    """The log's producer index is stale. The true `producer` is a task of that op which lists the consumer."""
    edges = batch.edges.where(~batch.edges["is_static"] & (batch.edges["target"] >= 0))
    root, op = batch.tasks.take(edges["node"]).arrays("root", "op")
    producers = pl.DataFrame(
        {"producer_root": root, "producer_op": op, "producer": edges["node"], "node": edges["target"]}
    )
    key = "node", "producer_root", "producer_op"
    return rows.join(producers.unique(key, keep="first"), on=key, how="left", maintain_order="left")


def _fault_of(batch: Batch, row: Row) -> tuple[int, Detection]:
    dump, index = batch.dumps[row["dump_index"]], batch.indexes[row["dump_index"]]
    # Rows are matched to sequences by counting, which fails where the counts differ for no known reason.
    is_placed = index.stitches_logged == index.stitches_listed or index.stitched_sequences <= 1
    is_placed |= not (dump.is_intact(STITCHES) and dump.is_intact(TOPO))
    place = batch.sequences.record(row["sequence"]) | ({} if is_placed else {"launch": None, "seq": None})
    nodes = [node for node in (row["producer"], row["node"]) if is_placed and node is not None and node >= 0]
    tasks = [task_evidence(dump, task) for task in batch.task_rows(nodes).records()]
    is_found = is_placed and row["producer"] is not None
    producer = tasks[0]["task"] if is_found else row["stale_instance"] << 16 | row["producer_op"]

    slot = row["slot"] if row["slot"] >= 0 else None
    over = f" over {slot_text(dump, slot)}" if slot is not None else ""
    ends = [
        f"op {row[op]} of root {root_name(dump, row[root]) or row[root]}"
        for root, op in (("producer_root", "producer_op"), ("consumer_root", "op"))
    ]
    evidence = Evidence(
        problem=f"A stitch{over} is illegal, as {row['fault']}: "
        f"{STITCHES.file} line {row['line']} stitches {ends[0]} to {ends[1]}.",
        remedy="report it to PyPTO with `auditor extract`, as the stitcher's log does not match what was compiled",
        figure=Tasks(tasks=tasks),
        details={"line": row["line"]},
    )
    site = (
        loop_label(dump, row["producer_root"]),
        loop_label(dump, row["consumer_root"]),
        slot_term(dump, slot) or slot,
        row["has_producer"],
        row["has_consumer"],
    )
    return detection_about(
        place,
        site,
        evidence,
        tasks=[producer, row["task"]],
        occurrences=row["count"],
        slot=slot,
        tensor=slot_name(dump, slot),
        function=root_name(dump, row["producer_root"]),
    )


RULE = RuntimeRule(
    name="stitch-legality",
    severity="error",
    text=__doc__,
    category="IllegalReadWriteLinkage",
    argues_from_absence=False,
    reads=(STATIC, STITCHES),
    check=check,
)
