"""Input past these limits is refused. Each is set well above real use; `docs/inputs.md` lists them."""

import msgspec

from auditor.errors import UnreadableError


class Limit(msgspec.Struct, frozen=True):
    most: int
    what: str

    def __str__(self) -> str:
        return f"past the limit of {self.most:,} {self.what}"

    def check(self, amount: int, place: str = "") -> None:
        if amount > self.most:
            raise UnreadableError(f"{place}: {self}" if place else str(self))


UNPACKED_BYTES = Limit(1 << 40, "unpacked bytes in one archive")
ARCHIVE_MEMBERS = Limit(2_000_000, "members in one archive")
MEMBER_PATH = Limit(4096, "characters in the path of a member")
ARCHIVE_DEPTH = Limit(3, "archives inside one another")
INFLATED_BYTES = Limit(64 << 30, "unpacked bytes in one compressed file of a dump")
JSON_BYTES = Limit(2 << 30, "bytes in one JSON file")
LINE_BYTES = Limit(8 << 20, "bytes in one line")
STATIC_BYTES = Limit(256 << 20, "bytes in one compile-time file")
SEQUENCE_BYTES = Limit(1 << 30, "bytes in the rows of one sequence")
SEQUENCE_LINES = Limit(16_000_000, "rows for one sequence in one file")
BYTE_RANGES = Limit(8_000_000, "ranges of bytes in mem_rawtensor_access.csv where different layouts share addresses")
BLANK_LINES = Limit(1_000_000, "blank lines in one file")
TENSOR_RANK = Limit(8, "axes in one tensor")
TENSOR_SIZE = Limit(1 << 48, "elements or bytes in one tensor")
