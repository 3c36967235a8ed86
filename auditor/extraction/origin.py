"""From a fingerprint in a store or a source to a trace that shows it today."""

import json
import posixpath
import re
from collections.abc import Callable, Generator
from typing import NamedTuple

from auditor.core.kind import Kind
from auditor.errors import AuditorError, UnreadableError
from auditor.extraction.audits import Audit, audit, traces_of
from auditor.io.addresses import redact
from auditor.kinds.registry import KINDS
from auditor.triage.explain.cause import explain_stored, find_cause
from auditor.triage.results import Results
from auditor.triage.store import Store, is_store

# Of the traces that a store names, the newest so many are tried.
_MOST_TRIED = 20
# Without a local part, such as `+acme`, which may be a name.
_VERSION = re.compile(r"\d+(?:\.\d+)*(?:[-.]?(?:a|b|rc|RC|alpha|beta|dev|post)\.?\d+)*")


class Origin(NamedTuple):
    """`release` is PyPTO's version, where a label of the dump gives it."""

    kind: Kind
    audit: Audit
    fingerprint: str
    release: str | None


def origins(where: str, fingerprint: str, run: str | None, check: Callable[[str], Results]) -> Generator[Origin]:
    """The files of each can be read until the next is asked for. Raises AuditorError when there are no more."""
    if is_stored := bool(run) or is_store(where):
        store = Store(where)
        cause = explain_stored(store, fingerprint, run, _MOST_TRIED)
        results = store.run(cause["run"])
    elif not (cause := find_cause(results := check(where), fingerprint, _MOST_TRIED) or {}):
        raise AuditorError(f"{redact(where)}: has no finding with the fingerprint {fingerprint}")
    kind, troubles = KINDS[cause["kind"]], []
    for url in cause["found_in"]:
        try:
            # A URL that is stored has lost its credentials.
            for trace in traces_of(kind, _around(kind, url) if is_stored or redact(where) == where else where):
                if trace.url == url and (audited := audit(kind, trace)).findings_with(cause["fingerprint"]):
                    yield Origin(kind, audited, cause["fingerprint"], _release(results, url))
            troubles.append(f"{url}: no longer shows it")
        except (AuditorError, UnreadableError) as error:
            troubles.append(str(error))
    raise AuditorError(
        f"no dump with {cause['fingerprint']} is at hand ({troubles[0]}). "
        "A store keeps no dumps, so give a copy of one in its place"
    )


def _around(kind: Kind, url: str) -> str:
    """The least that must be listed to see a trace with all that belongs to it."""
    if "!/" in url:
        return url.partition("!/")[0]
    folder = posixpath.dirname(url)
    while kind.is_part(posixpath.basename(folder)):
        url = folder = posixpath.dirname(folder)
    return url


def _release(results: Results, url: str) -> str | None:
    labels = results.scan("dumps").filter(trace=url).select("labels").head(1).collect()["labels"]
    version = _VERSION.match(json.loads(next(iter(labels), None) or "{}").get("pypto", "").removeprefix("v"))
    return version[0] if version else None
