"""Writing one file to a path or URL that the user gave."""

import posixpath

from auditor.io.addresses import url_of
from auditor.io.filesystems import resolve
from auditor.io.storage import ask, storage_error


def write_file(data: bytes, url: str) -> None:
    fs, path = resolve(url)
    action = f"write {url_of(fs, path)}"

    def write() -> None:
        if not fs.async_impl:  # an object store has no folders, and would make a bucket
            fs.makedirs(posixpath.dirname(path), exist_ok=True)
        fs.pipe_file(path, data)

    try:
        ask(fs, action, write)
    except FileNotFoundError as error:
        raise storage_error(fs, action, error) from error


def file_exists(url: str) -> bool:
    """Unlike fsspec's `exists`, it does not take a failure for a no."""
    fs, path = resolve(url)
    try:
        ask(fs, f"look for {url_of(fs, path)}", lambda: fs.info(path))
    except FileNotFoundError:
        return False
    return True
