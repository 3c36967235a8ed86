"""Telling when a source is part of another, or a branch beside another.

A case is made from a trace's name, which starts at its source. So a scan of one test's folder would give its dumps
another case, and two branches that are given as sources would share theirs. The dumps of such an *origin*, a source
without its dates and job numbers, get a prefix to their case.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import takewhile

import polars as pl

from auditor.triage.cases import case_of
from auditor.triage.ledger.log import Log

_SAMPLE = 1000
_BRANCH = r"master|main|trunk|dev|develop|stable|(?:release|pr|mr)(?:[-_]?\d[\d.]*)?|(?:branch|feature|hotfix).*"
_VERSION_CHIP_OR_TEST = r"v?\d\d?\.\d\d?|ascend\w+|[39]\d0[a-p]\d?|^test_.+"
_OWN_NAME = re.compile(rf"(?<![a-z\d.])(?:{_BRANCH}|{_VERSION_CHIP_OR_TEST})(?![a-z\d])")


def more_prefixes(log: Log, known: Mapping[str, str], night: int, with_branches: bool) -> dict[str, str]:
    """For the origins that have none yet, and whose dumps show that they need one."""
    origins = {root: case_of(root) for root in set(log.dumps["root"].unique()).union(*log.overlaps)}
    if len(set(origins.values())) < 2:
        return {}
    origin = pl.col("root").cast(pl.String).replace_strict(origins).cast(pl.Categorical)
    dumps = log.dumps.drop_nulls("kind").select("row", "case", "copy", "time", "is_present", origin=origin)
    found = dict(_parts(log, dumps, origins, known))
    return found or (dict(_branches(dumps, known, night)) if with_branches else {})


def with_origins_as_shapes(log: Log) -> Log:
    """So that, like a dump of other shapes, one of another origin closes no fault on the same night."""
    origins = {root: case_of(root) for root in log.dumps["root"].unique()}
    if len(set(origins.values())) < 2:
        return log
    origin = pl.col("root").cast(pl.String).replace_strict(origins)
    dumps = log.dumps.with_columns(shapes=pl.concat_str(origin, "shapes", ignore_nulls=True).cast(pl.Categorical))
    sightings = log.sightings.drop("shapes").join(dumps["row", "shapes"], on="row", maintain_order="left")
    return replace(log, dumps=dumps, sightings=sightings)


def _parts(
    log: Log, dumps: pl.DataFrame, origins: Mapping[str, str], known: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """An origin inside another is part of it if they share a dump, or if that gives it cases which the other has."""
    every = set(origins.values())
    nested = [
        (inner, outer, "/".join([*filter(None, [known.get(outer)]), *parts[depth:]]))
        for inner in every.difference(known)
        for parts in [inner.split("/")]
        for depth in reversed(range(1, len(parts)))
        if (outer := "/".join(parts[:depth])) in every
    ]
    if not nested:
        return
    overlaps = {frozenset(map(origins.get, roots)) for roots in log.overlaps}
    yield from ((inner, prefix) for inner, outer, prefix in nested if {inner, outer} in overlaps)
    pairs = pl.DataFrame(nested, ["origin", "outer", "prefix"], orient="row").cast({"origin": pl.Categorical})
    inside = dumps.join(pairs, on="origin", how="semi").unique(("origin", "case")).group_by("origin").head(_SAMPLE)
    named = (
        log.named(inside.select("row", "origin").sort("row"), "case")
        .collect()
        .join(pairs, on="origin", maintain_order="right")
    )
    named = named.with_columns(pl.col("outer").cast(pl.Categorical), case=prefixed(pl.col("prefix")).hash())
    met = named.join(dumps, left_on=("outer", "case"), right_on=("origin", "case"), how="semi", maintain_order="left")
    yield from met["origin", "prefix"].iter_rows()


def _branches(dumps: pl.DataFrame, known: Mapping[str, str], night: int) -> Iterator[tuple[str, str]]:
    """Two origins that share a case are branches if their names say so, if one scan has a night's dumps of both,
    or if they go on taking turns. A corpus that has moved, or one dump from another folder, does none of these.
    """
    time, origin, is_present = pl.col("time"), pl.col("origin").cast(pl.String), pl.col("is_present")
    dumps = dumps.filter(is_present | pl.col("copy").is_last_distinct())
    shared = dumps.filter(pl.col("origin").n_unique().over("case") > 1).sort("case", "time")
    turns = shared.with_columns(
        one=pl.min_horizontal(origin, origin.shift()),
        other=pl.max_horizontal(origin, origin.shift()),
        together=is_present & is_present.shift(),
        meets=time.diff() < night,
    ).filter(pl.col("case") == pl.col("case").shift(), origin != origin.shift())
    meets = pl.col("meets")
    go_on = (time.max() - time.min() >= night) & ((meets.sum() > 1) | (pl.len() > 2))
    is_lasting = (pl.col("together") & meets) | go_on.over("case", "one", "other")
    pairs = turns.with_columns(is_lasting=is_lasting).group_by("one", "other").agg(pl.col("is_lasting").any())
    branches = sorted({one for *pair, lasts in pairs.rows() if lasts or _are_named_branches(*pair) for one in pair})
    common = len(
        list(takewhile(lambda parts: len(set(parts)) == 1, zip(*(one.split("/") for one in branches), strict=False)))
    )
    yield from (
        (branch, prefix)
        for branch in branches
        if branch not in known and (prefix := "/".join(branch.split("/")[common:]))
    )


def _are_named_branches(one: str, other: str) -> bool:
    """As master beside my-fix, but not main-12 beside main-13. Paths that have less in common each need such a name."""
    folders = [set(origin.lower().split("/")) for origin in (one, other)]
    own = [folders[0] - folders[1], folders[1] - folders[0]]
    names = [{name for folder in some for name in _OWN_NAME.findall(folder)} for some in own]
    return names[0] != names[1] and (all(names) or all(len(some) == 1 for some in own))


def prefixed(prefix: pl.Expr) -> pl.Expr:
    case = pl.col("case")
    return pl.concat_str(prefix, pl.when((case != ".") | prefix.is_null()).then(case), separator="/", ignore_nulls=True)
