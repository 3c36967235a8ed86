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
from auditor.core.rule import Gap
from auditor.core.tasks import Task, box_text
from auditor.kinds.runtime.evidence.causes import Explanation, Side, is_one_buffer
from auditor.kinds.runtime.evidence.witness import Row, Site, access_evidence, sites_of, tensor_of
from auditor.kinds.runtime.memory.races import Races
from auditor.kinds.runtime.memory.uses import Use
from auditor.kinds.runtime.model.dump import Dump

# Is given both sides, the earlier first, and whether the dump proves the race.
Explain = Callable[[Dump, Side, Side, bool], Explanation]

_PLACE = "dump_index", "launch", "seq"


def race_faults(
    races: Races, dumps: Sequence[Dump], writers: int, explain: Explain
) -> Iterator[tuple[int, Detection | Gap]]:
    """For the pairs in which `writers` of the two write."""
    yield from races.gaps
    operands, pairs = races.operands, races.pairs
    writes = operands["write"].view(np.int8)
    if not len(pairs := pairs.where(writes[pairs["a"]] + writes[pairs["b"]] == writers)):
        return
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
    site_terms = list(identities)
    for witness, (first, second), nibbles in zip(witnesses.records(), rows, shared, strict=True):
        dump = dumps[first["dump_index"]]
        own = Side(first, sites[site_of[witness["a"]]]), Side(second, sites[site_of[witness["b"]]])
        sides = _name_alike(first, second, own[0].site, own[1].site)
        accesses = [
            access_evidence(dump, operands, row, site) for row, site in zip((first, second), sides, strict=True)
        ]
        writer = accesses[0] if first["write"] else accesses[1]
        overlap = _overlap(accesses[0], accesses[1], *nibbles)
        explanation = explain(dump, *own, witness["is_certain"])
        subject = _subject(accesses, is_one_buffer(first, second))
        is_exact = max(first["use"], second["use"]) == Use.PLAIN
        evidence = Evidence(
            problem=f"{subject} {explanation.relation}: {_overlap_text(overlap, witness['is_certain'], is_exact)}.",
            doubt=witness["doubt"],
            cause=explanation.cause,
            remedy=explanation.remedy,
            figure=Tasks(tasks=accesses, overlap=overlap),
            details={"at_fault": explanation.at_fault},
        )
        yield (
            first["dump_index"],
            Detection(
                is_doubtful=not witness["is_certain"],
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


def _identity(first: Site, second: Site, is_same: bool) -> tuple[str, ...]:
    """The same whichever of the two comes first. Of one buffer, the writer knows best which tensor it is."""
    subjects = {site.subject for site in (first, second) if site.code.endswith("W") or not is_same}
    return *sorted((first.code, second.code)), *sorted(subjects)


def _name_alike(first: Row, second: Row, first_site: Site, second_site: Site) -> tuple[Site, Site]:
    if (first["base"], first["end"]) != (second["base"], second["end"]):
        return first_site, second_site

    def filled(site: Site, other: Site) -> Site:
        return site if site.slot is not None else site._replace(slot=other.slot, tensor=site.tensor or other.tensor)

    return filled(first_site, second_site), filled(second_site, first_site)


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
    names = [tensor_of(access) for access in accesses]
    if not is_one_tensor:
        return f"A {first} of {names[0]} and a {second} of {'other ' * (names[1] == names[0] == 'scratch')}{names[1]}"
    return f"Two writes of {names[0]}" if first == second else f"A {first} and a {second} of {names[first == 'read']}"


def _overlap_text(overlap: Overlap, is_certain: bool, is_exact: bool) -> str:
    least, most = overlap["bytes_min"], overlap["bytes_max"]
    if not most:
        return "they lie in one buffer, in different layouts"
    shared = f"{most:,} bytes" if least == most else f"{least:,} to {most:,} bytes"
    if "offset" in overlap:
        shared = f"{box_text(overlap['offset'], overlap['shape'])} ({shared})"
    return f"both touch {'' if is_exact else 'some of '}{shared}" if is_certain else f"their boxes share {shared}"
