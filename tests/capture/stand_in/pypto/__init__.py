"""A stand-in for what the PyPTO on PyPI cannot show: launches on a device, and the tables of debug mode 3.

It runs on Python 3.9. A kernel "dumps" the example that it is named after. `pypto_impl` has PyPTO's habits.
"""

from pypto import frontend, pypto_impl  # noqa: F401
from pypto.frontend.parser.entry import JitCallableWrapper as jit  # noqa: F401

DYN = DYNAMIC = "dynamic"
_options = {}


class SymbolicScalar:
    pass


class Tensor:
    """In place of torch's, with elements of one byte."""

    dtype = "int8"

    def __init__(self, size, address=0):
        self.shape = (size,)
        self.data_ptr, self.numel, self.element_size = (lambda: address), (lambda: size), (lambda: 1)


def set_debug_options(*, runtime_debug_mode=None):
    if runtime_debug_mode is not None:
        _options["runtime_debug_mode"] = runtime_debug_mode


def get_debug_options():
    return {"runtime_debug_mode": 0, **_options}


def reset_options():
    _options.clear()
