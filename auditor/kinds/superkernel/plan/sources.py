"""From whatever `auditor plan` is given to its plans."""

import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from auditor.core.kind import Trace
from auditor.errors import AuditorError, UnreadableError
from auditor.io import jsonfile
from auditor.io.addresses import redact
from auditor.io.compression import plain_name, with_plain_names
from auditor.io.files import File, StoredFile
from auditor.io.filesystems import resolve
from auditor.io.storage import ask
from auditor.kinds.superkernel.formats.captured import Model
from auditor.kinds.superkernel.formats.names import GRAPH_FILE, QUEUE_FILE
from auditor.kinds.superkernel.kind import SuperKernelKind
from auditor.kinds.superkernel.model.dump import Dump
from auditor.kinds.superkernel.plan.plans import Plan, plan_graph, plan_problem, plan_scope
from auditor.kinds.superkernel.plan.problem import Problem
from auditor.sources.discovery import Finder
from auditor.sources.items import Unreadable
from auditor.sources.names import is_archive
from auditor.sources.single import traces_in


class _Plannable(SuperKernelKind):
    """A graph is enough to plan from."""

    key_files = (QUEUE_FILE, GRAPH_FILE)


class _Shape(msgspec.Struct):
    streams: msgspec.Raw = msgspec.Raw()


def plan_source(source: str | Mapping[str, Any]) -> list[Plan]:
    """A bad dump among others gets a plan with a gap. A bad document that was given by itself is an error."""
    try:
        if isinstance(source, Mapping):
            return [plan_problem("input", msgspec.convert(source, Problem))]
        plans = _of_document(*document) if (document := _named_document(source)) else list(_of_dumps(source))
    except msgspec.ValidationError as error:
        raise AuditorError(f"input: {error}") from error
    except UnreadableError as error:
        raise AuditorError(str(error)) from error
    if not plans:
        raise AuditorError(f"{redact(source)}: found no {QUEUE_FILE} and no {GRAPH_FILE}")
    return plans


def _named_document(source: str) -> tuple[str, File] | None:
    """The file that the source names, unless that stands for a dump. A graph is planned without its queues."""
    fs, path = resolve(source)
    stored_name = posixpath.basename(path)
    name = plain_name(stored_name)
    if is_archive(stored_name) or (_Plannable().wants(name) and name.lower() != GRAPH_FILE):
        return None
    try:
        info = ask(fs, f"read {redact(source)}", lambda: fs.info(path))
    except FileNotFoundError:
        return None
    if info["type"] == "directory" or (info.get("islink") and fs.isdir(path)):
        return None
    return name, with_plain_names({stored_name: StoredFile(info["size"], 0, fs, path, "")})[name]


def _of_document(name: str, file: File) -> list[Plan]:
    if jsonfile.decode(file, name, _Shape).streams:
        return plan_graph(name, Model(file, name))
    return [plan_problem(name, jsonfile.decode(file, name, Problem))]


def _of_dumps(source: str) -> Iterator[Plan]:
    for found in traces_in(Finder([_Plannable()]), source):
        try:
            if isinstance(found, Unreadable):
                raise found.error
            yield from _of_dump(found)
        except UnreadableError as error:
            yield Plan(name=found.name, gaps=[str(error)])


def _of_dump(trace: Trace) -> list[Plan]:
    if QUEUE_FILE not in trace.files and GRAPH_FILE in trace.files:
        return plan_graph(trace.name, Model(trace.files[GRAPH_FILE]))
    dump = Dump(trace)
    plans = [plan_scope(trace.name, scope) for scope in dump.scopes if dump.model]
    return [Plan(name=trace.name, gaps=dump.gaps), *plans] if dump.gaps else plans
