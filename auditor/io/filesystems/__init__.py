"""The fsspec file system behind a path or a URL."""

import re
from typing import Any

from auditor.errors import AuditorError
from auditor.io.addresses import LOGIN, redact

# A cache saves nothing where each byte is read once, and a stale one would hide a new dump.
_CACHES = re.compile(r"^(?:(?:simplecache|filecache|blockcache|cached)(?:://)?::)+")
_CHAIN = re.compile(r"(tar|zip)(?:://(.*?))??::(.+)", re.DOTALL)


def resolve(url: str) -> tuple[Any, str]:
    """The file system of a path or URL, and the path on it."""
    import fsspec

    url = _CACHES.sub("", url)
    try:
        _refuse_unusable_login(url)
        if chain := _CHAIN.fullmatch(url):
            from auditor.io.filesystems.chains import open_chain

            fs, path = open_chain(chain[1], chain[2] or "", *resolve(chain[3]))
        elif url.startswith(("s3://", "s3a://")):
            from auditor.io.filesystems.s3 import open_s3

            fs, path = open_s3(url)
        elif url.lower().startswith(("http://", "https://")):
            from auditor.io.filesystems.web import open_web

            fs, path = open_web(url)
        else:
            # Listings are otherwise cached for good, and another scan may write beside this one.
            options = {"use_listings_cache": False} if "://" in url else {}
            fs, path = fsspec.core.url_to_fs(url, **options)
    except AuditorError:
        raise
    except Exception as error:  # an unknown protocol, a missing package, a refused login
        raise AuditorError(f"cannot open {redact(url)}: {redact(error)}") from None
    return fs, path.rstrip("/") or path


def _refuse_unusable_login(url: str) -> None:
    """A library would take it for a port, a bucket or a path, and then quote a part of it that nobody can spot."""
    if login := LOGIN.search(url):
        if not url.endswith("://", 0, login.start()):
            raise ValueError("a URL has two slashes after its protocol")
        protocol = re.split(r"\W", url[: login.start() - 3])[-1].lower()
        if protocol.startswith("s3") or (":" in login[0] and protocol in ("gs", "gcs", "oss", "az", "abfs", "file")):
            raise ValueError(f"{protocol} takes no credentials in a URL; give them in the environment or a profile")
        if re.search(r"[/?#\[\]\\\s]|::", login[0]):
            raise ValueError("percent-encode the user name and the password in a URL, and any @ after its host")
