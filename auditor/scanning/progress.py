"""What a scan tells while it runs."""


class Progress:
    """Ignores it all. The commands pass a subclass that shows it."""

    def stage(self, text: str) -> None:
        """A step without a measure has begun."""

    def begin(self, text: str, total: float) -> None:
        """The audit has begun. `total` is its estimated cost."""

    def advance(self, cost: float, traces: int, failed: int) -> None:
        """A shard is done. `failed` counts its traces that are not clean."""
