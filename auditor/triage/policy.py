"""What the settings of one run say about faults over time."""

import re
from dataclasses import dataclass
from datetime import datetime

import msgspec

from auditor.store.manifest import Manifest, Naming
from auditor.triage.identity import IDENTITY_VERSION
from auditor.triage.suppressions import Suppression

NIGHT = "6h"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def seconds_in(age: str) -> float | None:
    """None for anything but a length of time such as 36h."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", age.strip().lower())
    return float(match[1]) * _SECONDS[match[2]] if match else None


def microseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6)


def naming_of(manifest: Manifest) -> Naming:
    """How the cases of the run's own rows were made."""
    settings = manifest["settings"]
    return Naming(
        version=manifest["case_version"], case_pattern=settings["case_pattern"], label_pattern=settings["label_pattern"]
    )


@dataclass(frozen=True)
class Policy:
    """`night` and `max_age` are in microseconds, like all times inside the ledger."""

    now: datetime
    night: int
    max_age: int | None
    naming: Naming
    case_labels: list[str] | None
    note_labels: list[str]
    suppressions: tuple[Suppression, ...]

    @classmethod
    def of(cls, manifest: Manifest) -> "Policy":
        """A check has no nights to miss."""
        settings = manifest["settings"]
        night, max_age = (seconds_in(age or "") or 0 for age in (settings["night"], settings["max_age"]))
        return cls(
            now=datetime.fromisoformat(manifest["started"]),
            night=round(night * 1e6),
            max_age=round(max_age * 1e6) if max_age and "run" in manifest else None,
            naming=naming_of(manifest) | {"version": IDENTITY_VERSION},
            case_labels=settings["case_labels"],
            note_labels=settings["note_labels"],
            suppressions=msgspec.convert(settings["suppress"], tuple[Suppression, ...]),
        )
