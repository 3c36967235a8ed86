"""The two optional logs. Only messages are matched, so a line's prefix may be anything."""

import re
from dataclasses import dataclass

import msgspec

from auditor import limits
from auditor.io.compression import inflate
from auditor.io.files import File
from auditor.kinds.superkernel.formats.names import DEVICE_LOG, MEMBER_LOG
from auditor.kinds.superkernel.formats.queues import BOTH, Place, Queues

_LOG_BYTES = limits.Limit(limits.JSON_BYTES.most, "bytes in one log")
_CONTINUATION = re.compile(rb"\[CONT:\d+\] ")
_BLOCK = re.compile(rb"Dumping device args for function: sk_(\d{1,10})_")
_TASK_COUNT = re.compile(rb"SkHeaderInfo: [^\n]{0,400}?nodeCnt=(\d{1,10}),")
_ENTRY = re.compile(
    rb"\] type=(\w+), idx=(\d{1,20}), nodeId=(\d{1,20}), [^\n]{0,200}?"
    rb"args=(0x[0-9a-fA-F]+), [^\n]{0,200}?extraInfo=(0x[0-9a-fA-F]+)(\s?)"
)
# The 9.1.0 betas log no node and no early-start bits.
_BETA_ENTRY = re.compile(rb"\] type=(\w+), idx=(\d{1,20}), ()[^\n]{0,200}?args=(0x[0-9a-fA-F]+),()()")
_MEMBERS_OF = re.compile(rb", scope id: (\d{1,10}), Node Count: ")
_MEMBER = re.compile(rb"\] \[nodeId:(\d{1,20}),(?:[^\n]*?isScheModeOn:(\d))?")

# The node ids of a scope, each with whether it is a kernel that synchronises all cores, if its line says.
Members = dict[int, bool | None]


class LoggedEntry(msgspec.Struct, gc=False):
    """`bits` are the early-start bits, or None where the log lacks them or breaks off in them."""

    type: str
    index: int
    node_id: int
    argument: int
    bits: int | None


@dataclass(slots=True)
class ScopeLog:
    task_count: int | None
    queues: tuple[list[LoggedEntry], list[LoggedEntry]]

    def first_difference(self, queues: Queues) -> Place | None:
        for queue in BOTH:
            logged, entries = self.queues[queue], queues[queue].entries
            for position, (line, entry) in enumerate(zip(logged, entries, strict=False)):
                if (line.type, line.index, line.argument) != (entry.type, entry.node_index, entry.argument):
                    return Place(queue, position)
            if len(logged) != len(entries):
                return Place(queue, min(len(logged), len(entries)))
        return None


def read_device_log(file: File, is_beta: bool) -> dict[int, ScopeLog]:
    scopes, entry = {}, _BETA_ENTRY if is_beta else _ENTRY
    for scope, block in _blocks(file, DEVICE_LOG, _BLOCK).items():
        aic, _, aiv = block.partition(b"AIV TaskQue:")
        header = _TASK_COUNT.search(aic)
        scopes[scope] = ScopeLog(int(header[1]) if header else None, (_entries(entry, aic), _entries(entry, aiv)))
    return scopes


def read_members(file: File) -> dict[int, Members]:
    """For each scope. The order is not that of the tasks, since the builder moves waits later."""
    return {
        scope: {int(node): mode != b"0" if mode else None for node, mode in _MEMBER.findall(block)}
        for scope, block in _blocks(file, MEMBER_LOG, _MEMBERS_OF).items()
    }


def _blocks(file: File, name: str, heading: re.Pattern[bytes]) -> dict[int, bytes]:
    inflate([file])
    _LOG_BYTES.check(file.size, name)
    parts = heading.split(_CONTINUATION.sub(b"", file.read()))
    return dict(zip(map(int, parts[1::2]), parts[2::2], strict=True))


def _entries(entry: re.Pattern[bytes], text: bytes) -> list[LoggedEntry]:
    return [
        LoggedEntry(kind.decode(), int(index), int(node or -1), int(argument, 16), int(bits, 16) if ending else None)
        for kind, index, node, argument, bits, ending in entry.findall(text)
    ]
