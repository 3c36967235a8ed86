"""The `case` of a trace: what stays of its name from one night to the next."""

import re

_DATE = r"20[23]\d([-_./]?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12]\d|3[01])"
_TIME = r"(?:[T_ -](?:[01]\d|2[0-3])[-:_.]?[0-5]\d(?:[-:_.]?[0-5]\d(?:[._]\d{3,9})?)?Z?)?"
_STAMP = re.compile(rf"[-_. ]?(?<!\d){_DATE}{_TIME}(?!\d)")
_OUTPUT_FOLDER = re.compile(r"(?<![^/])output_\d[^/]*")
_PROCESS_FOLDER = re.compile(r"(?<![^/])\d+/(?=model_[^/]*$)")  # SuperKernel's sk_meta/<pid>/model_<id>
_BARE_SUFFIX = re.compile(r"\.(?:tar(?:\.\w+)?|tgz|zip)!?", re.IGNORECASE)


def case_of(name: str, pattern: str | None = None) -> str:
    """With a `pattern` that matches, its groups joined by slashes, or the whole match if it has none."""
    if pattern and (match := re.search(pattern, name)):
        return "/".join(filter(None, match.groups())) or match[0]
    parts = _STAMP.sub("", _OUTPUT_FOLDER.sub("", _PROCESS_FOLDER.sub("", name))).split("/")
    return "/".join(part for part in parts if part and not _BARE_SUFFIX.fullmatch(part)) or "."
