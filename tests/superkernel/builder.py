"""Dumps spelt in a few words.

A stream is words: `c0`, `v1` and `m2` are cube, vector and MIX kernels, `N1`, `W1` and `R1` notify, wait for and
reset event 1, `U` is unfusable work and `S` a scope marker. A suffix such as `W1.b` tells like words apart.
A queue is those words with `|` (barrier), `set`, `wait`, `all` (all-sync), `pre` (preload) and `exit`.
"""

import json

from auditor.core.kind import Trace
from auditor.io.files import HeldFile
from auditor.kinds.superkernel.kind import SuperKernelKind

KIND = SuperKernelKind()
EVERY_RULE = [rule.name for rule in KIND.rules]
EXIT = 0xFFFFFFFF
QUEUES = ("aic", "aiv")
KERNEL_TYPES = {"c": "AIC_ONLY", "v": "AIV_ONLY", "m": "MIX_1_2", "S": "AIV_ONLY"}
EVENT_TYPES = {"N": "NOTIFY", "W": "WAIT", "R": "RESET"}
SYNC_ARGS = {"|": (1, 2), "set": (3, 4), "wait": (6, 5), "all": (0, 0)}
PREFIX = "2026-08-01 12:00:00.000 [7:7] [DEBUG] [builder.cpp:1] [Dump] "


class Built:
    """Edit `graph`, `queues` or what `entry` and `kernel` return, and then `audit`. The log follows the edits."""

    def __init__(self, streams, aic="", aiv="", *, scope=0, base=0x1000, capture_order=None):
        streams = [stream.split() for stream in streams.split("/")]
        words = capture_order or [word for stream in streams for word in stream]
        self.ids = {word: number for number, word in enumerate(words)}
        self.base = base
        self.nodes = {
            word: self._node(word, following)
            for stream in streams
            for word, following in zip(stream, [*stream[1:], None], strict=True)
        }
        self.graph = {
            "modelId": "48_1",
            "options": {"early_start": {"name": "early_start", "type": 16, "value": 0}},
            "streams": [{"nodes": [self.nodes[word] for word in stream]} for stream in streams],
        }
        self.queues = {"modelId": "48_1", "scopeCount": 0, "scopes": []}
        self.task_words, self.syncing_all = {}, set()
        self.add_scope(scope, aic, aiv)

    def add_scope(self, scope, aic, aiv):
        queued = {word for word in f"{aic} {aiv}".split() if word in self.ids}
        words = self.task_words[scope] = sorted(queued, key=self.ids.get)
        self.index = {word: index for index, word in enumerate(words)}
        queues = {
            name: self._queue(side, text.split()) for side, (name, text) in enumerate((("aic", aic), ("aiv", aiv)))
        }
        self.queues["scopes"].append({"scopeId": scope, "taskQueues": queues})
        self.queues["scopeCount"] += 1

    def queue(self, name):
        return self.queues["scopes"][0]["taskQueues"][name]

    def entry(self, name, position):
        return self.queue(name)["taskQue"]["taskInfos"][position]

    def kernel(self, word):
        return self.nodes[word]["taskInfo"][0]["kernelParams"]

    def files(self, log=True):
        files = {"sk_task_queue.json": json.dumps(self.queues), "sk_graph_origin.json": json.dumps(self.graph)}
        files["sk_fused_nodes.log"] = "".join(f"{PREFIX}{line}\n" for line in self._members())
        if log:
            files["sk_device_args.log"] = "".join(f"{PREFIX}{line}\n" for line in self._log())
        return {name: text.encode() for name, text in files.items()}

    def write(self, folder, log=True):
        return write(folder, self.files(log))

    def audit(self, log=True, rules=EVERY_RULE):
        return audit(self.files(log), rules)

    def _address(self, word):
        return hex(self.base + 0x200 * self.ids[word])

    def _node(self, word, following):
        letter, info = word[0], {}
        if letter in KERNEL_TYPES:
            info["kernelParams"] = {
                "funcName": word,
                "numBlocks": 8,
                "cap": "0x3",
                "devargs": self._address(word),
                "kernelType": KERNEL_TYPES[letter],
            }
        elif letter in EVENT_TYPES:
            info["eventParams"] = {"eventId": hex(self.base + int(word[1:].partition(".")[0]))}
        return {
            "nodeId": self.ids[word],
            "nodeType": "KERNEL" if letter in KERNEL_TYPES else EVENT_TYPES.get(letter, "DEFAULT"),
            "scopeName": None,
            "isScopeNode": letter == "S",
            "nextNodeId": self.ids[following] if following else "none",
            "taskInfo": [info],
        }

    def _queue(self, side, words):
        entries, last, waiting = [], 0, []
        for word in words:
            entry = {"nodeIndex": last, "type": "PRELOAD", "numBlocks": 0, "entryCnt": 0, "args": "0x10"}
            entry |= {"debugOptions": 0, "entries": []}
            if word in SYNC_ARGS:
                entry |= {"type": "SYNC", "args": hex(SYNC_ARGS[word][side])}
                waiting += [entry] * (word == "wait")
            elif word == "exit":
                entry |= {"type": "EVENT_NOTIFY", "nodeIndex": EXIT}
            elif word != "pre":
                last = self.index[word]
                kind = f"EVENT_{EVENT_TYPES[word[0]]}" if word[0] in EVENT_TYPES else "FUNC"
                blocks = 0 if kind != "FUNC" else 16 if side and word[0] == "m" else 8
                entry |= {"type": kind, "nodeIndex": last, "args": self._address(word), "numBlocks": blocks}
                while waiting:
                    waiting.pop()["nodeIndex"] = last
            entries.append(entry)
        kernels = sum(entry["type"] == "FUNC" for entry in entries)
        return {"numBlocks": 8 << side, "funcCnt": kernels, "taskQue": {"taskCnt": len(entries), "taskInfos": entries}}

    def _members(self):
        for scope, words in self.task_words.items():
            yield f"SK Function: sk_{scope}, scope id: {scope}, Node Count: {len(words)}"
            for at, word in enumerate(words):
                yield f"[{at}] [nodeId:{self.ids[word]}, streamId:0] - isScheModeOn:{int(word in self.syncing_all)}, "

    def _log(self):
        for scope in self.queues["scopes"]:
            words = self.task_words[scope["scopeId"]]
            yield f"Dumping device args for function: sk_{scope['scopeId']}_none_start_a_end_b"
            yield f"SkHeaderInfo: aicOff=48, nodeCnt={len(words)}, totalSize=1"
            for name, queue in scope["taskQueues"].items():
                yield f"{name.upper()} TaskQue: cap=1, tasks={queue['taskQue']['taskCnt']}"
                for position, entry in enumerate(queue["taskQue"]["taskInfos"]):
                    index = entry["nodeIndex"]
                    node = self.ids[words[index]] if index < len(words) else 2**64 - 1
                    yield (
                        f"[{position}] type={entry['type']}, idx={index}, nodeId={node}, relatedType=DEFAULT, "
                        f"blk={entry['numBlocks']}, entries=0, args={entry['args']}, debugOptions=0x0, "
                        f"extraInfo={entry.get('bits', 0xFF):#x}"
                    )


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


def audit(files, rules=EVERY_RULE, **trace):
    held = {name: HeldFile(len(data), 0, data) for name, data in files.items()}
    extras = {name: held.pop(name) for name in held.keys() & {"sk_fused_nodes.log"}}
    return KIND.audit([Trace(KIND.name, "", held, **{"extras": extras} | trace)], rules)[0]


def words_of(rows, word_of):
    """The queue that a plan's rows spell."""
    return " ".join(
        {"barrier": "|", "all-sync": "all"}.get(row.op, row.op) if row.is_sync else word_of(row.task) for row in rows
    )


def entries(finding):
    return [(entry["queue"], entry["position"]) for entry in finding.evidence.document()["entries"]]
