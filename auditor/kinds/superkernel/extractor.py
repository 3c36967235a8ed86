"""One scope of a SuperKernel dump, with the model's graph, from which its order follows."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from auditor.core.extractor import Cut, Extractor, Files
from auditor.core.findings import Finding
from auditor.errors import UnreadableError
from auditor.io import jsonfile
from auditor.io.compression import inflate
from auditor.kinds.anonymity import Aliases, with_known_keys
from auditor.kinds.superkernel.formats.names import DEVICE_LOG, GRAPH_FILE, MEMBER_LOG, QUEUE_FILE

_CONTINUATION = re.compile(r"\[CONT:\d+\] ")
_HEADING = re.compile(
    r"Dumping device args for function: sk_(\d+)_|SK Function: .*, scope id: (\d+), Node Count: (\d+)"
)
_KEYS_OF_NUMBERS = """
    scopeCount scopes scopeId taskQueues aic aiv numBlocks funcCnt taskQue taskCnt taskInfos modelRI
    nodeIndex entryCnt args debugOptions entries
    options inner_options early_start debug_sync_all auto_op_parallel enable_mix_kernel_split split_mode value
    totalStreams totalNodes streams streamIdxInGraph nodeCount nodes nodeId nodeIdxInStream
    isScopeNode isScopeBegin isScopeEnd isScopePlaceholder taskInfo taskId streamId taskTypeInt
    eventParams eventId eventFlag eventTaskFlag kernelParams cap devargs kernelTypeInt needMixKernelSplit taskRatio
"""
_KEYS_OF_WORDS = "version modelId type nodeType taskType kernelType preNodeId nextNodeId"
_WORD = (
    r"[\d._]+|none|unknown|UNKNOWN|DEFAULT|FUNC|PRELOAD|SYNC|KERNEL|(?:EVENT_)?(?:NOTIFY|WAIT|RESET)"
    r"|(?:VALUE|MEMORY)_(?:WRITE|WAIT)|AI[CV]_ONLY|MIX(?:_AI[CV])?_\d_\d"
)
_VALUE = rf"(?:0x[0-9a-fA-F]+|{_WORD})(?=[,\]}}\s]|$)"
# The messages of the logs that hold no name, and the start of the one that does.
_MESSAGE = re.compile(
    rf"(?:SkHeaderInfo:|AI[CV] TaskQue:|\[\d+\](?= type=))(?: (?:nodeCnt|totalSize|cap|tasks|type|idx|nodeId"
    rf"|(?:ai[cv]|counter|dfx|eventConfig)Off|relatedType|blk|entries|args|debugOptions|extraInfo)={_VALUE},?)+"
)
_MEMBER = re.compile(r"\[\d+\] \[nodeId:\d+,")
_MEMBER_FACT = re.compile(rf"\b(?:kernelType|cap|numBlocks|cubeNum|vecNum|isScheModeOn|needMixKernelSplit):{_VALUE}")


class SuperKernelExtractor(Extractor):
    def cuts(self, finding: Finding) -> Iterator[Cut]:
        files = self.trace.files | self.trace.extras
        inflate(files.values())
        whole = {}
        for name in (QUEUE_FILE, GRAPH_FILE, DEVICE_LOG, MEMBER_LOG):
            with contextlib.suppress(KeyError, UnreadableError):  # the finding was made without it
                if name.endswith(".json"):
                    jsonfile.decode(files[name], name, dict[str, msgspec.Raw])
                whole[name] = files[name].read()
        queues = jsonfile.decode(files[QUEUE_FILE], QUEUE_FILE, dict[str, Any])
        queues |= {"scopeCount": 1, "scopes": [scope for scope in queues["scopes"] if scope["scopeId"] == finding.seq]}
        own = {name: _block(whole[name], finding.seq) for name in (DEVICE_LOG, MEMBER_LOG) if name in whole}
        own[QUEUE_FILE] = msgspec.json.format(msgspec.json.encode(queues))
        yield Cut(whole | own, f"scope {finding.seq}, with the model's graph")
        yield Cut(whole, "the whole dump")

    def anonymised(self, files: Files) -> Files:
        aliases = Aliases()
        keys = {
            **dict.fromkeys(_KEYS_OF_NUMBERS.split(), aliases.unless_number),
            **dict.fromkeys(_KEYS_OF_WORDS.split(), aliases.unless(_WORD)),
            "funcName": lambda name: aliases.of("kernel", name),
            "scopeName": lambda name: aliases.of("scope", name),
        }
        return {
            name: with_known_keys(data, keys) if name.endswith(".json") else "".join(_nameless_lines(data)).encode()
            for name, data in files.items()
        }


def _block(log: bytes, scope: int | None) -> bytes:
    lines, is_own = [], False
    for line in log.splitlines(keepends=True):
        if heading := _HEADING.search(_plain(line)):
            is_own = int(heading[1] or heading[2]) == scope
        lines += [line] * is_own
    return b"".join(lines)


def _nameless_lines(log: bytes) -> Iterator[str]:
    """A line's prefix may be anything, such as a host's name, so only what is known of its message stays."""
    for line in map(_plain, log.splitlines()):
        if (heading := _HEADING.search(line)) and heading[1]:
            yield f"{heading[0]}scope\n"
        elif heading:
            yield f"SK Function: sk_{heading[2]}_scope, scope id: {heading[2]}, Node Count: {heading[3]}\n"
        elif member := _MEMBER.search(line):
            yield f"{member[0].removesuffix(',')},] - KernelInfos{{{', '.join(_MEMBER_FACT.findall(line))}}}\n"
        elif message := _MESSAGE.search(line):
            yield f"{message[0]}\n"


def _plain(line: bytes) -> str:
    return _CONTINUATION.sub("", line.decode(errors="replace"))
