"""Questions that are put to a dump itself."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from auditor.core.inspector import Inspector
from auditor.core.kind import Kind, Trace
from auditor.core.order import Record
from auditor.core.slices import Slice
from auditor.errors import AuditorError, UnreadableError
from auditor.io.addresses import redact
from auditor.kinds.registry import KINDS, RULES, finder_for
from auditor.sources.items import Unreadable
from auditor.sources.single import traces_in
from auditor.triage.verdicts import exit_code


def explain_tasks(source: str, tasks: Sequence[int], seq: int | None, launch: int | None, indirect: bool) -> Record:
    """What one task waits for and what waits for it, or the path between two."""
    if len(tasks) not in (1, 2) or len(set(tasks)) < len(tasks):
        raise AuditorError("give one task, or two different ones")
    with _inspecting(source, seq, launch) as inspector:
        order = inspector.order(tasks) if all(0 <= task < 1 << 63 for task in tasks) else None
        if order is None:
            wanted = f"task {tasks[0]}" if len(tasks) == 1 else f"tasks {tasks[0]} and {tasks[1]} together"
            place = "".join(f" in {key} {at}" for key, at in (("sequence", seq), ("launch", launch)) if at is not None)
            raise AuditorError("; ".join([f"{inspector.trace.url}: has no {wanted}{place}", *inspector.gaps]))
        return _answer(inspector, order.around(tasks[0], indirect) if len(tasks) == 1 else order.between(*tasks))


def explain_slice(source: str, text: str, seq: int | None, launch: int | None, top: int | None) -> Record:
    """`top` bounds both lists. Reading goes on until both are full, so that a late conflict is not missed."""
    wanted, most = Slice.parse(text), top + 1 if top else sys.maxsize
    accesses: list[Record] = []
    conflicts: list[Record] = []
    with _inspecting(source, seq, launch) as inspector:
        for touches in inspector.touches(wanted):
            accesses += islice(touches.accesses, most - len(accesses))
            conflicts += islice(touches.conflicts, most - len(conflicts))
            if len(accesses) == len(conflicts) == most:
                break
        lists = {"accesses": accesses[:top], "conflicts": conflicts[:top]}
        cuts = {"truncated": len(accesses) == most, "conflicts_truncated": len(conflicts) == most}
        return _answer(inspector, {"slice": text} | lists | cuts)


def explain_kernel(source: str, seq: int | None, launch: int | None, top: int | None) -> Record:
    with _inspecting(source, seq, launch) as inspector:
        return _answer(inspector, {"outline": inspector.outline(top)})


@contextmanager
def _inspecting(source: str, seq: int | None, launch: int | None) -> Iterator[Inspector]:
    trace = _one_trace(source)
    try:
        yield KINDS[trace.kind].inspector(trace, seq, launch)
    except UnreadableError as error:
        raise AuditorError(f"{trace.url}: {error}") from error


def _answer(inspector: Inspector, answer: Record) -> Record:
    about = {"trace": inspector.trace.url, "kind": inspector.trace.kind}
    return (
        about
        | answer
        | {"gaps": inspector.gaps, "exit_code": exit_code(has_failed=False, is_unchecked=bool(inspector.gaps))}
    )


def _one_trace(source: str) -> Trace:
    """Any source that holds one trace, or a value of the `trace` column, which may lead into an archive."""
    outer, _, member = source.partition("!/")
    member = member.strip("/")
    found = list(traces_in(finder_for(RULES), outer, member))
    traces = [item for item in found if isinstance(item, Trace)]
    if member:
        inside = {trace: trace.url.partition("!/")[2] for trace in traces}
        exact = [trace for trace in traces if inside[trace] == member]
        traces = exact or [trace for trace in traces if inside[trace].startswith(f"{member}/")]
    # The program beside a dump is a trace too, but answers no questions.
    traces = [trace for trace in traces if type(KINDS[trace.kind]).inspector is not Kind.inspector] or traces
    if len(traces) > 1:
        raise AuditorError(f"{redact(source)}: holds {len(traces):,} traces; give one, such as {traces[0].url}")
    if not traces:
        why = "".join(f": {item.error}" for item in found if isinstance(item, Unreadable))
        raise AuditorError(f"no trace found in {redact(source)}{why}")
    return traces[0]
