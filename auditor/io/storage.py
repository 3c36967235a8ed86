"""Requests to storage, for sources and stores alike: what their errors mean, and trying again."""

import os
import random
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from auditor.errors import AuditorError, OutageError, StorageError
from auditor.io.addresses import is_local, redact
from auditor.io.watchdog import awaiting_storage, beat

Result = TypeVar("Result")
Value = TypeVar("Value")

# Requests that one process keeps open. Small objects cost a round trip each, so their number sets the speed.
CONNECTIONS = 64

_ATTEMPTS = 7
_FIRST_PAUSE_SECONDS = 0.05
# botocore's and aiohttp's own errors are matched by name, so that local scans need not import them.
_REFUSAL_NAMES = re.compile(r"Credential|Profile|Config|Validation|Certificate|SSLError|Authentication|error_perm")
_HINTS = {
    "VirtualHostDomainRequired": "give the endpoint as a host name, without the bucket",
    "PermanentRedirect": "check the region and the endpoint",
}


def read_range(fs: Any, path: str, start: int, stop: int) -> bytes:
    # Even a plain file object costs as much as reading a small dump file.
    if type(fs).__name__ == "LocalFileSystem":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            data = os.pread(descriptor, stop - start, start)
            while len(data) < stop - start and (
                more := os.pread(descriptor, stop - start - len(data), start + len(data))
            ):
                data += more
            return data
        finally:
            os.close(descriptor)
    return _persist(fs, lambda: fs.cat_file(path, start=start, end=stop))


def move_over(fs: Any, draft: str, target: str) -> None:
    """Rename a file, also over another. WebHDFS refuses that without an error."""
    if "webhdfs" in fs.protocol:
        fs.pars["renameoptions"] = "OVERWRITE"  # in one step, unless an HttpFS gateway drops the option
    fs.mv(draft, target)
    if not fs.exists(draft):
        return
    if fs.exists(target):
        fs.rm_file(target)
        fs.mv(draft, target)
    if fs.exists(draft):
        raise PermissionError("the server did not rename the finished file")


def ask(fs: Any, action: str, request: Callable[[], Result]) -> Result:
    """Make one request, again if it fails in passing. `action` completes "cannot ..." in the error."""
    try:
        return _persist(fs, request)
    except (FileNotFoundError, AuditorError):
        raise
    except Exception as error:  # each file system has errors of its own
        raise storage_error(fs, action, error) from error


def pauses() -> Iterator[float]:
    """The seconds between the attempts at one request: about three in all, and out of step with other workers."""
    return (_FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(0.5, 1.5) for attempt in range(_ATTEMPTS - 1))


def _persist(fs: Any, request: Callable[[], Result]) -> Result:
    for pause in pauses():
        try:
            return request()
        except Exception as error:
            if is_local(fs) or getattr(fs, "repeats_requests", False) or is_refusal(error):
                raise
        time.sleep(pause)
    return request()


def error_code(error: BaseException) -> str:
    """What an S3 server calls the error."""
    return str(_response(error).get("Error", {}).get("Code", ""))


def _response(error: BaseException) -> dict[str, Any]:
    responses = (getattr(each, "response", None) for each in (error, error.__cause__))
    return next((response for response in responses if isinstance(response, dict)), {})


def _status(error: BaseException) -> int:
    """The HTTP status behind an error, or 0."""
    statuses = [_response(error).get("ResponseMetadata", {}).get("HTTPStatusCode")]
    statuses += (getattr(each, name, None) for each in (error, error.__cause__) for name in ("status", "status_code"))
    return next((status for status in statuses if isinstance(status, int)), 0)


def is_refusal(error: Exception) -> bool:
    """Whether asking again would get the same answer."""
    if isinstance(error, AuditorError):  # from the file that an archive is read through
        return not isinstance(error, OutageError)
    if (status := _status(error)) >= 300:
        is_busy = status in (408, 429) or error_code(error) in ("RequestTimeout", "OperationAborted", "IncompleteBody")
        return status == 501 or (status < 500 and not is_busy)
    lasting = FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError, ValueError, NotImplementedError
    return isinstance(error, lasting) or bool(_REFUSAL_NAMES.search(type(error).__name__))


def is_about_one_file(fs: Any, path: str, error: Exception) -> bool:
    """Whether a failed read is the fault of this file, and not of the storage or the credentials."""
    if isinstance(error, MemoryError) or _status(error) == 416:  # with 416, the object has shrunk
        return True
    if is_local(fs):
        return isinstance(error, OSError)
    if not isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError | NotADirectoryError):
        return False
    try:
        fs.ls(path.rpartition("/")[0])
    except Exception as second_error:
        return isinstance(second_error, FileNotFoundError) and bool(fs.exists(path.partition("/")[0]))
    return True


def storage_error(fs: Any, action: str, error: Exception) -> StorageError:
    """A refusal, such as wrong credentials, a missing bucket or a full disk, or else an outage."""
    kind = StorageError if is_local(fs) or is_refusal(error) else OutageError
    is_denied = not is_local(fs) and (isinstance(error, PermissionError) or _status(error) in (401, 403))
    hint = _HINTS.get(error_code(error), "check the credentials" * is_denied)
    return kind(f"cannot {redact(action)}: {redact(error)}" + f" ({hint})" * bool(hint))


def retry_through_outage(seconds: float, action: Callable[[], Result]) -> Result:
    """Repeat an action through an outage, for up to so many seconds after it first fails."""
    deadline, pause = None, 0.5
    while True:
        try:
            return action()
        except OutageError:
            deadline = deadline or time.monotonic() + seconds
            if time.monotonic() + pause > deadline:
                raise
            beat()
            time.sleep(pause)
            pause = min(2 * pause, 10)


def side_by_side(request: Callable[[Value], Result], values: Sequence[Value]) -> list[Result]:
    """Make requests to an object store at once."""
    with awaiting_storage(), ThreadPoolExecutor(CONNECTIONS) as threads:
        return list(threads.map(request, values))
