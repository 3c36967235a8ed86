"""What reading sources and writing the store have in common: fsspec URLs and their errors."""

import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

from auditor.errors import AuditorError, OutageError, StorageError
from auditor.io.watchdog import beat

Result = TypeVar("Result")

# Requests that one process keeps open. Small objects cost a round trip each, so their number sets the speed.
CONNECTIONS = 64

# s3fs repeats each request five times itself, and an outage is retried above that.
_RETRIES = {"total_max_attempts": 1}
_USER_INFO = re.compile(r"(?<=://)(?:[^/\s:]*:(?!\d+/)\S*|[^/\s]*)@")
_QUERY = re.compile(r"(?<=\S)\?[\w%.~-]+=[^\s'\"]*")


def resolve(url: str) -> tuple[Any, str]:
    """The file system of a path or URL, and the path on it."""
    import fsspec

    # Listings are otherwise cached for good, and another scan may write beside this one.
    options: dict[str, Any] = {"use_listings_cache": False} if "://" in url else {}
    if url.startswith(("s3://", "s3a://")):
        own = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"max_pool_connections": CONNECTIONS, "retries": _RETRIES} | own
    try:
        fs, path = fsspec.core.url_to_fs(url, **options)
    except Exception as error:  # an unknown protocol, a missing package, a refused login
        raise AuditorError(f"cannot open {redact(url)}: {redact(error)}") from error
    return fs, path.rstrip("/") or path


def is_local(fs: Any) -> bool:
    return bool(getattr(fs, "local_file", False))


def read_range(fs: Any, path: str, start: int, stop: int) -> bytes:
    # fsspec's own file object costs four times as much as reading a small dump file.
    if type(fs).__name__ == "LocalFileSystem":
        with open(path, "rb", buffering=4096) as file:
            file.seek(start)
            return file.read(stop - start)
    return fs.cat_file(path, start=start, end=stop)


def url_of(fs: Any, path: str) -> str:
    return path if is_local(fs) else redact(path) if "://" in path else fs.unstrip_protocol(path)


def redact(subject: object) -> str:
    """A URL or an error as text that may be stored or shown: without passwords and signed queries."""
    text = str(subject)
    if isinstance(subject, BaseException):
        text = getattr(subject, "strerror", None) or text or type(subject).__name__
    return _QUERY.sub("", _USER_INFO.sub("", text))


def is_about_one_file(fs: Any, path: str, error: Exception) -> bool:
    """Whether a failed read is the fault of this file, and not of the storage or the credentials."""
    if getattr(error.__cause__, "response", {}).get("Error", {}).get("Code") == "InvalidRange":  # the object has shrunk
        return True
    if not isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError | NotADirectoryError):
        return False
    if is_local(fs):
        return True
    try:
        fs.ls(path.rpartition("/")[0])
    except Exception as second_error:
        return isinstance(second_error, FileNotFoundError) and bool(fs.exists(path.partition("/")[0]))
    return True


def storage_error(fs: Any, action: str, error: Exception) -> StorageError:
    """A refusal, such as wrong credentials, a missing bucket or a full disk, or else an outage."""
    is_refusal = isinstance(error, FileNotFoundError | PermissionError | ValueError | NotImplementedError)
    # botocore's own errors are matched by name, so that local scans need not import it.
    is_refusal |= any(word in type(error).__name__ for word in ("Credential", "Profile", "Config", "Validation"))
    kind = StorageError if is_refusal or is_local(fs) else OutageError
    hint = " (check the credentials)" if isinstance(error, PermissionError) and not is_local(fs) else ""
    return kind(f"cannot {action}: {redact(error)}{hint}")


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
