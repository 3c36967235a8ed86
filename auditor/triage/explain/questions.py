"""From what was asked to the module that answers it. A question to a store loads no reader of dumps."""

from collections.abc import Callable, Sequence
from typing import Any

from auditor.errors import AuditorError
from auditor.io.addresses import redact
from auditor.triage.explain.cause import explain_stored, find_cause
from auditor.triage.results import Results
from auditor.triage.store import Store, is_store


def answer(
    where: str,
    fingerprint: str | None = None,
    *,
    audit: Callable[[str], Results],
    tasks: Sequence[int] = (),
    slice: str | None = None,
    picture: bool = False,
    seq: int | None = None,
    launch: int | None = None,
    indirect: bool = False,
    run: str | None = None,
    top: int | None = None,
) -> dict[str, Any]:
    """Explain a fingerprint in a store or in dumps, or one task, two tasks, a slice or the kernel of one dump."""
    top = top or None
    if sum((fingerprint is not None, bool(tasks), slice is not None, picture and fingerprint is None)) != 1:
        raise AuditorError("give one of these: a fingerprint, one or two tasks (--task), --slice, or --picture")
    if fingerprint is not None:
        if run or is_store(where):
            return explain_stored(Store(where), fingerprint, run, top)
        return _explain_audited(where, audit, fingerprint, top)
    from auditor.triage.explain.dumps import explain_kernel, explain_slice, explain_tasks

    if picture:
        return explain_kernel(where, seq, launch, top)
    if slice is not None:
        return explain_slice(where, slice, seq, launch, top)
    return explain_tasks(where, tasks, seq, launch, indirect)


def _explain_audited(source: str, audit: Callable[[str], Results], fingerprint: str, top: int | None) -> dict[str, Any]:
    """`check` prints fingerprints and stores nothing, so its source is audited again."""
    if cause := find_cause(audit(source), fingerprint, top):
        return cause
    raise AuditorError(f"{redact(source)}: has no finding with the fingerprint {fingerprint}")
