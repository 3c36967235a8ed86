"""Stand-ins for the names in PyPTO's dumps. What the compiler adds to a name stays, since rules read it."""

import re
from functools import cached_property

import msgspec

from auditor.kinds.anonymity import Aliases, Keys, with_known_keys
from auditor.kinds.program_file.scalars import DEVICE_VALUE
from auditor.kinds.program_file.schema import Attributes

_ENTRY = re.compile(r"PROGRAM_ENTRY|TENSOR___entry__(?:_root)?(?:_\d+)?")
_ADDED_TO_FUNCTION = re.compile(
    r"(^TENSOR(?=_|$)"
    r"|_(?:loop_idx(?:_\d+)?|(?<!^TENSOR_)loop_\d+|Unroll\d+|PATH\d+|hiddenfunc\d*|root|leaf\d+)(?:_\d+$|(?=_|$)))"
)
_MAGIC = re.compile(r"(?=_\d+$)")
_GENERATED_TENSOR = re.compile(r"(?:IN|OUT)CAST_(?:SYMBOL|LOCAL_BUF)\d+")
_FRAMEWORK = re.compile(r"(?<![^/])(?:framework/src|pypto/(?:pil|frontend)|(?:site|dist)-packages/pypto)/")
_SUFFIX = re.compile(r"\.(?:py|cpp|h)$")
_RUNTIME_SYMBOL = re.compile(
    r"RUNTIME_(?:COA_GET_PARAM(?:_OFFSET|_RAW_SHAPE|_VALID_SHAPE|_ADDR)?|GetInputData|GetInputShapeDim(?:Size)?"
    r"|GetViewValidShapeDim|GetTensorData(?:Int32Dim\d)?|GetHcclRankId|IsLoop(?:Begin|End)|TernaryOP|Select|Min|Max"
    r"|u?int\d+_t|bool)|sym_\d+_dim_\d+|loop_idx_\d+"
)
_KEYS_OF_NUMBERS = """
    functions entryhash hash graphtype functype kind funcmagic parent_funcmagic root_func_magic _total_subgraph_count
    incasts outcasts operations tensors rawtensors line lineno semantic_label
    opmagic subgraphid ioperands ooperands calleehash op_attr in_param_loc out_param_loc tile vec cube
    sync_queue pipe_id trig_pipe event_id core_type tri_core_type set_aiv_core wait_aiv_core gm_buf_id
    magic rawtensor offset shape validshape mem_type asis tobe mem_id mem_range life_range nodetype
    rawmagic actual_rawmagic rawshape ori_rawshape datatype format
"""


class PyptoAliases(Aliases):
    def function(self, name: str) -> str:
        if _ENTRY.fullmatch(name):
            return name
        parts = _ADDED_TO_FUNCTION.split(name)
        parts[::2] = ["_" * own.startswith("_") + self.of("fn", own.removeprefix("_")) for own in parts[::2]]
        return "".join(parts)

    def numbered_function(self, name: str) -> str:
        """A name that ends in the function's magic. Elsewhere a last number may be the author's, as in `llama_405`."""
        own, *magic = _MAGIC.split(name)
        return "".join([self.function(own), *magic])

    def tensor(self, name: str) -> str:
        return name if _GENERATED_TENSOR.fullmatch(name) else self.of("tensor", name)

    def file(self, path: str) -> str:
        """A file of PyPTO itself can still be told from a kernel's."""
        folder, suffix = _FRAMEWORK.search(path), _SUFFIX.search(path)
        return (folder[0] if folder else "") + self.of("file", path) + (suffix[0] if suffix else "")

    def symbol(self, name: str) -> str:
        """Of an expression: a function of the runtime, an argument or a loop's index."""
        if _RUNTIME_SYMBOL.fullmatch(name):
            return name
        if name.startswith("ARG_"):
            return f"ARG_{self.tensor(name.removeprefix('ARG_'))}"
        return f"{DEVICE_VALUE}_" * name.startswith(DEVICE_VALUE) + self.unless_number(name)

    def document(self, data: bytes) -> bytes:
        """A program or a pass file."""
        return with_known_keys(data, self._keys)

    @cached_property
    def _keys(self) -> Keys:
        attributes = [field.encode_name for field in msgspec.structs.fields(Attributes)]
        return {
            **dict.fromkeys([*_KEYS_OF_NUMBERS.split(), *attributes, "label"], self.unless_number),
            "rawname": self.function,
            "func_magicname": self.numbered_function,
            **dict.fromkeys(("file", "filename"), self.file),
            **dict.fromkeys(("attr", "dynoffset", "dynvalidshape"), self.symbol),
            "symbol": self.tensor,
            "version": self.unless(r"[\d.]+"),
            "opcode": self.unless(r"[A-Z][\w.]*"),
            "mixSubgraphCore": self.unless(r"AIC|AIV\d|UNKNOWN"),
            "CACHE_MODE": self.unless(r"PA_(?:BSND|BNSD|NZ|BLK_BSND|BLK_NZ)|BNSD|BSND"),
        }
