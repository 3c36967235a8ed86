"""A function that lives on one dask worker, and that steps on all workers call. Its results pass no third process."""

import asyncio
import pickle
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from distributed import get_worker
from distributed.protocol.serialize import to_serialize
from distributed.utils import sync

from auditor.errors import AuditorError
from auditor.io.watchdog import LostHostError, awaiting_storage

_HOSTS: "weakref.WeakValueDictionary[str, Host]" = weakref.WeakValueDictionary()


class Host:
    """Made on its worker. The function is made at the first call, by which time a step has tuned the process."""

    def __init__(self, key: str, recipe: bytes) -> None:
        self._recipe, self._lock = recipe, threading.Lock()
        self._function: Callable[[], Any] | None = None
        _HOSTS[key] = self
        get_worker().handlers["auditor_call"] = _serve

    def __call__(self) -> Any:
        with self._lock:
            if self._function is None:
                factory, arguments = pickle.loads(self._recipe)
                self._function = factory(*arguments)
        return self._function()


@dataclass(frozen=True)
class Hosted:
    """Where a host is, as the scan knows it. On a worker it is unpickled as a function that calls the host."""

    key: str
    address: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _caller, (self.key, self.address)


def _caller(key: str, address: str) -> Callable[[], Any]:
    worker = get_worker()

    async def ask() -> Any:
        if not await worker.scheduler.ncores(workers=[address]):  # dask would try to connect for half a minute
            return LostHostError()
        return await worker.rpc(address).auditor_call(key=key)

    def call() -> Any:
        if host := _HOSTS.get(key):
            return host()
        try:
            with awaiting_storage():
                value = sync(worker.loop, ask)
        except OSError as error:
            raise LostHostError from error
        if isinstance(value, Exception):
            raise value
        return value

    return call


async def _serve(key: str) -> Any:
    def call() -> Any:
        try:
            return host() if (host := _HOSTS.get(key)) else LostHostError()
        except AuditorError as error:
            return error.with_traceback(None)

    return to_serialize(await asyncio.to_thread(call))
