"""The Python interface. The commands are thin layers over the same functions."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from auditor.kinds.superkernel.plan.plans import Plan
from auditor.kinds.superkernel.plan.sources import plan_source
from auditor.scan.progress import Progress
from auditor.scan.run import check_sources, scan_sources
from auditor.settings import load_settings
from auditor.store.reader import Store
from auditor.store.results import Results

# What triage needs is imported when it is called, so that a check does not wait for it.
if TYPE_CHECKING:
    from auditor.store.retention import Pruned
    from auditor.triage.diff import Diff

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


def diff(
    store: Location, later: Location | None = None, *, baseline: str | None = None, run: str | None = None
) -> "Diff":
    """The last two runs of a store, or the last run of each of two. `causes` is a frame with each one's `state`."""
    from auditor.triage.diff import compare_stores

    return compare_stores(os.fspath(store), os.fspath(later) if later else None, baseline, run)


def explain(where: Location, fingerprint: str | None = None, **question: Any) -> dict[str, Any]:
    """What `auditor explain --json` prints. Keywords: tasks, slice, seq, launch, indirect, run and top."""
    from auditor.triage.explain.questions import answer

    return answer(os.fspath(where), fingerprint, **question)


def render_report(store: Location, format: str = "html", *, run: str | None = None) -> str:
    """A run as `html`, `junit` or `sarif`."""
    from auditor.report import formats

    return formats.render_report(open_store(store), format, run)


def prune(store: Location, keep: int, *, dry_run: bool = False) -> "Pruned":
    """Drop all but the last `keep` runs."""
    from auditor.store import retention

    return retention.prune(os.fspath(store), keep, dry_run)


def plan(source: Location | Mapping[str, Any]) -> list[Plan]:
    """The minimal SuperKernel sync plan for each scope of dumps or of a graph, or for tasks and edges."""
    return plan_source(source if isinstance(source, Mapping) else os.fspath(source))


def _as_list(sources: Location | Iterable[Location]) -> list[str]:
    return [os.fspath(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
