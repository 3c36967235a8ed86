"""From racing pairs of accesses to one fault per site, each with its argument."""

from collections.abc import Callable, Iterator, Sequence
from operator import add, le, sub

import numpy as np

from auditor.algorithms.arrays import marks
from auditor.algorithms.geometry import shared_nibbles
from auditor.algorithms.groups import grouped
from auditor.core.evidence import Evidence
from auditor.core.figures import Overlap, Tasks
from auditor.core.findings import Detection
from auditor.core.tasks import Task, accessed_text, box_text
from auditor.kinds.runtime.evidence.causes import Explanation, Side, is_one_buffer
from auditor.kinds.runtime.evidence.witness import Row, Site, access_evidence, sites_of
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.races import Races
from auditor.kinds.runtime.memory.uses import Use
from auditor.kinds.runtime.model.dump import Dump

# Is given both sides, the earlier first, and whether the dump proves the race.
Explain = Callable[[Dump, Side, Side, bool], Explanation]

_PLACE = "dump_index", "launch", "seq"


def race_detections(
    races: Races, dumps: Sequence[Dump], writers: int, explain: Explain
) -> Iterator[tuple[int, Detection]]:
    """For the pairs in which `writers` of the two write."""
    operands, pairs = races.operands, races.pairs
    writes = operands["write"].view(np.int8)
    if not len(pairs := pairs.where(writes[pairs["a"]] + writes[pairs["b"]] == writers)):
        return
    # A race follows from an overrun only if no pair of it is in bounds, so those come first and are its witness.
    pairs = pairs.take(np.argsort(operands["overruns"][pairs["a"]] | operands["overruns"][pairs["b"]], kind="stable"))
    a, b = pairs.arrays("a", "b")
    racing, site_of = np.flatnonzero(marks(len(operands), np.append(a, b))), np.zeros(len(operands), np.int64)
    site_of[racing], sites = sites_of(operands.take(racing), dumps)

    base, end, task = operands["base"], operands["end"], operands["seq"] << 32 | operands["task"]
    ends = site_of[a], site_of[b], (base[a] == base[b]) & (end[a] == end[b])
    kinds, identities = grouped(*ends), dict[tuple[str, ...], int]()
    numbers = [
        identities.setdefault(_identity(sites[x], sites[y], is_same), len(identities))
        for x, y, is_same in zip(*(column[kinds.firsts].tolist() for column in ends), strict=True)
    ]
    pairs = pairs.with_columns(identity=np.array(numbers)[kinds.number]).beside(operands.rows.select(*_PLACE).take(b))
    alike = pairs.groups(*_PLACE, "identity", "is_certain")
    witnesses = pairs.take(alike.firsts).with_columns(occurrences=alike.count_distinct(task[a], task[b]))

    a, b = witnesses.arrays("a", "b")
    shared = zip(
        *(nibbles.tolist() for nibbles in shared_nibbles(operands.views.take(a), operands.views.take(b))), strict=True
    )
    rows = zip(operands.rows.take(a).records(), operands.rows.take(b).records(), strict=True)
    for witness, (first, second), nibbles in zip(witnesses.records(), rows, shared, strict=True):
        dump, is_certain = dumps[first["dump_index"]], witness["is_certain"]
        sides = Side(first, sites[site_of[witness["a"]]]), Side(second, sites[site_of[witness["b"]]])
        accesses = paired_accesses(dump, operands, *sides)
        writer = accesses[0] if first["write"] else accesses[1]
        overlap = _overlap(accesses[0], accesses[1], *nibbles)
        explanation = explain(dump, *sides, is_certain)
        subject = _subject(accesses, is_one_buffer(first, second))
        shares = _overlap_text(overlap, is_certain and not witness["is_owed"], max(first["use"], second["use"]))
        evidence = Evidence(
            problem=f"{subject} {explanation.relation}: {shares}.",
            doubt=witness["doubt"],
            cause=explanation.cause,
            remedy=explanation.remedy,
            figure=Tasks(tasks=accesses, overlap=overlap),
            details={"at_fault": explanation.at_fault},
        )
        strays = sorted((side for side in sides if side.row["overruns"]), key=lambda side: not side.row["write"])
        yield (
            first["dump_index"],
            Detection(
                is_doubtful=not is_certain,
                site=race_site(*sides),
                follows=("out-of-bounds", strays[0].site.terms) if strays else None,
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


def race_site(first: Side, second: Side) -> tuple[str, ...]:
    return _identity(first.site, second.site, _have_one_range(first.row, second.row))


def _have_one_range(first: Row, second: Row) -> bool:
    return (first["base"], first["end"]) == (second["base"], second["end"])


def _identity(first: Site, second: Site, is_same: bool) -> tuple[str, ...]:
    """The same whichever of the two comes first. Of one buffer, the writer knows best which tensor it is."""
    subjects = {site.subject for site in (first, second) if site.code.endswith("W") or not is_same}
    return *sorted((first.code, second.code)), *sorted(subjects)


def paired_accesses(dump: Dump, operands: Operands, first: Side, second: Side) -> list[Task]:
    """Two accesses to one buffer call it alike: by a name if either has one, and otherwise as the writer does."""
    accesses = [access_evidence(dump, operands, *side) for side in (first, second)]
    if is_one_buffer(first.row, second.row):
        best, other = sorted(accesses, key=lambda access: (not access["tensor"], access["access"] == "read"))
        other.pop("label", None)
        other.update({"tensor": best["tensor"]} if best["tensor"] else {"label": best["label"]})
        for one, rest in ((best, other), (other, best)):
            one["slot"] = rest["slot"] if one["slot"] is None else one["slot"]
    return accesses


def _overlap(first: Task, second: Task, least_nibbles: int, most_nibbles: int) -> Overlap:
    overlap: Overlap = {"bytes_min": -(-least_nibbles // 2), "bytes_max": -(-most_nibbles // 2)}
    if (first["base"], first["raw_shape"]) == (second["base"], second["raw_shape"]):
        low = list(map(max, first["offset"], second["offset"]))
        high = list(map(min, *(map(add, side["offset"], side["shape"]) for side in (first, second))))
        shape = list(map(sub, high, low))
        if min(shape) > 0 and min(low) >= 0 and all(map(le, high[1:], first["raw_shape"][1:])):
            overlap["offset"], overlap["shape"] = low, shape
    return overlap


def _subject(accesses: list[Task], is_one_tensor: bool) -> str:
    first, second = (access["access"] for access in accesses)
    names = [accessed_text(access) for access in accesses]
    if not is_one_tensor:
        return f"A {first} of {names[0]} and a {second} of {'another tensor' if names[0] == names[1] else names[1]}"
    return f"Two writes of {names[0]}" if first == second else f"A {first} and a {second} of {names[0]}"


def _overlap_text(overlap: Overlap, is_certain: bool, vaguer_use: int) -> str:
    least, most = overlap["bytes_min"], overlap["bytes_max"]
    if not most:
        return "they lie in one buffer, in different layouts"
    shared = f"{most:,} bytes" if least == most else f"{least:,} to {most:,} bytes"
    if "offset" in overlap:
        shared = f"{box_text(overlap['offset'], overlap['shape'])} ({shared})"
    return (
        f"both touch {'' if vaguer_use == Use.PLAIN else 'some of '}{shared}"
        if is_certain
        else f"their boxes share {shared}"
    )
