"""A stored run in the format asked for. Each format's libraries are loaded only for it."""

import posixpath

from auditor.errors import AuditorError
from auditor.io.addresses import redact
from auditor.io.output import write_file
from auditor.report.source_files import SourceRoot
from auditor.triage.store import Store

_SUFFIXES = {
    **dict.fromkeys((".html", ".htm"), "html"),
    ".xml": "junit",
    ".csv": "csv",
    **dict.fromkeys((".sarif", ".json"), "sarif"),
    **dict.fromkeys((".md", ".markdown"), "markdown"),
}


def report_format(format: str | None, out: str | None) -> str:
    """A suffix that names no format, as that of a CI's summary file, goes with any."""
    suffix = posixpath.splitext(redact(out or "").partition("?")[0])[1].lower()
    implied = _SUFFIXES.get(suffix)
    if format and implied not in (None, format):
        fitting = next(own for own, name in _SUFFIXES.items() if name == format)
        raise AuditorError(
            f"{redact(out)}: {suffix} is for {implied}, but the format is {format}; name the file {fitting}"
        )
    return format or implied or "html"


def render_report(store: Store, format: str, run: str | None = None, source_root: str | None = None) -> str:
    if format == "junit":
        from auditor.report.ci.junit import junit_report

        return junit_report(store.story(run))
    if format == "sarif":
        from auditor.report.ci.sarif import sarif_report

        return sarif_report(store.story(run), SourceRoot(source_root))
    if format == "markdown":
        from auditor.report.ci.markdown import markdown_report

        return markdown_report(store.story(run))
    if format == "html":
        from auditor.report.html.page import html_report

        return html_report(store.story(run), store.folder.url(), SourceRoot(source_root))
    raise AuditorError(f"there is no report format {format!r}; give html, junit, sarif or markdown")


def write_report(text: str, url: str) -> None:
    write_file(text.encode(), url)
