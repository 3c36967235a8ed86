"""From which run on a label tells cases apart, and which of its values is plain. Each is decided once, and recorded."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import polars as pl

from auditor.triage.labels import from_json, label_names
from auditor.triage.policy import Policy, microseconds

_TRUNK = re.compile(r"(?:refs/)?(?:heads/|remotes/)?(?:origin/|upstream/)?(?:main|master|trunk)", re.IGNORECASE)
_HOUR = 3600 * 10**6
# Where no max_age says how long a value may be silent and still be in use.
_PAUSE, _PAUSE_OF_TRUNK = 36 * _HOUR, 7 * 24 * _HOUR


@dataclass(frozen=True)
class Split:
    """Labels that began to count together. Dumps that the store saw before the run `since` keep their cases.

    `favoured` has the values that the store went on with, empty for a label that it went without. `plain` has such a
    gap filled once a value fits it. In claiming an earlier case, the favoured have a `lead` in time over the others.
    """

    since: str
    favoured: Mapping[str, str]
    plain: Mapping[str, str]
    lead: int

    def values_in(self, labels: Mapping[str, str]) -> dict[str, str]:
        return {key: labels.get(key, "") for key in self.plain}


class _Scan(NamedTuple):
    run: str
    labels: dict[str, str]
    newest: int


def recorded_splits(records: Iterable[Mapping[str, Any]]) -> list[Split]:
    """Of scans that overlapped, the one that started first has decided."""
    splits: list[Split] = []
    for split in (Split(**one) for record in records for one in record["splits"]):
        if plain := {key: value for key, value in split.plain.items() if not any(key in one.plain for one in splits)}:
            splits.append(replace(split, plain=plain, favoured={key: split.favoured[key] for key in plain}))
    return splits


def splits_of(dumps: pl.DataFrame, known: Sequence[Split], run: str, policy: Policy) -> list[Split]:
    """A split outlasts its label's place in `case_labels`, so that one scan with other settings changes nothing."""
    if not policy.case_labels:
        return list(known)
    now = microseconds(policy.now)
    seen = dumps.group_by("first_run", "scan_labels").agg(pl.col("time").max()).drop_nulls()
    scans = [_Scan(first, from_json(text), min(time, now)) for first, text, time in sorted(seen.iter_rows())]
    splits = [_filled(split, [scan for scan in scans if scan.run >= split.since]) for split in known]
    keys = {key for scan in scans for key, value in scan.labels.items() if value and policy.tells_cases_apart(key)}
    # A log that was salvaged has the labels of the paths among those of the scans.
    keys.difference_update(label_names(policy.label_pattern) if policy.label_pattern else ())
    keys.difference_update(*(split.plain for split in known))
    return [*splits, _first_split(sorted(keys), scans, run, policy)] if keys else splits


def goes_without_saying(key: str, value: str) -> bool:
    """Whether dumps that lack the label may be taken to have this value. Of branches, only the trunk is likely."""
    return not (value and _is_branch(key)) or _is_trunk(key, value)


def _first_split(keys: Sequence[str], scans: Sequence[_Scan], run: str, policy: Policy) -> Split:
    """Of the values that the store has had and still uses, it favours the trunk, then no branch, then the first."""

    def values(scan: _Scan) -> tuple[tuple[str, str], ...]:
        return tuple((key, scan.labels.get(key, "")) for key in keys)

    def has_trunk(pairs: Iterable[tuple[str, str]]) -> bool:
        return any(_is_trunk(*pair) for pair in pairs)

    earlier = [scan for scan in scans if scan.run < run] or scans
    newest = {values(scan): scan.newest for scan in sorted(scans, key=lambda scan: scan.newest)}
    had = list(dict.fromkeys(map(values, earlier)))
    last = max(newest[one] for one in had)
    pause, lead = policy.max_age or _PAUSE, policy.max_age or _PAUSE_OF_TRUNK
    used = [one for one in had if last - newest[one] <= (lead if has_trunk(one) else pause)]
    favoured = dict(
        min(used, key=lambda one: (not has_trunk(one), not all(goes_without_saying(*pair) for pair in one)))
    )
    recent = [scan for scan in scans if scan.run >= run or values(scan) in used]
    return _filled(Split(run, favoured, favoured, lead), recent)


def _filled(split: Split, scans: Sequence[_Scan]) -> Split:
    def first_fitting(key: str) -> str:
        values = (scan.labels.get(key) for scan in scans)
        return next((value for value in values if value and goes_without_saying(key, value)), "")

    return replace(split, plain={key: value or first_fitting(key) for key, value in split.plain.items()})


def _is_branch(key: str) -> bool:
    return "branch" in key.lower()


def _is_trunk(key: str, value: str) -> bool:
    return _is_branch(key) and bool(_TRUNK.fullmatch(value))
