"""Why a dump lacks what the newest release of PyPTO writes, and what to do about it."""

from auditor.kinds.runtime.formats.tables import DUMP_FOLDER, PROGRAM, TOPO
from auditor.kinds.runtime.model.dump import Dump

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


def without_debug_folder(dump: Dump) -> str:
    if not dump.has(TOPO):
        return f"there is a {PROGRAM} and no dump, so the kernel was compiled without one or never ran: {_OPTION}"
    if dump.has_old_layout:
        return f"the release that wrote this {TOPO.file} cannot dump dependencies, {_ONLY_SHAPE}: upgrade to {_NEEDED}"
    return f"there is no {DUMP_FOLDER}/, {_ONLY_SHAPE}: {_OPTION}. If that is done, {SHARED_FOLDER}"
