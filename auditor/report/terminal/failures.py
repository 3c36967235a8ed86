"""Why a command could not do its job, without secrets."""

import traceback

from auditor.core.wording import printable
from auditor.errors import AuditorError
from auditor.io.addresses import redact


def failure_text(error: BaseException) -> str:
    if isinstance(error, AuditorError):
        return f"ERROR: {printable(error)}"
    if isinstance(error, OSError):
        return f"ERROR: {printable(redact(error.filename or 'output'))}: {printable(redact(error))}"
    return f"{redact(''.join(traceback.format_exception(error)))}ERROR: the auditor crashed, which is a bug."
