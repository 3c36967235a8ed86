"""What a scan and a check have in common at their start and their end."""

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

import auditor
from auditor.core.findings import FINGERPRINT_VERSION
from auditor.core.rule_list import names_of
from auditor.core.wording import few, log
from auditor.errors import AuditorError, OutageError
from auditor.io.addresses import redact
from auditor.io.storage import retry_through_outage
from auditor.kinds.registry import KINDS, finder_for
from auditor.scanning.driver import Driver
from auditor.settings import Settings
from auditor.sources.selection import Selection
from auditor.sources.source import Source, open_sources
from auditor.store.manifest import Manifest

Result = TypeVar("Result")


def open_all(given: Sequence[str], settings: Settings) -> list[Source]:
    selection = Selection(settings.exclude, settings.earliest())
    sources = first_contact(settings, partial(open_sources, given, finder_for(settings.rules), selection))
    for source in sources:
        source.patience = settings.outage_timeout
    return sources


def first_contact(settings: Settings, request: Callable[[], Result]) -> Result:
    """Storage that has not answered yet may be misconfigured rather than down, so the wait is not a silent one."""
    try:
        return request()
    except OutageError as error:
        if not settings.outage_timeout:
            raise
        log(f"Trying again for {settings.outage_timeout:g} seconds: {error}")
    return retry_through_outage(settings.outage_timeout, request)


def require_traces(driver: Driver, sources: Sequence[Source], settings: Settings) -> None:
    """A source without any is more likely a wrong path or a broken upload than a clean night."""
    if empty := [source for source in sources if source.number not in driver.found]:
        is_glob = empty[0].pattern.text and not empty[0].only_file
        why = ": no such file, or none that holds a dump" if is_glob else ""
        raise AuditorError(f"no trace found in {few([source.given for source in empty], 5)}{why}")
    if not driver.tally.traces:
        names = few([source.given for source in sources], 5) if sources else "an empty list of sources"
        raise AuditorError(f"no trace found in {names}" + (f" since {settings.since}" if settings.since else ""))


def record_of(sources: Sequence[str], settings: Settings, started: float) -> Manifest:
    enabled, kinds = settings.rules, [kind for kind in KINDS.values() if kind.rules]
    return {
        "tool_version": auditor.__version__,
        "fingerprint_version": FINGERPRINT_VERSION,
        "started": datetime.fromtimestamp(started, UTC).isoformat(timespec="seconds"),
        "seconds": round(time.time() - started, 3),
        "sources": [redact(source) for source in sources],
        "settings": settings.for_record(),
        "rules": {kind.name: [name for name in names_of(kind.rules) if name in enabled] for kind in kinds},
    }
