"""A read-only S3 bucket that is made of a list of keys, and so costs nothing to fill. Serve it with `web.serving`."""

import bisect
import itertools
import re
import time
from urllib.parse import parse_qsl, quote_plus, unquote, urlsplit

from tests.scanning.web import file_answer, s3_error

_TIME = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime())


class Bucket:
    """`objects` maps keys to their content. `requests` has each request's method and query.

    Without `has_tokens` it knows only the first version of ListObjects.
    """

    def __init__(self, objects, page_size=1000, delay=0, has_tokens=True):
        self._has_tokens = has_tokens
        self._objects, self._page_size, self._delay = objects, page_size, delay
        self._keys = sorted(objects)
        self._entries = [
            f"<Contents><Key>{quote_plus(key, '/')}</Key><LastModified>{_TIME}</LastModified>"
            f"<ETag>&quot;{hash(key) % (1 << 64):032x}&quot;</ETag><Size>{len(objects[key])}</Size>"
            "<StorageClass>STANDARD</StorageClass></Contents>"
            for key in self._keys
        ]
        self.requests = []

    @property
    def listings(self):
        return [query for _, query in self.requests if "encoding-type" in query]

    def __call__(self, request):
        url = urlsplit(request.path)
        query, key = dict(parse_qsl(url.query)), unquote(url.path).lstrip("/").partition("/")[2]
        self.requests.append((request.command, query))
        time.sleep(self._delay)
        if not key:
            return 200, {}, self._listing(query).encode()
        return file_answer(request, self._objects[key]) if key in self._objects else s3_error(404, "NoSuchKey")

    def _listing(self, query):
        prefix, marker = query.get("prefix", ""), query.get("marker", "")
        after = marker + "\U0010ffff" * marker.endswith("/") if query.get("delimiter") else marker
        at = max(bisect.bisect_left(self._keys, prefix), bisect.bisect_right(self._keys, after))
        at, end = int(query.get("continuation-token", at)) if self._has_tokens else at, self._end_of(prefix)
        size = min(int(query.get("max-keys", 1000)), self._page_size)
        if query.get("delimiter"):
            page = list(itertools.islice(self._by_folder(prefix, at, end), size))
            entries, at = [entry for entry, _ in page], page[-1][1] if page else end
        else:
            entries, at = self._entries[at : min(at + size, end)], at + size
        more = f"true</IsTruncated><NextContinuationToken>{at}</NextContinuationToken>"
        if not self._has_tokens:
            last = re.search("<(?:Key|Prefix)>(.*?)<", entries[-1])[1] if entries else ""
            more = "true</IsTruncated>" + f"<NextMarker>{last}</NextMarker>" * ("delimiter" in query)
        return (
            '<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/"><EncodingType>url</EncodingType>'
            f"<KeyCount>{len(entries)}</KeyCount><IsTruncated>{more if at < end else 'false</IsTruncated>'}"
            f"{''.join(entries)}</ListBucketResult>"
        )

    def _by_folder(self, prefix, at, end):
        while at < end:
            name, slash, _ = self._keys[at][len(prefix) :].partition("/")
            folder = f"<CommonPrefixes><Prefix>{quote_plus(prefix + name, '/')}/</Prefix></CommonPrefixes>"
            entry, at = (folder, self._end_of(f"{prefix}{name}/")) if slash else (self._entries[at], at + 1)
            yield entry, at

    def _end_of(self, prefix):
        return bisect.bisect_left(self._keys, prefix + "\U0010ffff")
