"""A stored run in the format asked for. Each format's libraries are loaded only for it."""

import contextlib
import posixpath
from collections.abc import Iterator

from auditor.errors import AuditorError
from auditor.io.storage import resolve, storage_error, url_of
from auditor.triage.diff import Diff
from auditor.triage.results import Results
from auditor.triage.store import Store


def render_report(store: Store, format: str, run: str | None = None) -> str:
    results = store.run(run)
    if format == "junit":
        from auditor.report.ci.junit import junit_report

        return junit_report(results)
    if format == "sarif":
        from auditor.report.ci.sarif import sarif_report

        return sarif_report(Diff.if_comparable(store.before(run), results))
    if format == "html":
        from auditor.report.html.page import TREND_RUNS, html_report

        history = [own for own in store.runs if own <= results.manifest["run"]][-TREND_RUNS:]
        return html_report(Diff.if_comparable(store.before(run), results), list(_readable(store, history)))
    raise AuditorError(f"there is no report format {format!r}; give html, junit or sarif")


def _readable(store: Store, runs: list[str]) -> Iterator[Results]:
    """One damaged old run leaves a gap in the trend, and does not cost the report."""
    for run in runs:
        with contextlib.suppress(AuditorError):
            yield store.run(run)


def write_report(text: str, url: str) -> None:
    fs, path = resolve(url)
    try:
        if not fs.async_impl:  # an object store has no folders, and would make a bucket
            fs.makedirs(posixpath.dirname(path), exist_ok=True)
        fs.pipe_file(path, text.encode())
    except Exception as error:  # each file system has errors of its own
        raise storage_error(fs, f"write {url_of(fs, path)}", error) from error
