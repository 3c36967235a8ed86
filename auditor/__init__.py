"""Audit corpora of PyPTO task-graph dumps. `docs/python.md` describes this interface."""

from typing import TYPE_CHECKING, Any

from auditor.errors import AuditorError

if TYPE_CHECKING:
    from auditor.api import check, diff, explain, extract, history, open_store, plan, prune, render_report, run, scan

__version__ = "0.3.0"
__all__ = [
    "AuditorError",
    "check",
    "diff",
    "explain",
    "extract",
    "history",
    "open_store",
    "plan",
    "prune",
    "render_report",
    "run",
    "scan",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `auditor --help` and a dask scheduler do not load polars.
    if name in __all__:
        from auditor import api

        return getattr(api, name)
    raise AttributeError(f"module 'auditor' has no attribute {name!r}")
