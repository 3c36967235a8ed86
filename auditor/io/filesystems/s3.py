"""S3 and the stores that speak its protocol, such as Huawei OBS, Alibaba OSS and MinIO."""

import asyncio
import base64
import contextlib
import hashlib
import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import fsspec
from fsspec.asyn import sync
from s3fs import S3FileSystem

from auditor.io.storage import CONNECTIONS, error_code, is_refusal, pauses

_KEYS_PER_DELETE = 1000
# These take the bucket only as a part of the host name. A private OBS or OSS is known by its refusal.
_HOSTED_DOMAINS = ".myhuaweicloud.com", ".myhuaweicloud.eu", ".aliyuncs.com"
_PATH_REFUSALS = "VirtualHostDomainRequired", "SecondLevelDomainForbidden", "PathStyleDomainForbidden"


def open_s3(url: str) -> tuple["S3", str]:
    """What the user has set for fsspec or botocore goes before these defaults."""
    config = {"max_pool_connections": CONNECTIONS, "retries": {"total_max_attempts": 1}}
    for name in ("request_checksum_calculation", "response_checksum_validation"):
        # Otherwise uploads go in chunks with a trailing checksum, which OBS and OSS refuse.
        config[name] = os.environ.get(f"AWS_{name.upper()}", "when_required")
    config |= fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
    # Listings are otherwise cached for good, and another scan may write beside this one.
    return S3(use_listings_cache=False, config_kwargs=config), S3._strip_protocol(url)


class S3(S3FileSystem):  # type: ignore[misc]
    """Repeats each request that fails in passing, such as one page of a listing. s3fs gives up on a 500."""

    repeats_requests = True
    _wants_host = False

    async def get_s3(self, bucket: str | None = None) -> Any:
        client = await super().get_s3(bucket)
        client.meta.events.register("before-sign.s3.DeleteObjects", _add_md5, unique_id=f"{__name__}.md5")
        if self._wants_host or (urlsplit(client.meta.endpoint_url).hostname or "").endswith(_HOSTED_DOMAINS):
            client.meta.events.register(
                "before-endpoint-resolution.s3", _put_bucket_in_host, unique_id=f"{__name__}.host"
            )
        return client

    async def _call_s3(self, method: str, *lists: Any, **options: Any) -> Any:
        for pause in pauses():
            wanted_host = self._wants_host
            try:
                return await super()._call_s3(method, *lists, **options)
            except OSError as error:  # an answer; s3fs itself repeats a request that got none
                if not wanted_host and await self._refuses_paths(error, options.get("Bucket")):
                    self._wants_host = True
                elif is_refusal(error) or not error_code(error):
                    raise
            await asyncio.sleep(pause)
        return await super()._call_s3(method, *lists, **options)

    async def _cat_file(self, path: str, *arguments: Any, **options: Any) -> bytes:
        # One request for a whole file. s3fs would ask for its size first, and not repeat a part that breaks off.
        return await super()._cat_file(path, *arguments, **options | {"max_concurrency": 1})

    async def _refuses_paths(self, error: OSError, bucket: str | None) -> bool:
        if bucket and error_code(error) in ("400", "403"):  # the answer to a HEAD has no body to say why
            try:
                await super()._call_s3("list_objects_v2", Bucket=bucket, MaxKeys=1)
            except OSError as explained:
                error = explained
        return self._wants_host or error_code(error) in _PATH_REFUSALS

    def remove_objects(self, paths: Sequence[str]) -> None:
        """Objects of one bucket. No name is taken for a pattern, and no failure is passed over, as in `rm`."""
        for first in range(0, len(paths), _KEYS_PER_DELETE):
            sync(self.loop, self._remove_some, paths[first : first + _KEYS_PER_DELETE])

    async def _remove_some(self, paths: Sequence[str]) -> None:
        bucket = paths[0].partition("/")[0]
        keys = [path.partition("/")[2] for path in paths]
        # What the store will not delete in bulk is tried singly, which also gives the cause.
        with contextlib.suppress(OSError):
            listed = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
            answer = await self._call_s3("delete_objects", Bucket=bucket, Delete=listed)
            keys = [failure["Key"] for failure in answer.get("Errors", [])]
        await asyncio.gather(*(self._call_s3("delete_object", Bucket=bucket, Key=key) for key in keys))


def _put_bucket_in_host(builtins: dict[str, Any], **_: Any) -> None:
    builtins["AWS::S3::ForcePathStyle"] = False


def _add_md5(request: Any, **_: Any) -> None:
    """OBS and OSS know no other checksum on a bulk delete, and botocore no longer sends this one."""
    if "Content-MD5" not in request.headers:
        request.headers["Content-MD5"] = base64.b64encode(
            hashlib.md5(request.body, usedforsecurity=False).digest()
        ).decode()
