"""What the settings of one run say about faults over time."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from auditor.triage.suppressions import Suppression

NIGHT = "6h"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def seconds_in(age: str) -> float | None:
    """None for anything but a length of time such as 36h."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", age.strip().lower())
    return float(match[1]) * _SECONDS[match[2]] if match else None


def microseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6)


@dataclass(frozen=True)
class Policy:
    """`night` and `max_age` are in microseconds, like all times inside the ledger."""

    now: datetime
    night: int
    max_age: int | None
    case_pattern: str | None
    case_labels: tuple[str, ...]
    label_pattern: str | None
    suppressions: tuple[Suppression, ...]

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> "Policy":
        """A run of format 1 lacks the newer settings. A check has no nights to miss."""
        settings = manifest["settings"]
        night, max_age = (seconds_in(age) or 0 for age in (settings.get("night", NIGHT), settings.get("max_age") or ""))
        return cls(
            now=datetime.fromisoformat(manifest["started"]),
            night=round(night * 1e6),
            max_age=round(max_age * 1e6) if max_age and "run" in manifest else None,
            case_pattern=settings.get("case_pattern"),
            case_labels=tuple(settings.get("case_labels", ())),
            label_pattern=settings.get("label_pattern"),
            suppressions=msgspec.convert(settings.get("suppress", ()), tuple[Suppression, ...]),
        )

    def tells_cases_apart(self, label: str) -> bool:
        return any(fnmatchcase(label.lower(), one.lower()) for one in self.case_labels)
