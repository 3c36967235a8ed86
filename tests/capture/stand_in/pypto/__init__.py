"""A stand-in for PyPTO, for Python 3.9. A kernel "dumps" the example that it is named after.

Like PyPTO, it reads the mode and the output folder once, caches kernels, and buffers its tables outside Python.
"""

from pypto.frontend.parser.entry import JitCallableWrapper as jit  # noqa: F401

_options = {}


def set_debug_options(*, runtime_debug_mode=None):
    if runtime_debug_mode is not None:
        _options["runtime_debug_mode"] = runtime_debug_mode


def get_debug_options():
    return {"runtime_debug_mode": 0, **_options}


def reset_options():
    _options.clear()
