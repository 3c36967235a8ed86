"""Auditing a shard whose worker died or hung, in a child process that names each trace before it starts on it.

When the child dies or hangs in turn, that trace is to blame, and a new child goes on with the rest. The child is a
plain subprocess, since a dask worker is not allowed to start a pool.
"""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Collection, Iterator
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from auditor.core.findings import Outcome
from auditor.errors import AuditorError, UnavailableError
from auditor.io.watchdog import beat, follow
from auditor.scanning.audit import Audited, audit_shard
from auditor.scanning.shards import Shard

_START_SECONDS = 120
_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as m; m.serve(int(sys.argv[1]))"


def audit_isolated(shard: Shard, rules: Collection[str], timeout: float) -> list[Audited]:
    results: list[Audited] = []
    while True:
        suspect = None
        for event, value in _events((shard, rules, {(result.url, result.kind) for result in results}), timeout):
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


def _events(request: object, timeout: float) -> Iterator[tuple[str, Any]]:
    """The child has a session of its own, so that Ctrl-C does not look like the doing of a trace."""
    ours, theirs = Pipe()
    command = [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno()), *map(str, sys.path)]
    with ours, theirs, subprocess.Popen(command, pass_fds=[theirs.fileno()], start_new_session=True) as child:
        theirs.close()
        try:
            ours.send(request)
            patience: float | None = _START_SECONDS
            while ours.poll(patience):
                beat()
                yield (event := ours.recv())
                patience = None if event == ("beat", True) else timeout
            yield "lost", f"hung: it made no progress for {timeout:g} seconds"
        except (EOFError, OSError):
            yield "lost", f"killed its worker (exit status {child.wait()}), which may have run out of memory"
        finally:
            child.kill()


def serve(descriptor: int) -> None:
    """The child's side. It ends with its parent."""
    parent = Connection(descriptor)
    with contextlib.suppress(EOFError, ConnectionError):
        shard, rules, skip = parent.recv()
        threading.Thread(target=lambda: (parent.poll(None), os._exit(1)), daemon=True).start()
        follow(lambda is_waiting: parent.send(("beat", is_waiting)))
        try:
            for result in audit_shard(shard, rules, skip, announce=lambda trace: parent.send(("begin", trace))):
                parent.send(("result", result))
            parent.send(("done", None))
        except AuditorError as error:
            parent.send(("error", error))
