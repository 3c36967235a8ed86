"""How the releases of PyPTO differ: the signs of 9.3, and why a dump of an older one lacks something."""

import re

import numpy as np

from auditor.algorithms.arrays import Bools, Ints, as_ints
from auditor.kinds.program_file import PROGRAM
from auditor.kinds.runtime.formats.tables import DUMP_FOLDER, TOPO
from auditor.kinds.runtime.model.batch import MIX_HUB, MIXED
from auditor.kinds.runtime.model.dump import Dump

_MIX_HUB_LEAF = -2  # its hash, as a signed number
# The process id moved from before the host's name to after it.
_FOLDER_OF_9_3 = re.compile(r"(?<![^/])output_\d{8}_\d{6}_\d+_[^/]*_\d{10}(?:/|$)")
_NEEDED = "PyPTO 9.2.0-beta.2 or later"
_OPTION = "call pypto.set_debug_options(runtime_debug_mode=3) before the first kernel"
_ONLY_SHAPE = "so only the shape of the graph was checked"

WITHOUT_MEMORY_FILES = (
    f"there are no mem_* files, so races on bytes were not checked: copy them too, or dump with {_NEEDED}, "
    "or accept that with --ignore memory"
)
SHARED_FOLDER = (
    f"several kernels of one process share one {DUMP_FOLDER}/, in the first one's folder, up to PyPTO 9.2.0-beta.1; "
    "run each kernel in a process of its own"
)


def core_types(core: Ints, leaf_hash: Ints) -> tuple[Ints, Bools]:
    """The types as numbered before 9.3, which swapped two of them, and which were swapped. A hub's leaf tells."""
    is_swapped = core == np.where(as_ints(leaf_hash) == _MIX_HUB_LEAF, MIXED, MIX_HUB)
    return np.where(is_swapped, MIXED + MIX_HUB - core, core) if is_swapped.any() else core, is_swapped


def has_name_of_9_3(dump: Dump) -> bool:
    return bool(_FOLDER_OF_9_3.search(dump.trace.url))


def without_debug_folder(dump: Dump) -> str:
    if not dump.has(TOPO):
        return f"there is a {PROGRAM} and no dump, so the kernel was compiled without one or never ran: {_OPTION}"
    if dump.has_old_layout:
        return f"the release that wrote this {TOPO.file} cannot dump dependencies, {_ONLY_SHAPE}: upgrade to {_NEEDED}"
    return f"there is no {DUMP_FOLDER}/, {_ONLY_SHAPE}: {_OPTION}. If that is done, {SHARED_FOLDER}"
