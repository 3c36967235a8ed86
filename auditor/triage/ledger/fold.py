"""The fold that opens and closes faults. It goes through the builds that show them, in order."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from auditor.triage.ledger.renames import forerunners


class Sighting(msgspec.Struct, gc=False):
    """One dump shows one fingerprint. Runs are numbers, in their order, and a lower `severity` is worse.

    `same`, `alike` and `passed` are keys of `Checks`: dumps of its kernel and shapes, of its kernel, and of whole runs
    of its test that passed. `entry` is the suppression that fits it, and `expired` one that did.

    One that `continues` has no check between it and the one before, and its `weight` counts those left out between.
    """

    group: int
    index: int
    row: int
    at: int
    margin: int
    fingerprint: str
    severity: int
    is_finished: bool
    continues: bool
    weight: int
    same: int
    alike: int
    passed: int
    first_run: int
    found_in: int
    withdrawn_in: int | None
    fixed_by: int | None
    entry: int | None
    expired: int | None
    kernel: str | None
    tensor: str | None
    slot: int | None
    source: str | None


class Check(NamedTuple):
    """A dump that finished a rule."""

    at: int
    margin: int
    row: int


class Checks(msgspec.Struct):
    """All checks as columns, in order within the range of each key. `stated` has those that `fixed_by` names."""

    ranges: dict[int, tuple[int, int]]
    ats: list[int]
    margins: list[int]
    rows: list[int]
    stated: dict[int, Check]

    def after(self, key: int, sighting: Sighting) -> Check | None:
        """The first of a later build."""
        start, stop = self.ranges.get(key, (0, 0))
        at = bisect_left(self.ats, sighting.at + sighting.margin, start, stop)
        while at < stop and self.ats[at] - sighting.at < self.margins[at]:
            at += 1
        return Check(self.ats[at], self.margins[at], self.rows[at]) if at < stop else None

    def before(self, sighting: Sighting) -> int | None:
        """The row of the last one of an earlier build."""
        start, stop = self.ranges.get(sighting.alike, (0, 0))
        at = bisect_left(self.ats, sighting.at - sighting.margin + 1, start, stop) - 1
        while at >= start and sighting.at - self.ats[at] < self.margins[at]:
            at -= 1
        return self.rows[at] if at >= start else None

    def count_from(self, key: int, at: int) -> int:
        start, stop = self.ranges.get(key, (0, 0))
        return stop - bisect_left(self.ats, at, start, stop)


class Spell(msgspec.Struct, gc=False):
    """A time in which a fault stood, as rows of dumps: the last clean one before it, its first, and its fix."""

    passed: int | None
    opened: int
    fixed: int | None = None


class Fault(msgspec.Struct):
    """`last` has the sightings of the last build that showed it, and `told` the one that describes it.

    `landmarks` are the rows without which its life could not be told again.
    """

    first: Sighting
    told: Sighting
    last: list[Sighting]
    spells: list[Spell]
    fingerprints: dict[str, None]
    found_in: int
    entry: int | None = None
    expired: int | None = None
    seen: int = 0
    unfinished: int = 0
    landmarks: list[int | None] = []

    @property
    def is_withdrawn(self) -> bool:
        return self.last[0].withdrawn_in is not None

    @property
    def accepted_by(self) -> int | None:
        """Its own suppression, or else the `entry` that it has inherited."""
        return self.entry if self.last[0].entry is None else self.last[0].entry

    @property
    def expired_by(self) -> int | None:
        return self.expired if self.last[0].expired is None else self.last[0].expired


Build = dict[str, list[Sighting]]  # by fingerprint


def is_later(one: Sighting | Check, other: Sighting | Check) -> bool:
    return one.at - other.at >= max(one.margin, other.margin)


def follow(sightings: Iterable[Sighting], checks: Checks) -> Iterable[Fault]:
    """The faults of one group, which is one rule in one test and one set of loops. The sightings are in order."""
    faults: dict[str, Fault] = {}
    replaced: set[str] = set()
    previous: Build = {}
    last_on_tensor: dict[str | None, Build] = {}
    for build in _builds(sightings):
        # A dump that was audited again has what each audit showed, and each may take the place of the one before.
        arrivals: dict[float, Build] = defaultdict(dict)
        for name, own in build.items():
            if name in faults:
                _show_again(faults[name], own, checks)
            elif own[0].withdrawn_in is None or name not in replaced:
                arrivals[math.inf if own[0].withdrawn_in is None else own[0].withdrawn_in][name] = own
        for _, news in sorted(arrivals.items()):
            olds = {}
            if faults:
                tensors = {own[0].tensor for own in news.values()}
                recent = previous, build, *(last_on_tensor.get(tensor, {}) for tensor in tensors)
                olds = _replaced(news, {name: faults[name] for name in chain(*recent) if name in faults}, build, checks)
            successors = Counter(chain(*olds.values())) if olds else {}
            for name, own in news.items():
                if name in olds:
                    faults[name] = _inherit([faults[old] for old in olds[name]], own, successors, checks)
                else:
                    faults[name] = _opened(own, checks)
            for name in successors:
                replaced.add(name)
                del faults[name]
        previous = build
        for own in build.values():
            last_on_tensor[own[0].tensor] = build
    for fault in faults.values():
        _close(fault, _proof(fault, None, checks), checks)
    return faults.values()


def _builds(sightings: Iterable[Sighting]) -> Iterator[Build]:
    """The sightings of each build by fingerprint. A withdrawn one is left out where another of that build stands."""
    build: Build = {}
    start = None
    for sighting in sightings:
        if start is None or is_later(sighting, start):
            if build:
                yield build
            build, start = defaultdict(list), sighting
        own = build[sighting.fingerprint]
        if own and own[0].withdrawn_in is not None and sighting.withdrawn_in is None:
            own.clear()
        if not own or sighting.withdrawn_in is None or own[0].withdrawn_in is not None:
            own.append(sighting)
    yield build


def _replaced(news: Build, recent: dict[str, Fault], build: Build, checks: Checks) -> dict[str, list[str]]:
    """For each new fingerprint, those of the `recent` faults that it takes the place of."""
    firsts = [own[0] for own in news.values()]
    start = min(firsts, key=lambda sighting: sighting.at)
    gone = [build[name][0] for name in recent if name in build and build[name][0].withdrawn_in is not None]
    absent = (fault for name, fault in recent.items() if name not in build)
    gone += (fault.last[-1] for fault in absent if not fault.is_withdrawn and not _proof(fault, start, checks))
    # A kernel that arrives as another ends may be that one under a new name, as after our own upgrade.
    arrived = {one.kernel for one in firsts if checks.before(one) is None} - {one.kernel for one in gone}
    ended = {one.kernel for one in gone if not checks.after(one.alike, one)} - {one.kernel for one in firsts}
    return forerunners(
        [replace(one, kernel=None) if one.kernel in arrived else one for one in firsts],
        [replace(one, kernel=None) if one.kernel in ended else one for one in gone],
    )


def _opened(own: list[Sighting], checks: Checks) -> Fault:
    first = own[0]
    spell = Spell(checks.before(first), first.row)
    fault = Fault(first, first, own, [spell], {first.fingerprint: None}, first.found_in)
    _note(fault, own)
    return fault


def _show_again(fault: Fault, own: list[Sighting], checks: Checks, is_renamed: bool = False) -> None:
    first, was_withdrawn = own[0], fault.is_withdrawn
    proof, stands = None if first.continues else _proof(fault, first, checks), first.withdrawn_in is None
    if not (stands or was_withdrawn or is_renamed):
        # What is withdrawn here reopens nothing, and says nothing of other shapes.
        if proof or not {one.same for one in fault.last} <= {one.same for one in own}:
            return
    elif proof or (was_withdrawn and stands and not is_renamed):
        _close(fault, proof, checks)
        if was_withdrawn:  # then it never stood
            fault.spells.pop()
        fault.spells.append(Spell(checks.before(first), first.row))
        fault.told, fault.found_in = first, first.found_in
    _note(fault, own)


def _inherit(olds: Sequence[Fault], own: list[Sighting], successors: Mapping[str, int], checks: Checks) -> Fault:
    """The oldest goes on under the new fingerprint. It stays suppressed only if all of them are."""
    oldest, first = min(olds, key=lambda old: (old.first.at, old.first.index)), own[0]
    fault = oldest
    if successors[oldest.last[0].fingerprint] > 1:
        spells = [replace(spell) for spell in oldest.spells]
        fault = replace(oldest, spells=spells, fingerprints=dict(oldest.fingerprints), landmarks=[*oldest.landmarks])
    entries, expired = [old.accepted_by for old in olds], [old.expired_by for old in olds if old.expired_by is not None]
    for old in olds:
        fault.landmarks += [
            first.row,
            *(sighting.row for sighting in old.last),
            *(() if old is oldest else old.landmarks),
        ]
        fault.fingerprints |= old.fingerprints if old is not oldest else {}
    fault.fingerprints[first.fingerprint] = None
    fault.entry, fault.expired = None if None in entries else entries[0], min(expired, default=None)
    # A warning that turns out to be an error is news.
    fault.found_in = first.found_in if first.severity < fault.told.severity else min(old.found_in for old in olds)
    if fault.is_withdrawn or first.severity <= fault.told.severity:
        fault.told = first
    _show_again(fault, own, checks, is_renamed=True)
    return fault


def _note(fault: Fault, own: list[Sighting]) -> None:
    """A dump that did not finish the rule, as one without program.json, makes no proved error a mere warning."""
    if own[0].same != fault.last[0].same or len(own) > 1 or len(fault.last) > 1:
        shapes = {sighting.same for sighting in fault.last}
        fault.landmarks += (sighting.row for sighting in own if sighting.same not in shapes)
    fault.last = own
    for sighting in own:
        if sighting.is_finished or sighting.fingerprint == fault.told.fingerprint:
            fault.told = sighting
        if sighting.withdrawn_in is None:
            fault.seen += sighting.weight
            fault.unfinished += not sighting.is_finished
            fault.found_in = min(fault.found_in, sighting.found_in)


def _proof(fault: Fault, again: Sighting | None, checks: Checks) -> Check | None:
    """The dump that fixed it, in a build between its last sighting and the one that shows it `again`.

    Each kernel and shape that showed it must be checked, unless a whole run of the test has passed.
    """
    last = fault.last[-1]
    proof = checks.after(last.same, last)
    for key in {sighting.same for sighting in fault.last} - {last.same} if len(fault.last) > 1 else ():
        other = checks.after(key, last)
        proof = proof and other and max(proof, other)
    stated = None if last.fixed_by is None else checks.stated[last.fixed_by]
    for other in (checks.after(last.passed, last) if last.passed in checks.ranges else None, stated):
        proof = min(proof or other, other) if other else proof
    return proof if proof and not fault.is_withdrawn and (again is None or is_later(again, proof)) else None


def _close(fault: Fault, proof: Check | None, checks: Checks) -> None:
    spell = fault.spells[-1]
    spell.fixed = proof.row if proof else None
    fault.landmarks += spell.passed, spell.opened, spell.fixed, fault.told.row, *[one.row for one in fault.last]
    if len(fault.last) > 1:  # each shape has a check of its own
        fault.landmarks += (check.row for one in fault.last if (check := checks.after(one.same, fault.last[-1])))
