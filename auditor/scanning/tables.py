"""From outcomes to the rows of the store."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import polars as pl

from auditor.core.findings import SEVERITIES, Finding, Outcome, Skip
from auditor.core.wording import few
from auditor.kinds.registry import lasting_name_of
from auditor.scanning.audit import Audited
from auditor.scanning.shards import Shard
from auditor.store.parts import Rows
from auditor.store.schema import INPUTS, TRACES, VIOLATIONS
from auditor.triage.cases import case_of
from auditor.triage.verdicts import verdict

_REASONS_SHOWN = 6
# So many traces and findings are turned into rows at a time, which bounds a worker's memory.
_AT_A_TIME = 2500


class Tabulator:
    """The rows of some entries of a shard. Once `rows` has ended, the attributes count the traces and the unclean."""

    def __init__(self, shard: Shard, entries: set[int], case_pattern: str | None) -> None:
        self._shard, self._entries, self._case_pattern = shard, entries, case_pattern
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
        for url, kind, at in sorted((storable(one.url), one.kind or "", at) for at, one in enumerate(results)):
            result = results[at]
            outcome, name = result.outcome, storable(result.name)
            self._seen.add(result.entry)
            if not result.is_certain:
                self._spoil(result)
            case = case_of(name, self._case_pattern, lasting_name_of(kind))
            identity = url, name, case, outcome.kernel, result.kind
            severities = [finding.severity for finding in outcome.findings]
            state = "unreadable" if outcome.failure else None, _reason(outcome), "\n".join(outcome.rules_run)
            counts = severities.count("error"), severities.count("warning"), outcome.tasks, outcome.sequences
            traces.append((*identity, *state, *counts, result.size, result.seconds))
            for finding in sorted(outcome.findings, key=_order):
                violations.append((*identity, *_violation(finding, outcome.kernel)))
            stamp, skipped = self._shard.entries[result.entry].stamp, _skipped(*outcome.skipped.items())
            inputs.append((url, result.kind, result.modified, stamp, skipped, outcome.shapes))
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
