"""The contract on faults over time, told build by build in plain Python."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Dump:
    """A night's dumps are minutes apart, and nights a day. `shows` has pairs of a tensor and its race's fingerprint."""

    source: str
    branch: str | None
    case: str
    commit: int | None  # a commit's number is also its time
    night: int
    minute: int
    shapes: str
    shows: frozenset
    is_damaged: bool

    @property
    def stream(self):
        return f"branch={self.branch}" if self.branch else self.source

    @property
    def build(self):
        return self.night if self.commit is None else self.commit


@dataclass
class Fault:
    """`spell` has the dumps that have shown it since it last opened, and `unanswered` the shapes left to check."""

    first: Dump
    spell: list = field(default_factory=list)
    unanswered: set = field(default_factory=set)
    fixed_in: int | None = None
    reopened: int = 0
    seen: int = 0


class Model:
    """`scans` has each dump that a finished scan has seen, with the number of the first such scan."""

    def __init__(self):
        self.scans = {}

    def see(self, dumps, scan):
        for dump in dumps:
            self.scans[dump] = min(scan, self.scans.get(dump, scan))

    def faults(self):
        """By stream, case and fingerprint."""
        found = {}
        for stream, case in {(dump.stream, dump.case) for dump in self.scans}:
            own = [dump for dump in self.scans if (dump.stream, dump.case) == (stream, case)]
            for tensor in {tensor for dump in own for tensor, _ in dump.shows}:
                found |= {(stream, case, name): fault for name, fault in _lives(own, tensor).items()}
        return found

    def is_new(self, fault):
        found = min(self.scans[dump] for dump in fault.spell)
        stream = [dump for dump in self.scans if dump.stream == fault.first.stream]
        known = max(dump.build for dump in stream if self.scans[dump] <= found)
        return fault.fixed_in is None and known == max(dump.build for dump in stream)

    def exit_code(self, gate):
        if any(self.is_new(one) if gate == "new" else one.fixed_in is None for one in self.faults().values()):
            return 1
        return 3 * any(dump.is_damaged and self._stands(dump) for dump in self.scans)

    def _stands(self, damaged):
        own = [dump for dump in self.scans if (dump.stream, dump.case) == (damaged.stream, damaged.case)]
        is_filled = damaged.commit is not None and any(one.build == damaged.build and not one.is_damaged for one in own)
        return damaged.build == max(dump.build for dump in own) and not is_filled


def _lives(dumps, tensor):
    """The faults on one tensor of one test, by their last fingerprints. A build gives the tensor one fingerprint."""
    faults, last = {}, None
    for build in sorted({dump.build for dump in dumps}):
        own = sorted((dump for dump in dumps if dump.build == build), key=lambda dump: (dump.night, dump.minute))
        shown = [dump for dump in own if tensor in dict(dump.shows)]
        name = dict(shown[0].shows)[tensor] if shown else None
        if shown and name not in faults:
            is_renamed = last in faults and faults[last].fixed_in is None
            faults[name] = faults.pop(last) if is_renamed else Fault(shown[0])
        for other, fault in faults.items():
            if other != name and fault.fixed_in is None:
                fault.unanswered -= {dump.shapes for dump in own if not dump.is_damaged}
                fault.fixed_in = None if fault.unanswered else build
        if shown:
            fault, last = faults[name], name
            if fault.fixed_in is not None:
                fault.spell, fault.fixed_in, fault.reopened = [], None, fault.reopened + 1
            fault.spell += shown
            fault.unanswered, fault.seen = {dump.shapes for dump in shown}, fault.seen + len(shown)
    return faults
