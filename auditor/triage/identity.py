"""Who is who: the test, stream and build of a dump. All follows from one dump, its labels and the settings."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from auditor.core.case_folders import stated_case
from auditor.errors import AuditorError
from auditor.sources.names import ARCHIVE_SUFFIX
from auditor.sources.selection import DATED_FOLDER

# Raise this whenever `locate` would give another answer. The ledger then locates its earlier dumps again.
IDENTITY_VERSION = 4
COMMIT = "commit"
NOTES = ("job", "build", "pipeline", "run", "date", "pypto")

_DATE = r"20[23]\d([-_./]?)(?:month=)?(?:0[1-9]|1[0-2])\1(?:day=)?(?:0[1-9]|[12]\d|3[01])"
_CLOCK = r"(?:[01]\d|2[0-3])[-:_.]?[0-5]\d(?:[-:_.]?[0-5]\d(?:[._]\d{3,9})?)?(?:Z|[-+][01]\d:?[0-5]\d)?"
_JOB = "job|build|run|pipeline|workflow"
_CI = "ci|gha|jenkins|slurm|pytest|night|nightly|attempt|try|retry|artifacts?|upload"
OUTPUT_FOLDER = re.compile(r"output_\d+(?:[_.-].*)?")
_GENERATED = re.compile(
    "|".join(
        (
            rf"{_DATE}(?:[T_ -]?{_CLOCK})?",
            r"\d\d:\d\d(?::\d\d)?|hour=\d\d?",
            rf"(?:(?:{_JOB})s?|{_CI})(?:[-_]?(?:id|no|number))?[-_=#. ]?\d+",
            r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}",
            r"[\da-f]{12,}",
            OUTPUT_FOLDER.pattern,
        )
    ),
    re.IGNORECASE,
)
# The same over several folders.
_GENERATED_FOLDERS = re.compile(
    rf"(?<![^/])(?:(?:{_JOB})s?/\d+|(?:year=)?20[23]\d/(?:month=)?(?:0?[1-9]|1[0-2])/(?:day=)?(?:0?[1-9]|[12]\d|3[01]))"
    rf"(?=/|$|{ARCHIVE_SUFFIX.pattern})",
    re.IGNORECASE,
)
_SEPARATORS = "-_.=@+# "


class Place(NamedTuple):
    """What a dump's path says of it.

    `origin` is the cleaned path above the `case`. Where the case is stated, `part` is the cleaned path below it, which
    tells a test's graphs apart. `output` is the name of its `output_*` folder, and `path_labels` a JSON object.
    """

    case: str
    origin: str
    part: str
    output: str | None
    path_labels: str


def locate(
    url: str,
    name: str,
    recorded_case: str | None = None,
    case_pattern: str | None = None,
    label_pattern: str | None = None,
    lasting: Callable[[str], str] = str,
) -> Place:
    """`name` is the end of the `url` below its source, and `lasting` the `lasting_name` of the trace's kind."""
    found = re.search(label_pattern, url) if label_pattern else None
    labels = {key: value for key, value in found.groupdict().items() if value} if found else {}
    folders, kept = url.split("/"), _cleaned(url, [found.span(key) for key in labels] if found else [])

    def path(start: int, stop: int | None = None) -> str:
        return lasting("/".join([folder for folder in kept[start:stop] if folder is not None]))

    stated, output = _last(folders, stated_case) if "case=" in url else None, _last(folders, OUTPUT_FOLDER.fullmatch)
    facts = None if output is None else folders[output], as_json(labels)
    if stated is not None or recorded_case:
        at = next(at for at in (stated, output, len(folders)) if at is not None)
        return Place(recorded_case or stated_case(folders[at]) or ".", path(0, at), path(at + 1), *facts)
    depth = len(folders) - name.count("/") - 1
    match = re.search(case_pattern, name) if case_pattern else None
    case = lasting("/".join(filter(None, match.groups())) or match[0]) if match else path(depth)
    return Place(case or ".", path(0, depth), "", *facts)


def stream_of(labels: Mapping[str, str], case_labels: Sequence[str] | None, notes: Sequence[str] = NOTES) -> str:
    """As in `branch=main,soc=910b`. Empty if no label names a stream."""

    def names_it(key: str) -> bool:
        return key != COMMIT and (not is_among(key, notes) if case_labels is None else is_among(key, case_labels))

    return ",".join(
        f"{key}={value.replace(',', '%2C')}" for key, value in sorted(labels.items()) if value and names_it(key)
    )


def is_among(key: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(key.lower(), pattern.lower()) for pattern in patterns)


def as_json(labels: Mapping[str, str]) -> str:
    return json.dumps(dict(sorted(labels.items())), ensure_ascii=False, separators=(",", ":")) if labels else "{}"


def from_json(text: str | None) -> dict[str, str]:
    return dict(json.loads(text or "{}"))


def label_in(text: str) -> tuple[str, str]:
    key, is_pair, value = str(text).partition("=")
    if not (is_pair and key.strip()):
        raise AuditorError(f"the label {text!r} is not KEY=VALUE")
    return key.strip(), value


def label_names(pattern: str) -> list[str]:
    try:
        names = list(re.compile(pattern).groupindex)
    except re.error as error:
        raise AuditorError(f"label_pattern is no regular expression: {error}") from error
    if not names:
        raise AuditorError("label_pattern needs a named group, as in (?P<commit>[0-9a-f]{7,40})")
    return names


def _cleaned(url: str, captured: list[tuple[int, int]]) -> list[str | None]:
    """Each folder of the URL without what a label has captured of it, or None if it is dropped."""
    folders = url.split("/")
    kept: list[str | None] = [None if _is_generated(folder) else folder for folder in folders]
    if spans := captured + [match.span() for match in _GENERATED_FOLDERS.finditer(url)]:
        for at, rest in enumerate(_without(url, spans)):
            if kept[at] is not None and rest != folders[at]:
                stem = _stem(rest)
                kept[at] = stem.strip(_SEPARATORS) + rest[len(stem) :] if stem.strip(_SEPARATORS) else None
    return kept


def _without(url: str, spans: list[tuple[int, int]]) -> Iterator[str]:
    """The folders of the URL, less the text of the spans."""
    letters = list(url)
    for start, stop in spans:
        letters[start:stop] = ["/" if letter == "/" else "" for letter in url[start:stop]]
    return iter("".join(letters).split("/"))


@lru_cache(maxsize=4096)
def _is_generated(folder: str) -> bool:
    stem = _stem(folder)
    return bool(_GENERATED.fullmatch(stem) or (DATED_FOLDER.fullmatch(stem) and re.search(_DATE, stem)))


def _stem(folder: str) -> str:
    """An archive's name without its ending."""
    suffix = ARCHIVE_SUFFIX.search(folder)
    return folder[: suffix.start()] if suffix else re.sub(r"(?:\.(?:gz|bz2|xz|zst|lz4))?!$", "", folder)


def _last(folders: list[str], test: Callable[[str], object]) -> int | None:
    return next((at for at in reversed(range(len(folders))) if test(folders[at])), None)
