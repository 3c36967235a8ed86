"""The files of one trace, read into scopes."""

from collections.abc import Callable
from functools import cache, partial
from typing import TypeVar

from auditor.core.kind import Trace
from auditor.errors import UnavailableError, UnreadableError
from auditor.io.files import File
from auditor.io.jsonfile import CutFileError
from auditor.kinds.superkernel.formats.captured import Model
from auditor.kinds.superkernel.formats.logs import Members, read_device_log, read_members
from auditor.kinds.superkernel.formats.names import DEVICE_LOG, GRAPH_FILE, MEMBER_LOG, QUEUE_FILE
from auditor.kinds.superkernel.formats.queues import read_queues
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.model.spans import find_spans

Content = TypeVar("Content")

_BETA = f"a beta of SuperKernel 9.1.0 wrote this dump, and {GRAPH_FILE} needs 9.1.0 or later"


class Dump:
    """A file that is cut or missing becomes one of the `gaps`. A malformed one raises UnreadableError."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.gaps: list[str] = []
        queue_file = self._read(QUEUE_FILE, read_queues)
        model_id, queues = queue_file or (None, {})
        is_beta = queue_file is not None and model_id is None
        if QUEUE_FILE not in trace.files:
            self.gaps.append(f"{QUEUE_FILE} is missing: it was not copied, or SuperKernel is older than 9.1.0")
        self.model = self._read(GRAPH_FILE, Model)
        if GRAPH_FILE not in trace.files:
            why = _BETA if is_beta else f"{GRAPH_FILE} is missing"
            self.gaps.append(f"{why}, so the order that the model requires is unknown")
        if self.model and model_id not in (None, self.model.id):
            raise UnreadableError(f"{GRAPH_FILE}: modelId is {self.model.id!r}, but {model_id!r} in {QUEUE_FILE}")
        logs = self._read(DEVICE_LOG, partial(read_device_log, is_beta=is_beta)) or {}
        if trace.may_lack_files and DEVICE_LOG not in trace.files:
            self.gaps.append(f"the archive breaks off, and may have held {DEVICE_LOG}")
        members = cache(partial(_members, trace))
        self.scopes = [Scope(scope, own, self.model, logs.get(scope), members) for scope, own in queues.items()]
        if self.model:
            spans = find_spans(self.model, [scope.tasks.values() for scope in self.scopes])
            for scope, span in zip(self.scopes, spans, strict=True):
                scope.span = span
        if queue_file and not any(scope.tasks for scope in self.scopes):
            self.gaps.append(f"{QUEUE_FILE} has no tasks")

    def _read(self, name: str, reader: Callable[[File], Content]) -> Content | None:
        try:
            return reader(self._trace.files[name]) if name in self._trace.files else None
        except UnreadableError as error:
            is_cut = isinstance(error, CutFileError) or (self._trace.cut and not isinstance(error, UnavailableError))
            if not is_cut:
                raise
            self.gaps.append(str(error))
            return None


def _members(trace: Trace) -> dict[int, Members]:
    try:
        return read_members(trace.extras[MEMBER_LOG]) if MEMBER_LOG in trace.extras else {}
    except UnavailableError:
        raise
    except UnreadableError:  # a rule that needs it then has a gap
        return {}
