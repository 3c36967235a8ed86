"""The `case` of a trace: what stays of its name from one night to the next."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import groupby

from auditor.core.case_folders import stated_case

# Raise this whenever a name would get another case. The ledger then works out the cases of its dumps again.
CASE_VERSION = 3

_DATE = r"20[23]\d([-_./]?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12]\d|3[01])"
_ZONE = r"(?:Z|\+[01]\d:?[03]0|-[01]\d:[03]0)?"
_TIME = rf"(?:[T_ -](?:[01]\d|2[0-3])[-:_.]?[0-5]\d(?:[-:_.]?[0-5]\d(?:[._]\d{{3,9}})?)?{_ZONE})?"
_STAMP = re.compile(rf"[-_. ]?(?<!\d)(?<!\d[a-f]){_DATE}{_TIME}(?![\da-f])")
_DATE_PARTITIONS = re.compile(r"(?<![^/])year=20\d\d/month=\d\d?/day=\d\d?(?:/hour=\d\d?)?(?![^/])")
_OUTPUT_FOLDER = re.compile(r"(?<![^/])output_\d+(?:[_.-][^/]*)?(?![^/])")
_BARE_SUFFIX = re.compile(r"\.(?:tar(?:\.\w+)?|t\w{2,3}|zip)!?", re.IGNORECASE)

_JOB_WORD = (
    "job|build|run|pipeline|workflow|ci|gha|jenkins|slurm|pytest|night|nightly|attempt|try|retry|artifacts?|upload"
)
_CHIPS = "310", "910", "950"
_JOB_FOLDER = re.compile(rf"(?:{_JOB_WORD})s?", re.IGNORECASE)
# A word of a folder's name, with the separator before it. A number that goes on with a dot is a version.
_WORD = r"(?:^|[-_.@+# ])(?:{})(?=$|[-_@+!\[ ]|\.\D)"
_NUMBER_AND_ATTEMPT = r"(?:\d{3,}[-_.]\d|\d+)"
_NAMED_JOB = rf"(?:{_JOB_WORD})(?:[-_]?(?:id|no|number))?[-_=#. ]?{_NUMBER_AND_ATTEMPT}"
# As in #4711, and in what the date leaves of 20270101.3. A chip's number stays.
_BARE_JOB = rf"^[-_.#](?!(?:{'|'.join(_CHIPS)})(?!\d))\d+"
_JOB = re.compile(_WORD.format(f"{_NAMED_JOB}|{_BARE_JOB}"), re.IGNORECASE)
_UUID = re.compile(_WORD.format(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"))
_HASH = re.compile(_WORD.format(r"(?:(commit|sha|rev|git)[-_=]?|g)?([0-9a-f]{7,64})"))
_PARAMETER = re.compile(r"(?<![a-z])(?:size|shape|len|length|seq|dim|batch|count|seed|[a-z])$", re.IGNORECASE)
_SIZES = re.compile(r"(?:[a-f]{1,2}\d+){1,3}")  # as in b16d128


def case_of(name: str, pattern: str | None = None, lasting: Callable[[str], str] = str) -> str:
    """With a `pattern` that matches, its groups joined by slashes, or the whole match if it has none.

    `lasting` is the `lasting_name` of the trace's kind.
    """
    if pattern and (match := re.search(pattern, name)):
        return lasting("/".join(filter(None, match.groups())) or match[0])
    parts: list[str] = []
    for stated, folders in groupby(name.split("/"), stated_case):
        parts += _lasting_parts(lasting("/".join(folders))) if stated is None else [stated]
    return "/".join(parts) or "."


def _lasting_parts(path: str) -> Iterator[str]:
    undated = _STAMP.sub("", _DATE_PARTITIONS.sub("", _OUTPUT_FOLDER.sub("", path)))
    parts = [part if part.isdigit() else _without_job_and_commit(part) for part in undated.split("/")]
    for at, part in enumerate(parts):
        if part.isascii() and part.isdigit():
            if not _is_job_number(parts, at):
                yield part
        elif part and not _BARE_SUFFIX.fullmatch(part):
            yield part


def _is_job_number(parts: list[str], at: int) -> bool:
    """A short number is a chip, a round one a size, and one with a leading zero an index. A job's holds its tests."""
    digits = parts[at]
    if digits in _CHIPS and not (at and parts[at - 1].endswith("s")):  # nightly/910, but builds/910
        return False
    if (at and _JOB_FOLDER.fullmatch(parts[at - 1])) or (len(digits) >= 7 and len(parts) > 1 and not _is_size(digits)):
        return True
    holds_tests = any(part and not part.isdigit() for part in parts[at + 1 :])
    leads = holds_tests and not any(parts[:at]) and int(digits[-30:]) % 64 > 0
    is_long = len(digits) >= (3 if leads else 4 if holds_tests else 5) and not digits.startswith("0")
    return is_long and len(parts) > 1 and int(digits[:30]).bit_count() > 1


@lru_cache(maxsize=4096)
def _without_job_and_commit(folder: str) -> str:
    """What stands in brackets is a test's parameter, and so is any number in a test's own name."""
    name, bracket, parameters = folder.partition("[")
    is_test = bool(bracket) or name.lower().startswith("test")

    def unless_commit(word: re.Match[str]) -> str:
        digits = word[2]
        if digits.isdigit():
            is_parameter = is_test or _is_size(digits) or bool(_PARAMETER.search(word.string, 0, word.start()))
        else:
            is_parameter = _are_sizes(digits)
        return word[0] if is_parameter and not word[1] else ""

    kept = _HASH.sub(unless_commit, _UUID.sub("", name if is_test else _JOB.sub("", name)))
    return (kept if kept == name else kept.lstrip("-_@+# ")) + bracket + parameters


def _is_size(digits: str) -> bool:
    return digits.endswith("0000") or int(digits[-30:]) % 4096 == 0


def _are_sizes(word: str) -> bool:
    numbers = map(int, re.findall(r"\d+", word))
    return bool(_SIZES.fullmatch(word)) and all(number.bit_count() == 1 or number % 64 == 0 for number in numbers)
