"""What the name of a file or a folder says of it."""

import re

from auditor.io.compression import SUFFIX, plain_name

# Also with an ending such as `.gz`, `.1`, ` (2)`, `.part` or `.gpg` after it.
ARCHIVE_SUFFIX = re.compile(
    r"\.(?:g?tar|pax|t[gbxl]z|tbz2|tb2|tz2|tzstd?|tzs|tlz4|tzo|ta?z|zipx?|z\d\d|7z|rar|cpio|cpgz|cab|xar|iso|squashfs|sqsh"
    r"|sqfs|wim|lha|lzh|arj|zpaq|dar)(?![a-z])",
    re.IGNORECASE,
)
# Named like the folder of a dump, as by `tar -cf "$dump"`. Tensors such as `output_0.bin` are too many to open.
OUTPUT_NAME = re.compile(r"output_(?:\d{8}|[^.]*$)")
# What a copy or a download adds to a name such as `night.gz`.
_COPY = re.compile(r"(?:[._ -]*(?:\d|\(\d+\)|~|\b(?:bak|old|orig|copy|tmp|part)))+$", re.IGNORECASE)
# Text, such as a log or the checksum of an archive.
_TEXT = re.compile(
    r"\.(?:log|txt|out|err|jsonl?|csv|tsv|xml|html?|ya?ml|md|py|sh|c|cpp|h|lst|list|idx|index|manifest|snar|done|ok|lock"
    r"|sig|asc|crc|md5(?:sum)?|sha\d*(?:sum)?)$",
    re.IGNORECASE,
)
# What one process wrote is looked at as a whole.
OUTPUT_FOLDER = re.compile(r"output_\d{8}_\d{6}_\d.*")


def is_archive(name: str) -> bool:
    """Whether a file of this name may be an archive, of a type that is read or not."""
    if not SUFFIX.search(name) and SUFFIX.search(original := _COPY.sub("", name)):
        name = original
    is_candidate = ARCHIVE_SUFFIX.search(name) or SUFFIX.search(name) or OUTPUT_NAME.match(name)
    # macOS leaves a `._NAME` of metadata beside each file that it copies.
    return bool(is_candidate) and not _TEXT.search(plain_name(name)) and not name.startswith("._")
