"""Grouping the traces of a shard into batches, with their files at hand. What a batch holds goes with it."""

import gc
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import groupby

from auditor.core.kind import Trace
from auditor.io.addresses import is_local
from auditor.io.compression import any_compressed, as_stored, inflate, stored_as
from auditor.io.files import File, StoredFile, fetch
from auditor.io.watchdog import awaiting_storage
from auditor.scanning.shards import LARGE_TRACE_BYTES, Shard, is_read_whole, reading_seconds
from auditor.scanning.tuning import return_free_memory
from auditor.sources.items import Item, Unreadable, files_of

# Small traces are audited together, up to this estimated cost, since a NumPy call costs more than a small file.
# It is less than that of any trace which is cut into pieces, so such a one is always alone.
BATCH_SECONDS = 0.15
BATCH_TRACES = 1000
_REMOTE_BATCH_TRACES = 200  # so that even a small shard fetches one batch while it audits another
_SMALL_EXTRA_BYTES = 64 << 10  # costs less to fetch in vain than to wait for
_SIZEABLE_SECONDS = 0.002  # a few megabytes. The first collection would be a twentieth of a smaller job.
_LARGE_SECONDS = 0.5  # such a folder needs one block of memory, for which what earlier ones left is of no use

Found = tuple[int, Trace | Unreadable]  # with the index of its entry in the shard


def batches_of(shard: Shard, found: Iterable[Found]) -> Iterator[list[Found]]:
    """Each is emptied when the next is asked for. In a long shard, none reaches across two slices."""
    is_prefetched = all(isinstance(entry.item, Trace) and _is_remote(entry.item) for entry in shard.entries)
    for _, own in groupby(found, lambda one: shard.is_long and one[0]):
        batches = map(_fetched, _batches(_folders(own)))
        for batch in _one_ahead(batches) if is_prefetched else batches:
            for some in _by_true_size(batch):
                if _seconds(some[:2]) > _LARGE_SECONDS:
                    return_free_memory()
                is_sizeable = _seconds(some) > _SIZEABLE_SECONDS
                yield some
                some.clear()  # or the loops would hold its files while they read the next
                if is_sizeable:
                    gc.collect(1)  # the error of a damaged file holds its bytes in a cycle, and collections are rare


def _folders(found: Iterable[Found]) -> Iterator[list[Found]]:
    return (list(folder) for _, folder in groupby(found, lambda one: one[1].url))


def _seconds(found: Iterable[Found]) -> float:
    return sum(reading_seconds(item) for _, item in found if isinstance(item, Trace))


def _is_remote(item: Item) -> bool:
    return any(file.is_remote for file in files_of(item).values())


def _batches(folders: Iterable[list[Found]]) -> Iterator[list[Found]]:
    """The traces of one folder stay together, since they may share a file. A large folder is a batch of its own."""
    batch, seconds = list[Found](), 0.0
    for folder in folders:
        own = _seconds(folder)
        if own > BATCH_SECONDS:
            yield folder
            continue
        is_full = len(batch) >= BATCH_TRACES or (len(batch) >= _REMOTE_BATCH_TRACES and _is_remote(folder[0][1]))
        if is_full or seconds + own > BATCH_SECONDS:
            yield batch
            batch, seconds = [], 0
        batch += folder
        seconds += own
    if batch:
        yield batch


def _fetched(batch: list[Found]) -> list[Found]:
    """Local files and large ones are read when their turn comes, so that they are not all held at once."""
    traces = [item for _, item in batch if isinstance(item, Trace) and item.files]
    traces = [one for one in traces if not _is_local(next(iter(one.files.values()))) and one.size <= LARGE_TRACE_BYTES]
    if not traces:
        return batch
    extras = (file for trace in traces for file in trace.extras.values() if file.size <= _SMALL_EXTRA_BYTES)
    files = list(dict.fromkeys([*(file for trace in traces for file in trace.files.values()), *extras]))
    held = fetch(list(map(as_stored, files)))
    return _with_files(batch, {file: stored_as(file, content) for file, content in zip(files, held, strict=True)})


def _is_local(file: File) -> bool:
    return isinstance(file := as_stored(file), StoredFile) and is_local(file.fs)


def _one_ahead(batches: Iterator[list[Found]]) -> Iterator[list[Found]]:
    with ThreadPoolExecutor(1) as background:
        coming = background.submit(next, batches, None)
        while True:
            with awaiting_storage():
                batch = coming.result()
            if batch is None:
                return
            coming = background.submit(next, batches, None)
            yield batch


def _by_true_size(batch: list[Found]) -> Iterable[list[Found]]:
    """The size of a compressed table is only known once it is unpacked, so such a batch is cut again."""
    if not any(any_compressed(files_of(item).values()) for _, item in batch):
        return [batch]
    return _batches(map(inflated, _folders(batch)))


def inflated(folder: list[Found]) -> list[Found]:
    """Copies, so that what is unpacked goes with its batch and does not stay with the shard."""
    packed = {file for _, item in folder for file in files_of(item).values() if any_compressed([file])}
    folder = _with_files(folder, {file: stored_as(file, as_stored(file)) for file in packed})
    traces = (item for _, item in folder if isinstance(item, Trace))
    inflate(file for trace in traces for name, file in trace.files.items() if not is_read_whole(name))
    return folder


def _with_files(batch: list[Found], new: dict[File, File]) -> list[Found]:
    def renewed(files: dict[str, File]) -> dict[str, File]:
        return {name: new.get(file, file) for name, file in files.items()}

    return [
        (index, replace(item, files=renewed(item.files), extras=renewed(item.extras)))
        if isinstance(item, Trace)
        else (index, item)
        for index, item in batch
    ]
