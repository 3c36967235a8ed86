"""A stored run in the format asked for. Each format's libraries are loaded only for it."""

import posixpath

from auditor.errors import AuditorError
from auditor.io.storage import resolve, storage_error, url_of
from auditor.triage.diff import Diff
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
        from auditor.report.html.page import html_report

        return html_report(Diff.if_comparable(store.before(run), results), store.folder.url())
    raise AuditorError(f"there is no report format {format!r}; give html, junit or sarif")


def write_report(text: str, url: str) -> None:
    fs, path = resolve(url)
    try:
        if not fs.async_impl:  # an object store has no folders, and would make a bucket
            fs.makedirs(posixpath.dirname(path), exist_ok=True)
        fs.pipe_file(path, text.encode())
    except Exception as error:  # each file system has errors of its own
        raise storage_error(fs, f"write {url_of(fs, path)}", error) from error
