"""From whatever `auditor plan` is given to its plans."""

import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from auditor import jsonfile
from auditor.corpus.archives import is_archive
from auditor.corpus.discovery import Archive, Finder, Obstacle
from auditor.corpus.files import File
from auditor.corpus.listing import list_source
from auditor.errors import AuditorError, UnreadableError
from auditor.kind import Trace
from auditor.storage import describe
from auditor.superkernel.dump import Dump
from auditor.superkernel.kind import SuperKernelKind
from auditor.superkernel.model import GRAPH_FILE, Model
from auditor.superkernel.plans import Plan, plan_graph, plan_problem, plan_scope
from auditor.superkernel.problem import Problem
from auditor.superkernel.queues import QUEUE_FILE


class _Shape(msgspec.Struct):
    streams: msgspec.Raw = msgspec.Raw()


def plan_source(source: str | Mapping[str, Any]) -> list[Plan]:
    """A bad dump among others gets a plan with a gap. A bad document that was given by itself is an error."""
    try:
        if isinstance(source, Mapping):
            return [plan_problem("input", msgspec.convert(source, Problem))]
        plans = [*_of_documents(source), *_of_dumps(source)] or list(_of_unfused_models(source))
    except msgspec.ValidationError as error:
        raise AuditorError(f"input: {error}") from error
    except UnreadableError as error:
        raise AuditorError(str(error)) from error
    if not plans:
        raise AuditorError(f"{describe(source)}: found no {QUEUE_FILE}, no {GRAPH_FILE} and no file of tasks and edges")
    return plans


def _of_documents(source: str) -> Iterator[Plan]:
    for name, file in _named_documents(source):
        if jsonfile.decode(file, name, _Shape).streams:
            yield from plan_graph(name, Model(file, name))
        else:
            yield plan_problem(name, jsonfile.decode(file, name, Problem))


def _named_documents(source: str) -> Iterator[tuple[str, File]]:
    """Files that the source names, as opposed to those in a folder that it names."""
    for listing in list_source(source, _is_document, lambda name: False):
        if listing.only:
            yield posixpath.join(listing.prefix, listing.only), listing.tree[""][listing.only]


def _is_document(name: str) -> bool:
    return name.lower() == GRAPH_FILE or not (SuperKernelKind().wants(name) or is_archive(name))


def _of_dumps(source: str) -> Iterator[Plan]:
    if posixpath.basename(source).lower() == GRAPH_FILE:  # asked for by name, it is planned without its queues
        return
    finder = Finder([SuperKernelKind()])
    for item in finder.discover([source]):
        for found in finder.unpack(item) if isinstance(item, Archive) else [item]:
            yield from [Plan(name=found.name, gaps=[str(found.error)])] if isinstance(found, Obstacle) else _of(found)


def _of(trace: Trace) -> list[Plan]:
    try:
        dump = Dump(trace)
    except UnreadableError as error:
        return [Plan(name=trace.name, gaps=[str(error)])]
    plans = [plan_scope(trace.name, scope) for scope in dump.scopes if dump.model]
    return [Plan(name=trace.name, gaps=dump.gaps), *plans] if dump.gaps else plans


def _of_unfused_models(source: str) -> Iterator[Plan]:
    for listing in list_source(source, lambda name: name.lower() == GRAPH_FILE, lambda name: False):
        for folder, files in sorted(listing.tree.items()):
            for file_name, file in files.items():
                name = posixpath.join(listing.prefix, folder, file_name)
                try:
                    yield from plan_graph(name, Model(file))
                except UnreadableError as error:
                    yield Plan(name=name, gaps=[str(error)])
