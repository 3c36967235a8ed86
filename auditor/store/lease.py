"""Whether the scan that owns a work folder still runs. Nothing of a live scan is ever removed."""

import contextlib
import json
import os
import socket
import threading
import time
from pathlib import Path
from typing import Any

from auditor.errors import StorageError
from auditor.store.folder import Folder
from auditor.store.reader import start_of
from auditor.store.schema import work_path

RENEW_SECONDS = 30
# Far above the renewal period, to allow for outages and for clocks that differ.
EXPIRY_SECONDS = 3600


class Lease:
    """Written at once, then renewed in the background until it is ended. Retention spares the runs from `reads` on."""

    def __init__(self, folder: Folder, work: str, reads: str = "") -> None:
        self._folder, self._work, self._reads = folder, work, reads
        self._ended = threading.Event()
        self._write(time.time())
        self._renewal = threading.Thread(target=self._renew, daemon=True)
        self._renewal.start()

    def end(self) -> None:
        self._ended.set()
        self._renewal.join()

    def give_up(self) -> None:
        """Leave the work to the next scan, on any machine, without a wait."""
        self._ended.set()
        self._folder = Folder(self._folder.fs, self._folder.root, patience=0)
        with contextlib.suppress(StorageError):
            self._write(0)

    def _renew(self) -> None:
        while not self._ended.wait(RENEW_SECONDS):
            with contextlib.suppress(StorageError):
                # A lease that is gone stays gone, by which a scan that has stalled learns that it lost its work.
                if self._folder.read(f"{self._work}/lease.json") is not None:
                    self._write(time.time())

    def _write(self, renewed: float) -> None:
        lease = {"renewed": renewed, "machine": _machine(), "pid": os.getpid(), "reads": self._reads}
        self._folder.write(f"{self._work}/lease.json", json.dumps(lease).encode(), aside=self._work)


def is_abandoned(folder: Folder, run: str) -> bool:
    lease = _read(folder, run)
    if time.time() - lease.get("renewed", start_of(run).timestamp()) > EXPIRY_SECONDS:
        return True
    if lease.get("machine") != _machine():
        return False
    import psutil

    try:
        return bool(psutil.Process(lease["pid"]).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True


def oldest_run_in_use(folder: Folder, run: str) -> str:
    """Sorts before every run id if the scan has not said."""
    return str(_read(folder, run).get("reads", ""))


def _read(folder: Folder, run: str) -> dict[str, Any]:
    return json.loads(folder.read(f"{work_path(run)}/lease.json") or "{}")


def _machine() -> str:
    """The scope within which a process id means one process. Containers can share a host name."""
    scope = socket.gethostname()
    with contextlib.suppress(OSError):
        scope += f" {os.readlink('/proc/self/ns/pid')} {Path('/proc/sys/kernel/random/boot_id').read_text().strip()}"
    return scope
