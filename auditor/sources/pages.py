"""One page of an S3 listing. botocore takes 25 times as long to parse it, so it only signs and sends the request."""

from contextvars import ContextVar
from typing import Any, NamedTuple
from urllib.parse import unquote_plus

KEYS = 1000
_bodies: ContextVar[list[bytes] | None] = ContextVar("bodies", default=None)


class Page(NamedTuple):
    """`objects` have their key, size, time and ETag, as text. The keys in `folders` end in a slash."""

    objects: list[tuple[str, str, str, str]]
    folders: list[str]
    has_more: bool


def is_paged(fs: Any, root: str) -> bool:
    """S3 Express lists in no order, so it is walked like any other file system."""
    return "s3" in fs.protocol and bool(bucket := root.partition("/")[0]) and not bucket.endswith("--x-s3")


def read_page(fs: Any, bucket: str, prefix: str, after: str, by_folder: bool) -> Page:
    from fsspec.asyn import sync

    options = {"Bucket": bucket, "Prefix": prefix, "StartAfter": after, "Delimiter": "/" * by_folder, "MaxKeys": KEYS}
    while True:
        body = sync(fs.loop, _request, fs, {name: value for name, value in options.items() if value})
        page, token = _parse(body)
        if after and page.objects and page.objects[0][0] <= after:
            raise NotImplementedError("the server does not list from a given key, as S3's start-after asks")
        if page.objects or page.folders or not page.has_more:
            return page
        if not token:
            raise OSError("the server sent an empty page with no way to the next")
        options["ContinuationToken"] = token  # a stretch of deleted versions gives empty pages


async def _request(fs: Any, options: dict[str, Any]) -> bytes:
    await fs.set_session()
    client = await fs.get_s3(options["Bucket"])
    client.meta.events.register("before-parse.s3.ListObjectsV2", _set_body_aside, unique_id=__name__)
    bodies: list[bytes] = []
    _bodies.set(bodies)
    await fs._call_s3("list_objects_v2", **options)
    return bodies[-1]


def _set_body_aside(response_dict: dict[str, Any], **_: Any) -> None:
    if (bodies := _bodies.get()) is not None and response_dict["status_code"] == 200:
        bodies.append(response_dict["body"])
        response_dict["body"] = b"<ListBucketResult/>"


def _parse(body: bytes) -> tuple[Page, str | None]:
    from xml.etree import ElementTree

    root = ElementTree.fromstring(body)
    space, is_listing, _ = root.tag.partition("ListBucketResult")
    if not is_listing:
        raise OSError("the server's answer is no listing")
    key, size, time, tag = (space + name for name in ("Key", "Size", "LastModified", "ETag"))
    is_encoded = root.findtext(space + "EncodingType") == "url"

    def decoded(text: str) -> str:
        return unquote_plus(text) if is_encoded and ("%" in text or "+" in text) else text

    objects = [
        (decoded(one.findtext(key, "")), one.findtext(size, ""), one.findtext(time, ""), one.findtext(tag, ""))
        for one in root.findall(space + "Contents")
    ]
    folders = [decoded(one.findtext(space + "Prefix", "")) for one in root.findall(space + "CommonPrefixes")]
    has_more = root.findtext(space + "IsTruncated") == "true"
    return Page(objects, folders, has_more), root.findtext(space + "NextContinuationToken")
