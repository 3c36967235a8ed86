"""Which source lines of a program are the kernel's own."""

from functools import lru_cache

# Ops that the compiler adds carry a line of its own sources.
_FRAMEWORK = ("/framework/src/", "/pypto/pil/", "/pypto/frontend/")


@lru_cache(maxsize=256)
def is_kernel_file(file: str | None) -> bool:
    return bool(file) and not any(folder in f"/{file}" for folder in _FRAMEWORK)
