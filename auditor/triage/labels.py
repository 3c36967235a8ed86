"""A dump's labels, as a JSON object: those of the scan that saw it first, and those in its path."""

import json
from collections.abc import Mapping

import polars as pl

from auditor.errors import AuditorError


def as_json(labels: Mapping[str, str]) -> str:
    return json.dumps(dict(sorted(labels.items())), ensure_ascii=False, separators=(",", ":"))


def from_json(text: str | None) -> dict[str, str]:
    return dict(json.loads(text or "{}"))


def label_in(text: str) -> tuple[str, str]:
    key, is_pair, value = str(text).partition("=")
    if not (is_pair and key.strip()):
        raise AuditorError(f"the label {text!r} is not KEY=VALUE")
    return key.strip(), value


def label_names(pattern: str) -> list[str]:
    try:
        names = pl.Series([""]).str.extract_groups(pattern).struct.fields
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("error: ")[2].splitlines() or [str(error)]
        raise AuditorError(f"label_pattern is no regular expression that can be used: {cause[-1]}") from error
    if not (names := [name for name in names if not name.isdigit()]):
        raise AuditorError("label_pattern needs a named group, as in (?P<commit>[0-9a-f]{7,40})")
    return names


def labels_of(pattern: str | None) -> pl.Expr:
    """Of rows with a `trace` and `scan_labels`."""
    given = pl.col("scan_labels").cast(pl.String)
    if not pattern:
        return given
    groups = pl.col("trace").str.extract_groups(pattern).struct
    values = [groups.field(name) for name in label_names(pattern)]
    objects = [pl.when(given != "{}").then(given)]
    objects += [pl.when(value.is_not_null()).then(pl.struct(value).struct.json_encode()) for value in values]
    members = (own.str.strip_prefix("{").str.strip_suffix("}") for own in objects)
    return "{" + pl.concat_str(members, separator=",", ignore_nulls=True) + "}"
