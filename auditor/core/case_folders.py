"""A folder named `case=NAME` states its dumps' case outright. `auditor run` makes one for each test."""

import hashlib
import re
from urllib.parse import quote, unquote

_PREFIX = "case="
# The rest means something to a path, a glob, a URL or a CI's artifact store.
_UNSAFE = re.compile(r"[^\w.,+=@-]+")
_MOST_BYTES = 255


def case_folder(case: str) -> str:
    """Distinct for distinct cases. One too long for a file name ends in a digest of the whole."""
    name = _escaped(case)
    digest = hashlib.sha256(name.encode()).hexdigest()[:12]
    case = case[:_MOST_BYTES]
    while len(name.encode()) > _MOST_BYTES:
        case = case[:-1]
        name = f"{_escaped(case)}...{digest}"
    return name


def stated_case(folder: str) -> str | None:
    """The case that one part of a path states, if it does."""
    return unquote(folder.removeprefix(_PREFIX)) if folder.startswith(_PREFIX) else None


def readable_name(name: str) -> str:
    """A trace's name for people, with a test's id as pytest prints it."""
    return "/".join(stated_case(folder) or folder for folder in name.split("/"))


def _escaped(case: str) -> str:
    return _PREFIX + _UNSAFE.sub(lambda match: quote(match[0], safe="", errors="backslashreplace"), case)
