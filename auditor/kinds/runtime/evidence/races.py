"""From racing pairs of accesses to one fault per site, each with its argument."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from auditor.algorithms.geometry import shared_nibbles
from auditor.core.evidence import Evidence
from auditor.core.figures import Overlap, Tasks
from auditor.core.findings import Fault
from auditor.core.rule import Gap
from auditor.core.tasks import Task, box_text
from auditor.kinds.runtime.evidence.witness import Row, Site, access_evidence, sites_of
from auditor.kinds.runtime.memory.races import DOUBTS, Races
from auditor.kinds.runtime.model.dump import Dump


class Explanation(NamedTuple):
    """`problem` ends the sentence that says what both tasks touch."""

    problem: str
    cause: str | None
    remedy: str


Explain = Callable[[Dump, Task, Task, int | None], Explanation]


def race_faults(
    races: Races, dumps: Sequence[Dump], writers: int, explain: Explain
) -> Iterator[tuple[int, Fault | Gap]]:
    """For the pairs in which `writers` of the two write. `explain` is given both accesses and the slot."""
    yield from races.gaps
    operands, pairs = races.operands, races.pairs
    writes = operands.rows["write"].cast(pl.Int8)
    pairs = pairs.filter(writes.gather(pairs["a"]) + writes.gather(pairs["b"]) == writers)
    if pairs.is_empty():
        return
    racing = np.unique(pairs["a", "b"].to_numpy())
    site_of = np.zeros(len(operands), np.int64)
    site_of[racing], sites = sites_of(replace(operands, rows=operands.rows[racing]), dumps)

    a, b = pairs["a"].to_numpy(), pairs["b"].to_numpy()
    task = operands["seq"] << 32 | operands["task"]
    pairs = pairs.with_columns(
        dump_index=operands["dump_index"][b],
        launch=operands["launch"][b],
        seq=operands["seq"][b],
        site_a=site_of[a],
        site_b=site_of[b],
        is_one_buffer=(operands["base"][a] == operands["base"][b]) & (operands["end"][a] == operands["end"][b]),
        task_a=task[a],
        task_b=task[b],
    )
    identities: dict[tuple[str, ...], int] = {}
    kinds = pairs["site_a", "site_b", "is_one_buffer"].unique()
    numbers = [
        identities.setdefault(_identity(sites[x], sites[y], same), len(identities)) for x, y, same in kinds.iter_rows()
    ]
    pairs = pairs.join(kinds.with_columns(identity=pl.Series(numbers)), on=kinds.columns, maintain_order="left")
    witnesses = pairs.group_by(
        "dump_index", "launch", "seq", "identity", pl.col("doubt").is_null().alias("certain"), maintain_order=True
    ).agg(pl.col("a", "b", "doubt").first(), occurrences=pl.struct("task_a", "task_b").n_unique())

    a, b = witnesses["a"].to_numpy(), witnesses["b"].to_numpy()
    shared = zip(
        *(nibbles.tolist() for nibbles in shared_nibbles(operands.views.take(a), operands.views.take(b))), strict=True
    )
    rows = zip(operands.rows[a].iter_rows(named=True), operands.rows[b].iter_rows(named=True), strict=True)
    site_terms = list(identities)
    for witness, (first, second), nibbles in zip(witnesses.iter_rows(named=True), rows, shared, strict=True):
        dump = dumps[first["dump_index"]]
        sides = _name_alike(first, second, sites[site_of[witness["a"]]], sites[site_of[witness["b"]]])
        accesses = [
            access_evidence(dump, operands, row, site) for row, site in zip((first, second), sides, strict=True)
        ]
        writer = accesses[0] if first["write"] else accesses[1]
        overlap = _overlap(accesses[0], accesses[1], *nibbles)
        problem, cause, remedy = explain(dump, accesses[0], accesses[1], writer["slot"])
        evidence = Evidence(
            problem=f"{_overlap_text(overlap)}, {problem}.",
            doubt=_doubt(dump, witness["doubt"], accesses),
            cause=cause,
            remedy=remedy,
            figure=Tasks(tasks=accesses, overlap=overlap),
        )
        yield (
            first["dump_index"],
            Fault(
                is_doubtful=not witness["certain"],
                site=site_terms[witness["identity"]],
                tasks=[first["task"], second["task"]],
                occurrences=witness["occurrences"],
                launch=second["launch"],
                seq=second["seq"],
                slot=writer["slot"],
                tensor=writer["tensor"],
                function=writer["function"],
                source=writer["source"] or accesses[1]["source"],
                evidence=evidence,
            ),
        )


def _identity(first: Site, second: Site, is_one_buffer: bool) -> tuple[str, ...]:
    """The same whichever of the two comes first. Of one buffer, the writer knows best which tensor it is."""
    subjects = {site.subject for site in (first, second) if site.code.endswith("W") or not is_one_buffer}
    return *sorted((first.code, second.code)), *sorted(subjects)


def _name_alike(first: Row, second: Row, first_site: Site, second_site: Site) -> tuple[Site, Site]:
    if (first["base"], first["end"]) != (second["base"], second["end"]):
        return first_site, second_site

    def filled(site: Site, other: Site) -> Site:
        return site if site.slot is not None else replace(site, slot=other.slot, tensor=site.tensor or other.tensor)

    return filled(first_site, second_site), filled(second_site, first_site)


def _overlap(first: Task, second: Task, least_nibbles: int, most_nibbles: int) -> Overlap:
    overlap: Overlap = {"bytes_min": -(-least_nibbles // 2), "bytes_max": -(-most_nibbles // 2)}
    if (first["base"], first["raw_shape"]) == (second["base"], second["raw_shape"]):
        low = np.maximum(first["offset"], second["offset"])
        high = np.minimum(np.add(first["offset"], first["shape"]), np.add(second["offset"], second["shape"]))
        if (low < high).all():
            overlap["offset"], overlap["shape"] = low.tolist(), (high - low).tolist()
    return overlap


def _overlap_text(overlap: Overlap) -> str:
    least, most = overlap["bytes_min"], overlap["bytes_max"]
    amount = f"{most:,} bytes" if least == most else f"{least:,} to {most:,} bytes"
    if "offset" in overlap:
        return f"Both touch {box_text(overlap['offset'], overlap['shape'])} ({amount})"
    return f"Their layouts differ, but they touch {amount} in common"


def _doubt(dump: Dump, key: str | None, accesses: list[Task]) -> str | None:
    doubts = [DOUBTS[key]] if key else []
    if any(access["use"] == "unknown" for access in accesses):
        lack = "program.json does not describe these leaves" if dump.program else "there is no program.json"
        doubts.append(f"{lack}, so atomic adds could not be ruled out")
    return "; ".join(doubts) or None


def missing_edge(dump: Dump, first: Task, second: Task, slot: int | None) -> Explanation:
    """For a race within a sequence: the edge that it lacks, and what is known of why."""
    cause, advice = _why_unstitched(dump, first, second, slot)
    edge = f"add the missing edge {first['task']} -> {second['task']}"
    return Explanation("and no path orders them", cause, f"{edge}, or {advice}" if advice else edge)


def _why_unstitched(dump: Dump, first: Task, second: Task, slot: int | None) -> tuple[str | None, str | None]:
    disjoint = "make the boxes disjoint"
    if first["iteration"] == second["iteration"]:
        if first["access"] != second["access"]:
            return None, None
        cause = "writes inside one loop body get no edge if they come from unrolled iterations or use parallel=True"
        return cause, "store once, after the last iteration, or " + disjoint
    if "LOCAL" in (first["location"], second["location"]):
        return "the later iteration takes over scratch memory, and no reuse edge makes it wait", None
    if slot is None or not dump.roots:
        return None, None
    readers, writers = dump.readers_of(slot), dump.writers_of(slot)
    barrier = "split the loop with submit_before_loop=True, or " + disjoint
    if slot not in dump.policies:
        if len(readers | writers) == 1 and slot in dump.slots and not dump.slots[slot].is_internal:
            return "the runtime does not track an argument that only one loop body uses", barrier
        if not readers:
            return (
                "the runtime does not track a slot that nothing reads and that is assembled with parallel=True",
                barrier,
            )
    if first["access"] == "read" and len(writers) == 1 and dump.policies.get(slot) != "fullcover":
        cause = "the runtime remembers a slot's readers only if two or more loop bodies write it"
        return cause, "use a new buffer for each round, or set submit_before_loop=True on the writing loop"
    return None, None
