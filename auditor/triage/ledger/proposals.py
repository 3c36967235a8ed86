"""Noticing that tests do not repeat from build to build, and saying which label or pattern would join them."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from auditor.store.manifest import Proposal
from auditor.triage.identity import OUTPUT_FOLDER, from_json, locate, stream_of
from auditor.triage.ledger.builds import IS_DUMP, is_later, newest
from auditor.triage.ledger.log import Log
from auditor.triage.policy import Policy

_NEW_SAMPLE, _OLD_SAMPLE, _DEEPEST = 50, 1000, 8
_HASH = r"[0-9a-f]{6,40}"
_REST = r"(.+?)(?:/output_\d[^/]*(?:/(.+))?)?$"


class _Dump(NamedTuple):
    trace: str
    name: str
    recorded_case: str | None
    labels: str
    ignores_source: bool
    stream: str
    case: str


class _Change(NamedTuple):
    """One setting with its new value."""

    setting: str
    value: str


def proposal(log: Log, policy: Policy) -> Proposal | None:
    """None unless most tests of the newest build are new, and one change would make them those of an earlier one."""
    dumps = log.dumps.filter(IS_DUMP).select("row", "test", "at", "margin", "time")
    dumps = dumps.with_columns(newest("last_")).with_columns(is_old=is_later("last_", ""))
    if not dumps["is_old"].any():
        return None
    tests = dumps.group_by("test").agg(
        pl.col("row", "time").max(), was=pl.col("is_old").any(), stays=~pl.col("is_old").all()
    )
    once = tests.filter(pl.col("was") != pl.col("stays")).sort("time", "row", descending=True)
    if len(once.filter("stays")) <= len(tests.filter("was", "stays")) or not once["was"].any():
        return None
    new, old = (
        _sample(log, once.filter(stays=stays).head(most)) for stays, most in ((True, _NEW_SAMPLE), (False, _OLD_SAMPLE))
    )
    for change in _changes(new, old, policy):
        tests_now = {_test_under(change, dump, policy): dump for dump in new}
        earlier = {_test_under(change, dump, policy): dump for dump in reversed(old)}
        joined = [test for test in tests_now if test in earlier]
        if len(tests_now) == len(new) and 2 * len(joined) > len(new):
            pair = earlier[joined[0]], tests_now[joined[0]]
            examples = [
                f"{dump.case} of {dump.stream}" if pair[0].stream != pair[1].stream else dump.case for dump in pair
            ]
            return {"examples": examples, "setting": change.setting, "value": change.value}
    return None


def _sample(log: Log, tests: pl.DataFrame) -> list[_Dump]:
    rows = log.dumps.filter(pl.col("row").is_in(tests["row"].implode())).select("row", "time", *_Dump._fields[3:6])
    rows = log.with_text(rows, "trace", "name", "recorded_case", "case").sort("time", descending=True)
    return [_Dump(*row) for row in rows.select(_Dump._fields).iter_rows()]


def _changes(new: list[_Dump], old: list[_Dump], policy: Policy) -> Iterator[_Change]:
    """Those worth a try, the narrowest first: a label as a note, a commit or a run in the path, a folder left out."""
    keys = Counter(key for dump in (*new, *old) for key in from_json(dump.labels))
    yield from (_Change("note_labels", key) for key, _ in keys.most_common(_DEEPEST))
    folders, depth = new[0].trace.split("/"), new[0].name.count("/")
    inner = min(_DEEPEST, depth)
    if not policy.naming["label_pattern"]:
        for at, folder in enumerate(folders):
            if (
                found := re.search(rf"(?<![^-_.@=]){_HASH}(?![^-_.!])", folder)
                if not OUTPUT_FOLDER.match(folder)
                else None
            ):
                start = rf"^(?:[^/]*/){{{at}}}{re.escape(folder[: found.start()])}"
                yield _Change("label_pattern", rf"{start}(?P<commit>{_HASH})")
    for at in range(inner):
        before = "/".join(["[^/]+"] * at)
        yield _Change("case_pattern", f"^({before})/[^/]+/{_REST}" if at else f"^[^/]+/{_REST}")
    if not policy.naming["label_pattern"]:
        for at in reversed(range(1, len(folders) - 1)):
            yield _Change("label_pattern", rf"^(?:[^/]*/){{{at}}}(?P<run>[^/]+)")
    yield _Change("label", "stream=NAME")


def _test_under(change: _Change, dump: _Dump, policy: Policy) -> tuple[str, str]:
    case_pattern = change.value if change.setting == "case_pattern" else policy.naming["case_pattern"]
    label_pattern = change.value if change.setting == "label_pattern" else policy.naming["label_pattern"]
    place = locate(dump.trace, dump.name, dump.recorded_case, case_pattern, label_pattern)
    labels = from_json(dump.labels)
    if change.setting == "note_labels":
        labels.pop(change.value, None)
    stream = stream_of(labels, policy.case_labels, policy.note_labels)
    # A pattern that leaves nothing of a test's own name would join any two.
    case = dump.trace if OUTPUT_FOLDER.match(place.case) or (place.case == "." and dump.case != ".") else place.case
    return (stream, case) if stream or dump.ignores_source or change.setting == "label" else (place.origin, case)
