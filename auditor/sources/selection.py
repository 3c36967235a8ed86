"""Which paths below a source matter: its glob, `exclude`, and the dates in the names of folders."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import cached_property

from fsspec.utils import glob_translate

from auditor.sources.names import is_archive

# Any other word beside a date may name a release or a toolchain, whose folder gets new dumps for months.
_WORD = r"(?:nights?|nightly|daily|runs?|dumps?|date|day|dt|ds)"
DATED_FOLDER = re.compile(
    rf"(?:^|/)(?:{_WORD}[-_.=]?|year=)?(20\d\d)([-_./]?)(?:month=)?(\d\d)\2(?:day=)?(\d\d)"
    rf"(?:[T_ -]\d[\d:._-]*Z?)?(?:[-_.]{_WORD})?$",
    re.IGNORECASE,
)
# A night's dumps may come this long after its date began in UTC: in another time zone, and past midnight.
_NIGHT_SECONDS = 36 * 3600


class Pattern:
    """The part of a source below its folder: a glob, a file's name, or nothing."""

    def __init__(self, text: str) -> None:
        self.text, self._steps = text, text.split("/") if text else []
        self._regex = re.compile(glob_translate(text)) if text else None

    def covers(self, path: str) -> bool:
        """Whether the path, or a folder above it, matches."""
        while self._regex and path and not self._regex.match(path):
            path = path.rpartition("/")[0]
        return bool(path) or not self._regex

    def leads_to(self, folder: str) -> bool:
        """Whether the folder can hold a match."""
        for name, step in zip(folder.split("/"), self._steps, strict=False):
            if "**" in step:
                return True
            if not fnmatchcase(name, step):
                return False
        return True

    def is_beside(self, folder: str) -> bool:
        """Whether the folder lies in or below one in which a dump's file can match."""
        is_deep_enough = folder.count("/") + 1 >= len(self._steps) > 0 and not is_archive(self._steps[-1])
        above = "/".join(folder.split("/")[: len(self._steps) - 1])
        return is_deep_enough and (not above or self.leads_to(above))


@dataclass(frozen=True)
class Selection:
    """What the settings leave out of every source. `earliest` is a Unix time."""

    exclude: tuple[str, ...] = ()
    earliest: float | None = None

    def excludes(self, name: str, url: str) -> bool:
        """Whether a pattern matches the path from the source, or a folder or archive above it."""
        return bool(self.exclude) and any(
            regex.match((url if is_whole else name).replace("!/", "/") + "/") for is_whole, regex in self._excluded
        )

    def is_too_old(self, folder: str) -> bool:
        """Whether the folder is named for a night that was over before `earliest`."""
        if self.earliest is None or not (date := DATED_FOLDER.search(folder)):
            return False
        try:
            day = datetime(int(date[1]), int(date[3]), int(date[4]), tzinfo=UTC)
        except ValueError:  # a number that is no date
            return False
        return day.timestamp() + _NIGHT_SECONDS < self.earliest

    @cached_property
    def _excluded(self) -> list[tuple[bool, re.Pattern[str]]]:
        """A pattern without a slash is a name at any depth. One that starts like an address is matched with that."""
        found = []
        for given in self.exclude:
            text = given.replace("!/", "/").rstrip("/")
            text = text.removeprefix("./") if "/" in text else f"**/{text}"
            is_whole = text.startswith("/") or "://" in text
            # A `**` that shares its place with other characters is no more than a `*`.
            steps = (step if step == "**" else re.sub(r"\*+", "*", step) for step in text.split("/"))
            found.append((is_whole, re.compile(glob_translate("/".join(steps) + "/**"))))
        return found


EVERYTHING = Selection()
