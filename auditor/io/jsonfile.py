"""JSON dumps, decoded straight into the few fields that an audit reads."""

import codecs
from typing import TypeVar

import msgspec

from auditor import limits
from auditor.errors import UnreadableError
from auditor.io.files import File

Document = TypeVar("Document")


class CutFileError(UnreadableError):
    """The file is well formed as far as it goes, and stops early."""


def decode(file: File, name: str, schema: type[Document]) -> Document:
    limits.JSON_BYTES.check(file.size, name)
    data = file.read()
    start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    try:
        return msgspec.json.decode(memoryview(data)[start:], type=schema)
    except RecursionError as error:
        raise UnreadableError(f"{name}: is nested past the limit of about 900 levels") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if str(error) == "Input data was truncated":  # msgspec has no error class for it
            raise CutFileError(f"{name}: is cut short at line {data.count(10) + 1}") from error
        _, marker, offset = str(error).rpartition("(byte ")
        line = f" line {data.count(10, 0, start + int(offset.rstrip(')'))) + 1}" if marker else ""
        raise UnreadableError(f"{name}{line}: {error}") from error
