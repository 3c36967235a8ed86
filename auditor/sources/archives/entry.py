"""A member of an archive, as its header describes it."""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

# Gives the next so many bytes of a member's data.
Read = Callable[[int], bytes]


class Form(Enum):
    FILE, FOLDER, HARD_LINK, SOFT_LINK, OTHER = range(5)


class Entry(NamedTuple):
    """`modified` is 0 if it is not known, and `target` is that of a link. `part` tells joined archives apart."""

    path: str
    form: Form
    size: int
    modified: float
    target: str
    part: int
