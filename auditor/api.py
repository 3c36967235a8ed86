"""The Python interface, and all that the commands call.

Each function imports what it needs when it is called, so that no command waits for another's libraries.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from auditor.core.wording import log
from auditor.errors import AuditorError
from auditor.report import views
from auditor.report.terminal.failures import failure_text
from auditor.scanning.tuning import tune_process, untuned_environment

if TYPE_CHECKING:
    import polars as pl

    from auditor.capture.audited import AuditedCommand
    from auditor.extraction.making import Extract
    from auditor.kinds.superkernel.plan.plans import Plan
    from auditor.scanning.progress import Progress
    from auditor.store.retention import Pruned
    from auditor.triage.diff import Diff
    from auditor.triage.results import Results
    from auditor.triage.store import Store

# The commands use these too. They are not part of the documented interface.
__all__ = ["AuditorError", "failure_text", "log", "tune_process", "untuned_environment", "views"]

Location = str | os.PathLike[str]


def scan(
    sources: Location | Iterable[Location],
    out: Location,
    *,
    config: Location | None = None,
    progress: bool = False,
    **settings: Any,
) -> "Results":
    """Audit a corpus and add the run to the store `out`. Keywords are settings, and override `config`."""
    from auditor.scanning.run import scan_sources
    from auditor.settings import load_settings

    loaded = load_settings(config, **settings)
    with _progress(progress) as listener:
        return scan_sources(_as_list(sources), os.fspath(out), loaded, listener)


def check(
    sources: Location | Iterable[Location],
    *,
    against: Location | None = None,
    config: Location | None = None,
    **settings: Any,
) -> "Results":
    """Audit on this machine and store nothing. `against` a store, only errors that its streams lack count."""
    from auditor.scanning.check import check_sources
    from auditor.scanning.progress import Progress
    from auditor.settings import load_settings

    loaded = load_settings(config, **settings)
    judged = _judge_against(against, loaded.labels)
    return judged(check_sources(_as_list(sources), loaded, Progress()))


def run(
    command: Sequence[Location],
    out: Location | None = None,
    *,
    against: Location | None = None,
    no_device: bool = False,
    env: Mapping[str, str] | None = None,
    stdout: int | None = None,
    config: Location | None = None,
    progress: bool = False,
    **settings: Any,
) -> "AuditedCommand":
    """Run a command with PyPTO's dump turned on. Then `scan` its dumps into `out`, or without one `check` them."""
    from auditor.capture.audited import audit_capture
    from auditor.capture.dumps import capture
    from auditor.settings import load_settings

    def audit(dumps: Path) -> "Results":
        if out is None:
            return judged(check(dumps, config=config, **settings))
        return scan(dumps, out, config=config, progress=progress, **settings | {"ignore_source": True})

    loaded = load_settings(config, **settings)  # a mistake in them or in `out` must not wait for the command to end
    if out is not None and against is not None:
        raise AuditorError("give out or against, not both: a change is not added to a store")
    judged = _judge_against(against, loaded.labels)
    if out is not None:
        from auditor.scanning.run import require_store

        require_store(os.fspath(out), loaded)
    labels = loaded.labels if against is None else {}  # they then name the store's streams, and not this change
    captured = capture(_as_list(command), os.environ if env is None else env, stdout, labels, no_device)
    return audit_capture(captured, audit)


def latest(output: str | None = None) -> list[Path]:
    """The dumps of the newest run in a folder, by default the one that PyPTO writes to."""
    from auditor.capture.latest import latest_dumps

    return latest_dumps(output)


def open_store(store: Location) -> "Store":
    """The finished runs of a store."""
    from auditor.triage.store import Store

    return Store(os.fspath(store))


def diff(
    store: Location,
    later: Location | None = None,
    *,
    baseline: str | None = None,
    run: str | None = None,
    config: Location | None = None,
) -> "Diff":
    """The state of a store's faults. With a `baseline`, or with a `later` store or dump, just those two are compared.

    `causes` is a frame with each one's `state`. `config` is for auditing dumps.
    """
    if later is None and config:
        raise AuditorError("a store has the settings of its scans; config is for comparing two dumps")
    if later is None and baseline is None:
        return open_store(store).story(run)
    from auditor.triage.comparison import compare

    return compare(os.fspath(store), os.fspath(later) if later else None, baseline, run, partial(check, config=config))


def history(
    store: Location,
    fingerprint: str | None = None,
    *,
    case: str | None = None,
    stream: str | None = None,
    run: str | None = None,
) -> "pl.DataFrame":
    """A row for each fault that the store has ever seen, or for those with this fingerprint or the start of it."""
    from auditor.triage import history

    return history.history(open_store(store).standing(run), fingerprint, case, stream)


def explain(where: Location, fingerprint: str | None = None, **question: Any) -> dict[str, Any]:
    """What `auditor explain --json` prints. Keywords: tasks, slice, picture, seq, launch, indirect, run and top."""
    from auditor.triage.explain.questions import answer

    return answer(os.fspath(where), fingerprint, audit=check, **question)


def extract(
    where: Location, fingerprint: str, out: Location, *, anonymise: bool = False, run: str | None = None
) -> "Extract":
    """Write a small archive that shows one finding of a store or of some dumps, and audit it."""
    from auditor.extraction import making

    return making.extract(os.fspath(where), fingerprint, os.fspath(out), anonymise, run, check)


def render_report(
    store: Location, format: str = "html", *, run: str | None = None, source_root: Location | None = None
) -> str:
    """A run as `html`, `junit`, `sarif` or `markdown`."""
    from auditor.report import formats

    return formats.render_report(open_store(store), format, run, os.fspath(source_root or os.curdir))


def report_format(format: str | None, out: str | None) -> str:
    from auditor.report import formats

    return formats.report_format(format, out)


def write_report(text: str, out: Location) -> None:
    from auditor.report import formats

    formats.write_report(text, os.fspath(out))


def prune(store: Location, keep: int, *, dry_run: bool = False) -> "Pruned":
    """Drop all but the last `keep` runs."""
    from auditor.triage import pruning

    return pruning.prune(os.fspath(store), keep, dry_run)


def plan(source: Location | Mapping[str, Any]) -> "list[Plan]":
    """The minimal SuperKernel sync plan for each scope of dumps or of a graph, or for tasks and edges."""
    from auditor.kinds.superkernel.plan.sources import plan_source

    return plan_source(source if isinstance(source, Mapping) else os.fspath(source))


def plan_view(source: Location) -> views.View:
    from auditor.kinds.superkernel.plan.text import plan_lines

    plans = plan(source)
    return views.plans(plans, plan_lines(plans))


def _judge_against(store: Location | None, labels: Mapping[str, str]) -> "Callable[[Results], Results]":
    """The store is read at once, so that labels that match no stream fail before any work is done."""
    if store is None:
        return lambda results: results
    from auditor.triage.against import baseline_of, judged_against

    return partial(judged_against, baseline=baseline_of(os.fspath(store), labels))


def _progress(is_shown: bool) -> "AbstractContextManager[Progress]":
    from auditor.report.terminal.progress import shown_progress
    from auditor.scanning.progress import Progress

    return shown_progress() if is_shown else nullcontext(Progress())


def _as_list(sources: Location | Iterable[Location]) -> list[str]:
    return [os.fspath(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
