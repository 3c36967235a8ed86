"""Where a file lies, as text that may be stored and shown: whole, and without secrets."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

# What precedes the host. A password can hold anything, so `ann:12/` begins one, and `10.0.0.1:80/` alone is surely a
# port. Jenkins names folders `job@2`, and no host is named so. A `Path` leaves one slash after the protocol.
_PORT = r"(?:[\d.]+|localhost):\d+/|[^/:]*:\d+/[^@]*(?:@\d+(?![^/\s])[^@]*)+$"
_LINK = r"(?:(?<=tar://)|(?<=zip://))[^/:]*::|[^/:]*::\w+:[:/]"
_LOGIN = rf"(?<=://)(?:(?!{_PORT}|{_LINK}|\[)[^/\s:]*:.*|[^/\s]*)@|(?<=s3://)[^/\s:]*:.*@|(?<=\w\w:/)[^/\s:]+:[^/\s]*@"
_QUERY = r"(?P<kept>\b(?i:https?)://[^\s?#]*)[?#].*|(?<=\S)(?:\?[\w%.~\[\]-]+=|%3F[\w.~-]+%3D).*"
# A query that is only a token. A `?` is a glob's at the end of a name, before a suffix, or with another wildcard.
_GLOB = r"\?(?:(?<=\?\?)|(?=[./\[]|[^\s/]*[*?]))"
_TOKEN = rf"(?P<kept>:/[^\s?]*+(?:{_GLOB}[^\s?]*+)*+\?)(?=[^\s'\"]).*"
LOGIN = re.compile(_LOGIN.replace(r"\s", ""), re.DOTALL)
_IN_URL = LOGIN, re.compile(_QUERY, re.DOTALL), re.compile(_TOKEN.replace(r"\s", ""), re.DOTALL)
_IN_TEXT = [re.compile(pattern.replace(".*", r"\S*")) for pattern in (_LOGIN, _QUERY, _TOKEN)]
# A library may quote a URL's path without its protocol.
_TOKEN_IN_ERROR = re.compile(_IN_TEXT[2].pattern.replace(":/", r"(?<!\S)[^\s/]*/", 1))
# Secrets that stand where a URL has none: a login without a protocol or behind a Windows domain, and a Java session.
_MISPLACED = re.compile(
    r"(?<![^\s'\"])(?:[\w.-]+/)?[\w.-]+:[^\s/]+@|(?:(?<=ftp://)|(?<=ssh://)|(?<=smb://))[\w.-]+/[\w.-]+:[^\s/]+@"
    r"|(?i:;jsessionid=)[^\s/?#]*"
)
_URL_START = re.compile(r"\s*(?:[^\s:]*::)*[\w+.-]+:/")
# The parts of a query that only grant access, and change with each signing. The short ones are Azure's.
_GRANT = re.compile(
    r"sig(?:$|nature)|token|secret|passw|auth(?!or$)|credential|expires|policy|(access|api).?key|key-pair|^x-(amz|goog|obs|oss)-"
    r"|^s([eprstv]|pr|rt|ip|k\w+)$",
    re.IGNORECASE,
)


def redact(subject: object) -> str:
    """A URL or an error without logins and queries. Only in a URL that stands alone can those hold spaces."""
    text = str(subject)
    login, query, token = _IN_URL if isinstance(subject, str) and _URL_START.match(text) else _IN_TEXT
    if isinstance(subject, BaseException):
        text, token = getattr(subject, "strerror", None) or text or type(subject).__name__, _TOKEN_IN_ERROR
    if (found := login.search(text)) and "?" in found[0]:  # its `@` may be one of the query, before a signature
        text = text[: found.start()] + "..." + ("" if login is LOGIN else re.sub(r"^\S*", "", text[found.end() :]))
    text = query.sub(r"\g<kept>", login.sub("", text))
    return _MISPLACED.sub("", token.sub(r"\g<kept>...", text) if "?" in text else text)


def is_local(fs: Any) -> bool:
    return bool(getattr(fs, "local_file", False))


def url_of(fs: Any, path: str) -> str:
    """A file's whole address. Two files that may differ never share one, and a name can be appended to it."""
    if is_local(fs):
        return path
    if around := getattr(fs, "around", None):
        return f"{around}!/{path}"
    return _address(fs.protocol if isinstance(fs.protocol, str) else fs.protocol[0], fs.storage_options, path)


def _address(protocol: str, options: Mapping[str, Any], path: str) -> str:
    if protocol == "file":
        return path
    if isinstance(outer := options.get("fo"), str):  # a chain of fsspec's own
        around = _address(options.get("target_protocol") or "file", options.get("target_options") or {}, outer)
        return around if "cache" in protocol else f"{around}!/{path.lstrip('/')}"
    if protocol in ("http", "https"):
        query = parse_qsl(options.get("query") or urlsplit(path).query, keep_blank_values=True)
        choice = sorted(f"{name}={value}" for name, value in query if not _GRANT.search(name))
        return redact(path).replace("://", f"://{_mark('&'.join(choice))}", 1)
    host = options.get("host") or options.get("account_name") or "/".join(_values(options, "org", "repo", "sha"))
    if not host:
        return path if "://" in path else f"{protocol}://{path}"
    place = ":".join([host, *_values(options, "port")])
    return f"{protocol}://{_mark(options.get('username') or '')}{place}/{path.lstrip('/')}"


def _values(options: Mapping[str, Any], *names: str) -> list[str]:
    return [str(options[name]) for name in names if options.get(name)]


def _mark(choice: str) -> str:
    """A user name or a query can choose what a server shows, and can be secret. So a digest stands for it."""
    return f"{hashlib.sha256(choice.encode(errors='replace')).hexdigest()[:8]}@" if choice else ""
