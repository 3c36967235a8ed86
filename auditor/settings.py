"""Settings, from a TOML file and from flags. `configs/default.toml` describes each."""

import os
import re
import time
from collections.abc import Collection
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from auditor.errors import AuditorError
from auditor.io.addresses import redact
from auditor.kinds.registry import KINDS, RULES
from auditor.triage.identity import NOTES, label_in, label_names
from auditor.triage.policy import NIGHT, seconds_in
from auditor.triage.suppressions import Suppression

_ADVICE = {
    "fail_on": "error, warning, advice, open, new or never",
    "fingerprint": "4 to 16 hexadecimal digits of one",
    "": "some text",
}


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    fail_on: Literal["error", "warning", "advice", "open", "new", "never"] = "error"
    max_age: str | None = None
    night: str = NIGHT
    case_pattern: str | None = None
    labels: dict[str, str] = {}
    case_labels: tuple[str, ...] | None = None
    note_labels: tuple[str, ...] = NOTES
    ignore_source: bool = False
    label_pattern: str | None = None
    exclude: tuple[str, ...] = ()
    since: str | None = None
    full: bool = False
    workers: Annotated[int, msgspec.Meta(ge=1)] | None = None
    scheduler: str | None = None
    scheduler_file: str | None = None
    trace_timeout: Annotated[float, msgspec.Meta(gt=0)] = 600
    outage_timeout: Annotated[float, msgspec.Meta(ge=0)] = 300
    suppress: tuple[Suppression, ...] = ()

    @property
    def rules(self) -> list[str]:
        selected, ignored = _rules_named(self.select), _rules_named(self.ignore)
        return [name for name in RULES if name in (selected or RULES) and name not in ignored]

    def earliest(self) -> float | None:
        """`since` as a Unix time."""
        if self.since is None:
            return None
        if (age := seconds_in(self.since)) is not None:
            return time.time() - age
        try:
            moment = datetime.fromisoformat(self.since.strip())
        except ValueError:
            raise AuditorError(
                f"since is {self.since!r}; give an age such as 36h or 7d, or a time such as 2027-01-31T22:00"
            ) from None
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()

    def for_record(self) -> dict[str, Any]:
        record: dict[str, Any] = msgspec.to_builtins(self)
        return record | {"scheduler": self.scheduler and redact(self.scheduler)}


def load_settings(config: str | os.PathLike[str] | None = None, **flags: Any) -> Settings:
    """Flags that are not None override the file."""
    given = {name: value for name, value in flags.items() if value is not None}
    written = _read(Path(config)) if config else {}
    _validate(written, f"{config}: ")
    if given.keys() & {"scheduler", "scheduler_file"}:
        written = {name: value for name, value in written.items() if name not in ("scheduler", "scheduler_file")}
    if "labels" in given and isinstance(labels := _plain("labels", given["labels"]), dict):
        given["labels"] = _plain("labels", written.get("labels", {})) | labels
    settings = _validate(written | given, "")
    if not settings.rules:
        raise AuditorError("select and ignore leave no rule to run")
    return settings


def require_rule(name: str, place: str = "") -> None:
    if name not in RULES:
        raise AuditorError(f"{place}there is no rule {name!r}{_suggest(name, list(RULES))}; `auditor rules` lists them")


def _rules_named(names: Collection[str]) -> set[str]:
    """A name is that of a rule, of a group of rules or of a kind."""
    rules = ((kind.name, rule) for kind in KINDS.values() for rule in kind.rules) if names else ()
    return {rule.name for kind, rule in rules if not {kind, rule.group, rule.name}.isdisjoint(names)}


def _read(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise AuditorError(f"{redact(str(path))}: {redact(error)}") from error


def _validate(values: dict[str, Any], place: str) -> Settings:
    keys = list(Settings.__struct_fields__)
    for key in values.keys() - keys:
        raise AuditorError(f"{place}unknown setting {key!r}{_suggest(key, keys)}")
    try:
        settings = msgspec.convert({key: _plain(key, value) for key, value in values.items()}, Settings)
        re.compile(settings.case_pattern or "")
    except msgspec.ValidationError as error:
        raise AuditorError(place + _in_plain_words(str(error).replace("`$.", "`"))) from error
    except re.error as error:
        raise AuditorError(f"{place}case_pattern is no regular expression: {error}") from error
    for name in settings.select + settings.ignore:
        if not _rules_named([name]):
            known = [*RULES, *KINDS, *{rule.group for rule in RULES.values() if rule.group}]
            raise AuditorError(f"{place}there is no rule {name!r}{_suggest(name, known)}; `auditor rules` lists them")
    for index, entry in enumerate(settings.suppress):
        if entry.rule:
            require_rule(entry.rule, f"{place}suppress[{index}]: ")
    if settings.scheduler and settings.scheduler_file:
        raise AuditorError(f"{place}give scheduler or scheduler_file, not both")
    for key in ("max_age", "night"):
        if (age := getattr(settings, key)) is not None and not seconds_in(age):
            raise AuditorError(f"{place}{key} is {age!r}; give a length of time such as 6h, 36h or 7d")
    if settings.label_pattern and (twice := settings.labels.keys() & label_names(settings.label_pattern)):
        raise AuditorError(f"{place}the label {min(twice)!r} is given, and is also a group of label_pattern")
    settings.earliest()
    return settings


def _in_plain_words(complaint: str) -> str:
    for pattern, advice in _ADVICE.items():
        if at := re.search(f"^(?:Invalid enum|.*matching regex).*at `(.*{pattern})`$", complaint):
            return f"{at[1]} must be {advice}"
    return complaint


def _plain(key: str, value: Any) -> Any:
    if key in ("select", "ignore") and isinstance(value, str | list | tuple | set):
        names = ",".join(map(str, [value] if isinstance(value, str) else value)).split(",")
        return [name.strip() for name in names if name.strip()]
    if key == "exclude" and isinstance(value, str | os.PathLike):
        return [os.fspath(value)]
    if key == "labels" and isinstance(value, list | tuple):
        return dict(map(label_in, value))
    if key == "labels" and isinstance(value, dict):
        return {name: str(own) if isinstance(own, int | date) else own for name, own in value.items()}
    if isinstance(value, date):
        return value.isoformat()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _suggest(word: str, known: list[str]) -> str:
    import difflib

    return "".join(f" (did you mean {close!r}?)" for close in difflib.get_close_matches(word, known, n=1))
