"""The `case` of a trace: what stays of its name from one night to the next."""

import re
from datetime import UTC, datetime

from auditor.kinds.function_names import loop_of, without_counter

_DATE = r"20[23]\d([-_./]?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12]\d|3[01])"
_TIME = r"(?:[T_ -](?:[01]\d|2[0-3])[-:_.]?[0-5]\d(?:[-:_.]?[0-5]\d(?:[._]\d{3,9})?)?Z?)?"
_STAMP = re.compile(rf"[-_. ]?(?<!\d){_DATE}{_TIME}(?!\d)")
_OUTPUT_FOLDER = re.compile(r"(?<![^/])output_\d+(?:[_.-][^/]*)?(?![^/])")
_PROCESS_FOLDER = re.compile(r"(?<![^/])\d+/(?=model_[^/]*$)")  # SuperKernel's sk_meta/<pid>/model_<id>
_BARE_SUFFIX = re.compile(r"\.(?:tar(?:\.\w+)?|tgz|zip)!?", re.IGNORECASE)
_OUTPUT_TIME = re.compile(r"(?<![^/])output_\d{8}_\d{6}_\d+(?=_\d)")  # the process id and the host follow
_PASS_FOLDER = re.compile(r"(?<![^/])(Pass|Strategy)_\d+(?=_[^/]*/)")
_PASS_FILE = re.compile(r"(?<![^/])(Before|After)_\d{3}_([A-Za-z0-9]+)_([^/]+?)(?:_\d+)?\.json$")


def case_of(name: str, pattern: str | None = None) -> str:
    """With a `pattern` that matches, its groups joined by slashes, or the whole match if it has none."""
    if pattern and (match := re.search(pattern, name)):
        return _without_build_numbers("/".join(filter(None, match.groups())) or match[0])
    name = _without_build_numbers(name)
    parts = _STAMP.sub("", _OUTPUT_FOLDER.sub("", _PROCESS_FOLDER.sub("", name))).split("/")
    return "/".join(part for part in parts if part and not _BARE_SUFFIX.fullmatch(part)) or "."


def origin_of(name: str) -> str:
    """The same for the traces of a case that one process wrote."""
    return _OUTPUT_TIME.sub("output", _without_build_numbers(name))


def time_in(name: str) -> float | None:
    """The last date in a name, with its time of day if it has one, as a Unix time."""
    for stamp in reversed(list(_STAMP.finditer(name))):
        digits = re.sub(r"\D", "", stamp[0]).ljust(20, "0")[:20]
        try:
            return datetime.strptime(digits, "%Y%m%d%H%M%S%f").replace(tzinfo=UTC).timestamp()
        except ValueError:  # such as 31 February
            continue
    return None


def _without_build_numbers(name: str) -> str:
    """A pass file's name without the numbers of its pass and its function."""
    if not (match := _PASS_FILE.search(name)):
        return name
    side, pass_name, function = match.groups()
    loop = loop_of(function)
    variant = re.sub(r"(?<=_hiddenfunc)\d+", "", function.removeprefix(loop))
    folders = _PASS_FOLDER.sub(r"\1", name[: match.start()])
    return f"{folders}{side}_{pass_name}_{without_counter(loop)}{variant}.json"
