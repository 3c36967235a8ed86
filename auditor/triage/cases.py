"""The `case` of a trace: what stays of its name from one night to the next."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from auditor.core.case_folders import stated_case

_DATE = r"20[23]\d([-_./]?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12]\d|3[01])"
_TIME = r"(?:[T_ -](?:[01]\d|2[0-3])[-:_.]?[0-5]\d(?:[-:_.]?[0-5]\d(?:[._]\d{3,9})?)?Z?)?"
_STAMP = re.compile(rf"[-_. ]?(?<!\d){_DATE}{_TIME}(?!\d)")
_OUTPUT_FOLDER = re.compile(r"(?<![^/])output_\d+(?:[_.-][^/]*)?(?![^/])")
_BARE_SUFFIX = re.compile(r"\.(?:tar(?:\.\w+)?|tgz|zip)!?", re.IGNORECASE)
_OUTPUT_TIME = re.compile(r"(?<![^/])output_\d{8}_\d{6}_\d+(?=_\d)")  # the process id and the host follow


def case_of(name: str, pattern: str | None = None, lasting: Callable[[str], str] = str) -> str:
    """With a `pattern` that matches, its groups joined by slashes, or the whole match if it has none.

    `lasting` is the `lasting_name` of the trace's kind.
    """
    if pattern and (match := re.search(pattern, name)):
        return lasting("/".join(filter(None, match.groups())) or match[0])
    folders = name.split("/")
    for at, folder in enumerate(folders):
        if stated := stated_case(folder):
            before, after = (case_of("/".join(rest), None, lasting) for rest in (folders[:at], folders[at + 1 :]))
            return "/".join(part for part in (before, stated, after) if part != ".")
    parts = _STAMP.sub("", _OUTPUT_FOLDER.sub("", lasting(name))).split("/")
    return "/".join(part for part in parts if part and not _BARE_SUFFIX.fullmatch(part)) or "."


def origin_of(name: str, lasting: Callable[[str], str]) -> str:
    """The same for the traces of a case that one process wrote."""
    return _OUTPUT_TIME.sub("output", lasting(name))


def time_in(name: str) -> float | None:
    """The last date in a name, with its time of day if it has one, as a Unix time."""
    for stamp in reversed(list(_STAMP.finditer(name))):
        digits = re.sub(r"\D", "", stamp[0]).ljust(20, "0")[:20]
        try:
            return datetime.strptime(digits, "%Y%m%d%H%M%S%f").replace(tzinfo=UTC).timestamp()
        except ValueError:  # such as 31 February
            continue
    return None
