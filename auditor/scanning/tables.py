"""From outcomes to the rows of the store."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import polars as pl

from auditor.core import record_kind
from auditor.core.findings import SEVERITIES, Finding, Outcome, Skip
from auditor.core.records import DumpRecord, RunRecord
from auditor.core.wording import few
from auditor.errors import UnreadableError
from auditor.kinds.registry import lasting_name_of
from auditor.scanning.audit import Audited
from auditor.scanning.shards import Shard
from auditor.settings import Settings
from auditor.store.parts import Rows
from auditor.store.schema import INPUTS, RECORDED, TRACES, VIOLATIONS
from auditor.triage.identity import as_json, locate
from auditor.triage.verdicts import verdict

_REASONS_SHOWN = 6
# So many traces and findings are turned into rows at a time, which bounds a worker's memory.
_AT_A_TIME = 2500


class Tabulator:
    """The rows of some entries of a shard. Once `rows` has ended, the attributes count the traces and the unclean."""

    def __init__(self, shard: Shard, entries: set[int], settings: Settings) -> None:
        self._shard, self._entries, self._settings = shard, entries, settings
        self._inputs: list[pl.DataFrame] = []
        self._seen, self._spoiled = set[int](), set[str]()
        self.traces = self.failed = 0

    @property
    def sources(self) -> set[int]:
        return {self._shard.entries[index].source for index in self._seen}

    def rows(self, results: Iterable[Audited]) -> Iterator[Rows]:
        """Frames that are each in order. `inputs` come last, since any member of an archive can spoil its stamp."""
        some, weight = [], 0
        for result in results:
            some.append(result)
            weight += 1 + len(result.outcome.findings)
            if weight >= _AT_A_TIME:
                yield from self._tabulate(some)
                some, weight = [], 0
        yield from self._tabulate(some)
        for inputs in self._inputs:
            if self._spoiled:
                inputs = inputs.with_columns(stamp=pl.when(~pl.col("stamp").is_in(self._spoiled)).then("stamp"))
            yield "inputs", inputs
        stamps = (self._shard.entries[index].stamp for index in self._entries - self._seen)
        if empty := [{"stamp": stamp} for stamp in stamps if stamp]:
            yield "inputs", pl.DataFrame(empty, INPUTS)

    def _spoil(self, result: Audited) -> None:
        """Keep an entry's rows from reuse. An archive that failed as a whole may have lost traces of any slice."""
        own = self._shard.entries[result.entry]
        for entry in self._shard.entries if own.slice is not None and own.item.url == result.url else [own]:
            self._spoiled.update([entry.stamp] if entry.stamp else [])
            entry.stamp = None

    def _tabulate(self, results: list[Audited]) -> Iterator[Rows]:
        traces, violations, inputs = (list[tuple[Any, ...]]() for _ in range(3))
        runs: list[dict[str, Any]] = []
        patterns = self._settings.case_pattern, self._settings.label_pattern
        for result in results:
            _take_in_record(result)
        for url, kind, at in sorted((storable(one.url), one.kind or "", at) for at, one in enumerate(results)):
            result = results[at]
            outcome, name, record = result.outcome, storable(result.name), result.record
            self._seen.add(result.entry)
            if not result.is_certain:
                self._spoil(result)
            stamp, recorded = self._shard.entries[result.entry].stamp, _recorded(record)
            place = locate(url, name, recorded[0], *patterns, lasting_name_of(kind))
            if isinstance(record, RunRecord):
                folder = locate(url, url, None, None, self._settings.label_pattern).case
                runs.append(
                    {"stamp": stamp, "origin": folder, "path_labels": place.path_labels}
                    | dict(zip(RECORDED, recorded, strict=True))
                    | {"run_record": msgspec.json.encode(record.tests).decode()}
                )
                if not record.gaps:
                    continue
            identity = url, name, place.case, outcome.kernel, result.kind
            severities = [finding.severity for finding in outcome.findings]
            state = "unreadable" if outcome.failure else None, _reason(outcome), "\n".join(outcome.rules_run)
            counts = severities.count("error"), severities.count("warning"), outcome.tasks, outcome.sequences
            traces.append((*identity, *state, *counts, result.size, result.seconds))
            for finding in sorted(outcome.findings, key=_order):
                violations.append((*identity, *_violation(finding, outcome.kernel)))
            checked = _skipped(*outcome.skipped.items()), outcome.shapes, outcome.stopped_by
            inputs.append((url, result.kind, result.modified, stamp, *checked, *place[1:], *recorded, None))
        if runs:
            self._inputs.append(pl.DataFrame(runs, INPUTS))
        if not traces:
            return
        # polars builds a list from Python's ten times as slowly as it splits a text.
        rules = pl.col("rules_run").str.split("\n").list.filter(pl.element() != "")
        judged = _frame(traces, pl.Schema(TRACES | {"rules_run": pl.String()})).with_columns(
            rules, verdict=verdict(pl.col("verdict").is_not_null())
        )
        self.traces += len(judged)
        self.failed += int((judged["verdict"] != "clean").sum())
        self._inputs.append(_frame(inputs, INPUTS))
        yield "traces", judged
        if violations:
            yield "violations", _frame(violations, VIOLATIONS)


def _take_in_record(result: Audited) -> None:
    """A damaged record is a gap, and so are a run's own. A run's row has no kind, like a folder that cannot be read."""
    outcome, record = result.outcome, result.record
    if isinstance(record, UnreadableError):
        outcome.gaps, outcome.stopped_by = [str(record), *outcome.gaps], None
    elif isinstance(record, RunRecord):
        outcome.gaps = record.gaps
    if result.kind == record_kind.KIND.name:
        result.kind = None


def _recorded(record: object) -> tuple[Any, ...]:
    """The columns `RECORDED`."""
    if isinstance(record, DumpRecord):
        run, test = record.run, record.test
        return test.case, as_json(run.labels), run.id, test.outcome, test.dumps, record.time, run.commit_time
    if isinstance(record, RunRecord):
        run = record.run
        return None, as_json(run.labels), run.id, None, None, record.finished or run.started, run.commit_time
    return (None,) * len(RECORDED)


def _reason(outcome: Outcome) -> str | None:
    """What went unchecked, even where an error decides the verdict."""
    reasons = [str(outcome.failure)] if outcome.failure else outcome.gaps
    if not reasons and not outcome.rules_run:
        reasons = ["none of the enabled rules applies to it"]
    return storable(few(reasons, _REASONS_SHOWN, "; ", last="; and ")) or None


@lru_cache(maxsize=256)  # most traces skip the same rules
def _skipped(*skips: tuple[str, Skip]) -> str | None:
    return json.dumps({rule: skip._asdict() for rule, skip in skips}) if skips else None


def _order(finding: Finding) -> tuple[Any, ...]:
    place = finding.launch or 0, finding.seq or 0, finding.tasks
    return SEVERITIES.index(finding.severity), finding.rule, *place, finding.message


def _violation(finding: Finding, kernel: str | None) -> tuple[Any, ...]:
    return (
        *(finding.rule, finding.severity, finding.message, finding.fingerprint(kernel), finding.occurrences),
        *(finding.launch, finding.seq, finding.tasks, finding.slot, finding.cells),
        *(
            finding.tensor,
            finding.function,
            finding.source,
            None,
            msgspec.json.encode(finding.evidence.document()).decode(),
        ),
    )


def _frame(rows: Sequence[tuple[Any, ...]], schema: pl.Schema) -> pl.DataFrame:
    return pl.DataFrame(rows, schema, orient="row")


def storable(text: str) -> str:
    """A file name that is not UTF-8 reaches Python with surrogates, which Parquet cannot hold."""
    return text.encode(errors="backslashreplace").decode()
