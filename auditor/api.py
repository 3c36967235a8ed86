"""The Python interface. The commands are thin layers over the same functions."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from auditor.pipeline.progress import Progress
from auditor.pipeline.run import check_sources, scan_sources
from auditor.settings import load_settings
from auditor.store.reader import Store
from auditor.store.results import Results
from auditor.superkernel.plan_sources import plan_source
from auditor.superkernel.plans import Plan

Location = str | os.PathLike[str]


def scan(
    sources: Location | Iterable[Location], out: Location, *, config: Location | None = None, **settings: Any
) -> Results:
    """Audit a corpus and add the run to the store `out`. Keywords are settings, and override `config`."""
    return scan_sources(_as_list(sources), os.fspath(out), load_settings(config, **settings), Progress())


def check(sources: Location | Iterable[Location], *, config: Location | None = None, **settings: Any) -> Results:
    """Audit in this process and store nothing."""
    return check_sources(_as_list(sources), load_settings(config, **settings), Progress())


def open_store(store: Location) -> Store:
    """The finished runs of a store."""
    return Store(os.fspath(store))


def plan(source: Location | Mapping[str, Any]) -> list[Plan]:
    """The minimal SuperKernel sync plan for each scope of dumps or of a graph, or for tasks and edges."""
    return plan_source(source if isinstance(source, Mapping) else os.fspath(source))


def _as_list(sources: Location | Iterable[Location]) -> list[str]:
    return [os.fspath(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
