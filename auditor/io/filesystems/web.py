"""Files behind HTTP. A URL's login, session and query stay in the file system, so that paths hold no secret."""

import re
from typing import Any
from urllib.parse import urlsplit, urlunsplit

import yarl
from fsspec.implementations.http import HTTPFileSystem

_STEP_BYTES = 1 << 20
_OPEN_ANSWERS = 4


def open_web(url: str) -> tuple["Web", str]:
    scheme, place, path, query, _ = urlsplit(url)
    login, _, host = place.rpartition("@")
    path, *session = re.split(r"(?i)(?=;jsessionid=[^/]*$)", path, maxsplit=1)
    fs = Web(login=login, query=query, session="".join(session), use_listings_cache=False)
    return fs, urlunsplit((scheme, host, path, "", ""))


class Web(HTTPFileSystem):  # type: ignore[misc]
    def __init__(self, login: str, query: str, session: str, **options: Any) -> None:
        super().__init__(**options)
        self._login, self._query, self._path_end = login, query, session
        # Answers of a server that ignores ranges, by URL and by how far they are read.
        self._unfinished: dict[tuple[str, int], Any] = {}

    def encode_url(self, url: str) -> yarl.URL:
        url += self._path_end
        if self._login:
            url = url.replace("://", f"://{self._login}@", 1)
        # A signature holds only for the very text that was signed.
        is_exact = bool(self._query) and url.isascii() and " " not in url + self._query
        return yarl.URL(f"{url}?{self._query}" if self._query else url, encoded=is_exact)

    async def _info(self, url: str, **_: Any) -> dict[str, Any]:
        """By a GET, since a URL is signed for one method. fsspec would also call any failure a missing file."""
        async with await self._get(url) as answer:
            if answer.content_type == "text/html" and answer.url.path.endswith("/"):
                return {"name": url, "size": 0, "type": "directory"}
            size = answer.content_length
            if size is None:
                size = sum([len(chunk) async for chunk in answer.content.iter_chunked(_STEP_BYTES)])
            return {"name": url, "size": size, "type": "file", "ETag": answer.headers.get("ETag")}

    async def _cat_file(self, url: str, start: int | None = None, end: int | None = None, **_: Any) -> bytes:
        start = start or 0
        answer = self._unfinished.pop((url, start), None)
        skipped = 0
        if answer is None:
            answer = await self._get(url, Range=f"bytes={start}-{end - 1 if end else ''}")
            skipped = start * (answer.status != 206)
        data, wanted = bytearray(), end - start if end else 1 << 62
        try:
            while skipped and (chunk := await answer.content.read(min(skipped, _STEP_BYTES))):
                skipped -= len(chunk)
            while len(data) < wanted and (chunk := await answer.content.read(min(wanted - len(data), _STEP_BYTES))):
                data += chunk
        except BaseException:
            answer.close()
            raise
        if answer.status == 206 or answer.content.at_eof():
            answer.release()
        else:
            self._unfinished[url, start + len(data)] = answer
            for oldest in list(self._unfinished)[:-_OPEN_ANSWERS]:
                self._unfinished.pop(oldest).close()
        return bytes(data)

    async def _get(self, url: str, **headers: str) -> Any:
        headers = self.kwargs.get("headers", {}) | headers | {"Accept-Encoding": "identity"}
        options = self.kwargs | {"headers": headers, "auto_decompress": False}
        answer = await (await self.set_session()).get(self.encode_url(url), **options)
        if not answer.ok:
            answer.close()
            if answer.status == 404:
                raise FileNotFoundError(url)
            answer.raise_for_status()
        return answer
