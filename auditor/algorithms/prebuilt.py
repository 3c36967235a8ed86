"""Lets numba load routines from a folder that it cannot write to, as in the image.

Name the class in `NUMBA_CACHE_LOCATOR_CLASSES`, and the folder in `NUMBA_CACHE_DIR`.
"""

from numba.core.caching import UserProvidedCacheLocator


class ReadOnlyCache(UserProvidedCacheLocator):
    def ensure_cache_path(self) -> None:
        """numba would try a write here, and pass the folder over if that failed."""
