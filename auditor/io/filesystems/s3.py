"""S3 and the stores that speak its protocol, such as Huawei OBS, Alibaba OSS, MinIO and SeaweedFS.

Their dialects are met with handlers of botocore's events.
"""

import base64
import contextlib
import hashlib
import itertools
import os
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import unquote_plus, urlsplit, urlunsplit
from weakref import WeakSet
from xml.etree import ElementTree

import fsspec
from botocore.exceptions import ClientError, EndpointConnectionError
from botocore.utils import parse_timestamp
from s3fs import S3FileSystem

from auditor.io.storage import CONNECTIONS, error_code, is_refusal, pauses, side_by_side

_KEYS_PER_DELETE = 1000
# These take the bucket only as a part of the host name. A private OBS or OSS is known by its refusal.
_HOSTED_DOMAINS = ".myhuaweicloud.com", ".myhuaweicloud.eu", ".aliyuncs.com"
_PATH_REFUSALS = "VirtualHostDomainRequired", "SecondLevelDomainForbidden", "PathStyleDomainForbidden"
# Begins a continuation token that stands for a marker of the first version of ListObjects.
_MARKER = "auditor-marker-"
_prepared: WeakSet[Any] = WeakSet()


def open_s3(url: str) -> tuple["S3", str]:
    """What the user has set for fsspec or botocore goes before these defaults."""
    config = {"max_pool_connections": CONNECTIONS, "retries": {"total_max_attempts": 1}}
    for name in ("request_checksum_calculation", "response_checksum_validation"):
        # Otherwise uploads go in chunks with a trailing checksum, which OBS and OSS refuse.
        config[name] = os.environ.get(f"AWS_{name.upper()}", "when_required")
    config |= fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
    # Listings are otherwise cached for good, and another scan may write beside this one. With any concurrency, s3fs
    # asks for a file's size before it reads it, and does not repeat a part that breaks off.
    return S3(use_listings_cache=False, config_kwargs=config, max_concurrency=1), fsspec.core.strip_protocol(url)


class S3(S3FileSystem):  # type: ignore[misc]
    """Repeats each request that fails in passing, such as one page of a listing."""

    repeats_requests = True
    _wants_host = False

    async def get_s3(self, bucket: str | None = None) -> Any:
        client = await super().get_s3(bucket)
        if client in _prepared:
            return client
        _prepared.add(client)
        self.session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_parse_time)
        handlers = {
            "before-endpoint-resolution.s3": partial(self._choose_addressing, client),
            "needs-retry.s3": partial(self._pause_before_retry, client),
            "before-sign.s3.DeleteObjects": _add_md5,
            "before-call.s3.ListObjectsV2": _send_marker,
            "after-call.s3.ListObjectsV2": _take_marker,
        }
        for event, handler in handlers.items():
            client.meta.events.register(event, handler)
        return client

    def objects(self, prefix: str) -> list[dict[str, Any]] | None:
        """All objects whose path begins so, described as by `ls`. None if they are more than one page."""
        bucket, _, start = prefix.partition("/")
        page = self.call_s3("list_objects_v2", Bucket=bucket, Prefix=start, **self.req_kw)
        if page.get("IsTruncated"):
            return None
        listed = page.get("Contents", ())
        return [one | {"name": f"{bucket}/{one['Key']}", "size": one["Size"], "type": "file"} for one in listed]

    def has_keys_below(self, path: str) -> bool:
        bucket, _, start = f"{path}/".partition("/")
        page = self.call_s3("list_objects_v2", Bucket=bucket, Prefix=start, Delimiter="/", MaxKeys=1, **self.req_kw)
        return bool(page.get("Contents") or page.get("CommonPrefixes") or page.get("IsTruncated"))

    def remove_objects(self, paths: Sequence[str]) -> None:
        """Objects of one bucket. No name is taken for a pattern, and no failure is passed over, as in `rm`."""
        for first in range(0, len(paths), _KEYS_PER_DELETE):
            self._remove_some(paths[first : first + _KEYS_PER_DELETE])

    def _remove_some(self, paths: Sequence[str]) -> None:
        bucket = paths[0].partition("/")[0]
        keys = [path.partition("/")[2] for path in paths]
        # What the store will not delete in bulk is tried singly, which also gives the cause.
        with contextlib.suppress(OSError):
            listed = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
            answer = self.call_s3("delete_objects", Bucket=bucket, Delete=listed)
            keys = [failure["Key"] for failure in answer.get("Errors", [])]
        side_by_side(lambda key: self.call_s3("delete_object", Bucket=bucket, Key=key), keys)

    def _choose_addressing(self, client: Any, builtins: dict[str, Any], **_: Any) -> None:
        if self._wants_host or (urlsplit(client.meta.endpoint_url).hostname or "").endswith(_HOSTED_DOMAINS):
            builtins["AWS::S3::ForcePathStyle"] = False

    async def _pause_before_retry(
        self, client: Any, response: Any, caught_exception: Any, attempts: int, request_dict: dict[str, Any], **_: Any
    ) -> float | None:
        """s3fs repeats a request that was throttled or broke off, but not after a 500 or a refused connection."""
        is_passing = isinstance(caught_exception, EndpointConnectionError)
        if response and response[0].status_code >= 400:
            error = ClientError(response[1], "")
            if await self._moves_bucket_into_host(client, request_dict, error):
                return 0
            is_passing = not is_refusal(error) and error_code(error) != "SlowDown"
        return next(itertools.islice(pauses(), attempts - 1, None), None) if is_passing else None

    async def _moves_bucket_into_host(self, client: Any, request: dict[str, Any], error: Exception) -> bool:
        url, bucket = urlsplit(request["url"]), request["context"].get("input_params", {}).get("Bucket")
        if not bucket or url.netloc.startswith(f"{bucket}."):
            return False
        if request["method"] == "HEAD" and error_code(error) in ("400", "403"):  # its answer has no body to say why
            with contextlib.suppress(ClientError):
                await client.list_objects_v2(Bucket=bucket, MaxKeys=1)
        self._wants_host = self._wants_host or error_code(error) in _PATH_REFUSALS
        if self._wants_host:
            path = url.path.removeprefix(f"/{bucket}") or "/"
            request["url"] = urlunsplit((url.scheme, f"{bucket}.{url.netloc}", path, url.query, ""))
        return self._wants_host


def _parse_time(text: Any) -> datetime:
    """botocore's own parser takes more than half the time of a listing."""
    try:
        return datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return parse_timestamp(text)


async def _take_marker(http_response: Any, parsed: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    """A server without ListObjectsV2 answers as to the first version, which has markers in the place of tokens."""
    if parsed.get("IsTruncated") and not parsed.get("NextContinuationToken"):
        marker = ElementTree.fromstring(await http_response.content).findtext("{*}NextMarker")
        if marker and parsed.get("EncodingType") == "url":
            marker = unquote_plus(marker)
        keys = [one["Key"] for one in parsed.get("Contents", ())][-1:]
        keys += [one["Prefix"] for one in parsed.get("CommonPrefixes", ())][-1:]
        marker = marker or max(keys, default="")
        if marker == context.get(_MARKER, ""):
            raise NotImplementedError("the server's listing does not go on past one page")
        parsed["NextContinuationToken"] = _MARKER + marker


def _send_marker(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    if (token := params["query_string"].get("continuation-token", "")).startswith(_MARKER):
        context[_MARKER] = token.removeprefix(_MARKER)
        params["url"] = params["url"].replace(f"continuation-token={_MARKER}", "marker=").replace("list-type=2&", "")


def _add_md5(request: Any, **_: Any) -> None:
    """OBS and OSS know no other checksum on a bulk delete, and botocore no longer sends this one."""
    if "Content-MD5" not in request.headers:
        request.headers["Content-MD5"] = base64.b64encode(
            hashlib.md5(request.body, usedforsecurity=False).digest()
        ).decode()
