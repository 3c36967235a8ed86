"""Auditing a shard whose worker died or hung, in a child process that names each trace before it starts on it.

When the child dies or hangs in turn, that trace is to blame, and a new child goes on with the rest.
"""

import queue
from collections.abc import Collection, Iterator
from contextlib import closing
from typing import Any

from auditor.core.findings import Outcome
from auditor.errors import AuditorError, UnavailableError
from auditor.io.watchdog import beat, follow
from auditor.scanning.audit import Audited, audit_shard
from auditor.scanning.executors.child import Child, Parent
from auditor.scanning.shards import Shard

_START_SECONDS = 120


def audit_isolated(shard: Shard, rules: Collection[str], timeout: float) -> list[Audited]:
    results: list[Audited] = []
    while True:
        suspect = None
        for event, value in _run_child((shard, rules, {(result.url, result.kind) for result in results}), timeout):
            if event == "begin":
                suspect = value
            elif event == "result":
                results.append(value)
                suspect = None
            elif event == "done":
                return results
            elif event == "error":
                raise value
            elif event == "lost":
                if suspect is None:
                    raise AuditorError(f"a helper process failed outside any trace: auditing {value}")
                suspect.outcome = Outcome(failure=UnavailableError(f"auditing it {value}"))
                results.append(suspect)


def _run_child(request: object, timeout: float) -> Iterator[tuple[str, Any]]:
    with closing(Child(__name__)) as child:
        child.send(request)
        try:
            event = child.receive(_START_SECONDS)
            while event:
                beat()
                yield event
                event = child.receive(None if event == ("beat", True) else timeout)
            yield "lost", f"killed its worker (exit status {child.wait()}), which may have run out of memory"
        except queue.Empty:
            yield "lost", f"hung: it made no progress for {timeout:g} seconds"


def serve(parent: Parent) -> None:
    shard, rules, skip = parent.receive()
    follow(lambda is_waiting: parent.send("beat", is_waiting))
    try:
        for result in audit_shard(shard, rules, skip, announce=lambda trace: parent.send("begin", trace)):
            parent.send("result", result)
        parent.send("done")
    except AuditorError as error:
        parent.send("error", error)
