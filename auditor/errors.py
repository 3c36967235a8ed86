"""The ways an audit can fail, by who has to act on them."""


class AuditorError(Exception):
    """The job cannot be done as asked: wrong usage, a bad setting, a source that cannot be listed."""


class StorageError(AuditorError):
    """Storage refused or failed. This says nothing about a trace, so it never becomes a verdict."""


class OutageError(StorageError):
    """Storage did not answer, and may again later."""


class UnreadableError(Exception):
    """One input cannot be read or is past a limit. It gets the verdict `unreadable` and the scan goes on."""


class UnavailableError(UnreadableError):
    """The cause does not lie in the input's content, so the next scan tries it again even if it is unchanged."""
