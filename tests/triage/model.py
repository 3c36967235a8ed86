"""The contract on faults over time, told night by night in plain Python."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Dump:
    """A night's dumps are minutes apart, and nights a day."""

    case: str
    night: int
    minute: int
    shapes: str
    shows: frozenset
    is_damaged: bool


@dataclass
class Fault:
    first: Dump
    opened: Dump
    fixed: Dump | None = None
    reopened: int = 0
    seen: int = 0
    checked: int = 0
    # For each argument shapes, the last dump of the night that showed it, until a clean one answers that.
    standing: dict = field(default_factory=dict)


class Model:
    """`scans` has each dump that a finished scan has seen, with the number of the first such scan."""

    def __init__(self):
        self.scans = {}

    def see(self, dumps, scan):
        for dump in dumps:
            self.scans[dump] = min(scan, self.scans.get(dump, scan))

    def faults(self):
        """By case and fingerprint."""
        keys = {(dump.case, fingerprint) for dump in self.scans for fingerprint in dump.shows}
        return {key: self._life(*key) for key in keys}

    def is_new(self, fault):
        return not fault.fixed and fault.opened.night == self._dumps(fault.opened.case)[-1].night

    def exit_code(self, gate):
        if any(self.is_new(fault) if gate == "new" else not fault.fixed for fault in self.faults().values()):
            return 1
        return 3 * any(dump.is_damaged and dump.night == self._dumps(dump.case)[-1].night for dump in self.scans)

    def _dumps(self, case):
        return sorted((dump for dump in self.scans if dump.case == case), key=lambda dump: (dump.night, dump.minute))

    def _life(self, case, fingerprint):
        fault = last = None
        for dump in self._dumps(case):
            if fingerprint in dump.shows:
                fault, last = fault or Fault(dump, dump), dump
                if fault.fixed:
                    fault.opened, fault.fixed, fault.reopened = dump, None, fault.reopened + 1
                fault.standing[dump.shapes] = dump
                fault.seen += 1
            elif fault and not dump.is_damaged and not self._is_in_doubt(dump, last, fingerprint):
                fault.standing = {
                    shapes: shown
                    for shapes, shown in fault.standing.items()
                    if shown.night == dump.night
                    and not (shapes == dump.shapes and self.scans[shown] < self.scans[dump])
                }
                fault.fixed = fault.fixed or (None if fault.standing else dump)
            if fault and not dump.is_damaged:
                fault.checked += 1
        return fault

    def _is_in_doubt(self, clean, last, fingerprint):
        """Its night has a damaged or a later faulty dump that was known by then, unless it is a damaged one's retry."""
        for other in self._dumps(clean.case):
            if other.night == clean.night and self.scans[other] <= self.scans[clean]:
                is_before = other.minute < clean.minute
                is_retried = is_before and self.scans[other] < self.scans[clean] and clean.shapes == last.shapes
                if (other.is_damaged and not is_retried) or (fingerprint in other.shows and not is_before):
                    return True
        return False
