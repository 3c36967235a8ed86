"""Auditing a shard whose worker died or hung, in a child process that names each trace before it starts on it.

When the child dies or hangs in turn, that trace is to blame, and a new child goes on with the rest.
"""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Collection, Iterator
from typing import IO, Any

from auditor.core.findings import Outcome
from auditor.errors import AuditorError, UnavailableError
from auditor.io.watchdog import beat, follow
from auditor.scanning.audit import Audited, audit_shard
from auditor.scanning.shards import Shard

_START_SECONDS = 120
_CHILD = f"import sys, pickle; sys.path[:] = pickle.load(sys.stdin.buffer); import {__name__} as m; m.serve()"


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
    events: queue.Queue[tuple[str, Any] | None] = queue.Queue()
    with subprocess.Popen([sys.executable, "-P", "-c", _CHILD], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdin and child.stdout
        threading.Thread(target=_listen, args=(child.stdout, events), daemon=True).start()
        try:
            child.stdin.write(pickle.dumps(sys.path) + pickle.dumps(request))
            child.stdin.flush()
            event = events.get(timeout=_START_SECONDS)
            while event:
                beat()
                yield event
                event = events.get(timeout=None if event == ("beat", True) else timeout)
            yield "lost", f"killed its worker (exit status {child.wait()}), which may have run out of memory"
        except queue.Empty:
            yield "lost", f"hung: it made no progress for {timeout:g} seconds"
        finally:
            child.kill()


def _listen(pipe: IO[bytes], events: "queue.Queue[tuple[str, Any] | None]") -> None:
    with contextlib.suppress(EOFError, ValueError, pickle.UnpicklingError):
        while True:
            events.put(pickle.load(pipe))
    events.put(None)


def serve() -> None:
    """The child's side."""
    out, sys.stdout = sys.stdout.buffer, sys.stderr

    def send(event: str, value: object = None) -> None:
        out.write(pickle.dumps((event, value)))
        out.flush()

    shard, rules, skip = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    follow(lambda is_waiting: send("beat", is_waiting))
    try:
        for result in audit_shard(shard, rules, skip, announce=lambda trace: send("begin", trace)):
            send("result", result)
        send("done")
    except AuditorError as error:
        send("error", error)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
