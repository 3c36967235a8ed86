"""What a scan tells while it runs."""

import msgspec


class Tally(msgspec.Struct):
    """`listed` is a guess at the share of the sources that is listed, and 1 once all is.

    `cost` is the seconds that what was found may take on one core, of which `unlocked_cost` runs without the
    interpreter lock. `failed` counts audited traces that are not clean.
    """

    listed: float = 0
    listing_seconds: float = 0
    cost: float = 0
    unlocked_cost: float = 0
    cost_done: float = 0
    reused: int = 0
    audited: int = 0
    failed: int = 0

    @property
    def traces(self) -> int:
        return self.audited + self.reused

    @property
    def done(self) -> float:
        """A guess at the share of all listing and auditing that is done."""
        return self.listed * (self.listing_seconds + self.cost_done) / (self.listing_seconds + self.cost or 1)


class Progress:
    """Ignores it all. The commands pass a subclass that shows it."""

    def stage(self, text: str) -> None:
        """A stage has begun."""

    def count(self, tally: Tally) -> None:
        """Listing or auditing has got this far."""

    def advance(self, share: float) -> None:
        """So much of another stage is done."""
