"""What the name of a file or a folder says of it."""

import re
from collections.abc import Iterator
from functools import lru_cache

from auditor.io.compression import SUFFIX, plain_name

# What one process wrote is looked at as a whole.
OUTPUT_FOLDER = re.compile(r"output_\d{8}_\d{6}_\d.*")
MAC_METADATA = "__MACOSX"

# Also with an ending such as `.gz`, `.1`, ` (2)`, `.part` or `.gpg` after it.
ARCHIVE_SUFFIX = re.compile(
    r"\.(?:g?tar|pax|t[gbxl]z|tbz2|tb2|tz2|tzstd?|tzs|tlz4|tzo|ta?z|zipx?|z\d\d|7z|rar|cpio|cpgz|cab|xar|iso|squashfs|sqsh"
    r"|sqfs|wim|lha|lzh|arj|zpaq|dar)(?![a-z])",
    re.IGNORECASE,
)
# Such as a log, or the checksum of an archive.
_TEXT = (
    r"log|txt|out|err|jsonl?|csv|tsv|xml|html?|ya?ml|md|sh|lst|list|idx|index|manifest|snar|done|ok|lock|sig|asc|crc"
)
_TEXT += r"|md5(?:sum)?|sha\d*(?:sum)?"
# What compilers and this program write.
_CODE = r"py|pyc|c|cpp|h|s|o|so(?:\.\d+)*|dot|link|trace|ini|parquet"
_TEXT_SUFFIX = re.compile(rf"\.(?:{_TEXT})(?:\.(?:gz|bz2|xz|zst))?$", re.IGNORECASE)
_OTHER_SUFFIX = re.compile(rf"\.(?:{_TEXT}|{_CODE})$", re.IGNORECASE)


@lru_cache(maxsize=256)  # a corpus repeats a dozen names
def is_archive(name: str) -> bool:
    """Whether the name is that of an archive, of a type that is read or not, or of a dump's folder."""
    is_candidate = ARCHIVE_SUFFIX.search(name) or SUFFIX.search(name) or OUTPUT_FOLDER.match(name)
    return bool(is_candidate) and not is_other(plain_name(name))


@lru_cache(maxsize=256)
def is_other(name: str) -> bool:
    """Whether the name is that of text or code. `run.log.gz` is a log, but `run.log.zip` can hold anything."""
    plain = name if name.lower().endswith((".zip", ".7z", ".rar")) else plain_name(name)
    # macOS leaves a `._NAME` of metadata beside each file that it copies.
    return bool(_OTHER_SUFFIX.search(plain)) or name.startswith("._")


def may_be_archive(name: str, folder: str = "") -> bool:
    """Whether to look at a file's first bytes. Text that PyPTO named itself is not worth a request for each file."""
    return not is_other(name) or bool(not OUTPUT_FOLDER.search(folder) and _TEXT_SUFFIX.search(name))


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder and name else folder or name


def ancestry(folder: str) -> Iterator[str]:
    """A folder and all above it, up to the root, which is ""."""
    while folder:
        yield folder
        folder = folder.rpartition("/")[0]
    yield ""
